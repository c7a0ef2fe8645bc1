/* Decimals to and from text and the other numbers. */
#include <stdlib.h>

#include "expr/digits.h"
#include "expr/numeric.h"

/* A double holds the powers of ten up to the 22nd exactly. */
enum { EXACT_POWER = 22, PRINTING_STEPS = 100, MAX_EXPONENT = 1000000000 };

static Datum not_finite(double real) {
    static const Numeric nan = {.class = DECIMAL_NAN}, above = {.class = DECIMAL_INFINITE},
                         below = {.class = DECIMAL_INFINITE, .negative = true};
    return (Datum){.kind = KIND_DECIMAL,
                   .numeric = isnan(real) ? &nan
                              : real > 0  ? &above
                                          : &below};
}

Datum numeric_parse(Eval *eval, Slice text) {
    if (!eval_spend(eval, text.size_bytes / 4, text.size_bytes))
        return eval_exceeded(eval);
    Scanner in = scanner_of(text);
    bool negative = digits_scan_sign(&in);
    Slice whole = digits_scan(&in);
    scan_if(&in, '.');
    Slice fraction = digits_scan(&in);
    int exponent = 0;
    if (scan_if(&in, 'e') || scan_if(&in, 'E')) {
        int sign = digits_scan_sign(&in) ? -1 : 1;
        exponent = sign * digits_scan_up_to(&in, MAX_EXPONENT);
    }
    if (scanner_done(&in) && whole.size_bytes + fraction.size_bytes > 0)
        return numeric_make(eval, negative, natural_parse(eval->arena, whole, fraction),
                            (int)fraction.size_bytes - exponent);
    DecimalClass class = decimal_split(text).class;
    if (class == DECIMAL_MALFORMED)
        return eval_fail(eval, "%s is not a decimal", eval_quote(eval, datum_string(text)));
    return not_finite(class == DECIMAL_NAN ? NAN : negative ? -INFINITY : INFINITY);
}

void numeric_format(Buffer *out, const Numeric *number) {
    if (number->negative)
        buffer_add_char(out, '-');
    if (number->class != DECIMAL_FINITE) {
        buffer_add_text(out, number->class == DECIMAL_NAN ? "NaN" : "Infinity");
        return;
    }
    natural_format(out, number->digits, number->scale + 1);
    if (number->scale > 0) {
        char *point = buffer_extend(out, 1) - number->scale;
        memmove(point + 1, point, (size_t)number->scale);
        *point = '.';
    }
}

static Datum from_double(Eval *eval, double real) {
    if (!isfinite(real))
        return not_finite(real);
    /* Most doubles in tables are short decimals, which are found without printing them. */
    double size = fabs(real), power = 1;
    for (int scale = 0; scale <= EXACT_POWER && size * power < 1e15; scale++) {
        uint64_t digits = (uint64_t)llround(size * power);
        if ((double)digits / power == size)
            return numeric_make(eval, real < 0, natural_of(eval->arena, digits), scale);
        power *= 10;
    }
    if (!eval_spend(eval, PRINTING_STEPS, 0))
        return eval_exceeded(eval);
    datum_format(eval_start_text(eval), datum_double(real));
    return numeric_parse(eval, buffer_slice(&eval->text));
}

Datum numeric_of(Eval *eval, Datum number) {
    if (number.kind == KIND_DECIMAL)
        return number;
    if (number.kind == KIND_DOUBLE)
        return from_double(eval, number.real);
    bool negative = number.kind == KIND_INT && number.integer < 0;
    return numeric_make(eval, negative,
                        natural_of(eval->arena, negative ? -number.natural : number.natural), 0);
}

double numeric_to_double(Eval *eval, const Numeric *number) {
    if (!eval_spend(eval, 10 + (size_t)number->scale / 4 + number->digits.count * 4, 0))
        return NAN;
    numeric_format(eval_start_text(eval), number);
    return strtod(buffer_text(&eval->text), NULL);
}

Datum number_widen(Eval *eval, Datum datum, Kind kind) {
    if (datum.kind == kind || !datum_is(datum, K_NUMBER))
        return datum;
    return kind == KIND_DECIMAL  ? numeric_of(eval, datum)
           : kind == KIND_DOUBLE ? datum_double(number_to_double(eval, datum))
                                 : datum;
}
