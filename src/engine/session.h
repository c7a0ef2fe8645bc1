/* One try at running a leg, from connecting to the first error. What the engine's files share.
 *
 *   reader thread ── parcels ──▶ the session's thread ──▶ routes ──▶ sinks, or the spool
 *   copy workers ───────────────────────────────────────▶ routes ──▶ the sinks' loaders
 *
 * Whatever is new about the source, a destination or the plan is dealt with as a session starts.
 * So the answer to a surprise is always the same: end this session, and start another. */
#pragma once

#include "engine/lanes.h"
#include "engine/route.h"
#include "engine/stint.h"
#include "plan/source.h"

typedef struct Copy Copy;
typedef struct Reader Reader;
typedef struct Repair Repair;
typedef struct Report Report;
typedef struct Carried Carried;

/* One sink, of outputs or of a pool. */
typedef struct {
    const char *key;
    const Node *node;
    Owner owner;
    const SinkDriver *driver;
    Sink *sink;
    Lanes *lanes;    /* may be NULL */
    Carried *tables; /* these two by the index of a target's table */
    Target *targets;
    size_t table_count;
    bool is_pool;
    bool holds_store;   /* it is the store's SQLite file, so nothing is stored while it has not
                           committed */
    bool is_fresh;      /* it had no table that a position could mean something to */
    Position position;  /* as attach found it */
    Position delivered; /* of its last commit */
    bool uncommitted;
    bool is_unflushed;     /* its last commit was lazy */
    int64_t commit_due_ms; /* when its interval has passed */
    Changes changes, part;
} Destination;

/* One of the source's tables, on its way to one destination. */
struct Carried {
    const Table *table; /* as surveyed, but with its index among those that are carried */
    const Table *surveyed;
    Carried *next; /* of the same surveyed table */
    const Way *way;
    Route *route;   /* NULL in a plain session */
    Router *router; /* of the session's thread; opened on first use */
    Destination *destination;
    const char *place;
    const char *lesson_name;
    TableState *state;
    Target *target;
    const char *origin;     /* from the last look at the catalog; on the heap unless the table's */
    const char *why_copied; /* again, or NULL */
    bool has_new_shape;
    size_t width;         /* how many threads write it */
    Position from;        /* changes that committed below it are passed over */
    uint64_t saved_total; /* of substitutions and refused rows, as of the last checkpoint */
    atomic_bool live, told_of_refusal;
    atomic_uint_fast64_t rows_copied, changes, refused;
};

/* What one session leaves for the next. */
typedef struct {
    Error divergence;   /* of the log */
    bool has_misfit;    /* a table's changes could not be read */
    uint64_t misfit_id; /* a hash of its id */
    const char *misfit_reason;
    bool shuns_shortcut;          /* see StreamPlace */
    atomic_bool copies_carefully; /* a copy's row was refused */
    int64_t waiting_since_ms;     /* for a snapshot; else 0 */
} Lessons;

typedef struct {
    /* Given. Only a session that runs has those after the owner. */
    const Stint *job;
    Owner owner;
    Report *report;
    Lessons *lessons;
    const Event *stopping;
    Event *abort; /* the owner's stop */

    Arena arena;
    const SourceDriver *source_driver;
    const Node *source_node;
    Source *source;
    Destination *destinations;
    size_t destination_count;
    Findings findings;
    Survey survey;
    PipelineState state;
    Buffer bookmark, deliveries; /* the checkpoint's, once it has moved */
    Carried *tables;             /* by Table.index; those of a destination are together */
    size_t table_count;
    Carried **firsts;        /* by the index of a surveyed table */
    bool is_plain;           /* see plan_is_plain */
    const char **view_names; /* the store's, if it is the source */
    size_t view_count;
    json_t *step_lessons; /* by Carried.lesson_name */
    StreamPlace reached;  /* all before it has been written or spooled */
    const char *why_all_copied;
    bool is_attached, copy_is_put_off;
    Position goal;  /* with once, how far to go; else 0 */
    Copy *copy;     /* while tables are being copied */
    Repair *repair; /* while requested rows are on their way */
    Reader *reader;
    Event wake; /* for the session's thread: a parcel has come, or the copy has ended */

    pthread_mutex_t lock;
    Error failure;   /* the first, of any thread */
    bool found_news; /* the start-up found something that an earlier error may have come from */
    bool advanced;   /* the checkpoint has moved */
} Session;

