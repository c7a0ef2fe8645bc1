/* What we know of a destination's tables, in a SQLite file on the local disk: their live files,
 * the rows that are deleted in those, and where each key's row is. It is only a cache, which
 * sync.c brings up to a table's snapshot, so it may be lost or behind at any time.
 *
 *   tables (id, identity, snapshot, stale, generation, position)
 *   files  (id, tbl, path, content, row_count, size_bytes, dead_count, is_read)
 *   places (tbl, key, file, pos)  stale of them are in files that are gone; and some are dead
 *   dead   (file, pos)
 *   refers (holder, file)         which delete files name which data files
 *
 * and, lasting only while it is open:
 *
 *   log    (tbl, seq, key, file, pos)  changes since the last commit; a removal has file 0
 *   found  (key, file, pos)            places on their way in
 *   fresh  (file, pos)                 deletes on their way into a file */
#pragma once

#include "client/sqlite.h"

enum { INDEX_MAX_STATEMENTS = 128 };

typedef struct {
    Sqlite sqlite;
    Arena arena;
    const char *path; /* "" if it is temporary */
    int lock_fd;
    int64_t last_file, last_seq;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[INDEX_MAX_STATEMENTS];
} Index;

/* With a NULL name, or if a frozen owner still has it, it is a temporary one. */
MUST_USE bool index_open(Index *index, const char *name, const Event *stop, Error *err);
/* Does nothing to a zeroed one. */
void index_close(Index *index);
void index_remove(const char *name);

/* sql is a literal, with ?1, ?2 and so on. The parameters are borrowed until the last step. NULL if
 * it cannot be prepared, which the step reports. */
sqlite3_stmt *index_start(Index *index, const char *sql, Params params);
MUST_USE bool index_step(Index *index, sqlite3_stmt *statement, bool *has_row, Error *err);
MUST_USE bool index_run(Index *index, const char *sql, Params params, Error *err);
/* The first cell, or 0. */
MUST_USE bool index_get(Index *index, const char *sql, Params params, int64_t *value, Error *err);
MUST_USE bool index_begin(Index *index, Error *err);
/* Commits after a success, and else rolls back and gives false. */
MUST_USE bool index_end(Index *index, bool succeeded, Error *err);
