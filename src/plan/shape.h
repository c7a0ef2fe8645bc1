/* A table's shape is what a destination knows of it: its names, types and key. It is stored, as
 *
 *   {"id", "recipe", "schema", "name", "in_default_schema", "key": [column numbers], "is_stale",
 *    "columns": [{"number", "name", "type", "kind", "native_type"}]} */
#pragma once

#include "data/table.h"

/* How a table differs from an earlier shape. */
typedef struct {
    const char *what;          /* the first difference, for people */
    const Table *former;       /* with just its earlier names; NULL unless it was renamed */
    const char **former_names; /* by column; NULL for a new one */
    bool *retyped;             /* by column */
    bool rekeyed;
    bool is_edit; /* its route has changed, rather than its source */
    const char **dropped;
    size_t dropped_count;
    bool is_stale; /* the destination has missed values of columns that were passed over */
} Reshape;

const char *shape_of(Arena *arena, const Table *table);
/* Whether it is the shape of this very table, under whatever name. */
bool shape_is_of(const char *shape, const Table *table);
/* For a stale one, whose table is going to be copied. */
const char *shape_freshen(Arena *arena, const char *shape);
/* NULL if nothing differs, or if the shape is "". */
const Reshape *shape_compare(Arena *arena, const char *shape, const Table *table);
/* Gives the table the shape's names, and takes from it the columns that the shape lacks. Fails if
 * the key or a column's kind differs. */
MUST_USE bool shape_impose(Arena *arena, const char **shape, Table *table, Error *err);
