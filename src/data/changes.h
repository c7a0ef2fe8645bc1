/* A stretch of the source's log: one batch per table, and the order across them. */
#pragma once

#include "data/batch.h"

/* Consecutive changes to one table. */
typedef struct {
    Batch *batch;
    uint32_t first_row, row_count;
} Run;

typedef struct {
    Arena arena;     /* owns all of this, so a Changes must not be moved */
    Batch **batches; /* in the order in which their tables first appear */
    size_t batch_count;
    Run *runs; /* every row, in source order */
    size_t run_count;
    Batch **by_table; /* by Table.index */
    size_t table_count;
    int64_t time_ms; /* see Batch; the source sets it before it adds a row */
} Changes;

/* Empties a used or zeroed Changes, for a pipeline of table_count tables. */
void changes_reset(Changes *changes, size_t table_count);
void changes_free(Changes *changes);
/* Gives the table's batch, to which the caller adds exactly one row. */
Batch *changes_next(Changes *changes, const Table *table);

/* Appends rows of a batch that was filled elsewhere. They follow any that were added of it before.
 */
void changes_add_run(Changes *changes, Batch *batch, size_t first_row, size_t row_count);

size_t changes_row_count(const Changes *changes);
/* Makes part so many of all's rows, counted in source order. It borrows their blobs. */
void changes_take(Changes *part, const Changes *all, size_t first, size_t count);

/* Appends the run's rows in a form that changes_decode reads. The form is stored. */
void changes_encode(Buffer *out, const Run *run, uint32_t table_id);

/* Gives the table to which stored rows belong, or NULL to pass over them. */
typedef const Table *TableFinder(void *context, uint32_t table_id, uint32_t generation);
/* Adds the rows of one or more encoded runs. */
MUST_USE bool changes_decode(Changes *changes, Slice encoded, TableFinder *find, void *context,
                             Error *err);

/* One image in that form. columns may be NULL. Decoding sets the cells that were sent. */
void changes_encode_image(Buffer *out, const Table *table, const Vector *columns, size_t row);
void changes_decode_image(Scanner *in, Batch *batch, size_t row, bool old);
