#include "data/changes.h"

void changes_reset(Changes *changes, size_t table_count) {
    arena_reset(&changes->arena);
    *changes = (Changes){.arena = changes->arena, .table_count = table_count};
}

void changes_free(Changes *changes) {
    arena_free(&changes->arena);
}

Batch *changes_next(Changes *changes, const Table *table) {
    Arena *arena = &changes->arena;
    if (changes->by_table == NULL)
        changes->by_table = ARENA_NEW(arena, Batch *, changes->table_count);
    Batch *batch = changes->by_table[table->index];
    if (batch == NULL) {
        batch = changes->by_table[table->index] = batch_new(arena, table);
        batch->grows_in_place = true;
        ARENA_PUSH(arena, changes->batches, changes->batch_count, batch);
    }
    if (changes->run_count == 0 || changes->runs[changes->run_count - 1].batch != batch)
        ARENA_PUSH(arena, changes->runs, changes->run_count,
                   ((Run){batch, (uint32_t)batch->row_count, 0}));
    changes->runs[changes->run_count - 1].row_count++;
    batch->time_ms = changes->time_ms;
    return batch;
}

void changes_add_run(Changes *changes, Batch *batch, size_t first_row, size_t row_count) {
    if (row_count > 0 && first_row == 0)
        ARENA_PUSH(&changes->arena, changes->batches, changes->batch_count, batch);
    if (changes->run_count > 0 && changes->runs[changes->run_count - 1].batch == batch)
        changes->runs[changes->run_count - 1].row_count += (uint32_t)row_count;
    else if (row_count > 0)
        ARENA_PUSH(&changes->arena, changes->runs, changes->run_count,
                   ((Run){batch, (uint32_t)first_row, (uint32_t)row_count}));
}

size_t changes_row_count(const Changes *changes) {
    size_t count = 0;
    for (size_t i = 0; i < changes->batch_count; i++)
        count += changes->batches[i]->row_count;
    return count;
}

void changes_take(Changes *part, const Changes *all, size_t first, size_t count) {
    changes_reset(part, all->table_count);
    for (const Run *run = all->runs; count > 0; run++) {
        for (size_t i = first; i < run->row_count && count > 0; i++, count--)
            batch_borrow_row(changes_next(part, run->batch->table), run->batch, run->first_row + i);
        first = first > run->row_count ? first - run->row_count : 0;
    }
}