static inline bool session_holds(const Session *session, const Carried *carried) {
    return carried != NULL && carried < session->tables + session->table_count;
}

#define EACH_TABLE(session, carried)                                                               \
    for (Carried * (carried) = (session)->tables; session_holds(session, carried); (carried)++)

#define EACH_DESTINATION(session, to)                                                              \
    for (Destination * (to) = (session)->destinations;                                             \
         (to) != NULL && (to) < (session)->destinations + (session)->destination_count; (to)++)

#define EACH_TABLE_OF(to, carried)                                                                 \
    for (Carried * (carried) = (to)->tables;                                                       \
         (carried) != NULL && (carried) < (to)->tables + (to)->table_count; (carried)++)

static inline bool carried_appends(const Carried *carried) {
    return carried->route != NULL && carried->route->appends;
}

static inline Ending carried_ending(const Carried *carried) {
    return carried->route ? carried->route->ending : ENDING_DIRECT;
}

/* session.c */
void session_init(Session *session);
/* Ends the threads, and closes both ends. */
void session_close(Session *session);
/* Keeps the error if it is the first, and ends every thread's waits. */
void session_fail(Session *session, const Error *err);
void session_warn(Session *session, const char *message, const char *hint);
bool session_setting_is(const Session *session, const char *name, const char *choice);
/* Of "ddl" or "on_full_load", which each output of a workspace has for itself. */
bool carried_setting_is(const Session *session, const Carried *carried, const char *name,
                        const char *choice);
/* How users ask for that choice. */
const char *session_spell(Session *session, const char *name, const char *choice);
bool session_needs_snapshot(const Session *session);
bool carried_needs_snapshot(const Carried *carried);
/* Whether a snapshot may go on waiting for its obstacle to pass. */
bool session_may_put_off(const Session *session, bool is_lasting);
/* Part of a transaction that lease_begin has begun. */
MUST_USE bool session_put_counts(const Session *session, const Carried *carried, Error *err);
/* These pass a success on, and name the side in a failure. */
MUST_USE bool of_source(bool succeeded, Error *err);
MUST_USE bool of_sink(bool succeeded, Error *err);

/* carry.c */
/* See Owner; context is the session. */
bool session_wants_table(void *context, const char *schema, const char *name,
                         bool in_default_schema);
/* Gives each surveyed table its routes and destinations. Problems go to the findings. */
void session_carry(Session *session);

/* match.c: finds each carried table's stored state, or starts one. */
MUST_USE bool session_match(Session *session, Error *err);
void session_refuse_change(Session *session, const char *schema, const char *name,
                           const char *what);

/* fan.c */
/* What to stream of each surveyed table, from a position on. */
StreamTable *session_stream_tables(Session *session, Position from);
/* Gives the stream's changes as those of the carried tables: themselves, or else in fanned. */
Changes *session_fan_out(const Session *session, Changes *changes, Changes *fanned);

/* claim.c */
/* Opens and inspects one. Problems go to the findings. */
MUST_USE bool destination_examine(Session *session, Destination *to, Error *err);
MUST_USE bool carried_claim_view(Session *session, const Carried *carried, Store *store,
                                 bool only_checks, Error *err);
/* For a table that is new to the pipeline: the shape of a view's table that is there already. */
MUST_USE bool carried_inherit_view(Session *session, Carried *carried, Error *err);
/* Adds the problem that another leg has the table too, or writes the one of that name. */
void carried_refuse_rival(Session *session, const Carried *carried, const char *name);
/* Once their tables are live. */
MUST_USE bool destinations_index_views(Session *session, Error *err);

/* destination.c */
/* After attach. */
MUST_USE bool destinations_open_lanes(Session *session, Error *err);
/* Runs whole rows of the carried tables through their routes, and writes them. */
MUST_USE bool destinations_write(Session *session, const Changes *changes, bool is_repair,
                                 Error *err);
