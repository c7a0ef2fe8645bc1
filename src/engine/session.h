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
typedef struct Report Report;

/* A table that the session carries. */
typedef struct {
    const Table *table;
    TableState *state;
    Target *target;
    char *seen_origin;            /* on the heap; from the last look at the catalog, or NULL */
    uint64_t saved_substitutions; /* as of the last checkpoint */
    atomic_bool live;             /* these three are for the report */
    atomic_uint_fast64_t rows_copied, changes;
} Carried;

typedef struct {
    /* Given. */
    const Job *job;
    Owner owner;
    Report *report; /* NULL in a preflight */
    const Event *stopping;
    Event *abort; /* the owner's stop */

    Arena arena;
    const SourceDriver *source_driver;
    const SinkDriver *sink_driver;
    Source *source;
    Sink *sink;
    Survey survey;
    PipelineState state;
    Target *targets; /* these two by Table.index */
    Carried *tables;
    Position sink_position; /* as attach found it */
    Position goal;          /* with once, how far to go; else 0 */
    Copy *copy;             /* while tables are being copied */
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
/* These pass a success on, and name the side in a failure. */
MUST_USE bool of_source(bool succeeded, Error *err);
MUST_USE bool of_sink(bool succeeded, Error *err);

/* reconcile.c: brings the stored state into line with what is found. */
/* Opens and examines both ends, and changes nothing. */
MUST_USE bool session_examine(Session *session, Store *store, Error *err);
/* Takes both ends over, and decides which tables need a copy. */
MUST_USE bool session_attach(Session *session, Error *err);
/* Fails with ERR_OUTDATED if the tables are no longer as surveyed. */
MUST_USE bool session_watch_catalog(Session *session, Error *err);

/* copy.c */
/* Takes a snapshot if one is needed. Sets session->copy if any table is not live. */
MUST_USE bool copy_prepare(Session *session, Error *err);
void copy_start(Session *session);
/* True if every table is sealed, and position is one at which the copy can go live. */
bool copy_is_ready(const Session *session, Position position);
/* Waits for the workers, which end when they are done or the session is aborted. */
void copy_close(Session *session);

/* writer.c: delivers until the session is done or fails. */
MUST_USE bool writer_run(Session *session, Error *err);

/* complete.c: fills in what the log left out, and writes the changes to the sink. */
MUST_USE bool complete_and_write(Session *session, Changes *changes, Error *err);
