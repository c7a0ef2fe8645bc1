/* Borrowed bytes, and a bounds-checked way through them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const char *data;
    size_t size_bytes;
} Slice;

static inline Slice slice_of(const char *text) {
    return (Slice){text, strlen(text)};
}

static inline bool slice_equal(Slice a, Slice b) {
    return a.size_bytes == b.size_bytes &&
           (a.size_bytes == 0 || memcmp(a.data, b.data, a.size_bytes) == 0);
}

static inline bool slice_is(Slice slice, const char *text) {
    return slice_equal(slice, slice_of(text));
}

/* Reading past the end gives zeros and sets failed, so a parser checks once, when it is done. */
typedef struct {
    const char *at, *end;
    bool failed;
} Scanner;

static inline Scanner scanner_of(Slice input) {
    return (Scanner){input.data, input.data + input.size_bytes, false};
}

static inline size_t scanner_left(const Scanner *in) {
    return (size_t)(in->end - in->at);
}

/* True if all input was read, and no more. */
static inline bool scanner_done(const Scanner *in) {
    return !in->failed && in->at == in->end;
}

static inline Slice scan_bytes(Scanner *in, size_t size_bytes) {
    if (size_bytes > scanner_left(in)) {
        in->failed = true;
        in->at = in->end;
        size_bytes = 0;
    }
    in->at += size_bytes;
    return (Slice){in->at - size_bytes, size_bytes};
}

static inline void scan_into(Scanner *in, void *out, size_t size_bytes) {
    Slice bytes = scan_bytes(in, size_bytes);
    if (bytes.size_bytes == size_bytes)
        memcpy(out, bytes.data, size_bytes);
    else
        memset(out, 0, size_bytes);
}

/* Consumes the next byte if it is c. */
static inline bool scan_if(Scanner *in, char c) {
    if (in->at == in->end || *in->at != c)
        return false;
    in->at++;
    return true;
}

/* A NUL-terminated string. */
static inline const char *scan_string(Scanner *in) {
    const char *text = in->at;
    scan_bytes(in, strnlen(text, scanner_left(in)) + 1);
    return in->failed ? "" : text;
}

static inline uint8_t scan_u8(Scanner *in) {
    uint8_t value;
    scan_into(in, &value, sizeof value);
    return value;
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the codecs assume a little-endian host");

static inline uint16_t scan_be16(Scanner *in) {
    uint16_t value;
    scan_into(in, &value, sizeof value);
    return __builtin_bswap16(value);
}

static inline uint32_t scan_be32(Scanner *in) {
    uint32_t value;
    scan_into(in, &value, sizeof value);
    return __builtin_bswap32(value);
}

static inline uint64_t scan_be64(Scanner *in) {
    uint64_t value;
    scan_into(in, &value, sizeof value);
    return __builtin_bswap64(value);
}

/* A little-endian integer of up to eight bytes. */
static inline uint64_t scan_le(Scanner *in, size_t size_bytes) {
    uint64_t value = 0;
    scan_into(in, &value, size_bytes);
    return value;
}

/* Seven bits to a byte, the lowest first. */
static inline uint64_t scan_leb128(Scanner *in) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = scan_u8(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    in->failed = true;
    return 0;
}

/* The same, with the sign in the lowest bit. */
static inline int64_t scan_zigzag(Scanner *in) {
    uint64_t bits = scan_leb128(in);
    return (int64_t)(bits >> 1 ^ -(bits & 1));
}
