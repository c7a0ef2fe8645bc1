#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

/* Under AddressSanitizer each allocation is a block of its own, so that overruns are seen. */
#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_BYTES = 0 };
#else
enum { BLOCK_BYTES = 64 * 1024 };
#endif
/* Most arenas hold little, and a daemon has thousands. */
enum { SMALL_BLOCK_BYTES = BLOCK_BYTES / 32, SMALL_ARENA_BYTES = BLOCK_BYTES / 4 };

typedef enum { BLOCK_SMALL, BLOCK_ORDINARY, BLOCK_OF_ONE_ALLOCATION } BlockKind;

struct ArenaBlock {
    ArenaBlock *next;
    BlockKind kind;
    _Alignas(8) char data[];
};

static ArenaBlock *block_new(size_t size_bytes, BlockKind kind) {
    ArenaBlock *block = memory_resize(NULL, sizeof *block + size_bytes);
    block->kind = kind;
    return block;
}

void *arena_alloc_slow(Arena *arena, size_t size_bytes) {
    bool is_small = arena->spare == NULL && arena->used_bytes <= SMALL_ARENA_BYTES;
    size_t block_bytes = is_small ? SMALL_BLOCK_BYTES : BLOCK_BYTES;
    ArenaBlock *block;
    if (size_bytes >= block_bytes / 8 + 1) {
        block = block_new(size_bytes, BLOCK_OF_ONE_ALLOCATION);
    } else {
        block = arena->spare;
        if (block != NULL)
            arena->spare = block->next;
        else
            block = block_new(block_bytes, is_small ? BLOCK_SMALL : BLOCK_ORDINARY);
        arena->at = block->data + size_bytes;
        arena->end = block->data + block_bytes;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    return block->data;
}

void *arena_zeroed(Arena *arena, size_t size_bytes) {
    return memset(arena_alloc(arena, size_bytes), 0, size_bytes);
}

void *arena_enlarge(Arena *arena, void *items, size_t old_bytes, size_t new_bytes) {
    enum { WORTH_A_SEARCH_BYTES = 8 * 1024 };
    for (ArenaBlock **link = &arena->blocks; old_bytes > WORTH_A_SEARCH_BYTES && *link != NULL;
         link = &(*link)->next) {
        if ((*link)->data != items || (*link)->kind != BLOCK_OF_ONE_ALLOCATION)
            continue;
        arena->used_bytes += new_bytes - old_bytes;
        *link = memory_resize(*link, sizeof **link + new_bytes);
        return (*link)->data;
    }
    return memcpy(arena_alloc(arena, new_bytes), items, old_bytes);
}

void *arena_grow(Arena *arena, void *items, size_t count, size_t item_bytes) {
    /* The capacity is implied: the count, rounded up to a power of two. */
    if (count > 0 && (count & (count - 1)) != 0)
        return items;
    void *grown = arena_alloc(arena, (count ? 2 * count : 1) * item_bytes);
    return count ? memcpy(grown, items, count * item_bytes) : grown;
}

char *arena_text(Arena *arena, Slice text) {
    char *copy = arena_alloc(arena, text.size_bytes + 1);
    if (text.size_bytes > 0)
        memcpy(copy, text.data, text.size_bytes);
    copy[text.size_bytes] = '\0';
    return copy;
}

char *arena_strdup(Arena *arena, const char *text) {
    return arena_text(arena, slice_of(text));
}

char *arena_printf(Arena *arena, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    char *text = NULL;
    int size = vasprintf(&text, fmt, args);
    va_end(args);
    char *copy = arena_strdup(arena, memory_check(size < 0 ? NULL : text));
    free(text);
    return copy;
}

static void blocks_free(ArenaBlock *block) {
    while (block != NULL) {
        ArenaBlock *next = block->next;
        free(block);
        block = next;
    }
}

void arena_reset(Arena *arena) {
    ArenaBlock *spare = arena->spare;
    for (ArenaBlock *block = arena->blocks, *next; block != NULL; block = next) {
        next = block->next;
        if (block->kind == BLOCK_ORDINARY) {
            block->next = spare;
            spare = block;
        } else {
            free(block);
        }
    }
    *arena = (Arena){.spare = spare};
}

void arena_free(Arena *arena) {
    blocks_free(arena->blocks);
    blocks_free(arena->spare);
    *arena = (Arena){0};
}
