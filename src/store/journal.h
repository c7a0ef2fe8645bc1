/* What has changed in the pools of one node: numbered entries, which commit with those changes. A
 * writer holds the journal's row until it commits, so entries commit in the order of their numbers.
 */
#pragma once

#include "client/db.h"

typedef struct {
    Db *db; /* any connection to the store */
    const char *pipeline, *node;
} Journal;

/* Before its first entry, both ends are 1. */
typedef struct {
    int64_t tail, head; /* the first entry that is kept, and the next to be added */
    int64_t size_bytes;
    int64_t revision; /* rises when a pool's inputs are replaced or laid out anew */
} JournalState;

typedef struct {
    int64_t number, written_at_ms;
    Slice bytes;
} JournalEntry;

MUST_USE bool journal_look(const Journal *journal, Arena *arena, JournalState *state, Error *err);
/* Those from that number on, up to about so many bytes. */
MUST_USE bool journal_read(const Journal *journal, Arena *arena, int64_t first, size_t most_bytes,
                           JournalEntry **entries, size_t *count, Error *err);

/* These are parts of a transaction. */
MUST_USE bool journal_add(const Journal *journal, Slice entry, Error *err);
MUST_USE bool journal_revise(const Journal *journal, Error *err);
/* Removes those below that number which were written by then. Gives the new tail. */
MUST_USE bool journal_trim(const Journal *journal, int64_t below, int64_t until_ms, int64_t *tail,
                           Error *err);
