/* The database of x_* tables that holds pipelines and their progress. Threads share one Store. */
#pragma once

#include <pthread.h>

#include "client/db.h"

typedef struct {
    Arena arena;
    DbKind kind;
    Address address;
    const char *folder; /* on this host, for the key file and lock files */
    const char *now_ms; /* SQL for the database's clock, in milliseconds since 1970 */
    pthread_mutex_t lock;
    Db db;
} Store;

/* address is a PostgreSQL address, a SQLite path, or NULL for TAILRACE_DB and then the default
 * file. Creates and migrates the store. */
Store *store_open(const char *address, Error *err);
/* The same, but creates nothing: *store is NULL if there is none yet. */
MUST_USE bool store_open_existing(const char *address, Store **store, Error *err);
void store_close(Store *store);

/* Takes the store for this thread, reconnects if need be, and begins a transaction. If that
 * succeeds, store_end must follow. */
MUST_USE bool store_begin(Store *store, Error *err);
/* Commits if succeeded, else rolls back. Gives whether it committed. */
MUST_USE bool store_end(Store *store, bool succeeded, Error *err);
/* One statement, outside a transaction. */
MUST_USE bool store_query(Store *store, Arena *arena, const char *sql, Params params, Rows *rows,
                          Error *err);
