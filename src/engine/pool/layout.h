/* How one input of a pool holds its rows. It is stored as JSON, so the leg that reads the pool
 * needs nothing of the one that fills it. */
#pragma once

#include "data/link.h"
#include "store/shelf.h"

typedef struct {
    /* Its key is the rows' origin. If their own columns do not tell that, two more follow them: the
     * origin, and each row's number among those of one origin. */
    Table *table;
    size_t own_count;  /* of the columns */
    const char *level; /* a Level's id */
    const char *group; /* the inputs of one are given as one table */
    const char *mark;  /* in SOURCE_COLUMN, if they are merged; else "" */
    bool is_root;
    Link up;     /* a root's key, or the columns that match the parent's */
    Link *links; /* those of the shelf from 1 on: up and those to children, unless they are the
                    origin */
    size_t link_count;
} Layout;

const char *layout_text(Arena *arena, const Layout *layout);
/* NULL if it is malformed. */
Layout *layout_read(Arena *arena, const char *text);
/* Adds it unless it is there. */
void layout_add_link(Arena *arena, Layout *layout, Link link);
/* Its number on the shelf, or -1. */
int layout_find_link(const Layout *layout, Link link);
Shelf layout_shelf(const Layout *layout, const char *name);

static inline Link layout_origin(const Layout *layout) {
    return (Link){layout->table->key, layout->table->key_count};
}

static inline bool layout_has_origin(const Layout *layout) {
    return layout->own_count < layout->table->column_count;
}
