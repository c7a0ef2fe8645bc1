/* The order of changes. */
#pragma once

#include "base/buffer.h"
#include "base/hash.h"

/* A place in the source's log. A transaction is behind a position if it committed below it. */
typedef uint64_t Position;

/* The last commit before some position. A log that has another there is another log. */
typedef struct {
    Position commit; /* 0 for none */
    int64_t time;
} Witness;

/* From the top: 24 bits of generation, which rises with each copy of the table; the position of
 * the commit; 40 bits that count the changes of the transaction from 1. Versions rise in commit
 * order and repeat exactly on replay. Copied rows have their snapshot's position and ordinal 0. */
typedef Uint128 Version;

enum { VERSION_ORDINAL_BITS = 40, VERSION_GENERATION_SHIFT = VERSION_ORDINAL_BITS + 64 };
enum { VERSION_MAX_GENERATION = (1 << 24) - 1 };

static inline Version version_make(uint32_t generation, Position commit, uint64_t ordinal) {
    return (Version)generation << VERSION_GENERATION_SHIFT |
           (Version)commit << VERSION_ORDINAL_BITS | ordinal;
}

static inline uint32_t version_generation(Version version) {
    return (uint32_t)(version >> VERSION_GENERATION_SHIFT);
}

static inline Position version_commit(Version version) {
    return (Position)(version >> VERSION_ORDINAL_BITS);
}

static inline uint64_t version_ordinal(Version version) {
    return (uint64_t)version & ((UINT64_C(1) << VERSION_ORDINAL_BITS) - 1);
}

/* In decimal. */
void version_format(Buffer *out, Version version);
