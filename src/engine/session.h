/* One try at running a pipeline, from connecting to the first error. What the engine's files share.
 *
 *   reader thread ── parcels ──▶ the session's thread ──▶ sink, or the spool if a table is copying
 *   copy workers ─────────────────────────────────────▶ the sink's loaders
 *
 * Whatever is new about the source, the destination or the plan is dealt with as a session starts.
 * So the answer to a surprise is always the same: end this session, and start another. */
#pragma once

#include "engine/runner.h"
#include "plan/sink.h"
#include "plan/source.h"

typedef struct Copy Copy;
typedef struct Reader Reader;
typedef struct Repair Repair;
typedef struct Report Report;

/* A table that the session carries. */
typedef struct {
    const Table *table;
    TableState *state;
    Target *target;
    const char *origin;     /* from the last look at the catalog; on the heap unless the table's */
    const char *why_copied; /* again, or NULL */
    bool has_new_shape;
    uint64_t saved_total; /* of substitutions and refused rows, as of the last checkpoint */
    atomic_bool live, told_of_refusal;
    atomic_uint_fast64_t rows_copied, changes, refused;
} Carried;

/* What one session leaves for the next. */
typedef struct {
    Error divergence; /* of the log */
    bool has_misfit;  /* a table's changes could not be read */
    uint32_t misfit_id;
    const char *misfit_reason;
    atomic_bool copies_carefully; /* a copy's row was refused */
    int64_t waiting_since_ms;     /* for a snapshot; else 0 */
} Lessons;

typedef struct {
    /* Given. Only a session that runs has those after the owner. */
    const Job *job;
    Owner owner;
    Report *report;
    Lessons *lessons;
    const Event *stopping;
    Event *abort; /* the owner's stop */

    Arena arena;
    const SourceDriver *source_driver;
    const SinkDriver *sink_driver;
    Source *source;
    Sink *sink;
    Findings findings;
    Survey survey;
    PipelineState state;
    Buffer bookmark; /* the checkpoint's, once it has moved */
    Target *targets; /* these two by Table.index */
    Carried *tables;
    const char *why_all_copied;
    bool is_attached, copy_is_put_off;
    Position sink_position; /* as attach found it */
    Position goal;          /* with once, how far to go; else 0 */
    Copy *copy;             /* while tables are being copied */
    Repair *repair;         /* while requested rows are on their way */
    Reader *reader;
    Event wake; /* for the session's thread: a parcel has come, or the copy has ended */

    pthread_mutex_t lock;
    Error failure;   /* the first, of any thread */
    bool found_news; /* the start-up found something that an earlier error may have come from */
    bool advanced;   /* the checkpoint has moved */
} Session;

static inline bool session_holds(const Session *session, const Carried *carried) {
    return carried != NULL && carried < session->tables + session->survey.table_count;
}

#define EACH_TABLE(session, carried)                                                               \
    for (Carried * (carried) = (session)->tables; session_holds(session, carried); (carried)++)

/* session.c */
void session_init(Session *session);
/* Ends the threads, and closes both ends. */
void session_close(Session *session);
/* Keeps the error if it is the first, and ends every thread's waits. */
void session_fail(Session *session, const Error *err);
void session_warn(Session *session, const char *message, const char *hint);
bool session_setting_is(const Session *session, const char *name, const char *choice);
bool session_needs_snapshot(const Session *session);
bool carried_needs_snapshot(const Carried *carried);
/* Whether a snapshot may go on waiting for its obstacle to pass. */
bool session_may_put_off(const Session *session, bool is_lasting);
/* What to stream of each table, from a position on. */
StreamTable *session_stream_tables(Session *session, Position from);
/* Part of a transaction that lease_begin has begun. */
MUST_USE bool session_put_counts(const Session *session, const Carried *carried, Error *err);
/* These pass a success on, and name the side in a failure. */
MUST_USE bool of_source(bool succeeded, Error *err);
MUST_USE bool of_sink(bool succeeded, Error *err);

/* examine.c: store may be NULL. The parts leave problems in the findings; the whole fails on them.
 */
MUST_USE bool session_examine_source(Session *session, Store *store, Error *err);
MUST_USE bool session_examine_sink(Session *session, const Store *store, Error *err);
MUST_USE bool session_examine(Session *session, Store *store, Error *err);
void session_copy_again(Session *session, Carried *carried, const char *why);
void session_copy_all_again(Session *session, const char *why);

/* attach.c */
MUST_USE bool session_attach(Session *session, Error *err);

/* watch.c: fails with ERR_OUTDATED if the tables are no longer as surveyed. */
MUST_USE bool session_watch_catalog(Session *session, Error *err);

/* snapshot.c: takes one, and begins the copies of pending tables. */
MUST_USE bool snapshot_take(Session *session, Error *err);
size_t snapshot_copier_count(const Session *session);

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
/* Writes to the sink under the error policy. A repair's rows never stop the pipeline. */
MUST_USE bool refusal_write(Session *session, const Changes *changes, bool is_repair, Error *err);
/* As of_sink, with a hint for a refused row. */
MUST_USE bool refusal_explain(bool succeeded, Error *err);
typedef bool RefusableWrite(void *context, const Changes *changes, Error *err);
/* For changes that write has just refused with err: writes all but the rows that are to blame. */
MUST_USE bool refusal_isolate(Session *session, const Changes *changes, RefusableWrite *write,
                              void *context, Error *err);
/* See Refusals; context is the session. From any thread. */
bool refusal_fail(void *context, const Batch *batch, size_t row, const char *reason, Error *err);
bool refusal_take(void *context, const Batch *batch, size_t row, const char *reason, Error *err);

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
