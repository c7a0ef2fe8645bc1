#include "data/cast.h"

#include <ctype.h>
#include <float.h>
#include <jansson.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "data/calendar.h"
#include "data/decimal.h"
#include "data/loose.h"

static const struct {
    const char *name;
    TypeKind kind;
} TYPES[] = {
    {"string", TYPE_TEXT},     {"number", TYPE_FLOAT64}, {"integer", TYPE_INT64},
    {"decimal", TYPE_DECIMAL}, {"boolean", TYPE_BOOL},   {"timestamp", TYPE_TIMESTAMPTZ},
    {"date", TYPE_DATE},       {"json", TYPE_JSONB},
};

static bool is_integer(TypeKind kind) {
    return kind >= TYPE_INT16 && kind <= TYPE_INT64;
}

static bool is_real(TypeKind kind) {
    return kind == TYPE_FLOAT32 || kind == TYPE_FLOAT64;
}

static bool is_number(TypeKind kind) {
    return is_integer(kind) || is_real(kind) || kind == TYPE_DECIMAL;
}

static bool is_moment(TypeKind kind) {
    return kind == TYPE_DATE || kind == TYPE_TIMESTAMP || kind == TYPE_TIMESTAMPTZ;
}

static bool is_json(TypeKind kind) {
    return kind == TYPE_JSON || kind == TYPE_JSONB;
}

static bool is_text(TypeKind kind) {
    return kind == TYPE_TEXT || kind == TYPE_OTHER;
}

Column cast_column(const Column *column, const char *type) {
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        if (!text_equal(TYPES[i].name, type))
            continue;
        Column cast = {.name = column->name,
                       .kind = TYPES[i].kind,
                       .is_exact = column->key_part > 0,
                       .key_part = column->key_part,
                       .born_as = column->born_as};
        cast.blurs_key = column->blurs_key || !cast_keeps_apart(column, &cast);
        return cast;
    }
    return *column;
}

bool cast_is_needed(const Column *from, const Column *to) {
    return from->kind != to->kind || from->is_loose != to->is_loose ||
           (to->kind == TYPE_DECIMAL && to->is_exact && to->precision > 0);
}

bool cast_keeps_apart(const Column *from, const Column *to) {
    if (from->is_loose || is_json(from->kind) || is_text(from->kind))
        return !cast_is_needed(from, to) || (is_text(from->kind) && is_text(to->kind));
    if (is_moment(to->kind))
        return from->kind == TYPE_DATE ||
               (to->kind != TYPE_DATE && (is_moment(from->kind) || is_integer(from->kind)));
    return true;
}

/* A value on its way, which each step changes in place. */
typedef struct {
    Arena *arena;
    TypeKind kind;
    Value value;
    bool is_exact;
} Cast;

static const char *text_of(const Cast *cast) {
    Buffer text = {0};
    if (cast->kind == TYPE_BOOL)
        buffer_add_text(&text, cast->value.integer ? "true" : "false");
    else
        value_format(&text, cast->kind, cast->value);
    return buffer_finish(&text, cast->arena);
}

/* A NUL inside gives "", which is no value of any kind. */
static Slice trimmed_text(const Cast *cast) {
    Slice text = value_bytes(TYPE_TEXT, &cast->value);
    while (text.size_bytes > 0 && isspace((unsigned char)text.data[0]))
        text = (Slice){text.data + 1, text.size_bytes - 1};
    while (text.size_bytes > 0 && isspace((unsigned char)text.data[text.size_bytes - 1]))
        text.size_bytes--;
    return memchr(text.data, 0, text.size_bytes) ? slice_of("")
                                                 : slice_of(arena_text(cast->arena, text));
}

static bool become(Cast *cast, TypeKind kind, Value value) {
    cast->kind = kind;
    cast->value = value;
    return true;
}

/* Without leading zeros or a last point, which no database keeps and JSON does not allow. */
static Slice tidy_decimal(Arena *arena, Slice text, DecimalParts parts) {
    if (parts.class != DECIMAL_FINITE)
        return text;
    Slice whole = parts.whole, fraction = parts.fraction;
    while (whole.size_bytes > 1 && whole.data[0] == '0')
        whole = (Slice){whole.data + 1, whole.size_bytes - 1};
    Slice digits = {whole.data, whole.size_bytes + (fraction.size_bytes > 0) + fraction.size_bytes};
    if (digits.size_bytes + parts.negative == text.size_bytes)
        return text;
    return slice_of(
        arena_printf(arena, "%s%s", parts.negative ? "-" : "", arena_text(arena, digits)));
}

