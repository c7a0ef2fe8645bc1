/* Finds where two sets of rows differ, in bounded memory. A row is noted as hashes of its key and
 * of its values. The notes go to a temporary file in groups by key, and each group keeps a sum in
 * which equal rows cancel; only groups whose sums are not zero are read back. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

typedef enum { SIDE_SOURCE, SIDE_DESTINATION, SIDE_CHANGED } Side;

typedef struct {
    uint64_t key_hash, row_hash;
    uint32_t table;
    Side side;
    Slice key; /* given back as it is */
} Note;

typedef struct {
    uint32_t table;
    Slice key;
    uint64_t source_count, destination_count;
    bool has_changed; /* so the difference says nothing */
} Difference;

typedef struct Tally Tally;
/* One thread's way into a tally. */
typedef struct Clerk Clerk;

/* The file is in TMPDIR, and has no name. */
Tally *tally_open(Error *err);
/* Frees its clerks too. Does nothing to NULL. */
void tally_close(Tally *tally);
/* From one thread only. */
Clerk *tally_clerk(Tally *tally);
MUST_USE bool clerk_note(Clerk *clerk, const Note *note, Error *err);

/* When all are noted. */
typedef void DifferenceVisitor(void *context, const Difference *difference);
MUST_USE bool tally_compare(Tally *tally, DifferenceVisitor *visit, void *context, Error *err);
