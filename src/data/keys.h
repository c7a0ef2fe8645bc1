/* What follows from the keys in a batch. Keys are compared by their bytes. */
#pragma once

#include "data/batch.h"

bool key_equal(const Table *table, Image a, Image b);
/* An order that puts keys which are close in an index close together. */
int key_compare(const Table *table, Image a, Image b);
uint64_t key_hash(const Table *table, Image image);
/* Identifies a row of a keyless table by all its columns that are not derived. */
Uint128 row_hash(const Table *table, Image image, Buffer *scratch);

/* What a batch comes to for one key. */
typedef struct {
    Image image;  /* the key's last row, or an image that holds the key if it is deleted */
    bool deleted; /* by a delete, or by an update that moved the row to another key */
} KeyEffect;

typedef struct {
    KeyEffect *effects; /* in the order in which the keys first appear */
    size_t count;
} KeyEffects;

/* Reduces the rows from first_row on, of a keyed table, to one effect per key. A truncate among
 * them leaves the effects before it as they are. */
KeyEffects keys_merge(Arena *arena, const Batch *batch, size_t first_row);
/* Fills each unsent new value from the row's old image, or from its last change in the batch. */
void keys_fill_gaps(Arena *scratch, Batch *batch);
