#include "client/pg.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/text.h"
#include "client/fence.h"
#include "client/pg_address.h"

/* The search path is left to callers, whose needs differ. Settings that not every server has are
 * looked up, and a Windows server refuses to watch its sockets. */
static const char SESSION_SQL[] =
    "SET DateStyle = 'ISO, YMD'; SET IntervalStyle = postgres; SET TimeZone = 'UTC';"
    "SET extra_float_digits = 3; SET bytea_output = hex; SET lc_monetary = 'C';"
    "SET xmloption = content; SET array_nulls = on; SET standard_conforming_strings = on;"
    "SET quote_all_identifiers = off; SET client_min_messages = error; SET jit = off;"
    "SET default_transaction_isolation = 'read committed'; SET row_security = off;"
    "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0;"
    "SELECT pg_catalog.set_config(name, value, false) FROM (VALUES"
    " ('transaction_timeout', '0'), ('idle_session_timeout', '0'),"
    " ('client_connection_check_interval',"
    "  CASE WHEN pg_catalog.version() !~ 'Visual C|windows|mingw' THEN '1000' ELSE '0' END),"
    " ('synchronous_commit', CASE pg_catalog.current_setting('synchronous_commit')"
    "  WHEN 'off' THEN 'on' ELSE pg_catalog.current_setting('synchronous_commit') END)"
    ") AS wanted(name, value) WHERE pg_catalog.current_setting(name, true) IS NOT NULL";

static const char DIRECT_HINT[] = "Give the address of PostgreSQL itself, past the pooler.";

/* libpq gives no code for a failed connection. A failure that is not listed here is retried. */
static bool connect_failed(const Pg *pg, Error *err) {
    static const struct {
        const char *words, *hint;
    } lasting[] = {
        {"authentication failed", "Check the user and password in the address."},
        {"no password supplied", "Give the password in the address, PGPASSWORD or ~/.pgpass."},
        {"pg_hba.conf", "Allow this user and host in the server's pg_hba.conf, and reload it."},
        {"not permitted to log in", "Run: ALTER ROLE ... LOGIN"},
        {"start walsender", "Run: ALTER ROLE ... REPLICATION"},
        {"start WAL sender", "Run: ALTER ROLE ... REPLICATION"},
        {"permission denied for database", "Run: GRANT CONNECT ON DATABASE ... TO ..."},
        {"certificate", "Check sslmode and sslrootcert in the address."},
        {"does not support SSL", "Turn on TLS in the server, or change sslmode in the address."},
        {"does not exist", "Check the user and database in the address, or create them."},
        {"unsupported startup parameter", DIRECT_HINT},
        {"invalid ", "Check the address."},
    };
    const char *message = PQerrorMessage(pg->conn);
    for (size_t i = 0; i < COUNT_OF(lasting); i++) {
        if (strstr(message, lasting[i].words) != NULL) {
            error_set(err, ERR_CONFIG, "%s", message);
            return error_hint(err, "%s", lasting[i].hint);
        }
    }
    error_set(err, ERR_TRANSIENT, "%.*s", (int)strcspn(message, "\n"), message);
    return error_hint(err, "Check the host and port in the address, and that the server runs.");
}

static void ignore_notice(void *context, const char *message) {
    (void)context;
    (void)message;
}

static bool open_connection(Pg *pg, const char *conninfo, PgMode mode, const Event *stop,
                            Error *err) {
    /* The conninfo overrides what stands before dbname, and not what follows it. */
    const char *const keywords[] = {"connect_timeout",
                                    "keepalives_idle",
                                    "keepalives_interval",
                                    "keepalives_count",
                                    "fallback_application_name",
                                    "dbname",
                                    "client_encoding",
                                    "replication",
                                    NULL};
    const char *const values[] = {
        "10",       "30",     "10",   "3",
        "tailrace", conninfo, "UTF8", mode == PG_REPLICATION ? "database" : NULL,
        NULL};
    *pg = (Pg){.conn = memory_check(PQconnectdbParams(keywords, values, 1)), .stop = stop};
    PQsetNoticeProcessor(pg->conn, ignore_notice, NULL);
    return (PQstatus(pg->conn) == CONNECTION_OK && PQsetnonblocking(pg->conn, 1) == 0) ||
           connect_failed(pg, err);
}

static bool read_process(Pg *pg, int64_t *process, Error *err) {
    Arena arena = {0};
    Rows rows = {0};
    bool read = pg_query(pg, &arena, "SELECT pg_catalog.pg_backend_pid()", NO_PARAMS, &rows, err);
    *process = rows_int(&rows, 0, 0);
    arena_free(&arena);
    return read;
}

