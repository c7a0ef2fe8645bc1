#include "engine/digest.h"

enum { KEYLESS_VALUE_BYTES = 40 };

#define KEY_SEED UINT64_C(0x243f6a8885a308d3)
#define ROW_SEED UINT64_C(0x13198a2e03707344)
static uint64_t mix(uint64_t hash, uint64_t bits) {
    hash = (hash ^ bits) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0xbf58476d1ce4e5b9);
    return hash ^ hash >> 29;
}

static inline uint64_t mix_cell(uint64_t hash, const Column *column, Image image, size_t index) {
    CellState state = image_state(image, index);
    if (state != CELL_PRESENT)
        return mix(mix(hash, UINT64_C(0x94d049bb133111eb)), state);
    const Value *value = image_value(image, index);
    return type_is_blob(column->kind) ? hash64(value_bytes(column->kind, value), hash)
                                      : mix(hash, (uint64_t)value->integer);
}

static bool is_in_key(const Table *table, const Column *column) {
    return table->key_count > 0 ? column->is_key : !column->is_derived;
}

/* As a state, and where present the size and the bytes of the value. */
static void add_cell(Buffer *key, const Table *table, Image image, size_t index) {
    TypeKind kind = table->columns[index].kind;
    buffer_add_char(key, (char)image_state(image, index));
    if (image_state(image, index) != CELL_PRESENT)
        return;
    Slice bytes = value_bytes(kind, image_value(image, index));
    if (table->key_count == 0 && bytes.size_bytes > KEYLESS_VALUE_BYTES)
        bytes.size_bytes = KEYLESS_VALUE_BYTES;
    if (type_is_blob(kind))
        buffer_add_be32(key, (uint32_t)bytes.size_bytes);
    buffer_add_slice(key, bytes);
}

/* A column at a time, so that the rows' chains of multiplications overlap. */
static void hash_rows(const Digest *digest, const Table *table, Image first, size_t count,
                      uint64_t *key_hashes, uint64_t *row_hashes) {
    for (size_t row = 0; row < count; row++) {
        key_hashes[row] = mix(KEY_SEED, digest->first_table + table->index);
        row_hashes[row] = ROW_SEED;
    }
    for (size_t i = 0; i < table->column_count; i++) {
        const Column column = table->columns[i];
        const Vector vector = first.columns[i];
        uint64_t *hashes = is_in_key(table, &column) ? key_hashes : row_hashes;
        for (size_t row = 0; row < count; row++)
            hashes[row] = mix_cell(hashes[row], &column, (Image){&vector, first.row + row}, 0);
    }
}

static bool note_image(Digest *digest, const Table *table, Image image, Error *err) {
    Note note = {.table = (uint32_t)(digest->first_table + table->index), .side = SIDE_CHANGED};
    hash_rows(digest, table, image, 1, &note.key_hash, &note.row_hash);
    return clerk_note(digest->clerk, &note, err);
}

bool digest_rows(Digest *digest, const Batch *batch, Side side, Error *err) {
    const Table *table = batch->table;
    size_t count = batch->row_count, key_count = 0;
    uint64_t *key_hashes = arena_alloc(batch->arena, 2 * count * sizeof(uint64_t)),
             *row_hashes = key_hashes + count;
    size_t *key = ARENA_NEW(batch->arena, size_t, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        if (is_in_key(table, &table->columns[i]))
            key[key_count++] = i;
    hash_rows(digest, table, batch_new_image(batch, 0), count, key_hashes, row_hashes);
    for (size_t row = 0; row < count; row++) {
        digest->key.size_bytes = 0;
        for (size_t i = 0; i < key_count; i++)
            add_cell(&digest->key, table, batch_new_image(batch, row), key[i]);
        /* Odd, so that no number of equal rows sums to zero. */
        Note note = {key_hashes[row], mix(row_hashes[row] + KEY_SEED, key_hashes[row]) | 1,
                     (uint32_t)(digest->first_table + table->index), side,
                     buffer_slice(&digest->key)};
        if (!clerk_note(digest->clerk, &note, err))
            return false;
    }
    return true;
}

bool digest_changes(Digest *digest, const Batch *batch, Error *err) {
    for (size_t row = 0; row < batch->row_count; row++) {
        Op op = batch->ops[row];
        if (((op == OP_DELETE || batch_row_moves(batch, row)) &&
             !note_image(digest, batch->table, batch_old_image(batch, row), err)) ||
            (op_has_new_image(op) &&
             !note_image(digest, batch->table, batch_new_image(batch, row), err)))
            return false;
    }
    return true;
}

void digest_free(Digest *digest) {
    buffer_free(&digest->key);
}

Image digest_key(Arena *arena, const Table *table, Slice key) {
    Batch *batch = batch_new(arena, table);
    size_t row = batch_add_row(batch, OP_SNAPSHOT, 0, 0);
    Scanner in = scanner_of(key);
    for (size_t i = 0; i < table->column_count; i++) {
        Vector *vector = &batch->after[i];
        if (!is_in_key(table, &table->columns[i]) ||
            (vector->states[row] = scan_u8(&in)) != CELL_PRESENT)
            continue;
        if (type_is_blob(table->columns[i].kind))
            vector->values[row] = value_of_bytes(arena, scan_bytes(&in, scan_be32(&in)));
        else
            scan_into(&in, &vector->values[row], sizeof(Value));
    }
    return batch_new_image(batch, row);
}
