/* What becomes of one table's rows on one way: the steps that they pass, and the table that is
 * written. A Route does not change once it is built; each thread runs it with a Router of its own.
 */
#pragma once

#include "engine/graph.h"
#include "engine/leg.h"
#include "engine/pool/layout.h"
#include "engine/pool/levels.h"

typedef enum {
    ENDING_DIRECT, /* in the output */
    ENDING_ROWS,   /* in a pool that keeps them */
    ENDING_EVENTS, /* in one that passes them on */
} Ending;

typedef struct {
    const Plan *plan;
    const Leg *leg;
    const Way *way;
    const Level *levels; /* of the way's end */
    size_t level_count, level;
    bool keeps_history, wants_old_rows; /* of an output's sink */
    Findings *findings;                 /* whose arena owns the route */
} RouteSetup;

typedef struct {
    const Way *way;
    const Table *input;
    Table *output; /* its detail is the Layout, unless the ending is direct */
    Ending ending;
    bool is_trivial; /* rows are written as they are, even with gaps */
    bool appends;    /* each new image is a row, and all else is passed over */
    bool keeps_before;
    bool drops_rows, repeats_keys;
    bool has_origin; /* see Layout */
    bool hashes_origin;
    Link origin; /* of the input. Without columns, rows are numbered as they come */
    atomic_uint_fast64_t *next_number;
    size_t *columns; /* by the output's own column: that of the last step */
    size_t own_count;
    Link required; /* the last step's columns that are a key further on, and so may not be NULL */
    size_t *key_columns; /* by part of the input's key: the output's column. NULL unless all are
                            there */
    bool *is_hidden;     /* by column of the input: its values get no further */
    uint64_t reading;    /* a hash of the input's columns that the steps may read */
    size_t width;        /* how many threads run the steps */

    Plan chain; /* the steps, in a row */
    const Table *first;
    const json_t *lessons;
} Route;

/* route.c */
/* It can run only if no problem was added. It borrows lessons, which may be NULL. */
Route *route_build(const RouteSetup *setup, const Table *input, const json_t *lessons);
/* After columns have been taken from the output. former is as it was. */
void route_narrow(Arena *arena, Route *route, const Table *former);
/* The key of the input's row that this one of the output's comes from, as key_to_json gives it; or
 * NULL if it does not tell. */
json_t *route_input_key(const Route *route, Image image);

/* ending.c: settles the key, and where rows go. identity is the last step's, and has no columns if
 * that has lost it. */
void route_end(const RouteSetup *setup, Route *route, Link identity);

/* router.c */
typedef struct Router Router;

typedef struct {
    /* For a row on which a step has failed with err. True to go on without it. */
    bool (*refuse)(void *context, const Route *route, const Batch *batch, size_t row, Error *err);
    /* After a step has learnt of new columns. Returns false. */
    bool (*learn)(void *context, const Route *route, const json_t *lessons, Error *err);
    /* For each of a step's warnings about a row, on that step's thread. */
    void (*warn)(void *context, const Route *route, const char *message);
    void *context;
    /* Is shown what each step gives, on that step's thread. May be NULL. */
    void (*show)(void *show_context, const Node *node, const View *view);
    void *show_context;
    const Event *stop;
    bool stops_at_failure; /* refuse will not go on */
} Routing;

Router *router_open(const Route *route, const Routing *routing);
/* Does nothing to NULL. */
void router_close(Router *router);
/* Gives the output's rows, which last as long as the batch and until the next call. starts may be
 * NULL; else it gets, for each of the batch's rows and one more, how many come of those before; or
 * NULL if each gives one. */
MUST_USE bool router_run(Router *router, Batch *batch, Batch **out, uint32_t **starts, Error *err);

/* outflow.c */
/* What the steps have made of some events. */
typedef struct {
    const Batch *events;
    const uint32_t *former; /* see view_events_of */
    bool *is_ignored;       /* by event: it has failed, or was dropped */
    const View *views;
    size_t view_count;
} Outflow;

Batch *outflow_gather(const Route *route, const Batch *batch, const Outflow *outflow,
                      uint32_t **starts);
/* Of a keyed input: rows with just the output's keys that the changes touch. NULL if only the steps
 * can tell. */
Batch *outflow_keys(const Route *route, Batch *batch);