/* Our settings must never reach the application's sessions. A proxy makes up the process id that it
 * announces; a pooler also lends our server process to others. */
static bool check_direct(Pg *pg, const char *conninfo, Error *err) {
    enum { TRIES = 3 };
    int64_t first, other, again;
    if (!read_process(pg, &first, err))
        return false;
    if (first == PQbackendPID(pg->conn))
        return true;
    Pg second;
    bool direct = open_connection(&second, conninfo, PG_ORDINARY, pg->stop, err);
    for (int i = 0; direct && i < TRIES; i++) {
        direct = read_process(&second, &other, err) && read_process(pg, &again, err);
        if (direct && (other == first || again != first)) {
            error_set(err, ERR_CONFIG, "a pooler shares this connection with other clients");
            direct = error_hint(err, "%s", DIRECT_HINT);
        }
    }
    pg_close(&second);
    return direct;
}

/* A server that trusts this machine would otherwise trust whoever can use the API. */
static bool check_guest_login(Pg *pg, Error *err) {
    if (PQconnectionUsedPassword(pg->conn))
        return true;
    error_set(err, ERR_CONFIG,
              "the server asks for no password, so its address cannot be given over the API");
    return error_hint(err, "Have pg_hba.conf ask for one; or the operator can save this address "
                           "with tailrace connection add.");
}

bool pg_connect(Pg *pg, const char *conninfo, PgMode mode, const Event *stop, Error *err) {
    Arena arena = {0};
    bool is_guests = fence_unmark(&conninfo);
    *pg = (Pg){0};
    bool ready = (!is_guests || pg_pin_guest(&arena, &conninfo, err)) &&
                 open_connection(pg, conninfo, mode, stop, err) &&
                 (!is_guests || check_guest_login(pg, err)) &&
                 (mode == PG_REPLICATION || check_direct(pg, conninfo, err)) &&
                 pg_exec(pg, SESSION_SQL, err);
    arena_free(&arena);
    if (!ready)
        pg_close(pg);
    return ready;
}

void pg_close(Pg *pg) {
    PQfinish(pg->conn);
    free(pg->plans);
    pg->conn = NULL;
    pg->plans = NULL;
    pg->plan_count = 0;
}

void pg_keep_plans(Pg *pg) {
    if (pg->plans == NULL)
        pg->plans = memory_zeroed(PG_MAX_PLANS * sizeof *pg->plans);
}

static ErrorCode classify(const char *sqlstate) {
    static const char *const transient[] = {"08", "40",    "53",    "57",
                                            "58", "55P03", "55006", "25006"};
    for (size_t i = 0; i < COUNT_OF(transient); i++)
        if (text_after(sqlstate, transient[i]) != NULL)
            return ERR_TRANSIENT;
    static const char *const of_rows[] = {"21", "22", "23", "54", "P0"};
    for (size_t i = 0; i < COUNT_OF(of_rows); i++)
        if (text_after(sqlstate, of_rows[i]) != NULL)
            return ERR_DATA;
    return ERR_CONFIG;
}

bool pg_fail(Pg *pg, const PGresult *result, Error *err) {
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    text_copy(pg->sqlstate, sizeof pg->sqlstate, sqlstate ? sqlstate : "");
    if (sqlstate == NULL) {
        const char *message = PQerrorMessage(pg->conn);
        return error_set(err, ERR_TRANSIENT, "lost the connection: %.*s",
                         (int)strcspn(message, "\n"), message);
    }
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    error_set(err, classify(sqlstate), "%s%s%.300s%s",
              PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY), detail ? " (" : "",
              detail ? detail : "", detail ? ")" : "");
    if (hint == NULL && text_equal(sqlstate, "42501"))
        return error_hint(err, "Grant that right to the role \"%s\".", PQuser(pg->conn));
    return error_hint(err, "%s", hint ? hint : "");
}

/* Always takes in what arrives, so that a server which is writing to us can go on reading. */
static bool await(Pg *pg, short events, Error *err) {
    if (PQsocket(pg->conn) < 0)
        return pg_fail(pg, NULL, err);
    event_wait_fd(pg->stop, NULL, PQsocket(pg->conn), events, -1);
    return event_check_stop(pg->stop, err) && (PQconsumeInput(pg->conn) || pg_fail(pg, NULL, err));
}

bool pg_flush(Pg *pg, Error *err) {
    for (;;) {
        int status = PQflush(pg->conn);
        if (status <= 0)
            return status == 0 || pg_fail(pg, NULL, err);
        if (!await(pg, POLLIN | POLLOUT, err))
            return false;
    }
}

