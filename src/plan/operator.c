#include "plan/operator.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

const char *setup_path(const Setup *setup, const char *fmt, ...) {
    char rest[128];
    va_list args;
    va_start(args, fmt);
    vsnprintf(rest, sizeof rest, fmt, args);
    va_end(args);
    return arena_printf(setup->arena, "%s/config/%s", setup->node->path, rest);
}

void setup_wish_for(const Setup *setup, const Table *table, const char *name) {
    Wishes *wishes = table->wishes;
    bool is_new = wishes != NULL;
    for (size_t i = 0; is_new && i < wishes->count; i++)
        is_new = !text_equal(wishes->names[i], name);
    if (is_new)
        ARENA_PUSH(setup->arena, wishes->names, wishes->count, name);
}

int setup_find_column(const Setup *setup, const Table *table, const char *name, const char *path) {
    int found = table_find_column(table, name);
    if (found >= 0 || table->is_partial)
        return found;
    setup_wish_for(setup, table, name);
    const char **names = ARENA_NEW(setup->arena, const char *, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        names[i] = table->columns[i].name;
    findings_at(setup->findings, "dsl.unknown-column", path, "node \"%s\" has no column \"%.100s\"",
                setup->node->id, name);
    findings_suggest(setup->findings, name, names, table->column_count);
    return -1;
}

const Program *setup_compile(const Setup *setup, const Table *input, const char *option) {
    Error err = {0};
    const char *path = setup_path(setup, "%s", option);
    const Expr *expr =
        expr_parse(setup->arena, slice_of(config_text(&setup->node->config, option)), &err);
    size_t count = 0, known = setup->findings->count;
    const char *const *names = expr ? expr_names(expr, &count) : NULL;
    for (size_t i = 0; i < count; i++)
        setup_find_column(setup, input, names[i], path);
    bool is_known = !input->is_partial && !input->has_untyped && setup->findings->count == known;
    const Program *program =
        expr && is_known ? expr_compile(setup->arena, expr, input, &err) : NULL;
    if (err.code != ERR_NONE) {
        findings_at(setup->findings, "dsl.illegal-expression", path, "the %s of \"%s\": %s",
                    text_equal(option, "expr") ? "condition" : option, setup->node->id,
                    err.message);
        findings_hint(setup->findings, "%s", err.hint);
    }
    return program;
}

Table *setup_new_table(const Setup *setup, const Table *input) {
    Table *table = ARENA_NEW(setup->arena, Table, 1);
    *table = (Table){.label = input->label,
                     .src = input->src,
                     .identity_count = input->identity_count,
                     .is_timeseries = input->is_timeseries,
                     .has_source_key = input->has_source_key,
                     .is_answer = input->is_answer,
                     .inserts_replace = input->inserts_replace,
                     .is_partial = input->is_partial,
                     .has_untyped = input->has_untyped,
                     .wishes = input->wishes};
    return table;
}

Table *setup_copy_table(const Setup *setup, const Table *input) {
    Table *table = setup_new_table(setup, input);
    for (size_t i = 0; i < input->column_count; i++)
        table_add_column(setup->arena, table, input->columns[i]);
    return table;
}
