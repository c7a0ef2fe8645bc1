/* What the unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/text.h"
#include "data/changes.h"

/* Declares a test. Its arena is freed after it. */
#define TEST(name)                                                                                 \
    static void name##_body(Arena *arena);                                                         \
    static void name(void **state) {                                                               \
        (void)state;                                                                               \
        Arena arena = {0};                                                                         \
        name##_body(&arena);                                                                       \
        arena_free(&arena);                                                                        \
    }                                                                                              \
    static void name##_body(__attribute__((unused)) Arena *arena)

#define RUN_TESTS(...)                                                                             \
    int main(void) {                                                                               \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return cmocka_run_group_tests(tests, NULL, NULL);                                          \
    }

/* SplitMix64: the same sequence from the same seed, everywhere. */
static inline uint64_t next_random(uint64_t *seed) {
    uint64_t z = *seed += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

static inline const char *formatted(Arena *arena, TypeKind kind, Value value) {
    Buffer text = {0};
    value_format(&text, kind, value);
    return buffer_finish(&text, arena);
}

/* notes (id integer PRIMARY KEY, body text) */
static inline Table *notes_table(Arena *arena) {
    Table *table = ARENA_NEW(arena, Table, 1);
    *table = (Table){.schema = "public",
                     .name = "notes",
                     .label = "public.notes",
                     .columns = ARENA_NEW(arena, Column, 2),
                     .column_count = 2,
                     .key = ARENA_NEW(arena, size_t, 1),
                     .key_count = 1};
    table->columns[0] = (Column){"id", 1, TYPE_INT32, .sql_type = "integer", .is_key = true};
    table->columns[1] = (Column){"body", 2, TYPE_TEXT, .sql_type = "text"};
    return table;
}

/* An id of 0 leaves that image out, and a NULL body is unsent. */
static inline void add_note(Batch *batch, Op op, int old_id, int id, const char *body) {
    size_t row = batch_add_row(batch, op, version_make(1, 100, batch->row_count + 1), 7);
    if (old_id != 0)
        vector_set(&batch_before(batch)[0], row, (Value){.integer = old_id});
    if (id != 0)
        vector_set(&batch->after[0], row, (Value){.integer = id});
    if (body != NULL)
        vector_set(&batch->after[1], row, value_of_bytes(batch->arena, slice_of(body)));
}

static inline const char *cell_text(Arena *arena, Image image, const Table *table, size_t column) {
    CellState state = image_state(image, column);
    return state == CELL_PRESENT
               ? formatted(arena, table->columns[column].kind, *image_value(image, column))
           : state == CELL_NULL ? "(null)"
                                : "(unsent)";
}
