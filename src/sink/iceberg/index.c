#include "sink/iceberg/index.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/path.h"
#include "sink/iceberg/storage.h"

/* A file of another layout gets another name. */
#define SUFFIX ".1.db"

static const char LAYOUT[] =
    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = NORMAL; PRAGMA journal_mode = TRUNCATE;"
    "PRAGMA cache_size = -24000; PRAGMA temp_store = FILE; PRAGMA temp.cache_size = -4000;"
    "BEGIN;"
    "CREATE TABLE IF NOT EXISTS tables (id INTEGER PRIMARY KEY, identity TEXT, snapshot INT,"
    " stale INT DEFAULT 0, generation INT, position INT);"
    "CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY AUTOINCREMENT, tbl INT, path TEXT,"
    " content INT, row_count INT, size_bytes INT, dead_count INT DEFAULT 0, is_read INT,"
    " UNIQUE (tbl, path));"
    "CREATE TABLE IF NOT EXISTS places (tbl INT, key BLOB, file INT, pos INT,"
    " PRIMARY KEY (tbl, key, file, pos)) WITHOUT ROWID;"
    "CREATE TABLE IF NOT EXISTS dead (file INT, pos INT, PRIMARY KEY (file, pos)) WITHOUT ROWID;"
    "CREATE TABLE IF NOT EXISTS refers (holder INT, file INT, PRIMARY KEY (file, holder)) WITHOUT "
    "ROWID;"
    "CREATE TEMP TABLE log (tbl INT, seq INT, key BLOB, file INT, pos INT, PRIMARY KEY (tbl, seq)) "
    "WITHOUT ROWID;"
    "CREATE TEMP TABLE found (key BLOB, file INT, pos INT);"
    "CREATE TEMP TABLE fresh (file INT, pos INT, PRIMARY KEY (file, pos)) WITHOUT ROWID;"
    "COMMIT";

static const char *path_of(Arena *arena, const char *name, const char *suffix) {
    return arena_printf(arena, "%s/iceberg/%s%s", path_state_folder(arena), name, suffix);
}

/* A damaged one is thrown away, and the next try makes another. */
static bool failed(Index *index, Error *err) {
    int code = sqlite3_errcode(index->sqlite.db);
    sqlite_fail(&index->sqlite, err);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
        unlink(index->path);
        error_set(err, ERR_OUTDATED, "it is damaged");
    } else if (err->code != ERR_STOPPED) {
        err->code = err->code == ERR_DATA ? ERR_CONFIG : err->code;
        error_hint(err, "It needs room for about 30 bytes a row, below XDG_STATE_HOME and TMPDIR.");
    }
    return error_wrap(err, "the index of keys %s", index->path);
}

static bool take_file(Index *index, const char *name, Error *err) {
    const char *lock = path_of(&index->arena, name, ".lock");
    if (!path_make_folder(path_folder(&index->arena, lock), err))
        return error_hint(err, "Set XDG_STATE_HOME to a folder for the index of keys.");
    index->lock_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (index->lock_fd < 0)
        return storage_disk_failed("create", lock, err);
    if (flock(index->lock_fd, LOCK_EX | LOCK_NB) == 0)
        index->path = path_of(&index->arena, name, SUFFIX);
    return true;
}

bool index_open(Index *index, const char *name, const Event *stop, Error *err) {
    *index = (Index){.path = "", .lock_fd = -1};
    if (name != NULL && !take_file(index, name, err))
        return false;
    if (!sqlite_open(&index->sqlite, index->path, stop, err)) {
        if (err->code == ERR_CONFIG && unlink(index->path) == 0)
            err->code = ERR_OUTDATED;
        return false;
    }
    return (sqlite3_exec(index->sqlite.db, LAYOUT, NULL, NULL, NULL) == SQLITE_OK ||
            failed(index, err)) &&
           index_get(index, "SELECT seq FROM sqlite_sequence", NO_PARAMS, &index->last_file, err);
}

void index_close(Index *index) {
    if (index->path == NULL)
        return;
    for (size_t i = 0; i < INDEX_MAX_STATEMENTS; i++)
        sqlite3_finalize(index->prepared[i].statement);
    sqlite_close(&index->sqlite);
    if (index->lock_fd >= 0)
        close(index->lock_fd);
    arena_free(&index->arena);
    *index = (Index){0};
}

void index_remove(const char *name) {
    static const char *const SUFFIXES[] = {SUFFIX, SUFFIX "-journal", ".lock"};
    Arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(SUFFIXES); i++)
        unlink(path_of(&arena, name, SUFFIXES[i]));
    arena_free(&arena);
}

sqlite3_stmt *index_start(Index *index, const char *sql, Params params) {
    size_t at = 0;
    while (index->prepared[at].sql != NULL && index->prepared[at].sql != sql)
        if (++at == INDEX_MAX_STATEMENTS)
            abort();
    sqlite3_stmt **statement = &index->prepared[at].statement;
    if (*statement == NULL &&
        sqlite3_prepare_v2(index->sqlite.db, sql, -1, statement, NULL) != SQLITE_OK)
        return NULL;
    index->prepared[at].sql = sql;
    sqlite3_reset(*statement);
    for (int i = 0; i < (int)params.count; i++) {
        const Param *param = &params.items[i];
        if (param->kind == PARAM_INT)
            sqlite3_bind_int64(*statement, i + 1, param->integer);
        else if (param->kind == PARAM_TEXT)
            sqlite3_bind_text(*statement, i + 1, param->bytes.data, (int)param->bytes.size_bytes,
                              SQLITE_STATIC);
        else
            sqlite3_bind_blob64(*statement, i + 1, param->bytes.data, param->bytes.size_bytes,
                                SQLITE_STATIC);
    }
    return *statement;
}

bool index_step(Index *index, sqlite3_stmt *statement, bool *has_row, Error *err) {
    int status = statement ? sqlite3_step(statement) : SQLITE_ERROR;
    *has_row = status == SQLITE_ROW;
    return *has_row || status == SQLITE_DONE || failed(index, err);
}

bool index_run(Index *index, const char *sql, Params params, Error *err) {
    bool has_row;
    return index_step(index, index_start(index, sql, params), &has_row, err);
}

bool index_get(Index *index, const char *sql, Params params, int64_t *value, Error *err) {
    sqlite3_stmt *statement = index_start(index, sql, params);
    bool has_row, stepped = index_step(index, statement, &has_row, err);
    *value = has_row ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_reset(statement);
    return stepped;
}

bool index_begin(Index *index, Error *err) {
    return index_run(index, "BEGIN", NO_PARAMS, err);
}

bool index_end(Index *index, bool succeeded, Error *err) {
    for (size_t i = 0; i < INDEX_MAX_STATEMENTS; i++)
        sqlite3_reset(index->prepared[i].statement);
    if (succeeded && index_run(index, "COMMIT", NO_PARAMS, err))
        return true;
    sqlite3_exec(index->sqlite.db, "ROLLBACK", NULL, NULL, NULL);
    return false;
}
