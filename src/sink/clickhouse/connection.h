/* ClickHouse's HTTP interface. One thread uses a connection at a time. */
#pragma once

#include <zstd.h>

#include "client/http.h"
#include "client/sql.h"
#include "plan/driver.h"

enum { CH_ACCESS_DENIED = 497 };

/* Takes the quoted database. */
#define CH_GRANT_HINT "Run: GRANT CREATE TABLE, SELECT, INSERT, ALTER, DROP TABLE ON %s.* TO ..."

typedef struct {
    Arena arena;
    const Owner *owner;
    Http *http;
    const char *url; /* up to and with the database parameter */
    const char *database;
    const char *query_prefix; /* of the id of each of this pipeline's statements */
    const char *id;           /* of this connection */
    uint64_t query_count;
    int error_code; /* ClickHouse's, of the last statement */
    ZSTD_CCtx *compressor;
    bool inserting; /* between ch_insert_part and ch_insert */
    Buffer request_url;
    Buffer block; /* scratch */
} ChConnection;

bool ch_is_address(const char *text);
bool ch_resolve_address(Arena *arena, const char *text, Address *address, Error *err);
bool ch_resolve_guest(Arena *arena, const char *text, Address *address, Error *err);

/* Sends nothing yet. ch_close must follow even if it fails. */
MUST_USE bool ch_open(ChConnection *connection, const char *address, const Owner *owner,
                      Error *err);
void ch_close(ChConnection *connection);
/* For a statement that changes something; a dry run only prints it. */
MUST_USE bool ch_exec(ChConnection *connection, const char *sql, Error *err);
/* For what only makes us safer, and so is no reason to refuse a user who may not do it. */
MUST_USE bool ch_exec_if_allowed(ChConnection *connection, const char *sql, Error *err);
/* Every column of the answer must be a String. */
MUST_USE bool ch_query(ChConnection *connection, Arena *arena, const char *sql, size_t column_count,
                       Rows *rows, Error *err);
/* An error that comes after the first rows breaks the answer off. */
MUST_USE bool ch_stream(ChConnection *connection, const char *sql, HttpReceiver *receive,
                        void *context, Error *err);
Slice ch_scan_string(Scanner *in);
/* Servers before 24.12 cannot be asked, and count as granting it. */
MUST_USE bool ch_check_grant(ChConnection *connection, const char *grant, bool *granted,
                             Error *err);
/* Sends body, which is zstd frames, and empties it. Does nothing if it is empty. */
MUST_USE bool ch_insert(ChConnection *connection, const char *sql, Buffer *body, Error *err);

/* The same, but leaves the insert open. The server gives it up after 30 seconds of silence. */
MUST_USE bool ch_insert_part(ChConnection *connection, const char *sql, Buffer *body, Error *err);

static inline const char *ch_name(Arena *arena, const char *name) {
    return sql_backslashed(arena, '`', name);
}

static inline const char *ch_literal(Arena *arena, const char *text) {
    return sql_backslashed(arena, '\'', text);
}
