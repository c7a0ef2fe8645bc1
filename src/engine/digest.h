/* Turns rows into a tally's notes, and a note's key back into values. */
#pragma once

#include "data/batch.h"
#include "engine/tally.h"

/* One thread's. With a clerk and otherwise zeroed, it is ready. */
typedef struct {
    Clerk *clerk;
    size_t first_table; /* notes have this added to their tables' indexes */
    Buffer key;
} Digest;

/* Notes each row's new image. */
MUST_USE bool digest_rows(Digest *digest, const Batch *batch, Side side, Error *err);
/* Notes the keys that the changes touch. */
MUST_USE bool digest_changes(Digest *digest, const Batch *batch, Error *err);
void digest_free(Digest *digest);
/* A row with just the key. Of a keyless table it has every column, with long values cut short. */
Image digest_key(Arena *arena, const Table *table, Slice key);
