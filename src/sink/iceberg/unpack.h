/* The compressions that other writers use in Parquet and Avro files. */
#pragma once

#include "base/buffer.h"

typedef enum {
    PACKING_NONE,
    PACKING_SNAPPY,
    PACKING_GZIP,
    PACKING_DEFLATE,
    PACKING_ZSTD,
    PACKING_LZ4, /* a bare block */
    PACKING_UNKNOWN,
} Packing;

/* Appends to out. False if it is malformed, or comes to more than most_bytes. */
MUST_USE bool unpack(Packing packing, Slice packed, size_t most_bytes, Buffer *out);
