#include "cli/grid.h"

#include <stdio.h>

#include "base/text.h"

void grid_add_row(Grid *grid, const char *const *cells) {
    for (size_t i = 0; i < grid->column_count; i++) {
        char *cell = arena_strdup(grid->arena, cells[i]);
        text_make_printable(cell);
        ARENA_PUSH(grid->arena, grid->cells, grid->cell_count, cell);
    }
}

static int character_count(const char *text) {
    int count = 0;
    for (; *text != '\0'; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

void grid_print(const Grid *grid) {
    int *widths = ARENA_NEW(grid->arena, int, grid->column_count);
    for (size_t i = 0; i < grid->cell_count; i++)
        if (character_count(grid->cells[i]) > widths[i % grid->column_count])
            widths[i % grid->column_count] = character_count(grid->cells[i]);
    for (size_t i = 0; i < grid->cell_count; i++) {
        size_t column = i % grid->column_count;
        if (column + 1 == grid->column_count)
            printf("%s\n", grid->cells[i]);
        else
            printf("%s%*s", grid->cells[i], widths[column] - character_count(grid->cells[i]) + 2,
                   "");
    }
}
