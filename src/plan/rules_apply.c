/* Projects a view by a map of rules. */
#include "plan/rule.h"

/* Some rows, and how rules are to be computed for them. */
typedef struct {
    View view;
    bool is_lenient;
} Part;

static Vector literal_vector(Arena *arena, const View *view, const Rule *rule) {
    Vector vector = view_new_vector(arena, view);
    for (size_t i = 0; i < view->row_count; i++) {
        vector.states[view->rows[i]] = (uint8_t)rule->state;
        vector.values[view->rows[i]] = rule->literal;
    }
    return vector;
}

/* The parts have the rows of the view between them. */
static const Vector *project(const Rules *rules, Events events, const Part *parts, size_t count,
                             Error *err) {
    const View *view = events.view;
    Vector *columns = ARENA_NEW(events.arena, Vector, rules->output->column_count);
    for (size_t i = 0; i < rules->output->column_count; i++) {
        const Rule *rule = &rules->rules[i];
        columns[i] = rule->source >= 0 ? view->columns[rule->source]
                     : rule->program   ? view_new_vector(events.arena, view)
                                       : literal_vector(events.arena, view, rule);
        for (size_t j = 0; rule->program != NULL && j < count; j++) {
            events.view = &parts[j].view;
            events.is_lenient = parts[j].is_lenient;
            if (!event_run(rule->program, events, &columns[i], err)) {
                error_format_prefix(err, "transform.expression-failed: the field \"%s\"",
                                    rules->output->columns[i].name);
                return NULL;
            }
        }
    }
    return columns;
}

bool rules_apply(const Rules *rules, Arena *arena, const int64_t *times_ms, View *view,
                 Error *err) {
    /* The source's key finds a delete's row without any computed value. Nothing else does. */
    Part parts[] = {{event_rows_of(arena, view, OP_DELETE, false)},
                    {event_rows_of(arena, view, OP_DELETE, true), view->table->has_source_key}};
    Events events = {arena, view, times_ms, .deletes_have_after = true};
    const Vector *columns = project(rules, events, parts, COUNT_OF(parts), err), *before = NULL;
    if (columns == NULL)
        return false;
    View updates = {0};
    if (rules->keeps_before || view->before != NULL)
        updates = event_rows_of(arena, view, OP_UPDATE, true);
    if (updates.row_count > 0) {
        Part old = {event_old_rows(arena, &updates), .is_lenient = true};
        events.view = &old.view;
        before = project(rules, events, &old, 1, err);
    }
    view->table = rules->output;
    view->columns = columns;
    view->before = before;
    return true;
}
