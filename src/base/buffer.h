/* Growable bytes. A zeroed Buffer is empty; its owner frees it. */
#pragma once

#include "base/arena.h"

typedef struct {
    char *data;
    size_t size_bytes, capacity_bytes;
} Buffer;

void buffer_grow(Buffer *buffer, size_t more_bytes);

/* Returns room for more_bytes past the end, without changing the size. */
static inline char *buffer_reserve(Buffer *buffer, size_t more_bytes) {
    if (more_bytes >= buffer->capacity_bytes - buffer->size_bytes)
        buffer_grow(buffer, more_bytes);
    return buffer->data + buffer->size_bytes;
}

/* Appends size_bytes bytes, which the caller fills. */
static inline char *buffer_extend(Buffer *buffer, size_t size_bytes) {
    char *room = buffer_reserve(buffer, size_bytes);
    buffer->size_bytes += size_bytes;
    return room;
}

static inline void buffer_add(Buffer *buffer, const void *data, size_t size_bytes) {
    if (size_bytes > 0)
        memcpy(buffer_extend(buffer, size_bytes), data, size_bytes);
}

static inline void buffer_add_slice(Buffer *buffer, Slice slice) {
    buffer_add(buffer, slice.data, slice.size_bytes);
}

static inline void buffer_add_text(Buffer *buffer, const char *text) {
    buffer_add(buffer, text, strlen(text));
}

static inline void buffer_add_char(Buffer *buffer, char c) {
    *buffer_extend(buffer, 1) = c;
}

static inline void buffer_add_be16(Buffer *buffer, uint16_t value) {
    value = __builtin_bswap16(value);
    buffer_add(buffer, &value, sizeof value);
}

static inline void buffer_add_be32(Buffer *buffer, uint32_t value) {
    value = __builtin_bswap32(value);
    buffer_add(buffer, &value, sizeof value);
}

static inline void buffer_add_be64(Buffer *buffer, uint64_t value) {
    value = __builtin_bswap64(value);
    buffer_add(buffer, &value, sizeof value);
}

/* See scan_leb128 and scan_zigzag. */
static inline void buffer_add_leb128(Buffer *buffer, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        buffer_add_char(buffer, (char)(value | 0x80));
    buffer_add_char(buffer, (char)value);
}

static inline void buffer_add_zigzag(Buffer *buffer, int64_t value) {
    buffer_add_leb128(buffer, (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0));
}

static inline Slice buffer_slice(const Buffer *buffer) {
    return (Slice){buffer->data ? buffer->data : "", buffer->size_bytes};
}

/* Overwrites four bytes that were added before, such as a length that is now known. */
static inline void buffer_set_be32(Buffer *buffer, size_t offset, uint32_t value) {
    value = __builtin_bswap32(value);
    memcpy(buffer->data + offset, &value, sizeof value);
}

void buffer_printf(Buffer *buffer, const char *fmt, ...) PRINTF(2);
/* Adds separator first, unless the buffer is empty: builds a list. */
void buffer_item(Buffer *buffer, const char *separator, const char *fmt, ...) PRINTF(3);
/* In decimal, padded with zeros to min_digits. */
void buffer_add_digits(Buffer *buffer, uint64_t value, int min_digits);
void buffer_add_int(Buffer *buffer, int64_t value);
void buffer_add_hex(Buffer *buffer, Slice bytes);

/* The contents with a NUL after them; valid until the next change. */
const char *buffer_text(Buffer *buffer);
/* Moves the contents into the arena as a string, and frees the buffer. */
char *buffer_finish(Buffer *buffer, Arena *arena);
/* Empties the buffer, and gives back memory that one very large value made it take. */
void buffer_clear(Buffer *buffer);
void buffer_free(Buffer *buffer);
