/* Hashes are stored, in names and in destinations, so the functions must never change. */
#pragma once

#include <xxhash.h>

#include "base/slice.h"

/* Aligned to 8 bytes, as arenas are. */
__extension__ typedef unsigned __int128 Uint128 __attribute__((aligned(8)));

static inline uint64_t hash64(Slice bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes.data, bytes.size_bytes, seed);
}

static inline Uint128 hash128(Slice bytes) {
    XXH128_hash_t hash = XXH3_128bits(bytes.data, bytes.size_bytes);
    return (Uint128)hash.high64 << 64 | hash.low64;
}
