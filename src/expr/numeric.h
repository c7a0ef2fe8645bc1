/* Exact decimal arithmetic. Each Datum that it gives is a decimal or an error. */
#pragma once

#include "data/decimal.h"
#include "expr/eval.h"
#include "expr/natural.h"

/* digits / 10^scale. The scale is never negative, and neither is zero. */
struct Numeric {
    DecimalClass class;
    bool negative;
    int scale;
    Natural digits;
};

typedef enum { ROUND_HALF_AWAY, ROUND_FLOOR, ROUND_CEILING, ROUND_TO_ZERO } Rounding;

/* numeric.c */
/* Fails if it has too many digits. The scale may be negative. */
Datum numeric_make(Eval *eval, bool negative, Natural digits, int scale);
Datum numeric_with_sign(Eval *eval, const Numeric *number, bool negative);
/* These take finite numbers, and a divisor that is not zero. */
int numeric_compare(Eval *eval, const Numeric *a, const Numeric *b);
Datum numeric_add(Eval *eval, const Numeric *a, const Numeric *b);
Datum numeric_subtract(Eval *eval, const Numeric *a, const Numeric *b);
Datum numeric_multiply(Eval *eval, const Numeric *a, const Numeric *b);
/* Rounds after 34 or 35 significant digits, or at the dividend's scale if that is further. */
Datum numeric_divide(Eval *eval, const Numeric *a, const Numeric *b);
Datum numeric_remainder(Eval *eval, const Numeric *a, const Numeric *b);
/* To that many places, which are negative for tens, hundreds and so on. */
Datum numeric_round(Eval *eval, const Numeric *number, int64_t places, Rounding rounding);

/* numeric_convert.c */
/* Digits with an optional sign, point and exponent; NaN; Infinity. */
Datum numeric_parse(Eval *eval, Slice text);
void numeric_format(Buffer *out, const Numeric *number);
/* From any number. A double counts as its shortest decimal form. */
Datum numeric_of(Eval *eval, Datum number);
double numeric_to_double(Eval *eval, const Numeric *number);

/* The double nearest to any number. */
static inline double number_to_double(Eval *eval, Datum number) {
    return number.kind == KIND_DOUBLE ? number.real
           : number.kind == KIND_INT  ? (double)number.integer
           : number.kind == KIND_UINT ? (double)number.natural
                                      : numeric_to_double(eval, number.numeric);
}

/* A number as a double or a decimal, if kind is one of those. Anything else stays as it is. */
Datum number_widen(Eval *eval, Datum datum, Kind kind);
