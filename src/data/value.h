/* One value of a known TypeKind, in eight bytes. Equal values have equal bytes.
 *
 *   BOOL, INT*        integer
 *   FLOAT*            real; there is one NaN
 *   DATE              integer: days since 2000-01-01; INT32_MIN and INT32_MAX are the infinities
 *   TIME              integer: microseconds since midnight, up to 24:00:00
 *   TIMESTAMP[TZ]     integer: microseconds since 2000-01-01 (from 1970, the last years that
 *                     PostgreSQL holds would overflow); INT64_MIN and INT64_MAX are the infinities
 *   DECIMAL           blob: [-]digits[.digits] at any length, NaN, Infinity or -Infinity
 *   UUID              blob of 16 bytes
 *   BYTES             blob
 *   the others        blob of UTF-8
 */
#pragma once

#include <math.h>

#include "base/buffer.h"
#include "data/table.h"

typedef struct {
    uint32_t size_bytes;
    char data[];
} Blob;

typedef union {
    int64_t integer;
    double real;
    const Blob *blob;
} Value;

static inline Blob *blob_new(Arena *arena, size_t size_bytes) {
    Blob *blob = arena_alloc(arena, sizeof *blob + size_bytes);
    blob->size_bytes = (uint32_t)size_bytes;
    return blob;
}

static inline Value value_of_bytes(Arena *arena, Slice bytes) {
    Blob *blob = blob_new(arena, bytes.size_bytes);
    memcpy(blob->data, bytes.data, bytes.size_bytes);
    return (Value){.blob = blob};
}

static inline Value value_of_real(double real) {
    return (Value){.real = isnan(real) ? (double)NAN : real};
}

/* The bytes that identify a value of this kind. They borrow from *value. */
static inline Slice value_bytes(TypeKind kind, const Value *value) {
    if (type_is_blob(kind))
        return (Slice){value->blob->data, value->blob->size_bytes};
    return (Slice){(const char *)value, sizeof *value};
}

/* Appends the text form: PostgreSQL's in ISO style and UTC, but with the zone as +00:00. */
void value_format(Buffer *out, TypeKind kind, Value value);
/* The same, of its 16 bytes. */
void value_format_uuid(Buffer *out, const char *bytes);
/* The same digits for a float, but never with an exponent, as a decimal is written. */
void value_format_positional(Buffer *out, TypeKind kind, double real);
/* Reads the text form, with any zone offset. False if it is malformed. */
MUST_USE bool value_parse(Arena *arena, TypeKind kind, Slice text, Value *value);
/* The double that a float's shortest decimal form stands for: 0.1f gives 0.1. */
double value_widen_float(double real);
/* The double that is nearest to up to DBL_DIG digits, of which so many follow the point. */
double value_scale_digits(uint64_t digits, size_t places);
