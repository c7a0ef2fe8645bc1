#include "source/mysql/inflate.h"

#include <zlib.h>

enum { BEST_RATIO = 1032 }; /* of deflate */

bool my_inflate(Slice packed, Buffer *out) {
    Scanner in = scanner_of(packed);
    uint8_t first = scan_u8(&in);
    uLongf size_bytes = 0;
    for (int i = 0; i < (first & 7); i++)
        size_bytes = size_bytes << 8 | scan_u8(&in);
    buffer_clear(out);
    if (in.failed || (first & 0xf0) != 0x80 || size_bytes / BEST_RATIO > scanner_left(&in))
        return false;
    Bytef *room = (Bytef *)buffer_extend(out, size_bytes);
    return uncompress(room, &size_bytes, (const Bytef *)in.at, scanner_left(&in)) == Z_OK &&
           size_bytes == out->size_bytes;
}
