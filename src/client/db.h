/* A connection to PostgreSQL, SQLite or MySQL, for the SQL that all understand. MySQL is only ever
 * a pipeline's destination. */
#pragma once

#include "client/mysql.h"
#include "client/pg.h"
#include "client/sqlite.h"

typedef enum { DB_POSTGRES, DB_SQLITE, DB_MYSQL } DbKind;

typedef struct {
    DbKind kind;
    Pg pg;
    Sqlite sqlite;
    My my;
} Db;

/* Of a store or a blueprint's connection: its Address's identity, or its address as typed. */
static inline DbKind db_kind_of(const char *address) {
    return sqlite_is_address(address) ? DB_SQLITE : DB_POSTGRES;
}

/* secret is an Address's. *db must not move while it is open. */
MUST_USE bool db_open(Db *db, DbKind kind, const char *secret, const Event *stop, Error *err);
/* Rolls back an open transaction. Does nothing to a zeroed or closed Db. */
void db_close(Db *db);
bool db_is_open(const Db *db);

MUST_USE bool db_query(Db *db, Arena *arena, const char *sql, Params params, Rows *rows,
                       Error *err);
MUST_USE bool db_exec(Db *db, const char *sql, Params params, Error *err);
/* Begins a transaction that will write. */
MUST_USE bool db_begin(Db *db, Error *err);
MUST_USE bool db_commit(Db *db, Error *err);
/* Ends an open transaction, if any. A connection that is in no state for that is closed. */
void db_rollback(Db *db);
/* In a transaction that writes: waits for any other that has taken the same turn. */
MUST_USE bool db_take_turn(Db *db, const char *matter, const char *name, Error *err);
