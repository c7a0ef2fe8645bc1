/* Decimals of any length, held as their digits. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

typedef enum { DECIMAL_MALFORMED, DECIMAL_FINITE, DECIMAL_NAN, DECIMAL_INFINITE } DecimalClass;

typedef struct {
    DecimalClass class;
    bool negative;
    Slice whole, fraction; /* the digits before and after the point */
} DecimalParts;

DecimalParts decimal_split(Slice text);

/* A two's-complement integer of 256 bits, lowest word first. */
typedef struct {
    uint64_t words[4];
} Int256;

/* The value times 10^scale. False unless it is exact in precision digits, 76 at most. */
MUST_USE bool decimal_to_scaled(Slice text, int precision, int scale, Int256 *scaled);

/* The text of scaled / 10^scale, with scale digits after the point. It ends at the end of out. */
enum { DECIMAL_TEXT_BYTES = 96 };
Slice decimal_from_scaled(Int256 scaled, int scale, char out[DECIMAL_TEXT_BYTES]);
