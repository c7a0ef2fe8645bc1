/* From a map of rules to the table that it gives. */
#include "base/hash.h"
#include "plan/rule.h"

/* No source numbers its columns so high. */
enum { FIRST_OWN_NUMBER = 1 << 30 };

typedef struct {
    const Setup *setup;
    const Table *input;
    bool is_strict;
    const char *path;
    Table *output;
    Rule *rules;
    size_t rule_count;
    bool *is_copy; /* by output column: it only computes a column that may also go on elsewhere */
} Builder;

/* What follows the mark, if the rule is text that starts with it. */
static const char *after_mark(const json_t *rule, char mark) {
    const char *text = json_string_value(rule);
    return text != NULL && text[0] == mark && (mark == '=' || text[1] != '\0') ? text + 1 : NULL;
}

static void report(const Setup *setup, EventScope scope, const char *path, const Error *err) {
    const Table *table = scope.table;
    const char *code = table == NULL             ? "dsl.illegal-expression"
                       : err->code == ERR_SCHEMA ? "dsl.unknown-column"
                                                 : "dsl.row-expression-type-unsupported";
    const char *name = table == NULL ? NULL : table->src ? table->src : table->label;
    findings_at(setup->findings, code, path, "the expression%s%s: %s", name ? ", on " : "",
                name ? name : "", err->message);
    findings_hint(setup->findings, "%s", err->hint);
}

const EventProgram *rules_compile(const Setup *setup, const char *text, EventScope scope,
                                  const char *path) {
    Error err = {0};
    ColumnNames unknown = {0};
    EventScope vague = {.has_bare_names = scope.has_bare_names};
    const Expr *expr = expr_parse(setup->arena, slice_of(text), &err);
    const EventProgram *program =
        expr ? event_compile(setup->arena, expr, vague, NULL, &err) : NULL;
    if (program == NULL)
        report(setup, vague, path, &err);
    if (program == NULL || scope.table == NULL)
        return program;
    if (scope.table->is_partial || scope.table->has_untyped)
        return NULL;
    program = event_compile(setup->arena, expr, scope, &unknown, &err);
    for (size_t i = 0; i < unknown.count; i++)
        setup_wish_for(setup, scope.table, unknown.names[i]);
    if (program == NULL)
        report(setup, scope, path, &err);
    return program;
}

void rules_check(const json_t *fields, bool is_strict, const char *path, Findings *findings) {
    Setup setup = {findings->arena, .findings = findings};
    const char *name;
    json_t *rule;
    json_object_foreach((json_t *)fields, name, rule) {
        const char *place = arena_printf(setup.arena, "%s/%s", path, name);
        const char *text = after_mark(rule, '=');
        if (name[0] == '\0')
            findings_at(findings, "dsl.illegal-value", place, "a field's name is empty");
        else if (text != NULL)
            rules_compile(&setup, text, (EventScope){.has_bare_names = is_strict}, place);
    }
}

bool rules_read_before(const json_t *fields) {
    Arena arena = {0};
    bool reads = false;
    const char *name;
    json_t *rule;
    json_object_foreach((json_t *)fields, name, rule) {
        Error err;
        const char *text = after_mark(rule, '=');
        const Expr *expr = text ? expr_parse(&arena, slice_of(text), &err) : NULL;
        reads |= expr != NULL && expr_mentions(expr, "before");
    }
    arena_free(&arena);
    return reads;
}

static void add(Builder *builder, const char *name, Column column, Rule rule) {
    column.name = name;
    table_add_column(builder->setup->arena, builder->output, column);
    ARENA_PUSH(builder->setup->arena, builder->rules, builder->rule_count, rule);
}

static void add_passed(Builder *builder, const char *name, int source) {
    add(builder, name, builder->input->columns[source], (Rule){source});
}

static void add_made(Builder *builder, const char *name, TypeKind kind, Rule rule) {
    static const char *const sql_types[TYPE_JSON + 1] = {
        [TYPE_BOOL] = "boolean",
        [TYPE_INT64] = "bigint",
        [TYPE_FLOAT64] = "double precision",
        [TYPE_TIMESTAMPTZ] = "timestamp with time zone",
        [TYPE_DECIMAL] = "numeric",
        [TYPE_BYTES] = "bytea",
        [TYPE_TEXT] = "text",
        [TYPE_JSON] = "json",
    };
    rule.source = -1;
    add(builder, name,
        (Column){.kind = kind,
                 .sql_type = sql_types[kind],
                 .comparable = kind == TYPE_JSON ? "::text" : ""},
        rule);
}

