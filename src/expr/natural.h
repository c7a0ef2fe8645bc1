/* Whole numbers of any length, for decimals. Results are in the arena, or are an operand. */
#pragma once

#include "base/buffer.h"

/* In base 10^9, which makes text and powers of ten cheap. Lowest limb first; zero has none. */
typedef struct {
    const uint32_t *limbs;
    size_t count;
} Natural;

Natural natural_of(Arena *arena, uint64_t value);
/* From two runs of digits, read as one. */
Natural natural_parse(Arena *arena, Slice high, Slice low);
/* Padded with zeros to min_digits, which is 1 or more. */
void natural_format(Buffer *out, Natural number, int min_digits);
int natural_digit_count(Natural number);
int natural_trailing_zeros(Natural number);

int natural_compare(Natural a, Natural b);
Natural natural_add(Arena *arena, Natural a, Natural b);
/* b must not exceed a. */
Natural natural_subtract(Arena *arena, Natural a, Natural b);
Natural natural_multiply(Arena *arena, Natural a, Natural b);
/* Times 10^places. */
Natural natural_shift(Arena *arena, Natural number, int places);
/* b must not be zero. */
Natural natural_divide(Arena *arena, Natural a, Natural b, Natural *remainder);
