/* Text in aligned columns. A zeroed Grid with an arena and a column count is ready. */
#pragma once

#include "base/arena.h"

typedef struct {
    Arena *arena;
    size_t column_count;
    char **cells;
    size_t cell_count;
} Grid;

/* Adds column_count cells, made printable. */
void grid_add_row(Grid *grid, const char *const *cells);
#define GRID_ROW(grid, ...) grid_add_row((grid), (const char *const[]){__VA_ARGS__})
void grid_print(const Grid *grid);
