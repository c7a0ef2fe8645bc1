/* One run of a track: a snapshot of its feed, one transaction in its sinks' database, and no more
 * than a bounded stretch of changes, unless the table has to be copied.
 *
 * A pass trusts nothing that an earlier one saw. It reads the cursor, the formulas and both ends'
 * catalogs, and on any surprise starts over. A Flow only spares it compiling the same graph again.
 */
#pragma once

#include "engine/runner.h"
#include "engine/track.h"
#include "sink/sql/table_sink.h"
#include "store/requests.h"

/* A sink's stage, and what this pass gives it. */
typedef struct {
    const Stage *stage;
    TableSink *sink;
    int64_t basis;
    bool takes_changes, takes_copy, only_sweeps;
} Outlet;

/* A track, compiled for one shape of its table, on one thread's links. Zeroed, it is empty. */
typedef struct {
    Arena arena;
    const char *stamp; /* of the table */
    Feed feed;
    bool is_built; /* the rest */
    uint64_t formulas_hash;
    Graph graph;
    Outlet *outlets;
    size_t outlet_count;
} Flow;

/* What one pass leaves for the next. Other threads may read the atomics. */
typedef struct {
    bool has_taken_over;
    bool is_checked; /* the sinks have been found as the cursor has them; cleared to look again */
    bool is_careful; /* a row was refused, so find it */
    bool has_goal;   /* cleared to set a new one: the end of what has been committed by now */
    int64_t goal;
    bool is_trimmed;
    int64_t trim_due_ms;
    atomic_bool is_copying;
    atomic_int_fast64_t epoch, rows_copied, changes, refused;
} TrackMemory;

typedef struct {
    /* Given. */
    const Job *job;
    const Track *track;
    TrackMemory *memory;
    Links *links;
    Flow *flow;
    void (*forget_flows)(void *context); /* all on these links, which are about to close */
    void *context;

    /* The outcome. */
    bool is_waiting; /* for its table, which is the failure */
    bool has_more, has_reached_goal, has_moved, has_copied;
    bool has_built; /* and so has these warnings, which hold until it builds again: */
    Findings standing;
    Findings events; /* warnings of what has happened */

    Arena arena;
    Db *home, *reader, *writer; /* the store, the feed's database and the sinks' */
    const char *lock_sql;       /* by which a successor finds our transactions */
    uint64_t formulas_hash;
    bool wants_lock;                         /* for a copy */
    bool commit_was_refused, checks_at_once; /* by a deferred constraint; and so this try does */
    const char *why_lost;                    /* changes may be missing from the feed */
    uint32_t trail;                          /* of the open transaction's writes */
    int64_t epoch;                           /* of its rows */
    int64_t change_count, refused_count;
} Pass;

/* Leaves no transaction open. The caller frees the arena, which has the findings. */
MUST_USE bool pass_run(Pass *pass, Error *err);

/* flow.c */
void flow_clear(Flow *flow);
/* Compiles the graph, and opens the sinks in a transaction of their own. */
MUST_USE bool flow_build(Pass *pass, Error *err);
MUST_USE bool flow_check(Pass *pass, bool lock, Error *err);

/* pass.c: a transaction of the writer, which commits only if the lease is ours. */
MUST_USE bool pass_begin(Pass *pass, Error *err);
MUST_USE bool pass_commit_without_cursor(Pass *pass, Error *err);

/* deliver.c */
/* Takes rows through the graph to the outlets that want their sort, under the error policy. */
MUST_USE bool deliver_rows(Pass *pass, RowSort sort, Batch *batch, Error *err);
bool deliver_is_wanted(const Flow *flow, RowSort sort);
/* Whether one of those appends, so that giving it a row twice or not at all would show. */
bool deliver_appends(const Flow *flow, RowSort sort);
MUST_USE bool deliver_set_trail(Pass *pass, uint32_t trail, Error *err);

/* drain.c: these are parts of the writer's transaction. */
MUST_USE bool drain_window(Pass *pass, Window *window, size_t most_pages, Error *err);
MUST_USE bool drain_table(Pass *pass, Error *err);
/* Delivers the present rows of these keys. */
MUST_USE bool drain_requests(Pass *pass, const Request *requests, size_t count, Error *err);
