/* Puts what a route's steps have given back into the source's order, as changes to its output. */
#include "engine/route.h"

/* A row of some columns; or with none, no row. */
typedef Image Pick;

typedef struct {
    Op op;
    Pick after, before;
} Given;

typedef struct {
    const Route *route;
    const Outflow *outflow;
    Batch *out;
    Pick *afters, *befores; /* by row of out */
    bool has_before;
    Buffer scratch;
} Assembly;

/* firsts gets, by event and one more, where its rows start. */
static Given *sort_by_event(Arena *arena, const Outflow *outflow, uint32_t **firsts) {
    size_t event_count = outflow->events->row_count;
    uint32_t *next = ARENA_NEW(arena, uint32_t, event_count + 2);
    const View *end = outflow->views + outflow->view_count;
    for (const View *view = outflow->views; view < end; view++)
        for (size_t i = 0; i < view->row_count; i++)
            next[view_former_row(view, view->rows[i], NULL) + 2]++;
    for (size_t event = 2; event < event_count + 2; event++)
        next[event] += next[event - 1];
    Given *given = arena_alloc(arena, next[event_count + 1] * sizeof *given);
    for (const View *view = outflow->views; view < end; view++) {
        for (size_t i = 0; i < view->row_count; i++) {
            uint32_t row = view->rows[i];
            given[next[view_former_row(view, row, NULL) + 1]++] =
                (Given){view->ops[row],
                        {view->columns, row},
                        {view->ops[row] == OP_UPDATE ? view->before : NULL, row}};
        }
    }
    *firsts = next;
    return given;
}

static size_t add(Assembly *assembly, size_t event, Op op, Pick after, Pick before) {
    const Batch *events = assembly->outflow->events;
    size_t row =
        batch_add_row(assembly->out, op, events->versions[event], events->transactions[event]);
    assembly->out->times_ms[row] = events->times_ms[event];
    assembly->afters[row] = after;
    assembly->befores[row] = before;
    assembly->has_before |= before.columns != NULL;
    return row;
}

static Value origin_of(const Route *route, Arena *arena, Buffer *scratch, Image image) {
    if (route->origin.count == 0) {
        uint64_t number = __builtin_bswap64(atomic_fetch_add(route->next_number, 1));
        return value_of_bytes(arena, (Slice){(const char *)&number, sizeof number});
    }
    Slice link = link_value(arena, scratch, route->input, route->origin, image, true);
    Uint128 hash = route->hashes_origin ? hash128(link) : 0;
    return value_of_bytes(arena,
                          route->hashes_origin ? (Slice){(const char *)&hash, sizeof hash} : link);
}

/* The rows of an event take the place of all that its origin has given before. */
static void add_with_origin(Assembly *assembly, size_t event, const Given *given, size_t count) {
    const Batch *events = assembly->outflow->events;
    Batch *out = assembly->out;
    Op op = events->ops[event];
    size_t first = out->row_count, column = assembly->route->own_count;
    for (size_t i = 0; op != OP_DELETE && i < count; i++)
        if (given[i].op != OP_DELETE)
            add(assembly, event, op, given[i].after, (Pick){0});
    if (out->row_count == first && op != OP_SNAPSHOT)
        add(assembly, event, OP_DELETE, (Pick){0}, (Pick){0});
    Value origin =
        origin_of(assembly->route, out->arena, &assembly->scratch, batch_new_image(events, event));
    for (size_t row = first; row < out->row_count; row++) {
        vector_set(&out->after[column], row, origin);
        vector_set(&out->after[column + 1], row, (Value){.integer = (int64_t)(row - first)});
    }
}

