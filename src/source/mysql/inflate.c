#include "source/mysql/inflate.h"

#include <zlib.h>

enum { BEST_RATIO = 1032 }; /* of deflate */
enum { HAS_NO_WRAPPER = 8 };

bool my_inflate(Slice packed, Buffer *out) {
    Scanner in = scanner_of(packed);
    uint8_t first = scan_u8(&in);
    uLongf size_bytes = 0;
    for (int i = 0; i < (first & 7); i++)
        size_bytes = size_bytes << 8 | scan_u8(&in);
    buffer_clear(out);
    if (in.failed || (first & 0xf0) != 0x80 || size_bytes / BEST_RATIO > scanner_left(&in))
        return false;
    z_stream stream = {.next_in = (Bytef *)in.at,
                       .avail_in = (uInt)scanner_left(&in),
                       .next_out = (Bytef *)buffer_extend(out, size_bytes),
                       .avail_out = (uInt)size_bytes};
    bool is_whole =
        inflateInit2(&stream, first & HAS_NO_WRAPPER ? -MAX_WBITS : MAX_WBITS) == Z_OK &&
        inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.total_out == size_bytes;
    inflateEnd(&stream);
    return is_whole;
}
