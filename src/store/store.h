/* The database of x_* tables that holds pipelines and their progress. Threads share one Store. */
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "client/db.h"

typedef struct {
    Arena arena;
    DbKind kind;
    Address address;
    const char *id;           /* random; NULL if its database has no store yet */
    int patience_ms;          /* how long PostgreSQL lets this process stall in a transaction */
    const char *folder;       /* on this host, for the key file and lock files */
    const char *now_ms;       /* SQL for the database's clock, in milliseconds since 1970 */
    const Event *stop;        /* may be set before a clone's first use */
    const char *organization; /* whose it is; see organizations.h */
    const char *actor;        /* whom the audit log names for a change */
    pthread_mutex_t lock;
    Db db;
    uint64_t connection_count; /* so far */
} Store;

/* address is a PostgreSQL address, a SQLite path, or NULL for TAILRACE_DB and then the default
 * file. Creates and migrates the store. */
Store *store_open(const char *address, Error *err);
/* The same, but creates nothing. If there is none yet it has no id, and tells only where its
 * database is. */
Store *store_peek(const char *address, Error *err);
/* Another connection to the same store, which is made on first use. It borrows from store. */
Store *store_clone(const Store *store, int patience_ms);
void store_close(Store *store);
/* Creates, migrates and opens a store at an address that is resolved, beside another. It borrows
 * nothing. */
Store *store_open_beside(const Store *root, const char *organization, const Address *address,
                         Error *err);

/* Takes the store for this thread, reconnects if need be, and begins a transaction. If that
 * succeeds, store_end must follow. */
MUST_USE bool store_begin(Store *store, Error *err);
/* Commits if succeeded, else rolls back. Gives whether it committed. */
MUST_USE bool store_end(Store *store, bool succeeded, Error *err);
/* The same two without a transaction. */
MUST_USE bool store_borrow(Store *store, Error *err);
MUST_USE bool store_give_back(Store *store, bool succeeded, Error *err);
/* It connects again when it is next used, and then has its waits cut short by that event. */
void store_disconnect(Store *store, const Event *stop);
/* One statement, outside a transaction. */
MUST_USE bool store_query(Store *store, Arena *arena, const char *sql, Params params, Rows *rows,
                          Error *err);
/* Part of a transaction: has daemons look at the registry now, rather than at their next poll. */
MUST_USE bool store_announce(Store *store, Error *err);
/* A query's rows as a list of objects that the caller owns, or NULL. members names the columns, as
 * "name count:i is_open:b created_at:t": text unless marked integer, boolean or time in ms. */
json_t *store_list(Store *store, const char *sql, Params params, const char *members, Error *err);

#define STORE_DEFAULT "default" /* the organization, and the project, that are always there */
#define STORE_CHANNEL "x_data"
#define STORE_ANNOUNCEMENT "x_blueprints"
