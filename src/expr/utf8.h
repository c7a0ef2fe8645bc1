/* Code points of UTF-8. Malformed text gives wrong answers, but is never overrun. */
#pragma once

#include "base/slice.h"

enum { UTF8_MAX_BYTES = 4 };

static inline bool utf8_continues(char byte) {
    return (byte & 0xc0) == 0x80;
}

static inline bool utf8_is_surrogate(uint32_t point) {
    return point >= 0xd800 && point <= 0xdfff;
}

static inline size_t utf8_length(Slice text) {
    size_t count = 0;
    for (size_t i = 0; i < text.size_bytes; i++)
        count += !utf8_continues(text.data[i]);
    return count;
}

static inline uint32_t utf8_scan(Scanner *in) {
    uint32_t point = scan_u8(in);
    if (point < 0x80)
        return point;
    point &= point >= 0xf0 ? 0x07 : point >= 0xe0 ? 0x0f : 0x1f;
    while (in->at < in->end && utf8_continues(*in->at))
        point = point << 6 | (scan_u8(in) & 0x3fU);
    return point;
}

/* Returns the end of what it wrote. */
static inline char *utf8_put(char *out, uint32_t point) {
    static const uint8_t marks[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(marks[more] | point >> (6 * more));
    while (more-- > 0)
        *out++ = (char)(0x80 | (point >> (6 * more) & 0x3f));
    return out;
}
