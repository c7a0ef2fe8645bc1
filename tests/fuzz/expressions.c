/* An input is the text, which is also run if it compiles. */
#include "client/pg_value.h"
#include "expr/sample.h"
#include "fuzz.h"
#include "operator/join/join.h"

bool fuzz_cel(Arena *arena, Slice input) {
    Error err = {0};
    const Expr *expr = expr_parse_unchecked(arena, input, &err);
    FUZZ_EXPECT(expr != NULL || err.code == ERR_CONFIG);
    Buffer json = {0};
    if (expr != NULL && expr_eval_json(expr, NULL, &json, &err))
        FUZZ_EXPECT(text_is_utf8(buffer_slice(&json)));
    buffer_free(&json);

    const Batch *batch = sample_batch(arena);
    const Program *program = compiled(arena, input, batch->table, &err);
    Table *answer = ARENA_NEW(arena, Table, 1);
    table_add_column(arena, answer, (Column){"v", 1, program ? program_kind(program) : TYPE_TEXT});
    Vector results = sample_results(arena);
    for (uint32_t row = 0; program != NULL && row < SAMPLE_ROWS; row++) {
        size_t done;
        if (!program_run(program, (ImageSet){batch->after, &row, 1}, arena, &results, &done, &err))
            results.states[row] = CELL_NULL;
    }
    fuzz_visit_cells(&(Batch){answer, .row_count = SAMPLE_ROWS, .after = &results}, true);
    return program != NULL;
}

/* The sample's columns, as those of o, and then the last few as those of c. */
static Batch *joined_batch(Arena *arena) {
    Batch *batch = sample_batch(arena);
    Table *wide = (Table *)batch->table;
    wide->identity_count = wide->columns[1].identity = 1;
    for (size_t i = 0; i < wide->column_count; i++) {
        Column *column = &wide->columns[i];
        column->name = arena_printf(arena, "%s.%s", i < 10 ? "o" : "c", column->name);
        column->number = (int)i + 1;
        column->sql_type = pg_type_of(column->kind);
    }
    return batch;
}

bool fuzz_join(Arena *arena, Slice input) {
    static const char *const aliases[] = {"o", "c"};
    const char *sql = arena_text(arena, input);
    Findings findings = {arena};
    json_t *root = text_is_utf8(input) ? join_tree(sql, aliases, 2, "", &findings) : NULL;
    if (root == NULL)
        return false;
    json_t *values = json_pack("{ss so}", "sql", sql, "root", root);
    Node node = {"j", &step_join.base, .config = {step_join.base.options, values}, .path = ""};
    Batch *batch = joined_batch(arena);
    void *state;
    const Table *table =
        step_join.open(&(Setup){arena, &node, .findings = &findings}, batch->table, &state);
    json_decref(values);
    for (size_t row = 0; !findings_have_problem(&findings) && row < SAMPLE_ROWS; row++) {
        View view = view_of(arena, batch, row, 1);
        Error err;
        if (step_join.apply(state, &(Turn){arena, .batch = batch}, &view, &err))
            for (size_t i = 0; view.row_count > 0 && i < table->column_count; i++)
                cell_text(arena, (Image){view.columns, view.rows[0]}, table, i);
    }
    return !findings_have_problem(&findings);
}
