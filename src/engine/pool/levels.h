/* The tree of a nest or a join, as a list in which each level follows its parent. Any other node
 * with a pool has just a root. */
#pragma once

#include "data/link.h"
#include "plan/driver.h"

#define SOURCE_COLUMN "_source"

typedef enum {
    SHAPE_ROOT,
    SHAPE_ARRAY,
    SHAPE_OBJECT,
    SHAPE_FLAT,
    SHAPE_INNER,
    SHAPE_LEFT
} LevelShape;

typedef struct {
    const char *id; /* unlike any other's, and the same after most edits */
    size_t parent;
    LevelShape shape;
    const char *alias;
    const char *name;         /* its path in a nest, and its name in a join's SQL */
    ColumnNames own, parents; /* the columns that match */
    ColumnNames key, order;   /* as far as they are given */
    const char *path;         /* see findings_at */
} Level;

Level *levels_of(Arena *arena, const Node *node, size_t *count);
ColumnNames names_of_list(Arena *arena, const json_t *list);
/* A name that no column has may differ from one's in case. The column's index, or -1. */
int level_find_column(const Table *table, const char *name);
/* False if one is missing. */
bool level_link(Arena *arena, const Table *table, ColumnNames names, Link *link);
bool links_are_equal(Link a, Link b);
