/* One run of a track: a snapshot of its feed, one transaction in its sinks' database, and no more
 * than a bounded stretch of changes, unless the table has to be copied.
 *
 * A pass trusts nothing that an earlier one saw. It reads the cursor, the formulas and both ends'
 * catalogs, and on any surprise starts over. A Flow only spares it compiling the same graph again.
 */
#pragma once

#include "engine/blueprint/track.h"
#include "engine/runner.h"
#include "plan/reader.h"
#include "sink/sql/table_sink.h"
#include "store/letters.h"
#include "store/requests.h"

/* A stage in which rows end, and what this pass gives it. */
typedef struct {
    const Stage *stage;
    TableSink *sink;   /* NULL if it is an operator's */
    const char *claim; /* changes when it is to get the existing rows afresh */
    int64_t basis;     /* changes when those that it holds have to be written again */
    bool appends;      /* giving it a row twice or not at all would show */
    bool sweeps;       /* a copy removes the rows that it does not bring */
    bool takes_changes, takes_copy, only_sweeps;
} Outlet;

/* A track, compiled for one shape of its table, on one thread's links. Zeroed, it is empty. */
typedef struct {
    Arena arena;
    const char *stamp; /* of a trigger's table */
    Feed feed;
    void *reader; /* or a reader's state */
    const Table *table;
    bool is_built; /* the rest */
    uint64_t formulas_hash, lessons_hash;
    json_t *lessons;
    Graph graph;
    Outlet *outlets;
    size_t outlet_count;
    bool has_cues, empties_source;
} Flow;

/* What one pass leaves for the next. Other threads may read the atomics. */
typedef struct {
    bool has_taken_over;
    bool is_checked; /* the sinks have been found as the cursor has them; cleared to look again */
    bool is_careful; /* a row was refused, so find it */
    bool has_cued_error, has_ticked;
    bool has_goal; /* cleared to set a new one: the end of what has been committed by now */
    int64_t goal;
    bool is_trimmed;
    int64_t trim_due_ms;
    int64_t backlog_since_ms; /* 0 if there has been none since the feed was trimmed */
    atomic_bool is_copying;
    atomic_int_fast64_t epoch, rows_copied, changes, refused;
} TrackMemory;

/* What the store holds for a track, as of one try. */
typedef struct {
    Subscription subscription;
    Cursor cursor; /* the true one */
    Request *requests;
    size_t request_count;
    int64_t last_letter;
    bool is_asked_for; /* all the rows are */
} Errand;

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
    int64_t wait_ms; /* if not 0: until it is next due, or after a failure until it may be tried */
    bool has_built;  /* and so has these warnings, which hold until it builds again: */
    Findings standing;
    Findings events; /* warnings of what has happened */

    Arena arena;
    Db *home, *reader, *writer; /* the store, the feed's database and the sinks' */
    Books books;
    const char *lock_sql; /* by which a successor finds our transactions */
    Errand errand;
    uint64_t formulas_hash;
    bool keeps_flow;                         /* though this try has failed */
    bool wants_lock;                         /* before its snapshot */
    bool commit_was_refused, checks_at_once; /* by a deferred constraint; and so this try does */
    bool has_started;     /* rows have come in this try, and onStart has been cued */
    const char *why_lost; /* changes may be missing from the feed */
    uint32_t trail;       /* of the open transaction's writes */
    int64_t epoch;        /* of its rows */
    int64_t change_count, refused_count;
    uint64_t metered_rows, metered_bytes; /* since the last commit */
} Pass;

/* Leaves no transaction open. The caller frees the arena, which has the findings. */
MUST_USE bool pass_run(Pass *pass, Error *err);

/* One try, for each sort of track. */
MUST_USE bool follow_feed(Pass *pass, Error *err);
MUST_USE bool load_rows(Pass *pass, Error *err);
MUST_USE bool tick_schedule(Pass *pass, Error *err);
MUST_USE bool courier_send(Pass *pass, Error *err);

/* follow.c: after a try that has succeeded. */
void follow_trim(Pass *pass);

/* pass.c: a transaction of the writer, which commits only if the lease is ours. */
MUST_USE bool pass_begin(Pass *pass, Error *err);
/* Ends the run. With serves, the errand's requests are done. */
MUST_USE bool pass_commit(Pass *pass, const Cursor *next, bool serves, Error *err);
/* The part of that which is the store's, if the sinks are elsewhere. */
MUST_USE bool pass_record(Pass *pass, const Cursor *next, bool serves, Error *err);
/* Commits what prepares for the run, or a part of it. next may be NULL. */
MUST_USE bool pass_commit_part(Pass *pass, const Cursor *next, Error *err);
/* Fails with ERR_OUTDATED. */
bool pass_start_over(Error *err);
/* Under a policy other than fail. */
MUST_USE bool pass_set_aside(Pass *pass, const char *policy, Letter *letter, Error *err);
const char *pass_policy(const Pass *pass);

/* flow.c */
void flow_clear(Flow *flow);
/* Whether the formulas and lessons are still those that it was built with. */
bool flow_is_current(const Pass *pass);
MUST_USE bool flow_compile(Pass *pass, Error *err);
/* Part of the writer's transaction. */
MUST_USE bool flow_open(Pass *pass, Error *err);
MUST_USE bool flow_check(Pass *pass, bool lock, Error *err);
/* Fails with ERR_TRANSIENT if a webhook is far behind. */
MUST_USE bool flow_check_outboxes(Pass *pass, Error *err);
/* Whether that is the trigger's table. */
MUST_USE bool flow_watches(Pass *pass, const Node *node, bool *answer, Error *err);

/* deliver.c */
/* Takes rows through the graph to the outlets that want their sort, under the error policy. */
MUST_USE bool deliver_rows(Pass *pass, RowSort sort, Batch *batch, Error *err);
bool deliver_is_wanted(const Flow *flow, RowSort sort);
/* Whether one of those appends. */
bool deliver_appends(const Flow *flow, RowSort sort);
/* By stage: whether it leads to one of those. */
bool *deliver_stages(const Flow *flow, RowSort sort, Arena *arena);
MUST_USE bool deliver_set_trail(Pass *pass, uint32_t trail, Error *err);
/* That of changes which the pipeline's own triggers are to pass over. */
uint32_t deliver_silent_trail(const Pass *pass);
/* For a reader's row that has no values. True to go on. */
MUST_USE bool deliver_refuse_text(void *pass, const char *place, Slice text, Error *err);
const char *deliver_place_key(Arena *arena, const char *place);

/* drain.c: these are parts of the writer's transaction. */
MUST_USE bool drain_window(Pass *pass, Window *window, size_t most_pages, Error *err);
MUST_USE bool drain_table(Pass *pass, Error *err);
/* What that consists of. The visitor's context is the pass. */
MUST_USE bool drain_begin_copy(Pass *pass, Error *err);
BatchVisitor drain_copied;
MUST_USE bool drain_end_copy(Pass *pass, Error *err);
/* Delivers the present rows of the errand's keys. */
MUST_USE bool drain_requests(Pass *pass, Error *err);

/* cues.c: parts of the writer's transaction too. */
bool cues_exist(const Pass *pass);
/* Whether one of them empties the trigger's table. */
MUST_USE bool cues_empty_source(Pass *pass, bool *answer, Error *err);
/* Cues onStart, unless it has. */
MUST_USE bool cues_start(Pass *pass, Error *err);
MUST_USE bool cues_fire(Pass *pass, CueEvent event, Error *err);
