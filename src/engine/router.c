/* Runs a route's steps on a batch, on as many threads as they ask for, with the keys split between
 * those. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/team.h"
#include "data/keys.h"
#include "engine/route.h"
#include "engine/steps.h"
#include "plan/meter.h"

typedef struct {
    uint32_t event;
    Error why;
} Failure;

typedef struct {
    Arena arena;
    Graph graph;
    json_t *lessons;
    View rows;
    View *views; /* of the last step */
    size_t view_count;
    Failure *failures;
    size_t failure_count;
    Error err; /* of what is no row's fault */
} Strand;

struct Router {
    const Route *route;
    Routing routing;
    Arena arena;
    Strand *strands;
    Team *team;
    const Batch *events;
    bool *is_ignored; /* see Outflow */
};

Router *router_open(const Route *route, const Routing *routing) {
    Router *router = memory_zeroed(sizeof *router);
    *router = (Router){route, *routing};
    router->strands = ARENA_NEW(&router->arena, Strand, route->width);
    for (Strand *strand = router->strands; strand < router->strands + route->width; strand++) {
        Findings *told = ARENA_NEW(&router->arena, Findings, 1);
        told->arena = &router->arena;
        strand->lessons = route->lessons ? json_deep_copy(route->lessons) : json_object();
        strand->graph = graph_build(&(GraphSetup){&route->chain, .is_running = true,
                                                  .findings = told, .lessons = strand->lessons,
                                                  .keeps_before = route->keeps_before},
                                    route->chain.nodes, route->first);
    }
    return router;
}

void router_close(Router *router) {
    if (router == NULL)
        return;
    team_close(router->team);
    for (Strand *strand = router->strands; strand < router->strands + router->route->width;
         strand++) {
        graph_close(&strand->graph);
        json_decref(strand->lessons);
        arena_free(&strand->arena);
    }
    arena_free(&router->arena);
    free(router);
}

/* An event that a filter drops leaves what its origin has given. Past a step that spreads rows,
 * giving none can no longer be told from that. */
static void note_dropped(const Router *router, const Graph *graph, const View *views) {
    size_t last = 0;
    while (last + 1 < graph->count && !node_spreads(graph->stages[last + 1]->node))
        last++;
    for (size_t i = 0; i < views[0].row_count; i++)
        router->is_ignored[views[0].rows[i]] = true;
    for (size_t i = 0; i < views[last].row_count; i++)
        router->is_ignored[views[last].rows[i]] = false;
}

static bool check_keys(const Route *route, const View *view, Error *err) {
    for (size_t part = 0; part < route->required.count; part++) {
        size_t column = route->required.columns[part];
        for (size_t i = 0; i < view->row_count; i++)
            if (view->columns[column].states[view->rows[i]] == CELL_NULL &&
                op_has_new_image(view->ops[view->rows[i]]))
                return error_set(err, ERR_DATA, "\"%s\" is NULL, and is part of the key of \"%s\"",
                                 view->table->columns[column].name, route->way->end->id);
    }
    return true;
}

/* From the end backwards, since a table's own filter may come before the steps. */
static void count_rows(const Way *way, const Graph *graph, const View *views) {
    size_t stage = graph->count - 2;
    for (size_t i = way->step_count + 1; i-- > 0;) {
        meter_pass(way->edges[i], views[stage].row_count);
        stage -= i > 0 && way->steps[i - 1]->driver != &step_union.base;
    }
}

/* Halves the rows until those that fail stand alone. */
static bool run_rows(const Router *router, Strand *strand, View rows) {
    const Graph *graph = &strand->graph;
    View *views = ARENA_NEW(&strand->arena, View, graph->count);
    Findings warnings = {&strand->arena};
    Turn turn = {&strand->arena, router->routing.stop,
                 rows.ops[rows.rows[0]] == OP_SNAPSHOT ? ROWS_COPIED : ROWS_CHANGED,
                 .batch = router->events, .warnings = &warnings};
    views[0] = rows;
    if (graph_run(graph, NULL, &turn, views, &strand->err) &&
        check_keys(router->route, &views[graph->count - 1], &strand->err)) {
        ARENA_PUSH(&strand->arena, strand->views, strand->view_count, views[graph->count - 1]);
        count_rows(router->route->way, graph, views);
        for (size_t i = 0; i < warnings.count; i++)
            router->routing.warn(router->routing.context, router->route, warnings.items[i].message);
        if (router->route->has_origin)
            note_dropped(router, graph, views);
        for (size_t i = 1; router->routing.show != NULL && i + 1 < graph->count; i++)
            router->routing.show(router->routing.show_context, graph->stages[i]->node, &views[i]);
        return true;
    }
    if (strand->err.code != ERR_DATA)
        return false;
    if (rows.row_count == 1) {
        ARENA_PUSH(&strand->arena, strand->failures, strand->failure_count,
                   ((Failure){rows.rows[0], strand->err}));
        return !router->routing.stops_at_failure;
    }
    View rest = rows;
    rows.row_count /= 2;
    rest.rows += rows.row_count;
    rest.row_count -= rows.row_count;
    return run_rows(router, strand, rows) && run_rows(router, strand, rest);
}

