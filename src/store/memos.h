/* Keyed state: two numbers under a 128-bit hash. A node reads the keys that some rows touch, and
 * writes back those that it has changed, in the transaction of its cursor. */
#pragma once

#include "base/hash.h"
#include "store/books.h"

typedef struct {
    Uint128 key;
    int64_t first, second; /* both are 0 where nothing is stored, and storing that removes it */
    int64_t stored_first, stored_second;
} Memo;

typedef struct Census Census;

typedef struct {
    Arena *arena;
    const Books *books;
    int64_t owner;
    Census *census;
    Memo *items;
    size_t count, loaded_count;
    uint32_t *slots; /* each is an item's index plus one */
    size_t mask;
} Memos;

/* Remembers which keys may have memos, so that others need no look-up. It holds for as long as
 * memos are saved through no other books. */
Censuses *memos_start_censuses(Arena *arena);
/* For up to most keys. name tells these from the pipeline's other memos. */
Memos memos_new(Arena *arena, const Books *books, uint64_t name, size_t most);
/* Its numbers are there after the next load. It stays where it is. */
Memo *memos_want(Memos *memos, Uint128 key);
MUST_USE bool memos_load(Memos *memos, Error *err);
/* Only once, since it goes by what was loaded. */
MUST_USE bool memos_save(Memos *memos, Error *err);
/* Removes all of the pipeline's. */
MUST_USE bool memos_release(const Books *books, Error *err);
