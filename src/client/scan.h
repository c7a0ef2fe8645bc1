/* Reads a table's rows into batches. A SQLite cell that is no value of its column is unsent. */
#pragma once

#include "client/db.h"
#include "data/batch.h"

/* from is what follows FROM. The rows are OP_SNAPSHOT, of version 0. */
MUST_USE bool scan_table(Db *db, const Table *table, const char *from, BatchVisitor *visit,
                         void *context, Error *err);
/* The same, for a whole statement whose answer is the table's columns. */
MUST_USE bool scan_select(Db *db, const Table *table, const char *select, BatchVisitor *visit,
                          void *context, Error *err);
/* Sets a row's new image from the first columns of the statement's present answer. */
void scan_sqlite_row(sqlite3_stmt *statement, Batch *batch, size_t row);
/* A name of the row id that no column hides, or "NULL". */
const char *sqlite_row_id_name(const Table *table);
