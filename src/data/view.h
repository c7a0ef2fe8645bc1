/* Some rows of a batch, as they are at one place in a graph. Views keep the batch's row
 * numbers, so a node copies no value that it passes on, and a later node can reach back for a
 * column. Only a node that makes several rows of one numbers them anew. A delete has the row's key
 * in its image, and a changed key is a delete and an insert. */
#pragma once

#include "data/batch.h"

typedef struct Numbering {
    const uint32_t *former;          /* by row: the one that it was made of */
    const struct Numbering *earlier; /* that of those rows; NULL if it is the batch's */
} Numbering;

typedef struct {
    const Table *table;
    const Vector *columns;
    const uint8_t *ops;
    const uint32_t *rows; /* in order */
    size_t row_count;
    size_t capacity;            /* above every row number */
    const Numbering *numbering; /* NULL if it is the batch's */
    const Vector *
        before; /* in a route, by column: an update's old row, as far as it is known. May be NULL */
} View;

View view_of(Arena *arena, const Batch *batch, size_t first_row, size_t row_count);
/* A batch as views need it: a delete has its old row as its image, and an update that moves a row
 * is a delete and an insert. Gives the batch itself if it is so already; else *former, by row, has
 * the row that it was made of. */
Batch *view_events_of(Arena *arena, Batch *batch, const uint32_t **former);
/* The row that this one comes from, in an earlier numbering. */
static inline uint32_t view_former_row(const View *view, uint32_t row, const Numbering *earlier) {
    for (const Numbering *at = view->numbering; at != earlier; at = at->earlier)
        row = at->former[row];
    return row;
}

/* A column of an earlier view, under this one's row numbers. */
Vector view_reach_back(Arena *arena, const View *view, const View *earlier, size_t column);
/* Without the deletes. */
View view_of_images(Arena *arena, const View *view);
/* With every cell unsent. */
Vector view_new_vector(Arena *arena, const View *view);
/* Casts the view's rows of a vector, or passes it on. A delete's cell that is not needed to find
 * its row, or cannot have been written, becomes unsent. */
MUST_USE bool view_cast(Arena *arena, const View *view, const Column *from, const Column *to,
                        Vector *vector, Error *err);
