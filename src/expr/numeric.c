#include "expr/numeric.h"

enum { QUOTIENT_DIGITS = 34, LIMB_PRODUCTS_PER_STEP = 4 };

static int greater(int a, int b) {
    return a > b ? a : b;
}

static Datum too_long(void) {
    return datum_error("a decimal has more than the limit of 10,000 digits");
}

static Datum boxed(Eval *eval, Numeric number) {
    Numeric *copy = arena_alloc(eval->arena, sizeof *copy);
    *copy = number;
    return (Datum){.kind = KIND_DECIMAL, .numeric = copy};
}

Datum numeric_make(Eval *eval, bool negative, Natural digits, int scale) {
    if (scale > EXPR_MAX_DIGITS ||
        natural_digit_count(digits) + greater(-scale, 0) > EXPR_MAX_DIGITS)
        return too_long();
    if (!eval_spend(eval, 4 + digits.count, 0))
        return eval_exceeded(eval);
    return boxed(eval, (Numeric){DECIMAL_FINITE, negative && digits.count > 0, greater(scale, 0),
                                 natural_shift(eval->arena, digits, greater(-scale, 0))});
}

Datum numeric_with_sign(Eval *eval, const Numeric *number, bool negative) {
    Numeric result = *number;
    result.negative = negative && (number->digits.count > 0 || number->class == DECIMAL_INFINITE);
    return boxed(eval, result);
}

/* The digits that it has at the greater of the two scales. */
static Natural aligned(Eval *eval, const Numeric *number, const Numeric *other) {
    return natural_shift(eval->arena, number->digits, greater(other->scale - number->scale, 0));
}

int numeric_compare(Eval *eval, const Numeric *a, const Numeric *b) {
    if (a->negative != b->negative)
        return a->negative ? -1 : 1;
    if (!eval_spend(eval, a->digits.count + b->digits.count, 0))
        return 0;
    int order = natural_compare(aligned(eval, a, b), aligned(eval, b, a));
    return a->negative ? -order : order;
}

Datum numeric_add(Eval *eval, const Numeric *a, const Numeric *b) {
    Natural x = aligned(eval, a, b), y = aligned(eval, b, a);
    int scale = greater(a->scale, b->scale);
    if (a->negative == b->negative)
        return numeric_make(eval, a->negative, natural_add(eval->arena, x, y), scale);
    if (natural_compare(x, y) >= 0)
        return numeric_make(eval, a->negative, natural_subtract(eval->arena, x, y), scale);
    return numeric_make(eval, b->negative, natural_subtract(eval->arena, y, x), scale);
}

Datum numeric_subtract(Eval *eval, const Numeric *a, const Numeric *b) {
    Numeric opposite = *b;
    opposite.negative = !b->negative;
    return numeric_add(eval, a, &opposite);
}

static bool spend_on_product(Eval *eval, Natural a, Natural b) {
    return eval_spend(eval, a.count * b.count / LIMB_PRODUCTS_PER_STEP, 0);
}

Datum numeric_multiply(Eval *eval, const Numeric *a, const Numeric *b) {
    if (!spend_on_product(eval, a->digits, b->digits))
        return eval_exceeded(eval);
    return numeric_make(eval, a->negative != b->negative,
                        natural_multiply(eval->arena, a->digits, b->digits), a->scale + b->scale);
}

static Natural power_of_ten(Arena *arena, int exponent) {
    return natural_shift(arena, natural_of(arena, 1), exponent);
}

/* negative is the quotient's sign. */
static Natural divide_rounding(Eval *eval, Natural a, Natural b, bool negative, Rounding rounding) {
    Arena *arena = eval->arena;
    if (!spend_on_product(eval, a, b))
        return a;
    Natural rest, quotient = natural_divide(arena, a, b, &rest);
    bool away = rounding == ROUND_HALF_AWAY
                    ? natural_compare(natural_add(arena, rest, rest), b) >= 0
                    : rest.count > 0 && rounding == (negative ? ROUND_FLOOR : ROUND_CEILING);
    return away ? natural_add(arena, quotient, natural_of(arena, 1)) : quotient;
}

static int whole_digits(const Numeric *number) {
    return natural_digit_count(number->digits) - number->scale;
}

Datum numeric_divide(Eval *eval, const Numeric *a, const Numeric *b) {
    bool negative = a->negative != b->negative;
    int scale = greater(QUOTIENT_DIGITS - whole_digits(a) + whole_digits(b), a->scale);
    Natural dividend = natural_shift(eval->arena, a->digits, scale - a->scale + b->scale);
    Natural digits = divide_rounding(eval, dividend, b->digits, negative, ROUND_HALF_AWAY);

    /* 10.00 / 4 is 2.50, and not 2.5 with thirty zeros. */
    int zeros = natural_trailing_zeros(digits);
    if (digits.count == 0 || zeros > scale - a->scale)
        zeros = scale - a->scale;
    digits =
        divide_rounding(eval, digits, power_of_ten(eval->arena, zeros), negative, ROUND_TO_ZERO);
    return numeric_make(eval, negative, digits, scale - zeros);
}

Datum numeric_remainder(Eval *eval, const Numeric *a, const Numeric *b) {
    Natural x = aligned(eval, a, b), y = aligned(eval, b, a), rest;
    if (!spend_on_product(eval, x, y))
        return eval_exceeded(eval);
    natural_divide(eval->arena, x, y, &rest);
    return numeric_make(eval, a->negative, rest, greater(a->scale, b->scale));
}

Datum numeric_round(Eval *eval, const Numeric *number, int64_t places, Rounding rounding) {
    if (places < -EXPR_MAX_DIGITS || places > EXPR_MAX_DIGITS)
        return too_long();
    if (number->class != DECIMAL_FINITE)
        return boxed(eval, *number);
    int dropped = number->scale - (int)places;
    Natural digits = dropped <= 0
                         ? natural_shift(eval->arena, number->digits, -dropped)
                         : divide_rounding(eval, number->digits, power_of_ten(eval->arena, dropped),
                                           number->negative, rounding);
    return numeric_make(eval, number->negative, digits, (int)places);
}
