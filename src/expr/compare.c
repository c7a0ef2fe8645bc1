#include "expr/compare.h"

#include "expr/dict.h"
#include "expr/numeric.h"

static Order order_decimals(Eval *eval, Datum a, Datum b) {
    a = numeric_of(eval, a);
    b = numeric_of(eval, b);
    if (datum_failed(a) || datum_failed(b))
        return ORDER_NONE;
    bool a_finite = a.numeric->class == DECIMAL_FINITE;
    bool b_finite = b.numeric->class == DECIMAL_FINITE;
    if (a_finite && b_finite) {
        int order = numeric_compare(eval, a.numeric, b.numeric);
        return ORDER_OF(order, 0);
    }
    /* Any finite number stands to NaN and the infinities as zero does. */
    double x = a_finite ? 0 : number_to_double(eval, a);
    double y = b_finite ? 0 : number_to_double(eval, b);
    return ORDER_OF(x, y);
}

static Order order_numbers(Eval *eval, Datum a, Datum b) {
    if (a.kind == KIND_DECIMAL || b.kind == KIND_DECIMAL)
        return order_decimals(eval, a, b);
    if (a.kind == KIND_DOUBLE || b.kind == KIND_DOUBLE) {
        /* The standard's cases round the integer: 2^63 - 1 is not less than 2^63 as a double. */
        double x = number_to_double(eval, a), y = number_to_double(eval, b);
        return ORDER_OF(x, y);
    }
    bool a_negative = a.kind == KIND_INT && a.integer < 0;
    bool b_negative = b.kind == KIND_INT && b.integer < 0;
    if (a_negative != b_negative)
        return a_negative ? ORDER_LESS : ORDER_GREATER;
    return ORDER_OF(a.natural, b.natural);
}

/* The order of UTF-8's bytes is that of its code points. */
static Order order_bytes(Eval *eval, Datum a, Datum b) {
    size_t common = a.size < b.size ? a.size : b.size;
    if (common >= EXPR_BYTES_PER_STEP && !eval_scan(eval, common))
        return ORDER_NONE;
    int order = memcmp(a.data, b.data, common);
    return order != 0 ? ORDER_OF(order, 0) : ORDER_OF(a.size, b.size);
}

Order datum_order(Eval *eval, Datum a, Datum b) {
    if (datum_is(a, K_NUMBER))
        return order_numbers(eval, a, b);
    if (datum_is(a, K_STRING | K_BYTES))
        return order_bytes(eval, a, b);
    if (a.kind == KIND_TIMESTAMP && a.integer == b.integer)
        return ORDER_OF(a.nanos, b.nanos);
    return ORDER_OF(a.integer, b.integer);
}

static bool equal_at(Eval *eval, Datum a, Datum b, int depth);

static bool lists_equal(Eval *eval, Datum a, Datum b, int depth) {
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++)
        if (!eval_descend(eval, depth) || !equal_at(eval, a.items[i], b.items[i], depth))
            return false;
    return true;
}

static bool dicts_equal(Eval *eval, const Dict *a, const Dict *b, int depth) {
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        const Datum *other = dict_find(eval, b, a->keys[i]);
        if (other == NULL || !eval_descend(eval, depth) ||
            !equal_at(eval, a->values[i], *other, depth))
            return false;
    }
    return true;
}

static bool equal_at(Eval *eval, Datum a, Datum b, int depth) {
    if (datum_is(a, K_NUMBER))
        return datum_is(b, K_NUMBER) && order_numbers(eval, a, b) == ORDER_EQUAL;
    if (datum_is(a, K_NULL | K_SQL_NULL))
        return datum_is(b, K_NULL | K_SQL_NULL);
    if (a.kind != b.kind || (datum_is(a, K_STRING | K_BYTES) && a.size != b.size))
        return false;
    if (a.kind == KIND_LIST)
        return lists_equal(eval, a, b, depth + 1);
    if (a.kind == KIND_MAP)
        return dicts_equal(eval, a.dict, b.dict, depth + 1);
    return datum_order(eval, a, b) == ORDER_EQUAL;
}

bool datum_equal(Eval *eval, Datum a, Datum b) {
    return equal_at(eval, a, b, 0);
}
