#include "sink/iceberg/unpack.h"

#include <limits.h>
#include <lz4.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include "base/memory.h"

enum { STEP_BYTES = 256 << 10 };

static bool unpack_zlib(int window_bits, Slice packed, size_t end, Buffer *out) {
    z_stream stream = {.next_in = (Bytef *)packed.data, .avail_in = (uInt)packed.size_bytes};
    int status = inflateInit2(&stream, window_bits);
    while (status == Z_OK && out->size_bytes <= end) {
        stream.next_out = (Bytef *)buffer_reserve(out, STEP_BYTES);
        stream.avail_out = STEP_BYTES;
        status = inflate(&stream, Z_NO_FLUSH);
        out->size_bytes += STEP_BYTES - stream.avail_out;
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

static bool unpack_zstd(Slice packed, size_t end, Buffer *out) {
    ZSTD_DCtx *context = memory_check(ZSTD_createDCtx());
    ZSTD_inBuffer in = {packed.data, packed.size_bytes, 0};
    size_t left = 1;
    for (bool moves = true; moves && (left != 0 || in.pos < in.size) && out->size_bytes <= end;) {
        ZSTD_outBuffer room = {buffer_reserve(out, STEP_BYTES), STEP_BYTES, 0};
        left = ZSTD_decompressStream(context, &room, &in);
        out->size_bytes += room.pos;
        moves = !ZSTD_isError(left) && (room.pos > 0 || in.pos < in.size);
    }
    ZSTD_freeDCtx(context);
    return left == 0;
}

static bool unpack_snappy(Slice packed, size_t most_bytes, Buffer *out) {
    size_t size_bytes;
    return snappy_uncompressed_length(packed.data, packed.size_bytes, &size_bytes) == SNAPPY_OK &&
           size_bytes <= most_bytes &&
           snappy_uncompress(packed.data, packed.size_bytes, buffer_extend(out, size_bytes),
                             &size_bytes) == SNAPPY_OK;
}

static bool unpack_lz4(Slice packed, size_t most_bytes, Buffer *out) {
    int size_bytes = LZ4_decompress_safe(packed.data, buffer_reserve(out, most_bytes),
                                         (int)packed.size_bytes, (int)most_bytes);
    out->size_bytes += size_bytes > 0 ? (size_t)size_bytes : 0;
    return size_bytes >= 0;
}

bool unpack(Packing packing, Slice packed, size_t most_bytes, Buffer *out) {
    size_t end = out->size_bytes + most_bytes;
    bool is_whole = packed.size_bytes <= INT_MAX && most_bytes <= INT_MAX;
    if (packing == PACKING_NONE)
        buffer_add_slice(out, packed);
    else if (packing == PACKING_SNAPPY)
        is_whole = is_whole && unpack_snappy(packed, most_bytes, out);
    else if (packing == PACKING_GZIP || packing == PACKING_DEFLATE)
        is_whole = is_whole && unpack_zlib(packing == PACKING_GZIP ? MAX_WBITS + 32 : -MAX_WBITS,
                                           packed, end, out);
    else if (packing == PACKING_ZSTD)
        is_whole = is_whole && unpack_zstd(packed, end, out);
    else
        is_whole = is_whole && packing == PACKING_LZ4 && unpack_lz4(packed, most_bytes, out);
    return is_whole && out->size_bytes <= end;
}
