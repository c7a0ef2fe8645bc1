/* What a session is to do: one leg of a job. */
#pragma once

#include <pthread.h>

#include "engine/leg.h"
#include "plan/sink.h"

/* What the legs of a running pipeline share. */
typedef struct {
    pthread_mutex_t lock;
    json_t *claims;   /* by destination and table: who writes it */
    json_t *lacks;    /* by the path of an optional edge: whether its source lacks the table */
    Event *pool_news; /* by node: set when its journal has grown */
} Commons;

typedef struct {
    const Plan *plan;
    const Leg *leg;
    uint32_t number;         /* see store/legs.h */
    const char *title, *uid; /* these mark what it makes in a source */
    Store *store;            /* NULL for a look at a pipeline where there is none */

    Store *real_store; /* of a sample, whose own is a scratch one. May be NULL */

    /* Only one that runs has these. */
    const Lease *lease;
    Commons *commons; /* may be NULL */
    bool once;        /* end when all that has been committed so far is delivered */
    bool gives_up;    /* after a minute of outage */
    bool is_new;      /* an end that cannot be reached at first is a mistake, and not an outage */
    bool is_changed;  /* the definition is new to it */
    bool is_paused;   /* only the source is guarded */
    bool is_sample;   /* some rows are read, with no log, and no output is written */
    Event *news;      /* set when the state changes, and at the end */
} Stint;

/* uid is the pipeline's. */
Stint stint_of(Arena *arena, const Plan *plan, const char *uid, const Leg *leg, uint32_t number,
               Store *store);
/* Those of the legs that have ever run, in the order of legs_of. */
MUST_USE bool stints_list(Arena *arena, const Plan *plan, const char *uid, Store *store,
                          Stint **stints, size_t *count, Error *err);
/* That of an output is not, unless rows reach the output through a pool. */
MUST_USE bool stint_is_used(const Stint *stint, bool *is_used, Error *err);
/* For its source. */
Owner stint_owner(const Stint *stint, const Event *stop);

/* How one of its outputs is opened. Outputs with the same key share a sink. */
typedef struct {
    const char *key;
    Node node;
    Owner owner;
} Terminus;

Terminus stint_terminus(Arena *arena, const Stint *stint, const Node *output,
                        const Owner *source_owner);

/* retire.c */
/* What legs_put is to keep of a leg, so that its source can be cleaned when the plan has lost it.
 */
MUST_USE bool stint_describe(Arena *arena, const Stint *stint, LegRecord *record, Error *err);
/* Removes all that it has made in its source. */
MUST_USE bool stint_release_source(const Stint *stint, const Event *stop, Error *err);
/* Removes its bookkeeping from its outputs, or warns. */
void stint_release_outputs(const Stint *stint, const Event *stop);
/* Has each of a leg's tables copied again. */
MUST_USE bool leg_request_copies(Store *store, Arena *arena, const char *pipeline, uint32_t number,
                                 Error *err);
/* Marks a leg's tables as no longer carried. */
MUST_USE bool leg_drop_tables(const Lease *lease, uint32_t number, Error *err);
/* Drops the tables and releases the source of each stored leg that the plan no longer has. It only
 * warns of a source that fails. */
MUST_USE bool legs_retire(const Plan *plan, const char *uid, const Lease *lease, const Event *stop,
                          Error *err);
