/* + - * / and % on numbers. The variant is the operator's character. */
#include "expr/function.h"
#include "expr/numeric.h"

static Datum overflow(void) {
    return datum_error("the integer result overflows 64 bits");
}

static Datum division_by_zero(void) {
    return datum_error("division by zero");
}

static Datum on_ints(Eval *eval, const Call *call) {
    (void)eval;
    int64_t a = call->operands[0].integer, b = call->operands[1].integer, result;
    switch (call->variant) {
    case '+':
        return __builtin_add_overflow(a, b, &result) ? overflow() : datum_int(result);
    case '-':
        return __builtin_sub_overflow(a, b, &result) ? overflow() : datum_int(result);
    case '*':
        return __builtin_mul_overflow(a, b, &result) ? overflow() : datum_int(result);
    default:
        if (b == 0)
            return division_by_zero();
        if (a == INT64_MIN && b == -1)
            return overflow();
        return datum_int(call->variant == '/' ? a / b : a % b);
    }
}

static Datum on_uints(Eval *eval, const Call *call) {
    (void)eval;
    uint64_t a = call->operands[0].natural, b = call->operands[1].natural, result;
    switch (call->variant) {
    case '+':
        return __builtin_add_overflow(a, b, &result) ? overflow() : datum_uint(result);
    case '-':
        return __builtin_sub_overflow(a, b, &result) ? overflow() : datum_uint(result);
    case '*':
        return __builtin_mul_overflow(a, b, &result) ? overflow() : datum_uint(result);
    default:
        return b == 0 ? division_by_zero() : datum_uint(call->variant == '/' ? a / b : a % b);
    }
}

static double combine(int symbol, double a, double b) {
    return symbol == '+' ? a + b : symbol == '-' ? a - b : symbol == '*' ? a * b : a / b;
}

static Datum on_doubles(Eval *eval, const Call *call) {
    return datum_double(combine(call->variant, number_to_double(eval, call->operands[0]),
                                number_to_double(eval, call->operands[1])));
}

static double stand_in(const Numeric *number) {
    double size = number->class == DECIMAL_NAN        ? NAN
                  : number->class == DECIMAL_INFINITE ? INFINITY
                                                      : (double)(number->digits.count > 0);
    return number->negative ? -size : size;
}

/* NaN and the infinities behave as a double's do. Beside one, only a number's sign matters. */
static Datum on_non_finite(Eval *eval, int symbol, Datum a, Datum b) {
    double x = stand_in(a.numeric), y = stand_in(b.numeric);
    if (symbol == '%' && isfinite(x) && isinf(y))
        return a;
    return numeric_of(eval, datum_double(symbol == '%' ? NAN : combine(symbol, x, y)));
}

static Datum on_decimals(Eval *eval, const Call *call) {
    Datum a = numeric_of(eval, call->operands[0]), b = numeric_of(eval, call->operands[1]);
    if (datum_failed(a) || datum_failed(b))
        return datum_failed(a) ? a : b;
    if ((call->variant == '/' || call->variant == '%') && stand_in(b.numeric) == 0)
        return division_by_zero();
    if (a.numeric->class != DECIMAL_FINITE || b.numeric->class != DECIMAL_FINITE)
        return on_non_finite(eval, call->variant, a, b);
    switch (call->variant) {
    case '+':
        return numeric_add(eval, a.numeric, b.numeric);
    case '-':
        return numeric_subtract(eval, a.numeric, b.numeric);
    case '*':
        return numeric_multiply(eval, a.numeric, b.numeric);
    case '/':
        return numeric_divide(eval, a.numeric, b.numeric);
    default:
        return numeric_remainder(eval, a.numeric, b.numeric);
    }
}

/* Negates, or with the variant '|' takes the absolute value. */
static Datum change_sign(Eval *eval, const Call *call) {
    Datum number = call->operands[0];
    bool negates = call->variant == '-';
    if (number.kind == KIND_DOUBLE)
        return datum_double(negates ? -number.real : fabs(number.real));
    if (number.kind == KIND_DECIMAL)
        return numeric_with_sign(eval, number.numeric, negates && !number.numeric->negative);
    if (number.kind == KIND_UINT || (!negates && number.integer >= 0))
        return number;
    return number.integer == INT64_MIN ? overflow() : datum_int(-number.integer);
}

// clang-format off
#define ARITHMETIC(name, symbol)                                                                   \
    {name, AS_FUNCTION, {K_INT, K_INT}, K_INT, on_ints, symbol, NULL},                             \
    {name, AS_FUNCTION, {K_UINT, K_UINT}, K_UINT, on_uints, symbol, NULL},                         \
    {name, AS_FUNCTION, {K_REAL, K_REAL}, K_DOUBLE, on_doubles, symbol, NULL},                     \
    {name, AS_FUNCTION, {K_SIGNED, K_SIGNED}, K_DECIMAL, on_decimals, symbol, NULL}
// clang-format on

const Overload arithmetic_overloads[] = {
    ARITHMETIC("+", '+'),
    ARITHMETIC("-", '-'),
    ARITHMETIC("*", '*'),
    ARITHMETIC("/", '/'),
    {"%", AS_FUNCTION, {K_INT, K_INT}, K_INT, on_ints, '%', NULL},
    {"%", AS_FUNCTION, {K_UINT, K_UINT}, K_UINT, on_uints, '%', NULL},
    {"%", AS_FUNCTION, {K_DECIMAL, K_SIGNED}, K_DECIMAL, on_decimals, '%', NULL},
    {"%", AS_FUNCTION, {K_SIGNED, K_DECIMAL}, K_DECIMAL, on_decimals, '%', NULL},
    {"-", AS_FUNCTION, {K_INT}, K_INT, change_sign, '-', NULL},
    {"-", AS_FUNCTION, {K_DOUBLE}, K_DOUBLE, change_sign, '-', NULL},
    {"-", AS_FUNCTION, {K_DECIMAL}, K_DECIMAL, change_sign, '-', NULL},
    {"abs", AS_FUNCTION, {K_INT}, K_INT, change_sign, '|', NULL},
    {"abs", AS_FUNCTION, {K_UINT}, K_UINT, change_sign, '|', NULL},
    {"abs", AS_FUNCTION, {K_DOUBLE}, K_DOUBLE, change_sign, '|', NULL},
    {"abs", AS_FUNCTION, {K_DECIMAL}, K_DECIMAL, change_sign, '|', NULL},
    {0},
};