MUST_USE bool destination_commit(Session *session, Destination *to, Position position, Error *err);
/* Lazily where it can. Nothing may be stored that counts on that before destinations_flush. */
MUST_USE bool destination_commit_lazily(Session *session, Destination *to, Position position,
                                        Error *err);
/* While none is uncommitted. */
MUST_USE bool destinations_flush(Session *session, Error *err);
int destination_interval_ms(const Destination *to);
/* Before the session's thread writes to the store. */
MUST_USE bool destinations_yield_store(Session *session, Error *err);
/* Records where each has got to. */
void destinations_note_deliveries(Session *session);
void destinations_close(Session *session);

/* examine.c: the parts leave problems in the findings; the whole fails on them. */
MUST_USE bool session_examine_source(Session *session, Error *err);
MUST_USE bool session_examine_sinks(Session *session, Error *err);
MUST_USE bool session_examine(Session *session, Error *err);
void session_copy_again(Session *session, Carried *carried, const char *why);
void session_copy_all_again(Session *session, const char *why);

/* attach.c */
MUST_USE bool session_attach(Session *session, Error *err);

/* watch.c: fails with ERR_OUTDATED if the tables are no longer as surveyed. */
MUST_USE bool session_watch_catalog(Session *session, Error *err);

/* snapshot.c: takes one, and begins the copies of pending tables. */
MUST_USE bool snapshot_take(Session *session, Error *err);
size_t snapshot_copier_count(const Session *session);
/* Whether it starts with the changes, and not with the rows that are there. */
bool carried_skips_copy(const Session *session, const Carried *carried);

/* copy.c */
/* Takes a snapshot if one is needed. Sets session->copy if there is anything to copy now. */
MUST_USE bool copy_prepare(Session *session, Error *err);
void copy_start(Session *session);
/* Whether every table is sealed, and position is one at which the copy can go live. */
MUST_USE bool copy_is_ready(Session *session, Position position, bool *is_ready, Error *err);
/* Waits for the workers, which end when they are done or the session is aborted. */
void copy_close(Session *session);

/* writer.c: delivers until the session is done or fails. */
MUST_USE bool writer_run(Session *session, Error *err);

/* complete.c: fills in what the log left out, and writes the changes to the sink. */
MUST_USE bool complete_and_write(Session *session, Changes *changes, Error *err);
MUST_USE bool complete_derive(Session *session, Changes *changes, Error *err);

/* refusal.c */
/* Writes to a sink under the error policy. A repair's rows never stop the pipeline. */
MUST_USE bool refusal_write(Session *session, Destination *to, const Changes *changes,
                            bool is_repair, Error *err);
/* As of_sink, with a hint for a refused row. */
MUST_USE bool refusal_explain(Session *session, bool succeeded, Error *err);
typedef bool RefusableWrite(void *context, const Changes *changes, Error *err);
/* For changes that write has just refused with err: writes all but the rows that are to blame. */
MUST_USE bool refusal_isolate(Session *session, const Destination *to, const Changes *changes,
                              RefusableWrite *write, void *context, Error *err);
typedef struct {
    Session *session;
    const Destination *to;
} Refuser;
/* What the error policy says. They borrow the refuser. */
Refusals refusal_policy(Refuser *refuser);
/* See Owner; context is the session. */
bool refusal_of_text(void *context, const Table *table, const char *place, Slice text, Error *err);
/* For a router of the session's, on any thread. */
Routing refusal_routing(Session *session);

/* repair.c */
/* Sets session->repair if rows are requested. transaction is the last that was delivered. */
MUST_USE bool repair_begin(Session *session, uint32_t transaction, Error *err);
bool repair_concerns(const Session *session, const Table *table);
/* To be shown every change from then on. */
void repair_note(Session *session, const Changes *changes);
bool repair_is_ready(const Session *session, Position position);
MUST_USE bool repair_write(Session *session, Position position, Error *err);
/* After the commit. */
MUST_USE bool repair_finish(Session *session, Error *err);
void repair_free(Session *session);
