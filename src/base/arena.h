/* Memory that is freed by lifetime. A zeroed Arena is ready; one thread uses it at a time. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "base/slice.h"

typedef struct ArenaBlock ArenaBlock;

typedef struct {
    char *at, *end;     /* what is free of the current block */
    ArenaBlock *blocks; /* in use */
    ArenaBlock *spare;  /* kept by the last reset */
    size_t used_bytes;  /* handed out since the last reset */
} Arena;

void *arena_alloc_slow(Arena *arena, size_t size_bytes) __attribute__((returns_nonnull));

/* Not zeroed; aligned to 8 bytes. */
static inline void *arena_alloc(Arena *arena, size_t size_bytes) {
    size_bytes = (size_bytes + 7) & ~(size_t)7;
    arena->used_bytes += size_bytes;
    if (arena->at == NULL || size_bytes > (size_t)(arena->end - arena->at))
        return arena_alloc_slow(arena, size_bytes);
    arena->at += size_bytes;
    return arena->at - size_bytes;
}

void *arena_zeroed(Arena *arena, size_t size_bytes) __attribute__((returns_nonnull));
#define ARENA_NEW(arena, type, count) ((type *)arena_zeroed((arena), sizeof(type) * (count)))

/* Gives a larger allocation with the same bytes. The old one may be freed at once. */
void *arena_enlarge(Arena *arena, void *items, size_t old_bytes, size_t new_bytes)
    __attribute__((returns_nonnull));
/* Makes room for one more item in an array that only this function has allocated. */
void *arena_grow(Arena *arena, void *items, size_t count, size_t item_bytes)
    __attribute__((returns_nonnull));
#define ARENA_PUSH(arena, items, count, item)                                                      \
    do {                                                                                           \
        (items) = arena_grow((arena), (void *)(items), (count), sizeof(__typeof__(*(items))));     \
        (items)[(count)] = (item);                                                                 \
        (count)++;                                                                                 \
    } while (0)

/* These copy, and add a NUL. */
char *arena_strdup(Arena *arena, const char *text);
char *arena_text(Arena *arena, Slice text);
char *arena_printf(Arena *arena, const char *fmt, ...) PRINTF(2);

/* Drops every allocation and keeps the ordinary blocks for reuse. */
void arena_reset(Arena *arena);
void arena_free(Arena *arena);