static bool read_number(Cast *cast) {
    Slice text = trimmed_text(cast);
    char *end;
    Value value;
    if (text_to_int(text, &value.integer))
        return become(cast, TYPE_INT64, value);
    DecimalParts parts = decimal_split(text);
    if (parts.class != DECIMAL_MALFORMED)
        return become(cast, TYPE_DECIMAL,
                      value_of_bytes(cast->arena, tidy_decimal(cast->arena, text, parts)));
    double real = strtod(text.data, &end);
    return text.size_bytes > 0 && *end == '\0' && !strpbrk(text.data, "xX") && isfinite(real) &&
           become(cast, TYPE_FLOAT64, value_of_real(real));
}

static bool read_moment(Cast *cast) {
    Value value;
    return calendar_parse_iso(trimmed_text(cast), &value.integer) &&
           become(cast, TYPE_TIMESTAMPTZ, value);
}

/* No text is both, so the likelier is tried first. */
static bool read_number_or_moment(Cast *cast) {
    Slice text = value_bytes(TYPE_TEXT, &cast->value);
    return text.size_bytes > 4 && text.data[4] == '-' ? read_moment(cast) || read_number(cast)
                                                      : read_number(cast) || read_moment(cast);
}

static bool is_infinite_moment(const Cast *cast) {
    int64_t most = cast->kind == TYPE_DATE ? INT32_MAX : INT64_MAX;
    return cast->value.integer == most || cast->value.integer == -most - 1;
}

static bool date_to_timestamp(Cast *cast) {
    int64_t days = cast->value.integer, us = days > 0 ? INT64_MAX : INT64_MIN;
    return (is_infinite_moment(cast) || !__builtin_mul_overflow(days, CALENDAR_DAY_US, &us)) &&
           become(cast, TYPE_TIMESTAMPTZ, (Value){.integer = us});
}

static bool moment_to_milliseconds(Cast *cast, TypeKind wanted) {
    int64_t us;
    if (is_infinite_moment(cast))
        return become(cast, TYPE_FLOAT64,
                      value_of_real(cast->value.integer > 0 ? INFINITY : -INFINITY));
    if ((cast->kind == TYPE_DATE && !date_to_timestamp(cast)) ||
        __builtin_add_overflow(cast->value.integer, CALENDAR_UNIX_US, &us))
        return false;
    if (us % 1000 == 0)
        return become(cast, TYPE_INT64, (Value){.integer = us / 1000});
    /* Below 2^43 ms, neighbouring doubles are less than a microsecond apart. */
    if (is_real(wanted) && llabs(us / 1000) < INT64_C(1) << 43)
        return become(cast, TYPE_FLOAT64, value_of_real((double)us / 1000));
    const char *text = arena_printf(cast->arena, "%s%lld.%03lld", us < 0 ? "-" : "",
                                    llabs(us / 1000), llabs(us % 1000));
    return become(cast, TYPE_DECIMAL, value_of_bytes(cast->arena, slice_of(text)));
}

static Slice without_trailing_zeros(Slice digits) {
    while (digits.size_bytes > 0 && digits.data[digits.size_bytes - 1] == '0')
        digits.size_bytes--;
    return digits;
}

static bool number_to_real(Cast *cast, TypeKind wanted) {
    double real = cast->value.real;
    bool is_same = true;
    if (cast->kind == TYPE_FLOAT32) {
        real = value_widen_float(real);
    } else if (cast->kind == TYPE_DECIMAL) {
        DecimalParts parts = decimal_split(value_bytes(TYPE_DECIMAL, &cast->value));
        real = strtod(text_of(cast), NULL);
        is_same =
            parts.whole.size_bytes + without_trailing_zeros(parts.fraction).size_bytes <= DBL_DIG;
        bool is_zero = without_trailing_zeros(parts.whole).size_bytes +
                           without_trailing_zeros(parts.fraction).size_bytes ==
                       0;
        if (parts.class == DECIMAL_FINITE && (isinf(real) || (real == 0 && !is_zero)))
            return false;
    } else if (cast->kind != TYPE_FLOAT64) {
        real = (double)cast->value.integer;
        is_same = real < 0x1p63 && (int64_t)real == cast->value.integer;
    }
    if (wanted == TYPE_FLOAT32 && isfinite(real)) {
        if (fabs(real) > FLT_MAX || (real != 0 && (float)real == 0))
            return false;
        is_same &= !cast->is_exact || value_widen_float((float)real) == real;
        real = (float)real;
    }
    return (is_same || !cast->is_exact) && become(cast, wanted, value_of_real(real));
}

