/* One SQLite connection, whose commits are durable. One thread uses it at a time. */
#pragma once

#include <sqlite3.h>

#include "base/event.h"
#include "client/address.h"
#include "client/sql.h"

typedef struct SchemaRow SchemaRow;

typedef struct {
    sqlite3 *db;
    const Event *stop;    /* may be NULL */
    bool scans_ahead;     /* may be set, if no scan's visitor uses the connection; see relay.h */
    int64_t short_log_ms; /* when the write-ahead log was last seen short */
    struct {
        int64_t version; /* 0 if there is none */
        SchemaRow *rows;
        size_t count;
    } directory; /* see sqlite_schema_of */
} Sqlite;

bool sqlite_is_address(const char *text);
/* sqlite:PATH or sqlite://PATH. The secret is the absolute path. */
MUST_USE bool sqlite_resolve_address(Arena *arena, const char *text, Address *address, Error *err);

/* Creates the file if it is missing. *sqlite must not move while it is open. */
MUST_USE bool sqlite_open(Sqlite *sqlite, const char *path, const Event *stop, Error *err);
/* Makes the file's journal one that lets readers go on during a write. It stays that way. */
MUST_USE bool sqlite_use_wal(Sqlite *sqlite, Error *err);
void sqlite_close(Sqlite *sqlite);
/* As pg_query. */
MUST_USE bool sqlite_query(Sqlite *sqlite, Arena *arena, const char *sql, Params params, Rows *rows,
                           Error *err);
/* Appends the statement's present row to rows, which has its column_count. */
void sqlite_copy_row(Arena *arena, sqlite3_stmt *statement, Rows *rows);
/* Fills err from the connection's last error. Returns false. */
bool sqlite_fail(const Sqlite *sqlite, Error *err);

/* What to select from in place of sqlite_schema, which has no index, for the rows of one tbl_name.
 * It may have others too. */
MUST_USE bool sqlite_schema_of(Sqlite *sqlite, Arena *arena, const char *table, const char **from,
                               Error *err);
