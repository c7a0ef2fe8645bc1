#include "data/value.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "data/calendar.h"
#include "data/decimal.h"

enum { REAL_TEXT_BYTES = 40 };

/* The fewest digits, from those that always survive, that read back as the same number. */
static void print_real(char *text, TypeKind kind, double real) {
    bool single = kind == TYPE_FLOAT32;
    bool subnormal = fabs(real) < (single ? FLT_MIN : DBL_MIN);
    for (int digits = subnormal ? 1 : single ? FLT_DIG : DBL_DIG; digits <= 17; digits++) {
        snprintf(text, REAL_TEXT_BYTES, "%.*g", digits, real);
        if (single ? strtof(text, NULL) == (float)real : strtod(text, NULL) == real)
            return;
    }
}

double value_widen_float(double real) {
    if (!isfinite(real))
        return real;
    char text[REAL_TEXT_BYTES];
    print_real(text, TYPE_FLOAT32, real);
    return strtod(text, NULL);
}

/* Most doubles in tables are short decimals, whose digits are found without printf. */
static bool format_short_real(Buffer *out, double real) {
    double size = fabs(real);
    uint64_t power = 1;
    for (int places = 0; places <= 6 && size >= 1e-4 && size < 1e9; places++, power *= 10) {
        uint64_t digits = (uint64_t)llround(size * (double)power);
        if ((double)digits / (double)power != size)
            continue;
        buffer_add_text(out, real < 0 ? "-" : "");
        buffer_add_digits(out, digits / power, 1);
        if (places > 0) {
            buffer_add_char(out, '.');
            buffer_add_digits(out, digits % power, places);
        }
        return true;
    }
    return false;
}

static void format_real(Buffer *out, TypeKind kind, double real) {
    if (kind == TYPE_FLOAT64 && format_short_real(out, real))
        return;
    char text[REAL_TEXT_BYTES];
    if (isfinite(real))
        print_real(text, kind, real);
    else
        text_copy(text, sizeof text, isnan(real) ? "NaN" : real > 0 ? "Infinity" : "-Infinity");
    buffer_add_text(out, text);
}

void value_format_positional(Buffer *out, TypeKind kind, double real) {
    char text[REAL_TEXT_BYTES], digits[REAL_TEXT_BYTES];
    print_real(text, kind, real);
    const char *mark = strchr(text, 'e');
    if (mark == NULL) {
        format_real(out, kind, real + 0.0);
        return;
    }
    long count = 0, point = strtol(mark + 1, NULL, 10) + 1;
    for (const char *c = text; c < mark; c++)
        if (*c >= '0' && *c <= '9')
            digits[count++] = *c;
    buffer_add_text(out, real < 0 ? "-" : "");
    for (long i = point > 0 ? 0 : point - 1; i < count || i < point; i++) {
        buffer_add_text(out, i == point ? "." : "");
        buffer_add_char(out, (char)(i >= 0 && i < count ? digits[i] : '0'));
    }
}

void value_format_uuid(Buffer *out, const char *bytes) {
    static const size_t groups[] = {4, 2, 2, 2, 6};
    for (size_t i = 0; i < COUNT_OF(groups); bytes += groups[i++]) {
        if (i > 0)
            buffer_add_char(out, '-');
        buffer_add_hex(out, (Slice){bytes, groups[i]});
    }
}

void value_format(Buffer *out, TypeKind kind, Value value) {
    switch (kind) {
    case TYPE_BOOL:
        buffer_add_char(out, value.integer ? 't' : 'f');
        break;
    case TYPE_INT16:
    case TYPE_INT32:
    case TYPE_INT64:
        buffer_add_int(out, value.integer);
        break;
    case TYPE_FLOAT32:
    case TYPE_FLOAT64:
        format_real(out, kind, value.real);
        break;
    case TYPE_DATE:
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        calendar_format(out, kind, value.integer);
        break;
    case TYPE_UUID:
        value_format_uuid(out, value.blob->data);
        break;
    case TYPE_BYTES:
        buffer_add_text(out, "\\x");
        buffer_add_hex(out, value_bytes(kind, &value));
        break;
    default:
        buffer_add_slice(out, value_bytes(kind, &value));
    }
}

/* Both are exact as doubles, so their quotient is rounded just once. */
double value_scale_digits(uint64_t digits, size_t places) {
    static const double powers[DBL_DIG + 1] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                               1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    return (double)digits / powers[places];
}

static bool parse_short_real(Slice text, double *real) {
    Scanner in = scanner_of(text);
    bool is_negative = scan_if(&in, '-');
    const char *point = NULL;
    uint64_t digits = 0;
    if (scanner_left(&in) == 0 || scanner_left(&in) > DBL_DIG || in.end[-1] == '.')
        return false;
    for (; in.at < in.end; in.at++) {
        if (*in.at == '.' && point == NULL)
            point = in.at;
        else if (*in.at >= '0' && *in.at <= '9')
            digits = digits * 10 + (uint64_t)(*in.at - '0');
        else
            return false;
    }
    *real = value_scale_digits(digits, point ? (size_t)(in.end - point - 1) : 0);
    *real = is_negative ? -*real : *real;
    return true;
}

static bool parse_real(TypeKind kind, Slice text, Value *value) {
    char copy[REAL_TEXT_BYTES], *end;
    if (kind == TYPE_FLOAT64 && parse_short_real(text, &value->real))
        return true;
    if (text.size_bytes == 0 || text.size_bytes >= sizeof copy)
        return false;
    memcpy(copy, text.data, text.size_bytes);
    copy[text.size_bytes] = '\0';
    *value = value_of_real(kind == TYPE_FLOAT32 ? strtof(copy, &end) : strtod(copy, &end));
    return end == copy + text.size_bytes;
}

static bool parse_hex(Arena *arena, Scanner *in, size_t size_bytes, Value *value) {
    Blob *blob = blob_new(arena, size_bytes);
    for (size_t i = 0; i < size_bytes; i++) {
        scan_if(in, '-');
        int high = text_hex_digit((char)scan_u8(in)), low = text_hex_digit((char)scan_u8(in));
        if (high < 0 || low < 0)
            return false;
        blob->data[i] = (char)(high * 16 + low);
    }
    value->blob = blob;
    return scanner_done(in);
}

bool value_parse(Arena *arena, TypeKind kind, Slice text, Value *value) {
    Scanner in = scanner_of(text);
    switch (kind) {
    case TYPE_BOOL:
        value->integer = slice_is(text, "t");
        return value->integer || slice_is(text, "f");
    case TYPE_INT16:
        return text_to_int(text, &value->integer) && value->integer == (int16_t)value->integer;
    case TYPE_INT32:
        return text_to_int(text, &value->integer) && value->integer == (int32_t)value->integer;
    case TYPE_INT64:
        return text_to_int(text, &value->integer);
    case TYPE_FLOAT32:
    case TYPE_FLOAT64:
        return parse_real(kind, text, value);
    case TYPE_DATE:
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return calendar_parse(kind, text, &value->integer);
    case TYPE_UUID:
        return parse_hex(arena, &in, 16, value);
    case TYPE_BYTES:
        return scan_if(&in, '\\') && scan_if(&in, 'x') &&
               parse_hex(arena, &in, scanner_left(&in) / 2, value);
    default:
        *value = value_of_bytes(arena, text);
        return kind != TYPE_DECIMAL || decimal_split(text).class != DECIMAL_MALFORMED;
    }
}
