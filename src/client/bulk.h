/* Gives many rows to one statement, in either database. */
#pragma once

#include "client/db.h"
#include "data/batch.h"

/* The statement is head, a SELECT of the batch's columns as c1, c2 and so on, and tail. PostgreSQL
 * runs it once, and SQLite for each row. answer may be NULL. */
MUST_USE bool bulk_run(Db *db, const char *head, const Batch *batch, const char *tail, Rows *answer,
                       Error *err);
/* One column of the images, as a PostgreSQL array. */
Param bulk_array(Arena *arena, TypeKind kind, const Image *images, size_t count, size_t column);

const char *sqlite_declared_type(TypeKind kind);
/* text is scratch. */
void sqlite_bind_cell(sqlite3_stmt *statement, size_t number, const Column *column, Image image,
                      size_t index, Buffer *text);