static void add_literal(Builder *builder, const char *name, const json_t *json) {
    Arena *arena = builder->setup->arena;
    Rule rule = {.state = json_is_null(json) ? CELL_NULL : CELL_PRESENT};
    TypeKind kind = TYPE_TEXT;
    if (json_is_true(json) || json_is_integer(json)) {
        kind = json_is_true(json) ? TYPE_BOOL : TYPE_INT64;
        rule.literal.integer = json_is_true(json) ? 1 : json_integer_value(json);
    } else if (json_is_real(json)) {
        kind = TYPE_FLOAT64;
        rule.literal = value_of_real(json_real_value(json));
    } else if (json_is_string(json)) {
        rule.literal =
            value_of_bytes(arena, (Slice){json_string_value(json), json_string_length(json)});
    } else if (!json_is_null(json)) {
        kind = TYPE_JSON;
        rule.literal = value_of_bytes(arena, slice_of(expr_json_text(arena, json)));
    }
    add_made(builder, name, kind, rule);
}

static void add_computed(Builder *builder, const char *name, const char *text) {
    const Setup *setup = builder->setup;
    const char *path = arena_printf(setup->arena, "%s/%s", builder->path, name);
    const EventProgram *program =
        rules_compile(setup, text, (EventScope){builder->input, builder->is_strict}, path);
    if (program == NULL) {
        builder->output->has_untyped = true;
        add_made(builder, name, TYPE_TEXT, (Rule){0});
        return;
    }
    const EventFacts *facts = event_facts(program);
    if (builder->is_strict && !builder->input->has_source_key &&
        builder->input->identity_count == 0 &&
        (facts->mentions_time || facts->mentions_op || facts->mentions_before)) {
        findings_at(setup->findings, "dsl.upsert-needs-key", path,
                    "%s has no key, so a delete could not find its row by the value of \"%s\"",
                    builder->input->label, name);
        findings_hint(setup->findings, "Compute it from the row's columns alone, or add a key.");
    }
    builder->output->recipe = event_mix_inputs(builder->output->recipe, facts);
    builder->is_copy[builder->rule_count] = facts->copied >= 0;
    if (facts->copied >= 0)
        add_passed(builder, name, facts->copied);
    else
        add_made(builder, name, facts->kind, (Rule){.program = program});
}

static void add_rule(Builder *builder, const char *name, const json_t *rule) {
    const char *old = after_mark(rule, '$'), *text = after_mark(rule, '=');
    name = arena_strdup(builder->setup->arena, name);
    int source = old ? table_find_column(builder->input, old) : -1;
    if (source >= 0)
        add_passed(builder, name, source);
    else if (text != NULL)
        add_computed(builder, name, text);
    else if (old == NULL && !json_is_false(rule))
        add_literal(builder, name, rule);
}

static void require_column(const Builder *builder, const char *rule_name, const char *name) {
    const Table *input = builder->input;
    const Setup *setup = builder->setup;
    if (table_find_column(input, name) >= 0 || input->is_partial)
        return;
    const char **names = ARENA_NEW(setup->arena, const char *, input->column_count);
    for (size_t i = 0; i < input->column_count; i++)
        names[i] = input->columns[i].name;
    findings_at(setup->findings, "dsl.missing-reference",
                arena_printf(setup->arena, "%s/%s", builder->path, rule_name),
                "%s has no column \"%.100s\"", input->label, name);
    findings_suggest(setup->findings, name, names, input->column_count);
}

