#include "engine/digest.h"

enum { KEYLESS_VALUE_BYTES = 40 };

#define KEY_SEED UINT64_C(0x243f6a8885a308d3)
#define ROW_SEED UINT64_C(0x13198a2e03707344)
static uint64_t mix(uint64_t hash, uint64_t bits) {
    hash = (hash ^ bits) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0xbf58476d1ce4e5b9);
    return hash ^ hash >> 29;
}

static uint64_t mix_cell(uint64_t hash, const Column *column, Image image, size_t index) {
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

static bool note_image(Digest *digest, const Table *table, Image image, Side side, Error *err) {
    Note note = {mix(KEY_SEED, table->index), ROW_SEED, (uint32_t)table->index, side, {0}};
    digest->key.size_bytes = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        uint64_t *hash = is_in_key(table, column) ? &note.key_hash : &note.row_hash;
        *hash = mix_cell(*hash, column, image, i);
        if (hash == &note.key_hash && side != SIDE_CHANGED)
            add_cell(&digest->key, table, image, i);
    }
    /* Odd, so that no number of equal rows sums to zero. */
    note.row_hash = mix(mix(note.row_hash, KEY_SEED), note.key_hash) | 1;
    note.key = buffer_slice(&digest->key);
    return clerk_note(digest->clerk, &note, err);
}

bool digest_rows(Digest *digest, const Batch *batch, Side side, Error *err) {
    for (size_t row = 0; row < batch->row_count; row++)
        if (!note_image(digest, batch->table, batch_new_image(batch, row), side, err))
            return false;
    return true;
}

bool digest_changes(Digest *digest, const Batch *batch, Error *err) {
    for (size_t row = 0; row < batch->row_count; row++) {
        Op op = batch->ops[row];
        if (((op == OP_DELETE || batch_row_moves(batch, row)) &&
             !note_image(digest, batch->table, batch_old_image(batch, row), SIDE_CHANGED, err)) ||
            (op_has_new_image(op) &&
             !note_image(digest, batch->table, batch_new_image(batch, row), SIDE_CHANGED, err)))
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
