#include "client/sqlite.h"

#include <pthread.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"

enum { BUSY_STEP_MS = 5, BUSY_LIMIT_MS = 30000, STEPS_PER_STOP_CHECK = 100000 };
enum { LONG_LOG_PAGES = 1000, MOST_LOG_PAGES = 65536, LONG_LOG_MS = 10000 };

bool sqlite_is_address(const char *text) {
    return text_after(text, "sqlite:") != NULL;
}

bool sqlite_resolve_address(Arena *arena, const char *text, Address *address, Error *err) {
    const char *path = text_after(text, "sqlite://");
    if (path == NULL)
        path = sqlite_is_address(text) ? text_after(text, "sqlite:") : text;
    if (path[0] == '\0' || text_equal(path, ":memory:")) {
        error_set(err, ERR_CONFIG, "the SQLite address names no file");
        return error_hint(err, "Write sqlite:PATH, such as sqlite:mirror.db");
    }
    /* A shell does not expand the ~ of sqlite:~/x. */
    const char *home = getenv("HOME");
    if (text_after(path, "~/") != NULL && home != NULL)
        path = arena_printf(arena, "%s%s", home, path + 1);
    address->secret = path_absolute(arena, path);
    address->shown = address->identity = arena_printf(arena, "sqlite:%s", address->secret);
    return true;
}

bool sqlite_fail(const Sqlite *sqlite, Error *err) {
    if (!event_check_stop(sqlite->stop, err))
        return false;
    error_set(err, ERR_CONFIG, "%s", sqlite3_errmsg(sqlite->db));
    switch (sqlite3_errcode(sqlite->db)) {
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
    case SQLITE_PROTOCOL:
    case SQLITE_FULL:
    case SQLITE_IOERR:
    case SQLITE_NOMEM:
        err->code = ERR_TRANSIENT;
        return false;
    case SQLITE_CONSTRAINT:
    case SQLITE_MISMATCH:
    case SQLITE_TOOBIG:
        err->code = ERR_DATA;
        return false;
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
        return error_hint(err, "Check that the folder exists, and that you can write to it.");
    case SQLITE_NOTADB:
        return error_hint(err, "Name a SQLite file, or one that does not exist yet.");
    case SQLITE_CORRUPT:
        return error_hint(err, "Restore the file from a backup, or move it away and start afresh.");
    default:
        return false;
    }
}

static int keep_waiting(void *context, int tries) {
    const Sqlite *sqlite = context;
    return tries < BUSY_LIMIT_MS / BUSY_STEP_MS && !event_wait(sqlite->stop, NULL, BUSY_STEP_MS);
}

static int should_stop(void *context) {
    return event_is_set(((const Sqlite *)context)->stop);
}

/* Under load the log may grow for a while, since a checkpoint then writes more neighbouring pages
 * together, and each only once. */
static int checkpoint_if_due(void *context, sqlite3 *db, const char *name, int page_count) {
    Sqlite *sqlite = context;
    int64_t now_ms = clock_monotonic_ms();
    if (page_count < LONG_LOG_PAGES || sqlite->short_log_ms == 0)
        sqlite->short_log_ms = now_ms;
    if (page_count >= MOST_LOG_PAGES || now_ms - sqlite->short_log_ms >= LONG_LOG_MS) {
        sqlite3_wal_checkpoint(db, name);
        sqlite->short_log_ms = now_ms;
    }
    return SQLITE_OK;
}

/* Counting its memory would take a lock for each allocation. */
static void configure(void) {
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

bool sqlite_open(Sqlite *sqlite, const char *path, const Event *stop, Error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, configure);
    *sqlite = (Sqlite){.stop = stop};
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    bool opened =
        sqlite3_open_v2(path, &sqlite->db, flags, NULL) == SQLITE_OK || sqlite_fail(sqlite, err);
    if (opened) {
        sqlite3_busy_handler(sqlite->db, keep_waiting, sqlite);
        sqlite3_wal_hook(sqlite->db, checkpoint_if_due, sqlite);
        sqlite3_progress_handler(sqlite->db, STEPS_PER_STOP_CHECK, should_stop, sqlite);
        /* A misspelt "name" must be an error, and not a string. */
        sqlite3_db_config(sqlite->db, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
        opened = sqlite_query(sqlite, NULL,
                              "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864",
                              NO_PARAMS, NULL, err);
    }
    if (!opened)
        sqlite_close(sqlite);
    return opened || error_wrap(err, "opening %s", path);
}

bool sqlite_use_wal(Sqlite *sqlite, Error *err) {
    /* When two connections make the change at once, SQLite does not wait by itself. */
    for (int tries = 0;; tries++) {
        if (sqlite_query(sqlite, NULL, "PRAGMA journal_mode = WAL", NO_PARAMS, NULL, err))
            return true;
        if (err->code != ERR_TRANSIENT || tries == 20 || !keep_waiting(sqlite, tries))
            return false;
    }
}

void sqlite_close(Sqlite *sqlite) {
    sqlite3_close_v2(sqlite->db);
    free(sqlite->directory.rows);
    *sqlite = (Sqlite){.stop = sqlite->stop};
}

static void bind_params(sqlite3_stmt *statement, Params params) {
    for (size_t i = 0; i < params.count; i++) {
        char name[24];
        snprintf(name, sizeof name, "$%zu", i + 1);
        int index = sqlite3_bind_parameter_index(statement, name);
        const Param *param = &params.items[i];
        if (param->kind == PARAM_INT)
            sqlite3_bind_int64(statement, index, param->integer);
        else if (param->kind == PARAM_TEXT)
            sqlite3_bind_text(statement, index, param->bytes.data, -1, SQLITE_STATIC);
        else if (param->kind == PARAM_BYTES)
            sqlite3_bind_blob64(statement, index, param->bytes.data, param->bytes.size_bytes,
                                SQLITE_STATIC);
    }
}

void sqlite_copy_row(Arena *arena, sqlite3_stmt *statement, Rows *rows) {
    size_t cell_count = rows->count++ * rows->column_count;
    for (int i = 0; i < (int)rows->column_count; i++) {
        Slice cell = {NULL, 0};
        if (sqlite3_column_type(statement, i) != SQLITE_NULL) {
            cell.data = sqlite3_column_blob(statement, i);
            cell.size_bytes = (size_t)sqlite3_column_bytes(statement, i);
            cell.data = arena_text(arena, cell);
        }
        ARENA_PUSH(arena, rows->cells, cell_count, cell);
    }
}

bool sqlite_query(Sqlite *sqlite, Arena *arena, const char *sql, Params params, Rows *rows,
                  Error *err) {
    if (rows != NULL)
        *rows = (Rows){0};
    for (;;) {
        sqlite3_stmt *statement;
        if (sqlite3_prepare_v2(sqlite->db, sql, -1, &statement, &sql) != SQLITE_OK)
            return sqlite_fail(sqlite, err);
        if (statement == NULL)
            return true;
        bind_params(statement, params);
        if (rows != NULL)
            *rows = (Rows){.column_count = (size_t)sqlite3_column_count(statement)};
        int status;
        while ((status = sqlite3_step(statement)) == SQLITE_ROW)
            if (rows != NULL)
                sqlite_copy_row(arena, statement, rows);
        bool done = status == SQLITE_DONE || sqlite_fail(sqlite, err);
        sqlite3_finalize(statement);
        if (!done)
            return false;
    }
}
