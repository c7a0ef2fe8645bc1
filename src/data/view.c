#include "data/view.h"

#include "data/cast.h"

View view_of(Arena *arena, const Batch *batch, size_t first_row, size_t row_count) {
    uint32_t *rows = arena_alloc(arena, row_count * sizeof *rows);
    for (size_t i = 0; i < row_count; i++)
        rows[i] = (uint32_t)(first_row + i);
    return (View){batch->table, batch->after, batch->ops, rows, row_count, first_row + row_count};
}

Batch *view_events_of(Arena *arena, Batch *batch, const uint32_t **former) {
    size_t count = batch->row_count;
    *former = NULL;
    for (size_t row = 0; batch->before != NULL && row < batch->row_count; row++)
        count += batch_row_moves(batch, row);
    if (count == batch->row_count &&
        (batch->before == NULL || memchr(batch->ops, OP_DELETE, count) == NULL))
        return batch;
    uint32_t *origins = arena_alloc(arena, count * sizeof *origins);
    Batch *events = batch_new(arena, batch->table);
    batch_reserve(events, count);
    for (uint32_t row = 0; row < batch->row_count; row++) {
        bool moves = batch_row_moves(batch, row);
        if (moves || batch->ops[row] == OP_DELETE) {
            Batch old = *batch;
            old.after = (Vector *)batch_old_image(batch, row).columns;
            size_t added = batch_borrow_row(events, &old, row);
            events->ops[added] = OP_DELETE;
            origins[added] = row;
        }
        if (batch->ops[row] == OP_DELETE)
            continue;
        size_t added = batch_borrow_row(events, batch, row);
        events->ops[added] = moves ? OP_INSERT : batch->ops[row];
        origins[added] = row;
    }
    *former = origins;
    return events;
}

View view_of_images(Arena *arena, const View *view) {
    uint32_t *rows = arena_alloc(arena, view->row_count * sizeof *rows);
    View images = *view;
    images.rows = rows;
    images.row_count = 0;
    for (size_t i = 0; i < view->row_count; i++)
        if (op_has_new_image(view->ops[view->rows[i]]))
            rows[images.row_count++] = view->rows[i];
    return images;
}

Vector view_new_vector(Arena *arena, const View *view) {
    return (Vector){arena_zeroed(arena, view->capacity),
                    arena_alloc(arena, view->capacity * sizeof(Value))};
}

Vector view_reach_back(Arena *arena, const View *view, const View *earlier, size_t column) {
    const Vector *from = &earlier->columns[column];
    if (view->numbering == earlier->numbering)
        return *from;
    Vector vector = view_new_vector(arena, view);
    for (size_t i = 0; i < view->row_count; i++) {
        uint32_t row = view->rows[i], former = view_former_row(view, row, earlier->numbering);
        vector.states[row] = from->states[former];
        if (from->states[former] == CELL_PRESENT)
            vector.values[row] = from->values[former];
    }
    return vector;
}

bool view_cast(Arena *arena, const View *view, const Column *from, const Column *to, Vector *vector,
               Error *err) {
    if (!cast_is_needed(from, to))
        return true;
    Vector given = *vector;
    *vector = view_new_vector(arena, view);
    for (size_t i = 0; i < view->row_count; i++) {
        size_t row = view->rows[i];
        bool is_delete = view->ops[row] == OP_DELETE;
        if (is_delete && from->key_part == 0)
            continue;
        vector->states[row] = given.states[row];
        if (given.states[row] != CELL_PRESENT)
            continue;
        vector->values[row] = given.values[row];
        if (cast_value(arena, from, to, &vector->values[row], &vector->states[row], err))
            continue;
        if (!is_delete)
            return false;
        vector->states[row] = CELL_UNSENT;
    }
    return true;
}