bool pg_next_result(Pg *pg, PGresult **result, Error *err) {
    if (!pg_flush(pg, err))
        return false;
    while (PQisBusy(pg->conn))
        if (!await(pg, POLLIN, err))
            return false;
    *result = PQgetResult(pg->conn);
    return true;
}

static Slice copy_cell(Arena *arena, const PGresult *result, int row, int column) {
    enum { BYTEA_OID = 17 };
    if (PQgetisnull(result, row, column))
        return (Slice){NULL, 0};
    Slice cell = {PQgetvalue(result, row, column), (size_t)PQgetlength(result, row, column)};
    unsigned char *bytes = NULL;
    if (PQftype(result, column) == BYTEA_OID) {
        bytes = memory_check(PQunescapeBytea((const unsigned char *)cell.data, &cell.size_bytes));
        cell.data = (const char *)bytes;
    }
    cell.data = arena_text(arena, cell);
    PQfreemem(bytes);
    return cell;
}

static Rows copy_rows(Arena *arena, const PGresult *result) {
    Rows rows = {(size_t)PQntuples(result), (size_t)PQnfields(result), NULL};
    Slice *cell = rows.cells = ARENA_NEW(arena, Slice, rows.count * rows.column_count);
    for (int row = 0; row < PQntuples(result); row++)
        for (int column = 0; column < PQnfields(result); column++)
            *cell++ = copy_cell(arena, result, row, column);
    return rows;
}

static bool collect(Pg *pg, Arena *arena, Rows *rows, Error *err) {
    bool succeeded = true;
    for (;;) {
        PGresult *result;
        Error lost;
        /* What the server said before it hung up tells more than that it hung up. */
        if (!pg_next_result(pg, &result, succeeded ? err : &lost))
            return false;
        if (result == NULL)
            return succeeded;
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_TUPLES_OK && rows != NULL)
            *rows = copy_rows(arena, result);
        else if (status == PGRES_FATAL_ERROR && succeeded)
            succeeded = pg_fail(pg, result, err);
        PQclear(result);
        if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH)
            return succeeded && error_set(err, ERR_TRANSIENT, "the server ended the stream");
    }
}

bool pg_finish(Pg *pg, Error *err) {
    return collect(pg, NULL, NULL, err);
}

/* Gives the name of the statement's plan, or "" if it is to have none. */
static bool find_plan(Pg *pg, const char *sql, ShortText *name, Error *err) {
    if (pg->plans == NULL)
        return true;
    uint64_t hash = hash64(slice_of(sql), 0);
    size_t i = 0;
    while (i < pg->plan_count && pg->plans[i] != hash)
        i++;
    if (i == PG_MAX_PLANS)
        return true;
    snprintf(name->text, sizeof name->text, "p%zu", i);
    if (i < pg->plan_count)
        return true;
    if (!PQsendPrepare(pg->conn, name->text, sql, 0, NULL))
        return pg_fail(pg, NULL, err);
    if (!pg_finish(pg, err))
        return false;
    pg->plans[pg->plan_count++] = hash;
    return true;
}

static int send_with_params(Pg *pg, const char *sql, const char *plan, Params params) {
    Arena scratch = {0};
    const char **values = ARENA_NEW(&scratch, const char *, params.count);
    int *sizes = ARENA_NEW(&scratch, int, params.count);
    int *binary = ARENA_NEW(&scratch, int, params.count);
    for (size_t i = 0; i < params.count; i++) {
        const Param *param = &params.items[i];
        values[i] = param->kind == PARAM_INT ? arena_printf(&scratch, "%" PRId64, param->integer)
                                             : param->bytes.data;
        sizes[i] = (int)param->bytes.size_bytes;
        binary[i] = param->kind == PARAM_BYTES;
    }
    int count = (int)params.count;
    int sent = plan[0] ? PQsendQueryPrepared(pg->conn, plan, count, values, sizes, binary, 0)
                       : PQsendQueryParams(pg->conn, sql, count, NULL, values, sizes, binary, 0);
    arena_free(&scratch);
    return sent;
}

bool pg_query(Pg *pg, Arena *arena, const char *sql, Params params, Rows *rows, Error *err) {
    if (rows != NULL)
        *rows = (Rows){0};
    ShortText plan = {""};
    if (params.count > 0 && !find_plan(pg, sql, &plan, err))
        return false;
    if (!(params.count ? send_with_params(pg, sql, plan.text, params) : PQsendQuery(pg->conn, sql)))
        return pg_fail(pg, NULL, err);
    return collect(pg, arena, rows, err);
}

