/* Reads the answer of a SELECT into batches, by binary COPY. */
#pragma once

#include "client/pg.h"
#include "data/batch.h"

typedef struct {
    Pg *pg;
    bool header_read;
    Slice message;
} PgRows;

/* What to select so that a column arrives in the binary form of its kind. */
const char *pg_select_item(Arena *arena, const char *name, TypeKind kind);
MUST_USE bool pg_rows_start(PgRows *rows, Pg *pg, Arena *arena, const char *select, Error *err);
/* Gives the next row's fields, which last until the next call, or *done. NULL has no data. */
MUST_USE bool pg_rows_next(PgRows *rows, Slice *fields, size_t count, bool *done, Error *err);
/* For a caller that reads the messages itself. Each is one row, but for the last; the first starts
 * with a header. False if it is malformed. */
MUST_USE bool pg_rows_split(Slice message, bool is_first, Slice *fields, size_t count,
                            bool *is_row);
/* Adds them as a row of a copy. False if one is malformed. */
MUST_USE bool pg_rows_add(const Slice *fields, Batch *batch, Version version);
/* Frees the fields that pg_rows_next gave. */
void pg_rows_release(PgRows *rows);
/* Adds rows until the batch is full, or *done. */
MUST_USE bool pg_rows_read(PgRows *rows, Batch *batch, Version version, bool *done, Error *err);
