#include <malloc.h>

#include "unit.h"

static size_t heap_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* One of these sizes is that of an ordinary block. */
TEST(an_arena_that_is_reset_does_not_grow) {
    size_t settled_bytes = 0;
    for (int round = 0; round < 100; round++) {
        for (size_t size_bytes = 8; size_bytes <= 1 << 20; size_bytes *= 2)
            memset(arena_alloc(arena, size_bytes), 0, size_bytes);
        arena_reset(arena);
        if (round == 1)
            settled_bytes = heap_bytes();
    }
    assert_in_range(heap_bytes(), 0, settled_bytes + 4096);
}

TEST(an_enlarged_allocation_keeps_its_bytes_and_wastes_little) {
    enum { FINAL_BYTES = 1 << 20 };
    size_t used_before = arena->used_bytes;
    unsigned char *items = memset(arena_alloc(arena, 8), 8, 8);
    for (size_t size_bytes = 8; size_bytes < FINAL_BYTES; size_bytes *= 2) {
        char *neighbour = arena_strdup(arena, "neighbour");
        items = arena_enlarge(arena, items, size_bytes, 2 * size_bytes);
        memset(items + size_bytes, 8, size_bytes);
        assert_string_equal(neighbour, "neighbour");
    }
    assert_int_equal(items[0], 8);
    assert_memory_equal(items, items + 1, FINAL_BYTES - 1);
    assert_in_range(arena->used_bytes - used_before, FINAL_BYTES, FINAL_BYTES + FINAL_BYTES / 8);
}

RUN_TESTS(cmocka_unit_test(an_arena_that_is_reset_does_not_grow),
          cmocka_unit_test(an_enlarged_allocation_keeps_its_bytes_and_wastes_little))
