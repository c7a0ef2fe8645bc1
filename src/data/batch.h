/* Changes to one table in commit order, stored by column. One thread uses a batch at a time, and
 * its arena owns it, so there is no batch_free. */
#pragma once

#include "data/value.h"
#include "data/version.h"

typedef enum { OP_SNAPSHOT, OP_INSERT, OP_UPDATE, OP_DELETE, OP_TRUNCATE } Op;

typedef enum { CELL_UNSENT, CELL_NULL, CELL_PRESENT } CellState;

enum { BATCH_BULK_BYTES = 1 << 20, BATCH_BULK_ROWS = 8192 };

/* One column. A value means something only where its state is CELL_PRESENT. */
typedef struct {
    uint8_t *states;
    Value *values;
} Vector;

typedef struct {
    const Table *table;
    Arena *arena;
    size_t row_count, capacity;
    uint8_t *ops;
    Version *versions;
    uint32_t *transactions; /* the source's id for each row's transaction */
    int64_t *times_ms;      /* of its commit, since 1970; 0 if that is not known */
    int64_t time_ms;        /* for the rows that are added next */
    Vector *after;          /* by column: the new row */
    Vector *before;         /* the old row, as far as it was sent; NULL until a row has one */
    bool grows_in_place;    /* nothing shares its arrays while rows are added */
} Batch;

/* The old or the new image of one row. */
typedef struct {
    const Vector *columns;
    size_t row;
} Image;

/* Borrows a batch for the call. */
typedef bool BatchVisitor(void *context, Batch *batch, Error *err);

const char *op_name(Op op);

Batch *batch_new(Arena *arena, const Table *table);
/* Resets the arena, and starts a batch that is to be filled until batch_is_full. */
Batch *batch_for_bulk(Arena *arena, const Table *table, size_t most_rows);
/* Makes room for so many rows in all, which are no fewer than it has. */
void batch_reserve(Batch *batch, size_t row_count);
/* Some of its rows, as those of a table with the same columns. They share their cells with it, and
 * none can be added. */
Batch *batch_slice(Arena *arena, const Batch *batch, const Table *table, size_t first_row,
                   size_t row_count);
/* Appends a row with every cell unsent, and returns its index. Moves the vectors' arrays. */
size_t batch_add_row(Batch *batch, Op op, Version version, uint32_t transaction);
/* Appends a row of another batch of the same table, whose blobs it borrows. */
size_t batch_borrow_row(Batch *batch, const Batch *from, size_t row);
static inline bool batch_is_full(const Batch *batch) {
    return batch->row_count == batch->capacity || batch->arena->used_bytes >= BATCH_BULK_BYTES;
}

/* batch->before, created if need be. */
Vector *batch_before(Batch *batch);

static inline void vector_set(Vector *vector, size_t row, Value value) {
    vector->states[row] = CELL_PRESENT;
    vector->values[row] = value;
}

static inline CellState image_state(Image image, size_t column) {
    return image.columns[column].states[image.row];
}

static inline const Value *image_value(Image image, size_t column) {
    return &image.columns[column].values[image.row];
}

static inline Image batch_new_image(const Batch *batch, size_t row) {
    return (Image){batch->after, row};
}

static inline bool op_has_new_image(Op op) {
    return op <= OP_UPDATE;
}

/* For an update or delete: an image that holds the key which the row had before. */
Image batch_old_image(const Batch *batch, size_t row);
/* True if the row has a new image in which a column that is not derived is unsent. */
bool batch_row_has_gaps(const Batch *batch, size_t row);
/* True if one of those gaps is in a column that feeds a derived one. */
bool batch_row_lacks_inputs(const Batch *batch, size_t row);
/* True for an update after which the old key is gone. Every update of a keyless table is one. */
bool batch_row_moves(const Batch *batch, size_t row);
/* Passes each present value of a column, old and new, to map. One for which it is false becomes
 * NULL. */
void batch_map_column(Batch *batch, size_t column,
                      bool (*map)(const void *context, const Column *column, Value *value),
                      const void *context);
/* The size of the image's values. */
size_t image_size_bytes(const Table *table, Image image);
/* That of all its new images, judged by a few. */
size_t batch_estimate_bytes(const Batch *batch);
