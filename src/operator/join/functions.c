#include "operator/join/functions.h"

#include "base/text.h"
#include "data/cast.h"
#include "expr/cell.h"
#include "expr/compare.h"
#include "expr/numeric.h"
#include "expr/utf8.h"

static const Datum NO_VALUE = {.kind = KIND_SQL_NULL};

/* Cut off one place further, a quotient rounds as the exact one does. */
static Datum divide(Eval *eval, const Numeric *a, const Numeric *b) {
    Natural rest,
        dividend = natural_shift(eval->arena, a->digits, b->scale + SQL_QUOTIENT_PLACES + 1),
        divisor = natural_shift(eval->arena, b->digits, a->scale);
    if (!eval_spend(eval, dividend.count * divisor.count / 4, 0))
        return eval_exceeded(eval);
    Datum cut = numeric_make(eval, a->negative != b->negative,
                             natural_divide(eval->arena, dividend, divisor, &rest),
                             SQL_QUOTIENT_PLACES + 1);
    return datum_failed(cut)
               ? cut
               : numeric_round(eval, cut.numeric, SQL_QUOTIENT_PLACES, ROUND_HALF_AWAY);
}

static Datum on_non_finite(Eval *eval, int symbol, Datum a, Datum b) {
    double x = number_to_double(eval, a), y = number_to_double(eval, b);
    return datum_double(symbol == '+'   ? x + y
                        : symbol == '-' ? x - y
                        : symbol == '*' ? x * y
                                        : x / y);
}

Datum sql_arithmetic(Eval *eval, const Call *call) {
    Datum a = call->operands[0], b = call->operands[1];
    int symbol = call->variant;
    int64_t result;
    if (a.kind == KIND_INT && b.kind == KIND_INT && symbol != '/' &&
        !(symbol == '+'   ? __builtin_add_overflow(a.integer, b.integer, &result)
          : symbol == '-' ? __builtin_sub_overflow(a.integer, b.integer, &result)
                          : __builtin_mul_overflow(a.integer, b.integer, &result)))
        return datum_int(result);
    a = numeric_of(eval, a);
    b = numeric_of(eval, b);
    if (datum_failed(a) || datum_failed(b))
        return datum_failed(a) ? a : b;
    if (symbol == '/' && b.numeric->class == DECIMAL_FINITE && b.numeric->digits.count == 0)
        return NO_VALUE;
    if (a.numeric->class != DECIMAL_FINITE || b.numeric->class != DECIMAL_FINITE)
        return on_non_finite(eval, symbol, a, b);
    return symbol == '+'   ? numeric_add(eval, a.numeric, b.numeric)
           : symbol == '-' ? numeric_subtract(eval, a.numeric, b.numeric)
           : symbol == '*' ? numeric_multiply(eval, a.numeric, b.numeric)
                           : divide(eval, a.numeric, b.numeric);
}

static int is_nan(Datum datum) {
    return datum.kind == KIND_DOUBLE
               ? isnan(datum.real) != 0
               : datum.kind == KIND_DECIMAL && datum.numeric->class == DECIMAL_NAN;
}

/* As in PostgreSQL, NaN equals itself and is above every other number. */
Datum sql_compare(Eval *eval, const Call *call) {
    Datum a = call->operands[0], b = call->operands[1];
    Order order = datum_order(eval, a, b);
    if (order == ORDER_NONE)
        order = ORDER_OF(is_nan(a), is_nan(b));
    return datum_bool((order & call->variant) != 0);
}

Datum sql_is_null(Eval *eval, const Call *call) {
    (void)eval;
    return datum_bool(call->operands[0].kind == KIND_SQL_NULL);
}

Datum sql_is_true(Eval *eval, const Call *call) {
    (void)eval;
    return datum_bool(call->operands[0].kind == KIND_BOOL && call->operands[0].integer);
}

/* Only the last % need ever be tried again. */
Datum sql_like(Eval *eval, const Call *call) {
    Slice mark = call->count > 2 ? datum_slice(call->operands[2]) : slice_of("\\");
    if (utf8_length(mark) > 1)
        return datum_error("the ESCAPE of LIKE is more than one character");
    Scanner marks = scanner_of(mark), text = scanner_of(datum_slice(call->operands[0])),
            pattern = scanner_of(datum_slice(call->operands[1])), retry = {0}, after_percent = {0};
    uint32_t escape = mark.size_bytes > 0 ? utf8_scan(&marks) : UINT32_MAX;
    for (size_t turn = 1; text.at < text.end || pattern.at < pattern.end; turn++) {
        if (turn % 1024 == 0 && !eval_spend(eval, 256, 0))
            return eval_exceeded(eval);
        bool can_match = pattern.at < pattern.end;
        uint32_t wanted = can_match ? utf8_scan(&pattern) : 0;
        bool is_plain = can_match && wanted == escape && pattern.at < pattern.end;
        wanted = is_plain ? utf8_scan(&pattern) : wanted;
        if (!is_plain && wanted == '%') {
            after_percent = pattern;
            retry = text;
        } else if (!can_match || text.at == text.end ||
                   (utf8_scan(&text) != wanted && (is_plain || wanted != '_'))) {
            if (retry.at == retry.end)
                return datum_bool(false);
            utf8_scan(&retry);
            text = retry;
            pattern = after_percent;
        }
    }
    return datum_bool(true);
}

