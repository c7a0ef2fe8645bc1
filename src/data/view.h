/* Some rows of a batch, as they are at one place in a graph. All views of a batch keep its row
 * numbers, so a node copies no value that it passes on, and a later node can reach back for a
 * column. A delete has the row's key in its image, and a changed key is a delete and an insert. */
#pragma once

#include "data/batch.h"

typedef struct {
    const Table *table;
    const Vector *columns;
    const uint8_t *ops;
    const uint32_t *rows; /* in order */
    size_t row_count;
    size_t capacity; /* above every row number */
} View;

View view_of(Arena *arena, const Batch *batch, size_t first_row, size_t row_count);
/* Without the deletes. */
View view_of_images(Arena *arena, const View *view);
/* With every cell unsent. */
Vector view_new_vector(Arena *arena, const View *view);
/* Casts the view's rows of a vector, or passes it on. A delete's cell that is not needed to find
 * its row, or cannot have been written, becomes unsent. */
MUST_USE bool view_cast(Arena *arena, const View *view, const Column *from, const Column *to,
                        Vector *vector, Error *err);
