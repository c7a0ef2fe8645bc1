/* Runs a step over changes that are written as text. */
#pragma once

#include "base/json.h"
#include "plan/operator.h"
#include "unit.h"

extern const OperatorDriver step_filter, step_map, operator_filter;

/* orders (id integer PRIMARY KEY, state text, n integer) */
static inline Table *orders_table(Arena *arena, bool has_key) {
    Table *table = ARENA_NEW(arena, Table, 1);
    *table = (Table){.label = "public.orders",
                     .src = "orders",
                     .identity_count = has_key,
                     .has_source_key = has_key};
    table_add_column(arena, table,
                     (Column){"id", 1, TYPE_INT32, .sql_type = "integer", .identity = has_key});
    table_add_column(arena, table, (Column){"state", 2, TYPE_TEXT, .sql_type = "text"});
    table_add_column(arena, table, (Column){"n", 3, TYPE_INT32, .sql_type = "integer"});
    table_set_key(table, ARENA_NEW(arena, size_t, 1), has_key);
    return table;
}

typedef struct {
    const OperatorDriver *driver;
    void *state;
    const Table *input, *output;
    Findings findings;
    bool keeps_before;
} Step;

/* Checks it, and with an input opens it too. Releases config. */
static inline Step step_open(Arena *arena, const OperatorDriver *driver, json_t *config,
                             const Table *input, bool keeps_before) {
    assert_non_null(config);
    Node node = {"it", &driver->base, .config = {driver->base.options, config}, .path = "/it"};
    Step step = {driver, .input = input, .findings = {arena}};
    step.keeps_before =
        keeps_before || (driver->reads_before && driver->reads_before(&node.config));
    if (driver->base.check != NULL)
        driver->base.check(&node.config, "/it/config", &step.findings);
    Setup setup = {arena, &node, .findings = &step.findings, .keeps_before = step.keeps_before};
    if (input != NULL && step.findings.count == 0)
        step.output = driver->open(&setup, input, &step.state);
    json_decref(config);
    return step;
}

/* Each as "CODE at PATH: MESSAGE. HINT;". */
static inline const char *step_findings(Arena *arena, const Step *step) {
    Buffer text = {0};
    for (size_t i = 0; i < step->findings.count; i++) {
        const Finding *one = &step->findings.items[i];
        buffer_printf(&text, "%s at %s: %s. %s;", one->code, one->path, one->message, one->hint);
    }
    return buffer_finish(&text, arena);
}

static inline const char *read_cells(Batch *batch, Vector *vectors, const char *at) {
    size_t row = batch->row_count - 1;
    for (size_t i = 0; i < batch->table->column_count; i++) {
        Slice cell = {at + 1, strcspn(at + 1, ", <")};
        at = cell.data + cell.size_bytes;
        vectors[i].states[row] = slice_is(cell, "?")   ? CELL_UNSENT
                                 : slice_is(cell, "~") ? CELL_NULL
                                                       : CELL_PRESENT;
        if (vectors[i].states[row] == CELL_PRESENT)
            assert_true(value_parse(batch->arena, batch->table->columns[i].kind, cell,
                                    &vectors[i].values[row]));
    }
    return at;
}

static inline void write_cells(Buffer *out, char mark, const Table *table, Image image) {
    for (size_t i = 0; i < table->column_count; i++) {
        CellState state = image_state(image, i);
        buffer_add_char(out, (char)(i == 0 ? mark : ','));
        if (state == CELL_PRESENT)
            value_format(out, table->columns[i].kind, *image_value(image, i));
        else
            buffer_add_char(out, state == CELL_NULL ? '~' : '?');
    }
}

/* Changes are as in "i:1,new,~ u:1,paid,2<1,new,~ d:1,?,?", where ~ is NULL and ? is unsent; ts
 * counts them from 1000. Gives the same of the output, or the error. */
static inline const char *step_run(Arena *arena, const Step *step, const char *changes) {
    static const char letters[] = "riud";
    if (findings_have_problem(&step->findings))
        return step_findings(arena, step);
    Batch *batch = batch_new(arena, step->input);
    for (const char *at = changes; *at != '\0'; at += *at == ' ') {
        batch->time_ms = 1000 + (int64_t)batch->row_count;
        batch_add_row(batch, (Op)(strchr(letters, *at) - letters), 0, 0);
        at = read_cells(batch, batch->after, at + 1);
        if (*at == '<')
            at = read_cells(batch, batch_before(batch), at);
    }
    View view = view_of(arena, batch, 0, batch->row_count);
    view.before = step->keeps_before ? batch->before : NULL;
    Error err = {0};
    if (!step->driver->apply(step->state, &(Turn){arena, .batch = batch}, &view, &err)) {
        assert_int_equal(err.code, ERR_DATA);
        return arena_strdup(arena, err.message);
    }
    Buffer out = {0};
    for (size_t i = 0; i < view.row_count; i++) {
        uint32_t row = view.rows[i];
        buffer_item(&out, " ", "%c", letters[view.ops[row]]);
        write_cells(&out, ':', step->output, (Image){view.columns, row});
        if (view.ops[row] == OP_UPDATE && view.before != NULL)
            write_cells(&out, '<', step->output, (Image){view.before, row});
    }
    return buffer_finish(&out, arena);
}

/* want may have * for any text. */
static inline void expect_text(const char *what, const char *got, const char *want) {
    if (!text_matches(got, want))
        fail_msg("%s\n gave %s\n  not %s", what, got, want);
}