static bool number_to_integer(Cast *cast, TypeKind wanted) {
    int64_t integer = cast->value.integer;
    if (is_real(cast->kind)) {
        double real = cast->value.real;
        if (!(real >= -0x1p63 && real < 0x1p63) || real != trunc(real))
            return false;
        integer = (int64_t)real;
    } else if (cast->kind == TYPE_DECIMAL) {
        Slice text = value_bytes(TYPE_DECIMAL, &cast->value);
        DecimalParts parts = decimal_split(text);
        if (parts.class != DECIMAL_FINITE ||
            without_trailing_zeros(parts.fraction).size_bytes > 0 ||
            !text_to_int((Slice){text.data, parts.negative + parts.whole.size_bytes}, &integer))
            return false;
    }
    bool fits = wanted == TYPE_BOOL    ? integer == 0 || integer == 1
                : wanted == TYPE_INT16 ? integer == (int16_t)integer
                : wanted == TYPE_INT32 ? integer == (int32_t)integer
                                       : true;
    return fits && become(cast, wanted, (Value){.integer = integer});
}

static bool number_to_decimal(Cast *cast, const Column *to) {
    Buffer digits = {0};
    if (is_real(cast->kind))
        value_format_positional(&digits, cast->kind, cast->value.real);
    else
        value_format(&digits, cast->kind == TYPE_BOOL ? TYPE_INT64 : cast->kind, cast->value);
    Slice text = slice_of(buffer_finish(&digits, cast->arena));
    size_t places = without_trailing_zeros(decimal_split(text).fraction).size_bytes;
    return (!to->is_exact || to->precision == 0 || places == 0 || (int)places <= to->scale) &&
           become(cast, TYPE_DECIMAL, value_of_bytes(cast->arena, text));
}

static bool to_number(Cast *cast, const Column *to) {
    if ((is_text(cast->kind) && !read_number_or_moment(cast)) ||
        (is_moment(cast->kind) && !moment_to_milliseconds(cast, to->kind)) ||
        (!is_number(cast->kind) && cast->kind != TYPE_BOOL))
        return false;
    return is_real(to->kind)      ? number_to_real(cast, to->kind)
           : is_integer(to->kind) ? number_to_integer(cast, to->kind)
                                  : number_to_decimal(cast, to);
}

static bool milliseconds_to_moment(Cast *cast) {
    /* PostgreSQL's range, narrowed to whole millennia. */
    static const double earliest_ms = -1.88e14, latest_ms = 9.2e15;
    Cast real = {cast->arena, cast->kind, cast->value, false};
    if (!number_to_real(&real, TYPE_FLOAT64) ||
        !(real.value.real >= earliest_ms && real.value.real <= latest_ms))
        return false;
    double whole = floor(real.value.real);
    int64_t ms = is_integer(cast->kind) ? cast->value.integer : (int64_t)whole;
    int64_t us = ms * 1000 + llround((real.value.real - whole) * 1000) - CALENDAR_UNIX_US;
    return become(cast, TYPE_TIMESTAMPTZ, (Value){.integer = us});
}

static bool to_moment(Cast *cast, TypeKind wanted) {
    if ((is_text(cast->kind) && !read_number_or_moment(cast)) ||
        (is_number(cast->kind) && !milliseconds_to_moment(cast)) || !is_moment(cast->kind) ||
        (cast->kind == TYPE_DATE && !date_to_timestamp(cast)))
        return false;
    int64_t us = cast->value.integer;
    if (wanted == TYPE_DATE)
        cast->value.integer = is_infinite_moment(cast) ? (us > 0 ? INT32_MAX : INT32_MIN)
                                                       : floor_divide(us, CALENDAR_DAY_US);
    return true;
}

/* As people write it: perhaps with one digit for the hour, no seconds, or AM or PM. */
static bool read_time(Cast *cast) {
    const int64_t hour_us = CALENDAR_DAY_US / 24;
    Slice text = trimmed_text(cast);
    const char *half = text.data + (text.size_bytes > 2 ? text.size_bytes - 2 : 0);
    bool is_late = strcasecmp(half, "pm") == 0, has_half = is_late || strcasecmp(half, "am") == 0;
    const char *colon = strchr(text.data, ':');
    if (colon == NULL)
        return false;
    if (has_half)
        text.size_bytes -= half[-1] == ' ' ? 3 : 2;
    const char *full =
        arena_printf(cast->arena, "%s%.*s%s", colon == text.data + 1 ? "0" : "",
                     (int)text.size_bytes, text.data, strchr(colon + 1, ':') ? "" : ":00");
    int64_t us;
    if (!calendar_parse(TYPE_TIME, slice_of(full), &us) || (has_half && us >= 13 * hour_us))
        return false;
    if (has_half)
        us = us % (12 * hour_us) + (is_late ? 12 * hour_us : 0);
    return become(cast, TYPE_TIME, (Value){.integer = us});
}

