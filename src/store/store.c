#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "client/pg_address.h"
#include "store/migrations.h"

enum { MAX_PATIENCE_MS = 15000 };

/* While a table is copied its changes pass through the store, so others may not read the file. */
static bool create_private_file(const char *path, Error *err) {
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        close(fd);
    return fd >= 0 || errno == EEXIST ||
           error_set(err, ERR_CONFIG, "cannot create %s: %s", path, strerror(errno));
}

static bool locate(Store *store, const char *address, Error *err) {
    Arena *arena = &store->arena;
    store->folder = path_state_folder(arena);
    if (address == NULL)
        address = getenv("TAILRACE_DB");
    if (address == NULL || address[0] == '\0')
        address = arena_printf(arena, "%s/tailrace.db", store->folder);
    if (pg_is_address(address)) {
        store->kind = DB_POSTGRES;
        store->now_ms = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";
        return pg_resolve_address(arena, address, &store->address, err);
    }
    if (!sqlite_is_address(address) && (strstr(address, "://") || strstr(address, "password="))) {
        error_set(err, ERR_CONFIG, "it can be in SQLite or PostgreSQL only");
        return error_hint(err, "Give --db a file's path, or a postgres:// address.");
    }
    store->kind = DB_SQLITE;
    store->now_ms = "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)";
    if (!sqlite_resolve_address(arena, address, &store->address, err))
        return false;
    store->folder = path_folder(arena, store->address.secret);
    return true;
}

static bool connect_store(Store *store, Error *err) {
    Db *db = &store->db;
    if (db_is_open(db))
        return true;
    store->connection_count++;
    if (!db_open(db, store->kind, store->address.secret, store->stop, err))
        return false;
    /* A process that is frozen in a transaction must not hold its lease's row for ever. */
    return store->kind == DB_SQLITE
               ? db_exec(db, "PRAGMA foreign_keys = ON", NO_PARAMS, err)
               : db_exec(db, "SELECT set_config('idle_in_transaction_session_timeout', $1, false)",
                         PARAMS(param_int(store->patience_ms)), err);
}

/* Closing is the one way to roll back that works in every state. */
bool store_give_back(Store *store, bool succeeded, Error *err) {
    if (!succeeded)
        db_close(&store->db);
    pthread_mutex_unlock(&store->lock);
    if (succeeded || err->code == ERR_FENCED)
        return succeeded;
    return error_wrap(err, "the store %s", store->address.shown);
}

bool store_borrow(Store *store, Error *err) {
    pthread_mutex_lock(&store->lock);
    return connect_store(store, err) || store_give_back(store, false, err);
}

void store_disconnect(Store *store, const Event *stop) {
    pthread_mutex_lock(&store->lock);
    db_close(&store->db);
    store->stop = stop;
    pthread_mutex_unlock(&store->lock);
}

bool store_begin(Store *store, Error *err) {
    return store_borrow(store, err) &&
           (db_begin(&store->db, err) || store_give_back(store, false, err));
}

bool store_end(Store *store, bool succeeded, Error *err) {
    return store_give_back(store, succeeded && db_commit(&store->db, err), err);
}

bool store_query(Store *store, Arena *arena, const char *sql, Params params, Rows *rows,
                 Error *err) {
    return store_borrow(store, err) &&
           store_give_back(store, db_query(&store->db, arena, sql, params, rows, err), err);
}

static bool prepare(Store *store, bool may_create, bool *exists, Error *err) {
    const char *path = store->address.secret;
    *exists = may_create || store->kind != DB_SQLITE || access(path, F_OK) == 0;
    if (!*exists)
        return true;
    if (store->kind == DB_SQLITE &&
        (!path_make_folder(store->folder, err) || !create_private_file(path, err)))
        return error_wrap(err, "the store");
    pthread_mutex_lock(&store->lock);
    Rows id = {0};
    bool prepared =
        connect_store(store, err) && migrations_apply(&store->db, may_create, exists, err) &&
        (!*exists ||
         db_query(&store->db, &store->arena, "SELECT id FROM x_store", NO_PARAMS, &id, err));
    store->id = *exists ? rows_text(&id, 0, 0) : NULL;
    return store_give_back(store, prepared, err);
}

static Store *new_store(int patience_ms) {
    Store *store = memory_zeroed(sizeof *store);
    pthread_mutex_init(&store->lock, NULL);
    store->patience_ms = patience_ms < MAX_PATIENCE_MS ? patience_ms : MAX_PATIENCE_MS;
    return store;
}

static Store *open_store(const char *address, bool may_create, Error *err) {
    Store *store = new_store(MAX_PATIENCE_MS);
    bool exists;
    if ((locate(store, address, err) || error_wrap(err, "the store")) &&
        prepare(store, may_create, &exists, err))
        return store;
    store_close(store);
    return NULL;
}

Store *store_open(const char *address, Error *err) {
    return open_store(address, true, err);
}

Store *store_peek(const char *address, Error *err) {
    return open_store(address, false, err);
}

bool store_open_existing(const char *address, Store **store, Error *err) {
    Store *found = store_peek(address, err);
    bool is_located = found != NULL;
    *store = is_located && found->id != NULL ? found : NULL;
    if (*store == NULL)
        store_close(found);
    return is_located;
}

Store *store_clone(const Store *store, int patience_ms) {
    Store *clone = new_store(patience_ms);
    clone->kind = store->kind;
    clone->address = store->address;
    clone->id = store->id;
    clone->folder = store->folder;
    clone->now_ms = store->now_ms;
    return clone;
}

bool store_announce(Store *store, Error *err) {
    return store->kind == DB_SQLITE ||
           db_exec(&store->db, "NOTIFY " STORE_CHANNEL ", '" STORE_ANNOUNCEMENT "'", NO_PARAMS,
                   err);
}

void store_close(Store *store) {
    if (store == NULL)
        return;
    db_close(&store->db);
    pthread_mutex_destroy(&store->lock);
    arena_free(&store->arena);
    free(store);
}