/* Positions count from 1, and those before it count too, though they hold nothing. */
Datum sql_substring(Eval *eval, const Call *call) {
    int64_t first = call->operands[1].integer, end = INT64_MAX, at = 1;
    if (call->count > 2 && call->operands[2].integer < 0)
        return datum_error("SUBSTRING is given a negative length");
    if (call->count > 2 && __builtin_add_overflow(first, call->operands[2].integer, &end))
        end = INT64_MAX;
    Scanner in = scanner_of(datum_slice(call->operands[0]));
    for (; at < first && in.at < in.end; at++)
        utf8_scan(&in);
    const char *start = in.at;
    for (; at < end && in.at < in.end; at++)
        utf8_scan(&in);
    return eval_scan(eval, (size_t)at) ? datum_string((Slice){start, (size_t)(in.at - start)})
                                       : eval_exceeded(eval);
}

Datum sql_unpad(Eval *eval, const Call *call) {
    (void)eval;
    Datum text = call->operands[0];
    while (text.size > 0 && text.data[text.size - 1] == ' ')
        text.size--;
    return text;
}

TypeKind sql_read_as(TypeKind kind) {
    return kind == TYPE_BOOL || sql_is_number(kind) ? kind
           : type_is_blob(kind)                     ? TYPE_TEXT
                                                    : TYPE_INT64;
}

static Datum misfit(Eval *eval, Datum number, const Column *type) {
    return eval_fail(eval, "%s does not fit %s", eval_quote(eval, number), type->sql_type);
}

/* Rounds a number for an integer or decimal type. */
static Datum fit_exact(Eval *eval, Datum number, const Column *type) {
    bool is_integer = sql_is_integer(type->kind);
    Datum fit = is_integer && number.kind == KIND_INT ? number : numeric_of(eval, number);
    if (fit.kind == KIND_DECIMAL && (is_integer || type->precision > 0))
        fit = numeric_round(eval, fit.numeric, is_integer ? 0 : type->scale, ROUND_HALF_AWAY);
    if (datum_failed(fit))
        return fit;
    if (!is_integer)
        return type->precision > 0 && (fit.numeric->class == DECIMAL_INFINITE ||
                                       natural_digit_count(fit.numeric->digits) > type->precision)
                   ? misfit(eval, number, type)
                   : fit;
    int64_t integer = fit.integer, most = type->kind == TYPE_INT16   ? INT16_MAX
                                          : type->kind == TYPE_INT32 ? INT32_MAX
                                                                     : INT64_MAX;
    if (fit.kind == KIND_DECIMAL) {
        datum_format(eval_start_text(eval), fit);
        if (!text_to_int(buffer_slice(&eval->text), &integer))
            return misfit(eval, number, type);
    }
    return integer > most || integer < -most - 1 ? misfit(eval, number, type) : datum_int(integer);
}

static Datum fit_real(Eval *eval, Datum number, const Column *type) {
    double real = number_to_double(eval, number);
    bool was_finite =
        number.kind == KIND_DECIMAL ? number.numeric->class == DECIMAL_FINITE : isfinite(real);
    real = type->kind == TYPE_FLOAT32 ? (float)real : real;
    return was_finite && isinf(real) ? misfit(eval, number, type) : datum_double(real);
}

static Datum fit_number(Eval *eval, Datum number, const Column *type) {
    return sql_is_real(type->kind) ? fit_real(eval, number, type) : fit_exact(eval, number, type);
}

Datum sql_store(Eval *eval, Datum datum, const Column *type, Arena *arena, Value *value) {
    if (sql_is_number(type->kind))
        datum = fit_number(eval, datum, type);
    if (datum.kind == KIND_DECIMAL) {
        datum_format(eval_start_text(eval), datum);
        *value = value_of_bytes(arena, buffer_slice(&eval->text));
    } else if (datum.kind == KIND_STRING) {
        *value = value_of_bytes(arena, datum_slice(datum));
    } else {
        *value = datum.kind == KIND_DOUBLE ? value_of_real(datum.real)
                                           : (Value){.integer = datum.integer};
    }
    return datum;
}

static Datum load(Eval *eval, TypeKind kind, uint8_t state, Value value) {
    Image row = eval->image;
    eval->image = (Image){&(Vector){&state, &value}, 0};
    Datum datum = cell_read(eval, &(Column){"", .kind = sql_read_as(kind)}, 0);
    eval->image = row;
    return datum;
}

Datum sql_cast(Eval *eval, const Call *call) {
    const SqlCast *cast = call->prepared;
    Datum datum = call->operands[0];
    if (!sql_is_number(cast->from.kind) || !sql_is_number(cast->to.kind)) {
        Value value;
        uint8_t state = CELL_PRESENT;
        Error err;
        datum = sql_store(eval, datum, &cast->from, eval->arena, &value);
        if (datum_failed(datum))
            return datum;
        if (!cast_value(eval->arena, &cast->from, &cast->to, &value, &state, &err))
            return eval_fail(eval, "%s", err.message);
        datum = load(eval, cast->to.kind, state, value);
    }
    if (!sql_is_number(cast->to.kind) || !datum_is(datum, K_NUMBER))
        return datum;
    datum = fit_number(eval, datum, &cast->to);
    return cast->to.kind == TYPE_FLOAT32 && !datum_failed(datum)
               ? datum_double(value_widen_float(datum.real))
               : datum;
}