static void add_columns(Builder *builder, const json_t *fields) {
    const Table *input = builder->input;
    bool *is_gone = ARENA_NEW(builder->setup->arena, bool, input->column_count);
    const char *name;
    json_t *rule;
    json_object_foreach((json_t *)fields, name, rule) {
        const char *old = after_mark(rule, '$');
        const char *taken = json_is_false(rule) ? name : old;
        int source = taken ? table_find_column(input, taken) : -1;
        if (source >= 0)
            is_gone[source] = true;
        if (!builder->is_strict) {
            add_rule(builder, name, rule);
            continue;
        }
        require_column(builder, name, name);
        if (old != NULL)
            require_column(builder, name, old);
    }
    for (size_t i = 0; i < input->column_count; i++) {
        name = input->columns[i].name;
        rule = builder->is_strict ? json_object_get(fields, name) : NULL;
        if (rule != NULL)
            add_rule(builder, name, rule);
        else if (!is_gone[i] && table_find_column(builder->output, name) < 0)
            add_passed(builder, name, (int)i);
    }
}

static bool has_number(const Table *table, int number) {
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].number == number)
            return true;
    return false;
}

/* Of the columns that pass on one input, one is its heir, and has its number and place in keys.
 * Gives them by input column, or -1. */
static int *choose_heirs(Builder *builder) {
    const Table *input = builder->input;
    Table *output = builder->output;
    int *heirs = ARENA_NEW(builder->setup->arena, int, input->column_count);
    for (size_t i = 0; i < input->column_count; i++)
        heirs[i] = -1;
    for (size_t i = 0; i < output->column_count; i++) {
        int source = builder->rules[i].source;
        if (source >= 0 &&
            (heirs[source] < 0 || (builder->is_copy[heirs[source]] && !builder->is_copy[i])))
            heirs[source] = (int)i;
    }
    for (size_t i = 0; i < output->column_count; i++) {
        Column *column = &output->columns[i];
        int source = builder->rules[i].source;
        if (source >= 0 && heirs[source] == (int)i)
            continue;
        column->identity = column->key_part = column->number = 0;
        int number;
        uint64_t attempt = 0;
        do
            number = FIRST_OWN_NUMBER +
                     (int)(hash64(slice_of(column->name), attempt++) % FIRST_OWN_NUMBER);
        while (has_number(input, number) || has_number(output, number));
        column->number = number;
    }
    return heirs;
}

static void follow_keys(Builder *builder, const int *heirs) {
    Arena *arena = builder->setup->arena;
    const Table *input = builder->input;
    Table *output = builder->output;
    size_t *key = ARENA_NEW(arena, size_t, input->key_count), count = 0;
    for (; count < input->key_count && heirs[input->key[count]] >= 0; count++)
        key[count] = (size_t)heirs[input->key[count]];
    table_set_key(output, key, count == input->key_count ? count : 0);

    output->unique_keys = ARENA_NEW(arena, ColumnNames, input->unique_key_count);
    output->unique_key_count = 0;
    for (size_t i = 0; i < input->unique_key_count; i++) {
        const ColumnNames *unique = &input->unique_keys[i];
        ColumnNames names = {ARENA_NEW(arena, const char *, unique->count)};
        for (size_t j = 0; j < unique->count; j++) {
            int source = table_find_column(input, unique->names[j]);
            if (source >= 0 && heirs[source] >= 0)
                names.names[names.count++] = output->columns[heirs[source]].name;
        }
        if (names.count == unique->count)
            output->unique_keys[output->unique_key_count++] = names;
    }
}

const Rules *rules_open(const Setup *setup, const json_t *fields, bool is_strict,
                        const Table *input, const char *path) {
    Table *output = ARENA_NEW(setup->arena, Table, 1);
    *output = *input;
    output->columns = NULL;
    output->column_count = 0;
    size_t most = input->column_count + json_object_size(fields);
    Builder builder = {setup, input,  is_strict,
                       path,  output, .is_copy = ARENA_NEW(setup->arena, bool, most)};
    add_columns(&builder, fields);
    follow_keys(&builder, choose_heirs(&builder));
    if (output->column_count == 0 && input->column_count > 0 && !input->is_partial)
        findings_at(setup->findings, "dsl.illegal-value", path, "no column of %s is left",
                    input->label);
    Rules *rules = ARENA_NEW(setup->arena, Rules, 1);
    *rules = (Rules){output, builder.rules, setup->keeps_before};
    return rules;
}

const Table *rules_output(const Rules *rules) {
    return rules->output;
}
