/* The functions that are named after types. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "expr/digits.h"
#include "expr/function.h"
#include "expr/instant.h"
#include "expr/numeric.h"

enum { PRINTING_STEPS = 20 };

static Datum refuse(Eval *eval, Datum value, Kind wanted) {
    return eval_fail(eval, "cannot convert %s to %s", eval_quote(eval, value), kind_name(wanted));
}

static Datum identity(Eval *eval, const Call *call) {
    (void)eval;
    return call->operands[0];
}

static Datum type_of(Eval *eval, const Call *call) {
    (void)eval;
    return datum_type(call->operands[0].kind);
}

static bool parse_whole(Eval *eval, Slice text, Int128 *whole) {
    Scanner in = scanner_of(text);
    bool negative = digits_scan_sign(&in);
    uint64_t size;
    if (!eval_spend(eval, text.size_bytes / 4, 0) || !digits_value(digits_scan(&in), 10, &size))
        return false;
    *whole = negative ? -(Int128)size : size;
    return scanner_done(&in);
}

/* Rounded towards zero. False if it is not a number, or is far out of range. */
static bool whole_part(Eval *eval, Datum value, Int128 *whole) {
    switch (value.kind) {
    case KIND_STRING:
        return parse_whole(eval, datum_slice(value), whole);
    case KIND_DECIMAL:
        value = numeric_round(eval, value.numeric, 0, ROUND_TO_ZERO);
        if (datum_failed(value))
            return false;
        datum_format(eval_start_text(eval), value);
        return parse_whole(eval, buffer_slice(&eval->text), whole);
    case KIND_DOUBLE:
        /* The standard refuses -2^63, which lower numbers are rounded to. */
        if (!(value.real > -0x1p63 && value.real < 0x1p64))
            return false;
        *whole = (Int128)value.real;
        return true;
    default:
        *whole = value.kind == KIND_UINT ? (Int128)value.natural : (Int128)value.integer;
        return true;
    }
}

static Datum to_int(Eval *eval, const Call *call) {
    Int128 whole;
    if (!whole_part(eval, call->operands[0], &whole) || whole < INT64_MIN || whole > INT64_MAX)
        return refuse(eval, call->operands[0], KIND_INT);
    return datum_int((int64_t)whole);
}

static Datum to_uint(Eval *eval, const Call *call) {
    Datum value = call->operands[0];
    Int128 whole;
    if (!whole_part(eval, value, &whole) || whole < 0 ||
        (value.kind == KIND_DOUBLE && value.real < 0))
        return refuse(eval, value, KIND_UINT);
    return datum_uint((uint64_t)whole);
}

static Datum to_double(Eval *eval, const Call *call) {
    Datum value = call->operands[0];
    if (value.kind != KIND_STRING)
        return datum_double(number_to_double(eval, value));
    if (!eval_spend(eval, value.size / 4, value.size))
        return eval_exceeded(eval);
    buffer_add_slice(eval_start_text(eval), datum_slice(value));
    const char *text = buffer_text(&eval->text);
    char *end;
    errno = 0;
    double real = strtod(text, &end);
    if (end == text || end != text + value.size || isspace((unsigned char)text[0]) ||
        (errno == ERANGE && isinf(real)))
        return refuse(eval, value, KIND_DOUBLE);
    return datum_double(real);
}

static Datum to_decimal(Eval *eval, const Call *call) {
    Datum value = call->operands[0];
    return value.kind == KIND_STRING ? numeric_parse(eval, datum_slice(value))
                                     : numeric_of(eval, value);
}

static Datum to_bool(Eval *eval, const Call *call) {
    static const char *const words[][2] = {{"false", "true"}, {"False", "True"}, {"FALSE", "TRUE"},
                                           {"f", "t"},        {"F", "T"},        {"0", "1"}};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        for (int truth = 0; truth <= 1; truth++)
            if (slice_is(datum_slice(call->operands[0]), words[i][truth]))
                return datum_bool(truth);
    return refuse(eval, call->operands[0], KIND_BOOL);
}

static Datum to_string(Eval *eval, const Call *call) {
    if (!eval_spend(eval, PRINTING_STEPS, 0))
        return eval_exceeded(eval);
    datum_format(eval_start_text(eval), call->operands[0]);
    return eval_take_text(eval);
}

static Datum decode(Eval *eval, const Call *call) {
    Slice bytes = datum_slice(call->operands[0]);
    if (!eval_scan(eval, bytes.size_bytes))
        return eval_exceeded(eval);
    return text_is_utf8(bytes) ? datum_string(bytes) : datum_error("the bytes are not valid UTF-8");
}

static Datum to_bytes(Eval *eval, const Call *call) {
    (void)eval;
    return datum_of_slice(KIND_BYTES, datum_slice(call->operands[0]));
}

static Datum to_timestamp(Eval *eval, const Call *call) {
    Datum value = call->operands[0];
    if (value.kind == KIND_INT)
        return instant_make(value.integer, 0);
    return eval_spend(eval, value.size / 4, 0) ? instant_parse(eval, value) : eval_exceeded(eval);
}

static Datum to_duration(Eval *eval, const Call *call) {
    Datum value = call->operands[0];
    return eval_spend(eval, value.size, 0) ? duration_parse(eval, value) : eval_exceeded(eval);
}

const Overload conversion_overloads[] = {
    {"dyn", AS_FUNCTION, {K_ANY}, K_ANY, identity, 0, NULL},
    {"type", AS_FUNCTION, {K_ANY}, K_TYPE, type_of, 0, NULL},
    {"int", AS_FUNCTION, {K_NUMBER | K_STRING | K_TIMESTAMP}, K_INT, to_int, 0, NULL},
    {"uint", AS_FUNCTION, {K_NUMBER | K_STRING}, K_UINT, to_uint, 0, NULL},
    {"double", AS_FUNCTION, {K_NUMBER | K_STRING}, K_DOUBLE, to_double, 0, NULL},
    {"decimal", AS_FUNCTION, {K_NUMBER | K_STRING}, K_DECIMAL, to_decimal, 0, NULL},
    {"bool", AS_FUNCTION, {K_BOOL}, K_BOOL, identity, 0, NULL},
    {"bool", AS_FUNCTION, {K_STRING}, K_BOOL, to_bool, 0, NULL},
    {"string", AS_FUNCTION, {K_STRING}, K_STRING, identity, 0, NULL},
    {"string", AS_FUNCTION, {K_BYTES}, K_STRING, decode, 0, NULL},
    {"string", AS_FUNCTION, {K_BOOL | K_NUMBER}, K_STRING, to_string, 0, NULL},
    {"string", AS_FUNCTION, {K_TIMESTAMP | K_DURATION}, K_STRING, to_string, 0, NULL},
    {"bytes", AS_FUNCTION, {K_BYTES | K_STRING}, K_BYTES, to_bytes, 0, NULL},
    {"timestamp", AS_FUNCTION, {K_TIMESTAMP}, K_TIMESTAMP, identity, 0, NULL},
    {"timestamp", AS_FUNCTION, {K_STRING | K_INT}, K_TIMESTAMP, to_timestamp, 0, NULL},
    {"duration", AS_FUNCTION, {K_DURATION}, K_DURATION, identity, 0, NULL},
    {"duration", AS_FUNCTION, {K_STRING}, K_DURATION, to_duration, 0, NULL},
    {0},
};
