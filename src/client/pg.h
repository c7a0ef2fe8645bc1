/* One libpq connection, whose every wait can be cut short. One thread uses it at a time. After
 * ERR_STOPPED or ERR_TRANSIENT it is good only for closing. */
#pragma once

#include <libpq-fe.h>

#include "base/event.h"
#include "client/sql.h"

typedef struct {
    PGconn *conn;
    const Event *stop; /* may be NULL */
    char sqlstate[6];  /* of the last error that the server sent */
    uint64_t *plans;   /* see pg_keep_plans: the hashes of the statements */
    size_t plan_count;
} Pg;

typedef enum { PG_ORDINARY, PG_REPLICATION } PgMode;

/* Pins every setting that changes how values are printed or read, and lifts the timeouts. */
MUST_USE bool pg_connect(Pg *pg, const char *conninfo, PgMode mode, const Event *stop, Error *err);
/* Does nothing to a zeroed or closed Pg. */
void pg_close(Pg *pg);

/* Without parameters, sql may be several statements, and the last answer is kept. rows may be
 * NULL, and arena then too. */
MUST_USE bool pg_query(Pg *pg, Arena *arena, const char *sql, Params params, Rows *rows,
                       Error *err);
MUST_USE bool pg_exec(Pg *pg, const char *sql, Error *err);
/* From now on, statements with parameters are prepared once, up to PG_MAX_PLANS of them. */
enum { PG_MAX_PLANS = 256 };
void pg_keep_plans(Pg *pg);
/* Stands for a pipeline in an advisory lock. */
int pg_lock_key(const char *uid);
enum { PG_OWNER_LOCK_CYCLE = 1 << 16 }; /* tokens so far apart have the same lock */
/* An owner's connections hold a shared advisory lock, by which the next owner finds them. These are
 * the arguments of the pg_advisory_* function that takes it. */
const char *pg_owner_lock(Arena *arena, const char *uid, int64_t token);
/* Ends the other connections that hold it, except those with the token, if that is not 0. */
MUST_USE bool pg_evict_owner(Pg *pg, const char *uid, int64_t spared_token, Error *err);
/* Equal for two connections to one database of one running server, whatever their addresses. */
MUST_USE bool pg_fingerprint(Pg *pg, Arena *arena, const char **fingerprint, Error *err);

/* For callers that send with libpq themselves. */

/* Fills err from the result, or from the connection if result is NULL. Returns false. */
bool pg_fail(Pg *pg, const PGresult *result, Error *err);
/* Sends all that is queued. */
MUST_USE bool pg_flush(Pg *pg, Error *err);
/* Gives the next result, which the caller clears, or NULL after a statement's last. A result that
 * reports an error is returned like any other. */
MUST_USE bool pg_next_result(Pg *pg, PGresult **result, Error *err);
/* Reads the remaining results of a statement, and fails if any of them does. */
MUST_USE bool pg_finish(Pg *pg, Error *err);

/* Runs a statement that puts the connection in a COPY state. */
MUST_USE bool pg_copy_start(Pg *pg, const char *sql, Error *err);
/* Waits for the next message, which the caller frees with PQfreemem. NULL data is the end. */
MUST_USE bool pg_copy_read(Pg *pg, Slice *message, Error *err);
/* As PQgetCopyData, once what has arrived is taken in. It never waits. */
int pg_copy_poll(Pg *pg, char **data);
MUST_USE bool pg_copy_write(Pg *pg, Slice data, Error *err);
MUST_USE bool pg_copy_end(Pg *pg, Error *err);

/* The planner cannot know how many keys an array holds, and a plan made while a table was small
 * would go on scanning it. So writes by key run with index look-ups only, and other statements
 * without that rule. */
#define PG_PLAN_FREELY(on)                                                                         \
    "SELECT set_config('enable_seqscan', '" on "', true), set_config('enable_hashjoin', '" on      \
    "', true), set_config('enable_mergejoin', '" on "', true)"
