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

static bool is_answer(const Error *err) {
    return err->code == ERR_MISSING || err->code == ERR_DENIED || err->code == ERR_CONFLICT;
}

/* Closing is the one way to roll back that works in every state. */
bool store_give_back(Store *store, bool succeeded, Error *err) {
    if (!succeeded)
        db_close(&store->db);
    pthread_mutex_unlock(&store->lock);
    if (succeeded || err->code == ERR_FENCED || is_answer(err))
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

static json_t *cell_to_json(const Rows *rows, size_t row, size_t column, const char *mark) {
    char type = mark[0];
    if (rows_is_null(rows, row, column))
        return json_null();
    if (type == 'i' || type == 'b')
        return type == 'i' ? json_integer(rows_int(rows, row, column))
                           : json_boolean(rows_bool(rows, row, column));
    if (type == 't')
        return json_string(text_time(rows_int(rows, row, column)).text);
    json_t *text = json_string(rows_text(rows, row, column));
    return text ? text : json_string("(not UTF-8)");
}

json_t *store_list(Store *store, const char *sql, Params params, const char *members, Error *err) {
    Arena arena = {0};
    Rows rows;
    json_t *list = store_query(store, &arena, sql, params, &rows, err) ? json_array() : NULL;
    for (size_t row = 0; list != NULL && row < rows.count; row++) {
        json_t *item = json_object();
        const char *at = members;
        for (size_t column = 0; *at != '\0'; column++) {
            size_t size = strcspn(at, ": ");
            json_object_setn_new(
                item, at, size,
                cell_to_json(&rows, row, column, at[size] == ':' ? at + size + 1 : ""));
            at += strcspn(at, " ");
            at += *at == ' ';
        }
        json_array_append_new(list, item);
    }
    arena_free(&arena);
    return list;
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
    store->organization = STORE_DEFAULT;
    store->actor = "command line";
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

Store *store_open_beside(const Store *root, const char *organization, const Address *address,
                         Error *err) {
    Store *store = new_store(root->patience_ms);
    Arena *arena = &store->arena;
    bool exists;
    store->kind = root->kind;
    store->now_ms = root->now_ms;
    store->folder = arena_strdup(arena, root->folder);
    store->organization = arena_strdup(arena, organization);
    /* Its users see errors, and need not know where it is kept. */
    store->address =
        (Address){arena_strdup(arena, address->secret), arena_printf(arena, "of %s", organization),
                  arena_strdup(arena, address->identity)};
    if (prepare(store, true, &exists, err))
        return store;
    store_close(store);
    return NULL;
}

Store *store_clone(const Store *store, int patience_ms) {
    Store *clone = new_store(patience_ms);
    clone->kind = store->kind;
    clone->address = store->address;
    clone->id = store->id;
    clone->folder = store->folder;
    clone->now_ms = store->now_ms;
    clone->organization = store->organization;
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
