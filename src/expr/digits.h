/* Reading digits, for the parsers of expressions, numbers, times and JSON. */
#pragma once

#include "base/text.h"

static inline bool digits_ahead(const Scanner *in) {
    return in->at < in->end && *in->at >= '0' && *in->at <= '9';
}

/* As many decimal digits as there are. */
static inline Slice digits_scan(Scanner *in) {
    const char *start = in->at;
    while (digits_ahead(in))
        in->at++;
    return (Slice){start, (size_t)(in->at - start)};
}

/* False if there are none, if one is no digit of that base, or if they overflow. */
MUST_USE static inline bool digits_value(Slice digits, int base, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < digits.size_bytes; i++) {
        int digit = text_hex_digit(digits.data[i]);
        if (digit < 0 || digit >= base || __builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit, value))
            return false;
    }
    return digits.size_bytes > 0;
}

/* Exactly count digits, 8 at most. Fails the scanner otherwise. */
static inline uint32_t digits_scan_fixed(Scanner *in, size_t count, int base) {
    uint64_t value;
    in->failed |= !digits_value(scan_bytes(in, count), base, &value);
    return (uint32_t)value;
}

/* A decimal number up to highest. Fails the scanner otherwise. */
static inline int digits_scan_up_to(Scanner *in, int highest) {
    uint64_t value;
    if (digits_value(digits_scan(in), 10, &value) && value <= (uint64_t)highest)
        return (int)value;
    in->failed = true;
    return 0;
}

/* An optional + or -. True for a minus. */
static inline bool digits_scan_sign(Scanner *in) {
    return !scan_if(in, '+') && scan_if(in, '-');
}
