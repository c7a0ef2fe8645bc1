#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

enum { KEPT_BYTES = 16 << 20 };

void buffer_grow(Buffer *buffer, size_t more_bytes) {
    size_t needed = buffer->size_bytes + more_bytes + 1; /* a NUL always fits */
    buffer->capacity_bytes = needed + needed / 2 + 64;
    buffer->data = memory_resize(buffer->data, buffer->capacity_bytes);
}

__attribute__((format(printf, 2, 0))) static void add_formatted(Buffer *buffer, const char *fmt,
                                                                va_list args) {
    va_list again;
    va_copy(again, args);
    size_t size = (size_t)vsnprintf(NULL, 0, fmt, again);
    va_end(again);
    vsnprintf(buffer_extend(buffer, size), size + 1, fmt, args);
}

void buffer_printf(Buffer *buffer, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    add_formatted(buffer, fmt, args);
    va_end(args);
}

void buffer_item(Buffer *buffer, const char *separator, const char *fmt, ...) {
    if (buffer->size_bytes > 0)
        buffer_add_text(buffer, separator);
    va_list args;
    va_start(args, fmt);
    add_formatted(buffer, fmt, args);
    va_end(args);
}

void buffer_add_digits(Buffer *buffer, uint64_t value, int min_digits) {
    char digits[20];
    size_t at = sizeof digits;
    do {
        digits[--at] = (char)('0' + value % 10);
        value /= 10;
        min_digits--;
    } while ((value > 0 || min_digits > 0) && at > 0);
    buffer_add(buffer, digits + at, sizeof digits - at);
}

void buffer_add_int(Buffer *buffer, int64_t value) {
    if (value < 0)
        buffer_add_char(buffer, '-');
    buffer_add_digits(buffer, value < 0 ? -(uint64_t)value : (uint64_t)value, 1);
}

void buffer_add_hex(Buffer *buffer, Slice bytes) {
    char *out = buffer_extend(buffer, 2 * bytes.size_bytes);
    for (size_t i = 0; i < bytes.size_bytes; i++) {
        out[2 * i] = "0123456789abcdef"[(uint8_t)bytes.data[i] >> 4];
        out[2 * i + 1] = "0123456789abcdef"[bytes.data[i] & 15];
    }
}

const char *buffer_text(Buffer *buffer) {
    *buffer_reserve(buffer, 0) = '\0';
    return buffer->data;
}

char *buffer_finish(Buffer *buffer, Arena *arena) {
    char *text = arena_text(arena, buffer_slice(buffer));
    buffer_free(buffer);
    return text;
}

void buffer_clear(Buffer *buffer) {
    if (buffer->capacity_bytes > KEPT_BYTES)
        buffer_free(buffer);
    buffer->size_bytes = 0;
}

void buffer_free(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){0};
}
