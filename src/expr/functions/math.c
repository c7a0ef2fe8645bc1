/* Rounding, powers and extremes. */
#include "base/text.h"
#include "expr/compare.h"
#include "expr/function.h"
#include "expr/numeric.h"

enum { EXACT_POWER = 22, LONGEST_DOUBLE_DIGITS = 400 };

static Datum round_exactly(Eval *eval, Datum number, int64_t places, Rounding rounding) {
    number = numeric_of(eval, number);
    return datum_failed(number) ? number : numeric_round(eval, number.numeric, places, rounding);
}

/* Rounds the number as it is printed: 2.675 is a tie, though the double is a little lower. */
static Datum round_to_places(Eval *eval, Datum number, int64_t places) {
    if (places > LONGEST_DOUBLE_DIGITS)
        return number;
    if (places > 0 && places <= EXACT_POWER) {
        double power = 1;
        for (int64_t i = 0; i < places; i++)
            power *= 10;
        /* Only near a tie can the error of scaling matter. */
        double scaled = number.real * power, nearest = round(scaled);
        if (0.5 - fabs(scaled - nearest) > fabs(scaled) * 1e-15)
            return datum_double(nearest / power);
    }
    return number_widen(eval, round_exactly(eval, number, places, ROUND_HALF_AWAY), KIND_DOUBLE);
}

static Datum round_integer(Eval *eval, Datum number, int64_t places) {
    Datum rounded = round_exactly(eval, number, places, ROUND_HALF_AWAY);
    if (datum_failed(rounded))
        return rounded;
    datum_format(eval_start_text(eval), rounded);
    return text_to_int(buffer_slice(&eval->text), &number.integer)
               ? number
               : datum_error("the integer result overflows 64 bits");
}

/* The variant is a Rounding. */
static Datum round_number(Eval *eval, const Call *call) {
    Datum number = call->operands[0];
    int64_t places = call->count > 1 ? call->operands[1].integer : 0;
    if (number.kind == KIND_DECIMAL)
        return round_exactly(eval, number, places, (Rounding)call->variant);
    if (number.kind != KIND_DOUBLE)
        return places >= 0 ? number : round_integer(eval, number, places);
    if (places != 0)
        return round_to_places(eval, number, places);
    return datum_double(call->variant == ROUND_FLOOR     ? floor(number.real)
                        : call->variant == ROUND_CEILING ? ceil(number.real)
                                                         : round(number.real));
}

static Datum square_root(Eval *eval, const Call *call) {
    return datum_double(sqrt(number_to_double(eval, call->operands[0])));
}

static Datum power(Eval *eval, const Call *call) {
    return datum_double(
        pow(number_to_double(eval, call->operands[0]), number_to_double(eval, call->operands[1])));
}

/* b if it stands to a in that order. NaN wins, as it does in arithmetic. */
static Datum better(Eval *eval, Datum a, Datum b, Order wanted) {
    Order order = datum_order(eval, b, a);
    return order == wanted || (order == ORDER_NONE && !datum_equal(eval, b, b)) ? b : a;
}

/* The variant of this and the next is the Order that wins. */
static Datum extreme(Eval *eval, const Call *call) {
    Datum a = call->operands[0], b = call->operands[1];
    Datum winner = better(eval, a, b, (Order)call->variant);
    return a.kind == b.kind ? winner
                            : number_widen(eval, winner, kinds_widest(1U << a.kind | 1U << b.kind));
}

static Datum extreme_item(Eval *eval, const Call *call) {
    Datum list = call->operands[0];
    if (list.size == 0)
        return datum_error("an empty list has no min or max");
    Datum winner = list.items[0];
    for (size_t i = 0; i < list.size; i++) {
        Datum item = list.items[i];
        if (item.kind == KIND_SQL_NULL)
            return item;
        if (!eval_spend(eval, 1, 0))
            return eval_exceeded(eval);
        if (!(datum_is(item, K_NUMBER) && datum_is(winner, K_NUMBER)) &&
            !(datum_is(item, K_STRING | K_TIMESTAMP | K_DURATION) && item.kind == winner.kind))
            return function_mismatch(eval, call->variant == ORDER_LESS ? "min" : "max",
                                     (Kinds[]){1U << winner.kind, 1U << item.kind}, 2);
        winner = better(eval, winner, item, (Order)call->variant);
    }
    return winner;
}

// clang-format off
#define ROUNDING(name, rounding)                                                                   \
    {name, AS_FUNCTION, {K_INT}, K_INT, round_number, rounding, NULL},                             \
    {name, AS_FUNCTION, {K_UINT}, K_UINT, round_number, rounding, NULL},                           \
    {name, AS_FUNCTION, {K_DOUBLE}, K_DOUBLE, round_number, rounding, NULL},                       \
    {name, AS_FUNCTION, {K_DECIMAL}, K_DECIMAL, round_number, rounding, NULL}

#define EXTREME(name, order)                                                                       \
    {name, AS_FUNCTION, {K_INT, K_INT}, K_INT, extreme, order, NULL},                              \
    {name, AS_FUNCTION, {K_UINT, K_UINT}, K_UINT, extreme, order, NULL},                           \
    {name, AS_FUNCTION, {K_REAL, K_REAL}, K_DOUBLE, extreme, order, NULL},                         \
    {name, AS_FUNCTION, {K_SIGNED, K_SIGNED}, K_DECIMAL, extreme, order, NULL},                    \
    {name, AS_FUNCTION, {K_STRING, K_STRING}, K_STRING, extreme, order, NULL},                     \
    {name, AS_FUNCTION, {K_TIMESTAMP, K_TIMESTAMP}, K_TIMESTAMP, extreme, order, NULL},            \
    {name, AS_FUNCTION, {K_DURATION, K_DURATION}, K_DURATION, extreme, order, NULL},               \
    {name, AS_FUNCTION, {K_LIST}, K_ITEM, extreme_item, order, NULL}
// clang-format on

const Overload math_overloads[] = {
    ROUNDING("round", ROUND_HALF_AWAY),
    ROUNDING("floor", ROUND_FLOOR),
    ROUNDING("ceil", ROUND_CEILING),
    {"round", AS_FUNCTION, {K_INT, K_INT}, K_INT, round_number, ROUND_HALF_AWAY, NULL},
    {"round", AS_FUNCTION, {K_DOUBLE, K_INT}, K_DOUBLE, round_number, ROUND_HALF_AWAY, NULL},
    {"round", AS_FUNCTION, {K_DECIMAL, K_INT}, K_DECIMAL, round_number, ROUND_HALF_AWAY, NULL},
    {"sqrt", AS_FUNCTION, {K_NUMBER}, K_DOUBLE, square_root, 0, NULL},
    {"pow", AS_FUNCTION, {K_NUMBER, K_NUMBER}, K_DOUBLE, power, 0, NULL},
    EXTREME("min", ORDER_LESS),
    EXTREME("max", ORDER_GREATER),
    {0},
};