bool pg_exec(Pg *pg, const char *sql, Error *err) {
    return pg_query(pg, NULL, sql, NO_PARAMS, NULL, err);
}

enum { OWNER_LOCK_MARK = 0x7a62, EVICT_LIMIT_MS = 15000 };

static int owner_lock_class(int64_t token) {
    return OWNER_LOCK_MARK << 16 | (int)(token % PG_OWNER_LOCK_CYCLE);
}

int pg_lock_key(const char *uid) {
    return (int)(hash64(slice_of(uid), 0) & INT32_MAX);
}

const char *pg_owner_lock(Arena *arena, const char *uid, int64_t token) {
    return arena_printf(arena, "%d, %d", owner_lock_class(token), pg_lock_key(uid));
}

bool pg_evict_owner(Pg *pg, const char *uid, int64_t spared_token, Error *err) {
    int spared_class = spared_token != 0 ? owner_lock_class(spared_token) : 0;
    for (int64_t deadline = clock_monotonic_ms() + EVICT_LIMIT_MS;;) {
        Arena arena = {0};
        Rows rows;
        bool asked = pg_query(
            pg, &arena,
            "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'"
            " AND classid::int8 >> 16 = $1 AND classid <> $2 AND objid = $3 AND objsubid = 2"
            " AND pid <> pg_backend_pid()"
            " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
            PARAMS(param_int(OWNER_LOCK_MARK), param_int(spared_class),
                   param_int(pg_lock_key(uid))),
            &rows, err);
        arena_free(&arena);
        if (!asked)
            return error_wrap(err, "ending the connections of the pipeline's last owner");
        if (rows.count == 0)
            return true;
        if (clock_monotonic_ms() > deadline)
            return error_set(err, ERR_TRANSIENT, "the pipeline's last owner is still connected");
        event_wait(pg->stop, NULL, 25);
    }
}

bool pg_fingerprint(Pg *pg, Arena *arena, const char **fingerprint, Error *err) {
    Rows rows;
    if (!pg_query(pg, arena, "SELECT pg_postmaster_start_time() || ' ' || current_database()",
                  NO_PARAMS, &rows, err))
        return false;
    *fingerprint = rows_text(&rows, 0, 0);
    return true;
}

bool pg_copy_start(Pg *pg, const char *sql, Error *err) {
    PGresult *result;
    if (!PQsendQuery(pg->conn, sql))
        return pg_fail(pg, NULL, err);
    if (!pg_next_result(pg, &result, err))
        return false;
    ExecStatusType status = PQresultStatus(result);
    bool copying = status == PGRES_COPY_IN || status == PGRES_COPY_OUT ||
                   status == PGRES_COPY_BOTH || pg_fail(pg, result, err);
    PQclear(result);
    return copying;
}

bool pg_copy_read(Pg *pg, Slice *message, Error *err) {
    for (;;) {
        char *data = NULL;
        int size = PQgetCopyData(pg->conn, &data, 1);
        *message = (Slice){data, size > 0 ? (size_t)size : 0};
        if (size != 0)
            return size > 0 || (size == -1 ? pg_finish(pg, err) : pg_fail(pg, NULL, err));
        if (!await(pg, POLLIN, err))
            return false;
    }
}

int pg_copy_poll(Pg *pg, char **data) {
    *data = NULL;
    int size = PQgetCopyData(pg->conn, data, 1);
    if (size != 0)
        return size;
    return PQconsumeInput(pg->conn) ? PQgetCopyData(pg->conn, data, 1) : -2;
}

bool pg_copy_write(Pg *pg, Slice data, Error *err) {
    /* In pieces, because libpq moves what is left of its buffer after each partial send. */
    enum { PIECE_BYTES = 128 * 1024 };
    Scanner in = scanner_of(data);
    while (scanner_left(&in) > 0) {
        size_t left = scanner_left(&in);
        Slice piece = scan_bytes(&in, left < PIECE_BYTES ? left : PIECE_BYTES);
        if (PQputCopyData(pg->conn, piece.data, (int)piece.size_bytes) != 1)
            return pg_finish(pg, err) && pg_fail(pg, NULL, err);
        if (!pg_flush(pg, err))
            return false;
    }
    return true;
}

bool pg_copy_end(Pg *pg, Error *err) {
    if (PQputCopyEnd(pg->conn, NULL) != 1)
        return pg_finish(pg, err) && pg_fail(pg, NULL, err);
    return pg_finish(pg, err);
}
