/* The types of a query's values. A decimal's digits are counted, so that destinations which need a
 * precision get one that holds every result. */
#include "base/text.h"
#include "client/pg_value.h"
#include "operator/join/bind.h"
#include "operator/join/functions.h"

/* MySQL's, which are the least among the destinations. */
enum { MOST_DIGITS = 65, MOST_PLACES = 30 };

static int greater(int a, int b) {
    return a > b ? a : b;
}

static bool is_moment(TypeKind kind) {
    return kind == TYPE_DATE || kind == TYPE_TIMESTAMP || kind == TYPE_TIMESTAMPTZ;
}

Column bind_type(Arena *arena, TypeKind kind, int precision, int scale) {
    if (sql_is_integer(kind) && precision == 0)
        precision = kind == TYPE_INT16 ? 5 : kind == TYPE_INT32 ? 10 : 19;
    bool is_bounded = kind == TYPE_DECIMAL && precision > 0;
    return (Column){.name = "CAST",
                    .kind = kind,
                    .precision = precision,
                    .scale = scale,
                    .sql_type = is_bounded ? arena_printf(arena, "numeric(%d,%d)", precision, scale)
                                           : pg_type_of(kind),
                    .comparable = ""};
}

Column bind_type_of_column(Arena *arena, const Column *column) {
    bool is_bounded =
        column->kind == TYPE_DECIMAL && column->scale >= 0 && column->scale <= column->precision;
    Column type = bind_type(arena, column->kind, is_bounded ? column->precision : 0,
                            is_bounded ? column->scale : 0);
    if (column->kind == TYPE_OTHER && column->sql_type != NULL)
        type.sql_type = column->sql_type;
    type.is_loose = column->is_loose;
    return type;
}

static Column number_for(Arena *arena, const Column *a, const Column *b, bool is_whole, int whole,
                         int scale) {
    if (sql_is_real(a->kind) || sql_is_real(b->kind))
        return bind_type(arena, TYPE_FLOAT64, 0, 0);
    if (is_whole)
        return bind_type(arena, TYPE_INT64, whole > MOST_DIGITS ? MOST_DIGITS + 1 : whole, 0);
    if (a->precision == 0 || b->precision == 0 || whole + scale > MOST_DIGITS ||
        scale > MOST_PLACES)
        return bind_type(arena, TYPE_DECIMAL, 0, 0);
    return bind_type(arena, TYPE_DECIMAL, whole + scale, scale);
}

static int whole_digits(const Column *type) {
    return type->precision - type->scale;
}

Column bind_type_of_arithmetic(Arena *arena, int symbol, const Column *a, const Column *b) {
    bool is_whole = sql_is_integer(a->kind) && sql_is_integer(b->kind);
    if (symbol == '/') /* rounding may carry */
        return number_for(arena, a, b, false, whole_digits(a) + b->scale + 1, SQL_QUOTIENT_PLACES);
    if (symbol == '*')
        return number_for(arena, a, b, is_whole, whole_digits(a) + whole_digits(b),
                          a->scale + b->scale);
    return number_for(arena, a, b, is_whole, greater(whole_digits(a), whole_digits(b)) + 1,
                      greater(a->scale, b->scale));
}

bool bind_unite(Arena *arena, Column *type, const Column *other) {
    TypeKind a = type->kind, b = other->kind, wider = a > b ? a : b;
    if (sql_is_integer(a) && sql_is_integer(b))
        *type = bind_type(arena, wider, greater(type->precision, other->precision), 0);
    else if (text_equal(type->sql_type, other->sql_type) && a == b)
        type->is_loose |= other->is_loose;
    else if (sql_is_number(a) && sql_is_number(b))
        *type =
            number_for(arena, type, other, false, greater(whole_digits(type), whole_digits(other)),
                       greater(type->scale, other->scale));
    else if (is_moment(a) && is_moment(b))
        *type = bind_type(arena, wider, 0, 0);
    else
        return false;
    return true;
}

bool bind_can_cast(TypeKind from, TypeKind to) {
    return from == to || from >= TYPE_TEXT || to == TYPE_TEXT ||
           (is_moment(from) && is_moment(to)) ||
           ((from == TYPE_BOOL || sql_is_number(from)) && (to == TYPE_BOOL || sql_is_number(to)));
}