static void run_strand(void *context, size_t part) {
    const Router *router = context;
    Strand *strand = &router->strands[part];
    if (strand->rows.row_count == 0 || run_rows(router, strand, strand->rows))
        strand->err.code = ERR_NONE;
}

static void deal(Router *router, Batch *events, bool *is_ignored) {
    const Route *route = router->route;
    for (Strand *strand = router->strands; strand < router->strands + route->width; strand++) {
        arena_reset(&strand->arena);
        strand->rows = (View){strand->graph.stages[0]->table,
                              events->after,
                              events->ops,
                              arena_alloc(&strand->arena, events->row_count * sizeof(uint32_t)),
                              0,
                              events->row_count,
                              .before = route->keeps_before ? events->before : NULL};
        strand->views = NULL;
        strand->failures = NULL;
        strand->view_count = strand->failure_count = 0;
    }
    for (uint32_t row = 0; row < events->row_count; row++) {
        /* A later change replaces or removes a row that could not be completed. */
        is_ignored[row] = events->ops[row] != OP_SNAPSHOT && batch_row_has_gaps(events, row);
        if (events->ops[row] == OP_TRUNCATE || is_ignored[row])
            continue;
        uint64_t part = 0;
        if (route->width > 1)
            part = (events->table->key_count == 0
                        ? row
                        : key_hash(events->table, batch_new_image(events, row))) %
                   route->width;
        View *rows = &router->strands[part].rows;
        ((uint32_t *)rows->rows)[rows->row_count++] = row;
    }
}

static bool collect(Router *router, const Batch *batch, Outflow *outflow, Error *err) {
    const Routing *routing = &router->routing;
    View *views = NULL;
    for (Strand *strand = router->strands; strand < router->strands + router->route->width;
         strand++) {
        *err = strand->err;
        if (err->code == ERR_SCHEMA) {
            json_t *lessons = graph_lessons(&strand->graph);
            bool goes_on = routing->learn(routing->context, router->route, lessons, err);
            json_decref(lessons);
            return goes_on;
        }
        if (err->code != ERR_NONE && err->code != ERR_DATA)
            return false;
        for (const Failure *failure = strand->failures;
             failure < strand->failures + strand->failure_count; failure++) {
            *err = failure->why;
            outflow->is_ignored[failure->event] = true;
            if (!routing->refuse(routing->context, router->route, batch,
                                 outflow->former ? outflow->former[failure->event] : failure->event,
                                 err))
                return false;
        }
        for (size_t i = 0; i < strand->view_count; i++)
            ARENA_PUSH(batch->arena, views, outflow->view_count, strand->views[i]);
    }
    outflow->views = views;
    return true;
}

bool router_run(Router *router, Batch *batch, Batch **out, uint32_t **starts, Error *err) {
    const Route *route = router->route;
    if (route->is_trivial) {
        for (size_t i = 0; i <= route->way->step_count; i++)
            meter_pass(route->way->edges[i], batch->row_count);
        *out = batch_slice(batch->arena, batch, route->output, 0, batch->row_count);
        if (starts != NULL)
            *starts = NULL;
        return true;
    }
    Outflow outflow = {0};
    Batch *events = view_events_of(batch->arena, batch, &outflow.former);
    outflow.events = router->events = events;
    outflow.is_ignored = router->is_ignored = ARENA_NEW(batch->arena, bool, events->row_count);
    deal(router, events, outflow.is_ignored);
    team_run(&router->team, "step", route->width, run_strand, router);
    if (!collect(router, batch, &outflow, err))
        return false;
    *out = outflow_gather(route, batch, &outflow, starts);
    return true;
}
