#include "data/batch.h"

#include "data/keys.h"

const char *op_name(Op op) {
    static const char *const names[] = {"snapshot", "insert", "update", "delete", "truncate"};
    return names[op];
}

Batch *batch_new(Arena *arena, const Table *table) {
    Batch *batch = ARENA_NEW(arena, Batch, 1);
    batch->table = table;
    batch->arena = arena;
    batch->after = ARENA_NEW(arena, Vector, table->column_count);
    return batch;
}

static void *resized(const Batch *batch, void *items, size_t item_bytes) {
    if (items != NULL && batch->grows_in_place)
        return arena_enlarge(batch->arena, items, batch->row_count * item_bytes,
                             batch->capacity * item_bytes);
    void *grown = arena_alloc(batch->arena, batch->capacity * item_bytes);
    return items ? memcpy(grown, items, batch->row_count * item_bytes) : grown;
}

static void resize_vectors(const Batch *batch, Vector *vectors) {
    for (size_t i = 0; i < batch->table->column_count; i++) {
        size_t kept = vectors[i].states ? batch->row_count : 0;
        vectors[i].values = resized(batch, vectors[i].values, sizeof(Value));
        vectors[i].states = resized(batch, vectors[i].states, 1);
        memset(vectors[i].states + kept, CELL_UNSENT, batch->capacity - kept);
    }
}

void batch_reserve(Batch *batch, size_t row_count) {
    batch->capacity = row_count;
    batch->ops = resized(batch, batch->ops, 1);
    batch->versions = resized(batch, batch->versions, sizeof(Version));
    batch->transactions = resized(batch, batch->transactions, sizeof(uint32_t));
    batch->times_ms = resized(batch, batch->times_ms, sizeof(int64_t));
    resize_vectors(batch, batch->after);
    if (batch->before != NULL)
        resize_vectors(batch, batch->before);
}

Batch *batch_for_bulk(Arena *arena, const Table *table, size_t most_rows) {
    size_t fitting = BATCH_BULK_BYTES / 2 / (table->column_count * (sizeof(Value) + 1) + 32);
    arena_reset(arena);
    Batch *batch = batch_new(arena, table);
    batch_reserve(batch, fitting < most_rows ? fitting : most_rows);
    return batch;
}

static Vector *slice_vectors(Arena *arena, const Vector *vectors, size_t count, size_t first_row) {
    Vector *sliced = vectors ? ARENA_NEW(arena, Vector, count) : NULL;
    for (size_t i = 0; sliced != NULL && i < count; i++)
        sliced[i] = (Vector){vectors[i].states + first_row, vectors[i].values + first_row};
    return sliced;
}

Batch *batch_slice(Arena *arena, const Batch *batch, const Table *table, size_t first_row,
                   size_t row_count) {
    Batch *slice = ARENA_NEW(arena, Batch, 1);
    *slice = (Batch){table,
                     arena,
                     row_count,
                     row_count,
                     batch->ops + first_row,
                     batch->versions + first_row,
                     batch->transactions + first_row,
                     batch->times_ms + first_row,
                     .after = slice_vectors(arena, batch->after, table->column_count, first_row),
                     .before = slice_vectors(arena, batch->before, table->column_count, first_row)};
    return slice;
}

size_t batch_add_row(Batch *batch, Op op, Version version, uint32_t transaction) {
    if (batch->row_count == batch->capacity)
        batch_reserve(batch, batch->capacity ? 2 * batch->capacity : 8);
    size_t row = batch->row_count++;
    batch->ops[row] = (uint8_t)op;
    batch->versions[row] = version;
    batch->transactions[row] = transaction;
    batch->times_ms[row] = batch->time_ms;
    return row;
}

Vector *batch_before(Batch *batch) {
    if (batch->before == NULL) {
        batch->before = ARENA_NEW(batch->arena, Vector, batch->table->column_count);
        resize_vectors(batch, batch->before);
    }
    return batch->before;
}

static void copy_image(const Table *table, Vector *to, size_t row, Image from) {
    for (size_t i = 0; i < table->column_count; i++) {
        to[i].states[row] = image_state(from, i);
        if (to[i].states[row] == CELL_PRESENT)
            to[i].values[row] = *image_value(from, i);
    }
}

size_t batch_borrow_row(Batch *batch, const Batch *from, size_t row) {
    size_t added =
        batch_add_row(batch, from->ops[row], from->versions[row], from->transactions[row]);
    batch->times_ms[added] = from->times_ms[row];
    copy_image(batch->table, batch->after, added, batch_new_image(from, row));
    if (from->before != NULL)
        copy_image(batch->table, batch_before(batch), added, (Image){from->before, row});
    return added;
}

Image batch_old_image(const Batch *batch, size_t row) {
    const Table *table = batch->table;
    /* A keyed update that leaves the key alone may come with no old image. */
    bool sent = batch->before != NULL &&
                (table->key_count == 0 || batch->before[table->key[0]].states[row] != CELL_UNSENT);
    return (Image){sent ? batch->before : batch->after, row};
}

bool batch_row_has_gaps(const Batch *batch, size_t row) {
    if (!op_has_new_image(batch->ops[row]))
        return false;
    for (size_t i = 0; i < batch->table->column_count; i++)
        if (batch->after[i].states[row] == CELL_UNSENT && !batch->table->columns[i].is_derived)
            return true;
    return false;
}

bool batch_row_lacks_inputs(const Batch *batch, size_t row) {
    for (size_t i = 0; op_has_new_image(batch->ops[row]) && i < batch->table->column_count; i++)
        if (batch->after[i].states[row] == CELL_UNSENT && batch->table->columns[i].feeds_derived)
            return true;
    return false;
}

bool batch_row_moves(const Batch *batch, size_t row) {
    if (batch->ops[row] != OP_UPDATE)
        return false;
    Image old = batch_old_image(batch, row);
    return batch->table->key_count == 0 ||
           (old.columns != batch->after &&
            !key_equal(batch->table, old, batch_new_image(batch, row)));
}

void batch_map_column(Batch *batch, size_t column,
                      bool (*map)(const void *context, const Column *column, Value *value),
                      const void *context) {
    Vector *images[] = {batch->after, batch->before};
    for (size_t i = 0; i < COUNT_OF(images) && images[i] != NULL; i++) {
        Vector *vector = &images[i][column];
        for (size_t row = 0; row < batch->row_count; row++)
            if (vector->states[row] == CELL_PRESENT &&
                !map(context, &batch->table->columns[column], &vector->values[row]))
                vector->states[row] = CELL_NULL;
    }
}

size_t image_size_bytes(const Table *table, Image image) {
    size_t size_bytes = 0;
    for (size_t i = 0; i < table->column_count; i++)
        if (image_state(image, i) == CELL_PRESENT)
            size_bytes += value_bytes(table->columns[i].kind, image_value(image, i)).size_bytes;
    return size_bytes + table->column_count;
}

size_t batch_estimate_bytes(const Batch *batch) {
    enum { SAMPLES = 8 };
    size_t count = batch->row_count < SAMPLES ? batch->row_count : SAMPLES, size_bytes = 0;
    for (size_t i = 0; i < count; i++)
        size_bytes +=
            image_size_bytes(batch->table, batch_new_image(batch, i * batch->row_count / count));
    return count > 0 ? size_bytes * batch->row_count / count : 0;
}
