#include "sink/webhook/format.h"

#include "data/loose.h"
#include "data/row_json.h"
#include "plan/rules.h"

struct Format {
    const EventProgram *body; /* may be NULL, and so may */
    const Rules *rules;
    Table printed;
};

static const EventProgram *compile_body(const Setup *setup, const json_t *given, const Table *table,
                                        const char *path) {
    const char *text = json_string_value(given);
    return rules_compile(setup, text + (text[0] == '='), (EventScope){table, .gives_json = true},
                         path);
}

void format_check(const Config *config, const char *path, Findings *findings) {
    const json_t *given = json_object_get(config->values, "format");
    path = arena_printf(findings->arena, "%s/format", path);
    if (json_is_string(given))
        compile_body(&(Setup){.arena = findings->arena, .findings = findings}, given, NULL, path);
    else if (json_is_object(given))
        rules_check(given, false, path, findings);
    else if (given != NULL)
        findings_at(findings, "dsl.illegal-value", path,
                    "\"format\" takes an expression, or a map of rules");
}

/* A nested document is of more use as JSON than as its text. */
static Table with_json_inline(Arena *arena, const Table *table) {
    Table printed = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        Column column = table->columns[i];
        column.is_loose |= column.kind == TYPE_JSON || column.kind == TYPE_JSONB;
        table_add_column(arena, &printed, column);
    }
    return printed;
}

const Format *format_open(Arena *arena, const Node *node, const Table *table, Findings *findings) {
    const json_t *given = json_object_get(node->config.values, "format");
    const char *path = arena_printf(arena, "%s/config/format", node->path);
    Setup setup = {.arena = arena, .node = node, .findings = findings};
    Format *format = ARENA_NEW(arena, Format, 1);
    if (json_is_string(given))
        format->body = compile_body(&setup, given, table, path);
    if (json_is_object(given))
        format->rules = rules_open(&setup, given, false, table, path);
    format->printed = with_json_inline(arena, format->rules ? rules_output(format->rules) : table);
    return format;
}

bool format_gives_bodies(const Format *format) {
    return format->body != NULL;
}

/* Text is posted as it is, so that a body can be of any format. */
static bool body_text(Arena *arena, Value value, const char **text, Error *err) {
    Value plain = value;
    TypeKind kind;
    if (!loose_unwrap(arena, &plain, &kind))
        return true;
    Slice bytes = value_bytes(TYPE_TEXT, kind == TYPE_TEXT ? &plain : &value);
    *text = arena_text(arena, bytes);
    return strlen(*text) == bytes.size_bytes ||
           error_set(err, ERR_DATA, "its text has a NUL in it");
}

static bool make_bodies(const EventProgram *body, Arena *arena, const int64_t *times_ms, View view,
                        const char **texts, Error *err) {
    const EventFacts *facts = event_facts(body);
    if (!facts->mentions_op && !facts->mentions_before)
        view = view_of_images(arena, &view);
    Vector results = view_new_vector(arena, &view);
    if (!event_run(body, (Events){arena, &view, times_ms}, &results, err))
        return false;
    for (const uint32_t *row = view.rows; row < view.rows + view.row_count; row++)
        if (results.states[*row] == CELL_PRESENT &&
            !body_text(arena, results.values[*row], &texts[*row], err))
            return false;
    return true;
}

bool format_apply(const Format *format, Arena *arena, const Batch *events, const char ***texts,
                  Error *err) {
    *texts = ARENA_NEW(arena, const char *, events->row_count);
    View view = view_of(arena, events, 0, events->row_count);
    view.before = events->before;
    view = event_rows_of(arena, &view, OP_TRUNCATE, false);
    if (format->body != NULL)
        return make_bodies(format->body, arena, events->times_ms, view, *texts, err);
    if (format->rules != NULL && !rules_apply(format->rules, arena, events->times_ms, &view, err))
        return false;
    Buffer text = {0};
    for (const uint32_t *row = view.rows; row < view.rows + view.row_count; row++) {
        buffer_clear(&text);
        row_json_add_image(&text, &format->printed, view.columns, *row);
        (*texts)[*row] = arena_text(arena, buffer_slice(&text));
    }
    buffer_free(&text);
    return true;
}