static bool to_boolean(Cast *cast) {
    static const char *const words[] = {"false", "true", "f", "t", "no", "yes", "off", "on"};
    const char *text = is_text(cast->kind) ? trimmed_text(cast).data : "";
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return become(cast, TYPE_BOOL, (Value){.integer = (int64_t)i % 2});
    return (is_number(cast->kind) || (is_text(cast->kind) && read_number(cast))) &&
           number_to_integer(cast, TYPE_BOOL);
}

static bool to_json(Cast *cast) {
    if (cast->kind == TYPE_BYTES)
        become(cast, TYPE_OTHER, value_of_bytes(cast->arena, slice_of(text_of(cast))));
    if (cast->kind != TYPE_TEXT && !is_json(cast->kind) &&
        (cast->kind != TYPE_DECIMAL ||
         decimal_split(value_bytes(TYPE_DECIMAL, &cast->value)).class != DECIMAL_FINITE))
        cast->value = loose_wrap(cast->arena, cast->kind, cast->value);
    if (cast->kind != TYPE_TEXT)
        return true;
    json_t *json = json_loadb(cast->value.blob->data, cast->value.blob->size_bytes,
                              JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    bool is_valid = json != NULL;
    json_decref(json);
    return is_valid;
}

static bool convert(Cast *cast, const Column *to) {
    if (to->is_loose)
        return become(cast, TYPE_JSON, loose_wrap(cast->arena, cast->kind, cast->value));
    if (is_number(to->kind))
        return to_number(cast, to);
    if (cast->kind == to->kind)
        return true;
    if (is_moment(to->kind))
        return to_moment(cast, to->kind);
    if (to->kind == TYPE_TIME && is_text(cast->kind))
        return read_time(cast);
    if (to->kind == TYPE_BOOL)
        return to_boolean(cast);
    if (is_json(to->kind))
        return to_json(cast);
    if (cast->kind >= TYPE_TEXT && (is_text(to->kind) || to->kind == TYPE_BYTES))
        return true;
    return value_parse(cast->arena, to->kind, slice_of(text_of(cast)), &cast->value);
}

static const char *type_name(const Column *column) {
    for (size_t i = 0; column->sql_type == NULL && i < COUNT_OF(TYPES); i++)
        if (TYPES[i].kind == column->kind)
            return TYPES[i].name;
    return column->declared ? column->declared : column->sql_type ? column->sql_type : "its type";
}

bool cast_value(Arena *arena, const Column *from, const Column *to, Value *value, uint8_t *state,
                Error *err) {
    Cast cast = {arena, from->kind, *value, to->is_exact};
    bool unwraps = from->is_loose ? !is_json(to->kind) || value->blob->data[0] == '\\'
                                  : is_json(from->kind) && to->kind < TYPE_BYTES;
    if (unwraps && !loose_unwrap(arena, &cast.value, &cast.kind)) {
        *state = CELL_NULL;
        return true;
    }
    Cast given = cast;
    if (!convert(&cast, to))
        return error_set(err, ERR_DATA, "the value %.80s does not fit \"%s\" (%s)", text_of(&given),
                         to->name, type_name(to));
    *value = cast.value;
    return true;
}

int64_t cast_to_order(Arena *arena, const Column *column, Image image, size_t index) {
    static const Column time = {"", .kind = TYPE_TIMESTAMPTZ};
    uint8_t state = (uint8_t)image_state(image, index);
    Value value = state == CELL_PRESENT ? *image_value(image, index) : (Value){0};
    Error ignored;
    bool is_plain = column->kind == TYPE_TIMESTAMP || column->kind == TYPE_TIMESTAMPTZ ||
                    column->kind <= TYPE_INT64;
    return state == CELL_PRESENT &&
                   (is_plain || cast_value(arena, column, &time, &value, &state, &ignored)) &&
                   state == CELL_PRESENT
               ? value.integer
               : INT64_MIN;
}
