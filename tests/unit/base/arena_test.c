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

RUN_TESTS(cmocka_unit_test(an_arena_that_is_reset_does_not_grow))
