#include "unit.h"

#include "plan/operator.h"

extern const OperatorDriver step_unwind;

/* What an update of a row with that cell gives, after a delete: each row's cells but the first,
 * and then the warnings. Or the error. */
static const char *unwound(Arena *arena, const char *options, Column column, const char *text) {
    json_t *values = json_loads(arena_printf(arena, "{\"path\": \"a\", %s}", options), 0, NULL);
    Node node = {"u", &step_unwind.base, .config = {step_unwind.base.options, values}, .path = ""};
    Table input = {.identity_count = 1};
    table_add_column(arena, &input,
                     (Column){"id", 1, TYPE_INT32, .sql_type = "integer", .identity = 1});
    table_add_column(arena, &input, column);
    Findings findings = {arena};
    void *state;
    const Table *table =
        step_unwind.open(&(Setup){arena, &node, .findings = &findings}, &input, &state);
    Batch *batch = batch_new(arena, &input);
    add_note(batch, OP_DELETE, 0, 1, NULL);
    add_note(batch, OP_UPDATE, 0, 2, text);
    batch->after[1].states[1] = text ? CELL_PRESENT : CELL_NULL;
    View view = view_of(arena, batch, 0, 2);
    Error err;
    Buffer out = {0};
    if (findings.count > 0)
        buffer_add_text(&out, findings.items[0].code);
    else if (!step_unwind.apply(state, &(Turn){arena, .batch = batch, .warnings = &findings}, &view,
                                &err))
        buffer_add_text(&out, err.message);
    for (size_t n = 0; view.table == table && n < view.row_count; n++) {
        Image image = {view.columns, view.rows[n]};
        assert_int_equal(view.ops[image.row], OP_UPDATE);
        assert_int_equal(view_former_row(&view, view.rows[n], NULL), 1);
        assert_string_equal(cell_text(arena, image, table, 0), "2");
        for (size_t i = 1; i < table->column_count; i++)
            buffer_printf(&out, "%s%s", cell_text(arena, image, table, i),
                          i + 1 < table->column_count ? " " : ";");
    }
    for (size_t i = 0; i < findings.count; i++)
        buffer_add_text(&out, findings.items[i].severity == FINDING_WARNING ? "!" : "");
    json_decref(values);
    return buffer_finish(&out, arena);
}

#define BY_INDEX "\"include_array_index\": \"n\""
#define BY_KEY "\"element_key\": \"k\""
#define KEEPING ", \"preserve_null_and_empty_arrays\": true"

TEST(each_element_becomes_a_row) {
    static const struct {
        const char *options;
        TypeKind kind;
        const char *sql_type, *text, *want;
    } cases[] = {
        {BY_INDEX, TYPE_JSON, "json", " [1.50 , \"a,]\\\"\", null,[[],{\"b\":2}]\n] ",
         "1.50 0;\"a,]\\\"\" 1;(null) 2;[[],{\"b\":2}] 3;"},
        {BY_INDEX, TYPE_JSON, "json", "[ ]", ""},
        {BY_INDEX, TYPE_JSON, "json", "null", ""},
        {BY_INDEX, TYPE_JSON, "json", "\"[1]\"", "\"[1]\" 0;"},
        {BY_INDEX, TYPE_TEXT, "text", "[1,2]", "[1,2] 0;"},
        {BY_INDEX, TYPE_JSON, "json", "[1,\"", "the array in column \"a\" is malformed"},
        {BY_INDEX KEEPING, TYPE_JSON, "json", "[]", "(null) (null) -1;"},
        {BY_INDEX KEEPING, TYPE_JSON, "json", "[null]", "(null) 0 0;"},
        {BY_KEY KEEPING, TYPE_JSON, "json", NULL, "(null) (null) ;"},
        {BY_INDEX, TYPE_OTHER, "boolean[]", "[2:3][1:1]={{t},{NULL}}", "t 0;(null) 1;"},
        {BY_INDEX ", \"element_type\": \"json\"", TYPE_OTHER, "text[]", "{\"a\\\"\"}",
         "\"a\\\"\" 0;"},
        {BY_INDEX ", \"element_type\": \"string\"", TYPE_JSONB, "jsonb", "[\"\\u00e9\", 1.0]",
         "é 0;1.0 1;"},
        {BY_KEY, TYPE_JSON, "json", "[{\"x\":{\"k\":1},\"k\":2,\"\\u006b\":\"é\"}]",
         "{\"x\":{\"k\":1},\"k\":2,\"\\u006b\":\"é\"} é;"},
        {BY_KEY ", " BY_INDEX, TYPE_JSON, "json", "[{\"k\":1},{\"k\":2},{\"k\":\"1\"}]",
         "{\"k\":2} 2 1;{\"k\":\"1\"} 1 2;!"},
        {BY_KEY, TYPE_JSON, "json", "[{}]", "{} ;!"},
        {BY_KEY, TYPE_OTHER, "jsonb[]", "{\"{\\\"k\\\": 5}\"}", "{\"k\": 5} 5;"},
        {BY_KEY, TYPE_OTHER, "integer[]", "{}", "dsl.illegal-value"},
        {"\"element_key\": \"id\"", TYPE_JSON, "json", "[]", "dsl.unwind-column-already-exists"},
        {"\"element_key\": \"a\"", TYPE_JSON, "json", "[]", "dsl.unwind-column-already-exists"},
        {"\"element_key\": \"n\", " BY_INDEX, TYPE_JSON, "json", "[]",
         "dsl.unwind-column-already-exists"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Column column = {"a", 2, cases[i].kind, .sql_type = cases[i].sql_type};
        assert_string_equal(unwound(arena, cases[i].options, column, cases[i].text), cases[i].want);
    }
}

RUN_TESTS(cmocka_unit_test(each_element_becomes_a_row))
