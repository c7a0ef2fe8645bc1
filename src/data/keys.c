#include "data/keys.h"

static Slice key_part(const Table *table, Image image, size_t part) {
    size_t column = table->key[part];
    if (image_state(image, column) != CELL_PRESENT)
        return (Slice){"", 0};
    return value_bytes(table->columns[column].kind, image_value(image, column));
}

bool key_equal(const Table *table, Image a, Image b) {
    for (size_t i = 0; i < table->key_count; i++)
        if (!slice_equal(key_part(table, a, i), key_part(table, b, i)))
            return false;
    return true;
}

int key_compare(const Table *table, Image a, Image b) {
    for (size_t i = 0; i < table->key_count; i++) {
        size_t column = table->key[i];
        int order;
        if (type_is_blob(table->columns[column].kind)) {
            Slice x = key_part(table, a, i), y = key_part(table, b, i);
            order =
                memcmp(x.data, y.data, x.size_bytes < y.size_bytes ? x.size_bytes : y.size_bytes);
            if (order == 0)
                order = (x.size_bytes > y.size_bytes) - (x.size_bytes < y.size_bytes);
        } else {
            int64_t x = image_value(a, column)->integer, y = image_value(b, column)->integer;
            order = (x > y) - (x < y);
        }
        if (order != 0)
            return order;
    }
    return 0;
}

uint64_t key_hash(const Table *table, Image image) {
    uint64_t hash = 0;
    for (size_t i = 0; i < table->key_count; i++)
        hash = hash64(key_part(table, image, i), hash);
    return hash;
}

Uint128 row_hash(const Table *table, Image image, Buffer *scratch) {
    buffer_clear(scratch);
    for (size_t i = 0; i < table->column_count; i++) {
        if (table->columns[i].is_derived)
            continue;
        if (image_state(image, i) != CELL_PRESENT) {
            buffer_add_be32(scratch, UINT32_MAX);
            continue;
        }
        Slice bytes = value_bytes(table->columns[i].kind, image_value(image, i));
        buffer_add_be32(scratch, (uint32_t)bytes.size_bytes);
        buffer_add_slice(scratch, bytes);
    }
    return hash128(buffer_slice(scratch));
}

/* An open-addressed index from key to effect, sized so that it never fills. */
typedef struct {
    const Table *table;
    KeyEffects found;
    uint32_t *slots; /* an index into found, plus one */
    size_t slot_mask;
} KeyIndex;

static KeyIndex index_new(Arena *arena, const Batch *batch, size_t first_row) {
    size_t most_keys = 0, slot_count = 2;
    for (size_t row = first_row; row < batch->row_count; row++)
        most_keys += 1 + batch_row_moves(batch, row);
    while (slot_count < 2 * most_keys)
        slot_count *= 2;
    return (KeyIndex){
        .table = batch->table,
        .found.effects = arena_alloc(arena, most_keys * sizeof(KeyEffect)),
        .slots = ARENA_NEW(arena, uint32_t, slot_count),
        .slot_mask = slot_count - 1,
    };
}

static uint32_t *index_slot(const KeyIndex *index, Image image) {
    for (uint64_t hash = key_hash(index->table, image);; hash++) {
        uint32_t *slot = &index->slots[hash & index->slot_mask];
        if (*slot == 0 || key_equal(index->table, index->found.effects[*slot - 1].image, image))
            return slot;
    }
}

static void index_record(KeyIndex *index, KeyEffect effect) {
    uint32_t *slot = index_slot(index, effect.image);
    if (*slot == 0)
        *slot = (uint32_t)++index->found.count;

    index->found.effects[*slot - 1] = effect;
}

static void index_record_row(KeyIndex *index, const Batch *batch, size_t row) {
    Op op = batch->ops[row];
    bool moves = batch_row_moves(batch, row);
    if (op == OP_DELETE || moves)
        index_record(index, (KeyEffect){batch_old_image(batch, row), true});
    if (op_has_new_image(op))
        index_record(index, (KeyEffect){batch_new_image(batch, row), false});
}

KeyEffects keys_merge(Arena *arena, const Batch *batch, size_t first_row) {
    KeyIndex index = index_new(arena, batch, first_row);
    for (size_t row = first_row; row < batch->row_count; row++)
        index_record_row(&index, batch, row);
    return index.found;
}

/* Only a value that is stored apart from its row goes unsent, and NULL never is. */
static void fill_from(Batch *batch, size_t row, Image from) {
    for (size_t i = 0; i < batch->table->column_count; i++)
        if (batch->after[i].states[row] == CELL_UNSENT && image_state(from, i) == CELL_PRESENT &&
            !batch->table->columns[i].is_derived)
            vector_set(&batch->after[i], row, *image_value(from, i));
}

void keys_fill_gaps(Arena *scratch, Batch *batch) {
    bool any_left = false;
    for (size_t row = 0; row < batch->row_count; row++) {
        if (!batch_row_has_gaps(batch, row))
            continue;
        if (batch->before != NULL)
            fill_from(batch, row, (Image){batch->before, row});
        any_left |= batch_row_has_gaps(batch, row);
    }
    if (!any_left || batch->table->key_count == 0)
        return;

    KeyIndex index = index_new(scratch, batch, 0);
    for (size_t row = 0; row < batch->row_count; row++) {
        if (batch->ops[row] == OP_UPDATE && batch_row_has_gaps(batch, row)) {
            uint32_t slot = *index_slot(&index, batch_old_image(batch, row));
            if (slot != 0 && !index.found.effects[slot - 1].deleted)
                fill_from(batch, row, index.found.effects[slot - 1].image);
        }
        index_record_row(&index, batch, row);
    }
}