/* may_fuse: the last row is the delete of an update that was split, which this event completes. */
static void add_as_given(Assembly *assembly, size_t event, const Given *given, size_t count,
                         bool may_fuse) {
    Batch *out = assembly->out;
    for (const Given *one = given; one < given + count; one++) {
        if (assembly->route->appends && one->op != OP_DELETE) {
            add(assembly, event, one->op == OP_SNAPSHOT ? OP_SNAPSHOT : OP_INSERT, one->after,
                (Pick){0});
        } else if (assembly->route->appends) {
            continue;
        } else if (one->op == OP_DELETE) {
            add(assembly, event, OP_DELETE, (Pick){0}, one->after);
        } else if (may_fuse && count == 1) {
            out->ops[out->row_count - 1] = OP_UPDATE;
            assembly->afters[out->row_count - 1] = one->after;
        } else {
            /* An old row may lack the columns of another key than its source's. */
            bool has_old = !assembly->route->repeats_keys && out->table->key_count > 0;
            add(assembly, event,
                one->op == OP_UPDATE && out->table->key_count == 0 ? OP_INSERT : one->op,
                one->after, has_old ? one->before : (Pick){0});
        }
    }
}

static void gather_cells(const Route *route, const Pick *picks, size_t count, Vector *vectors) {
    for (size_t i = 0; i < route->own_count; i++) {
        size_t from = route->columns[i];
        for (size_t row = 0; row < count; row++) {
            if (picks[row].columns == NULL)
                continue;
            const Vector *vector = &picks[row].columns[from];
            vectors[i].states[row] = vector->states[picks[row].row];
            if (vectors[i].states[row] == CELL_PRESENT)
                vectors[i].values[row] = vector->values[picks[row].row];
        }
    }
}

Batch *outflow_gather(const Route *route, const Batch *batch, const Outflow *outflow,
                      uint32_t **starts) {
    Arena *arena = batch->arena;
    const Batch *events = outflow->events;
    uint32_t *firsts, *ends = ARENA_NEW(arena, uint32_t, batch->row_count + 1);
    const Given *given = sort_by_event(arena, outflow, &firsts);
    size_t most = firsts[events->row_count];
    for (size_t event = 0; event < events->row_count; event++)
        most += events->ops[event] == OP_TRUNCATE || route->has_origin;
    Assembly assembly = {route, outflow, batch_new(arena, route->output),
                         arena_alloc(arena, most * sizeof(Pick)),
                         arena_alloc(arena, most * sizeof(Pick))};
    Batch *out = assembly.out;
    batch_reserve(out, most);
    for (size_t event = 0; event < events->row_count; event++) {
        size_t row = outflow->former ? outflow->former[event] : event,
               count = firsts[event + 1] - firsts[event];
        if (events->ops[event] == OP_TRUNCATE && !route->appends)
            add(&assembly, event, OP_TRUNCATE, (Pick){0}, (Pick){0});
        else if (route->has_origin && !outflow->is_ignored[event])
            add_with_origin(&assembly, event, given + firsts[event], count);
        else
            add_as_given(&assembly, event, given + firsts[event], count,
                         out->row_count == ends[row] + 1 && out->ops[ends[row]] == OP_DELETE);
        ends[row + 1] = (uint32_t)out->row_count;
    }
    gather_cells(route, assembly.afters, out->row_count, out->after);
    if (assembly.has_before)
        gather_cells(route, assembly.befores, out->row_count, batch_before(out));
    buffer_free(&assembly.scratch);
    if (starts != NULL)
        *starts = ends;
    return out;
}

Batch *outflow_keys(const Route *route, Batch *batch) {
    const Table *input = route->input;
    if (!route->has_origin && (route->key_columns == NULL || route->repeats_keys))
        return NULL;
    const uint32_t *former;
    const Batch *events = view_events_of(batch->arena, batch, &former);
    Batch *out = batch_new(batch->arena, route->output);
    Buffer scratch = {0};
    for (size_t event = 0; event < events->row_count; event++) {
        if (events->ops[event] == OP_TRUNCATE)
            continue;
        Image image = batch_new_image(events, event);
        size_t row = batch_add_row(out, OP_DELETE, events->versions[event], 0);
        if (route->has_origin)
            vector_set(&out->after[route->own_count], row,
                       origin_of(route, out->arena, &scratch, image));
        for (size_t i = 0; !route->has_origin && i < input->key_count; i++)
            if (image_state(image, input->key[i]) == CELL_PRESENT)
                vector_set(&out->after[route->key_columns[i]], row,
                           *image_value(image, input->key[i]));
    }
    buffer_free(&scratch);
    return out;
}
