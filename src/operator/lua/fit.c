#include "operator/lua/fit.h"

#include <stdlib.h>

#include "data/calendar.h"
#include "data/cast.h"
#include "data/decimal.h"
#include "data/loose.h"
#include "expr/utf8.h"

enum { SECOND_US = 1000000, MOST_SCALED_DIGITS = 76 };

static bool cast_exactly(Arena *arena, const Column *column, TypeKind kind, Value *value) {
    Column to = *column;
    Error ignored;
    uint8_t state;
    to.is_exact = true;
    return cast_value(arena, &(Column){.kind = kind}, &to, value, &state, &ignored);
}

/* The n of varchar(n) or timestamp(n), or -1. */
static long type_modifier(const Column *column) {
    const char *bracket = column->sql_type ? strchr(column->sql_type, '(') : NULL;
    return bracket ? strtol(bracket + 1, NULL, 10) : -1;
}

static bool fit_text(const Column *column, Slice text) {
    long room = type_modifier(column);
    return room < 0 || utf8_length(text) <= (size_t)room;
}

static bool fit_decimal(Arena *arena, const Column *column, TypeKind kind, Value *value) {
    Int256 scaled;
    return cast_exactly(arena, column, kind, value) &&
           (column->precision == 0 ||
            (column->precision <= MOST_SCALED_DIGITS && column->scale >= 0 &&
             column->scale <= column->precision &&
             decimal_to_scaled(value_bytes(TYPE_DECIMAL, value), column->precision, column->scale,
                               &scaled)));
}

static bool fit_moment(const Column *column, TypeKind kind, Value *value) {
    if (kind == TYPE_TEXT) {
        Slice text = value_bytes(kind, value);
        if (!calendar_parse(column->kind, text, &value->integer) &&
            !(column->kind >= TYPE_TIMESTAMP && calendar_parse_iso(text, &value->integer)))
            return false;
    } else if (kind != column->kind) {
        return false;
    }
    long places = type_modifier(column);
    int64_t step_us = places < 0 ? 1 : SECOND_US;
    while (step_us > 1 && places-- > 0)
        step_us /= 10;
    return value->integer % step_us == 0;
}

static bool fit_json(Arena *arena, const Column *column, TypeKind kind, Value *value) {
    if (kind == TYPE_TEXT)
        *value = loose_wrap(arena, kind, *value);
    return kind >= TYPE_TEXT || cast_exactly(arena, column, kind, value);
}

bool script_fit(Arena *arena, const Column *column, TypeKind kind, Value *value) {
    bool is_plain_number = kind == TYPE_INT64 || kind == TYPE_FLOAT64;
    switch (column->kind) {
    case TYPE_INT16:
    case TYPE_INT32:
    case TYPE_INT64:
        return kind == TYPE_INT64 &&
               (kind == column->kind || cast_exactly(arena, column, kind, value));
    case TYPE_FLOAT32:
    case TYPE_FLOAT64:
        return kind == column->kind ||
               (is_plain_number && cast_exactly(arena, column, kind, value));
    case TYPE_DECIMAL:
        return (is_plain_number || kind == TYPE_DECIMAL) && fit_decimal(arena, column, kind, value);
    case TYPE_DATE:
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return fit_moment(column, kind, value);
    case TYPE_UUID:
        return kind == TYPE_UUID ||
               (kind == TYPE_TEXT &&
                value_parse(arena, TYPE_UUID, value_bytes(kind, value), value));
    case TYPE_BYTES:
        return kind == TYPE_BYTES || kind == TYPE_TEXT;
    case TYPE_TEXT:
        return kind == TYPE_TEXT && fit_text(column, value_bytes(kind, value));
    case TYPE_JSON:
    case TYPE_JSONB:
        return fit_json(arena, column, kind, value);
    default: /* of TYPE_OTHER, only its database knows which texts are values */
        return kind == column->kind;
    }
}
