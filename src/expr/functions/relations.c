/* Comparisons, whose variant is the set of orders for which they hold, and negation. */
#include "expr/compare.h"
#include "expr/function.h"

static Datum ordered(Eval *eval, const Call *call) {
    return datum_bool((datum_order(eval, call->operands[0], call->operands[1]) & call->variant) !=
                      0);
}

static Datum equal(Eval *eval, const Call *call) {
    return datum_bool(datum_equal(eval, call->operands[0], call->operands[1]) == call->variant);
}

static Datum negate(Eval *eval, const Call *call) {
    (void)eval;
    return datum_bool(!call->operands[0].integer);
}

// clang-format off
#define ORDERING(name, orders)                                                                     \
    {name, AS_FUNCTION, {K_NUMBER, K_NUMBER}, K_BOOL, ordered, orders, NULL},                      \
    {name, AS_FUNCTION, {K_STRING, K_STRING}, K_BOOL, ordered, orders, NULL},                      \
    {name, AS_FUNCTION, {K_BYTES, K_BYTES}, K_BOOL, ordered, orders, NULL},                        \
    {name, AS_FUNCTION, {K_BOOL, K_BOOL}, K_BOOL, ordered, orders, NULL},                          \
    {name, AS_FUNCTION, {K_TIMESTAMP, K_TIMESTAMP}, K_BOOL, ordered, orders, NULL},                \
    {name, AS_FUNCTION, {K_DURATION, K_DURATION}, K_BOOL, ordered, orders, NULL}

/* A NULL column equals null. Beside anything else it gives NULL, as with any operator. */
#define EQUALITY(name, wanted)                                                                     \
    {name, AS_FUNCTION, {K_ANY | K_SQL_NULL, K_NULL}, K_BOOL, equal, wanted, NULL},                \
    {name, AS_FUNCTION, {K_NULL, K_ANY | K_SQL_NULL}, K_BOOL, equal, wanted, NULL},                \
    {name, AS_FUNCTION, {K_ANY, K_ANY}, K_BOOL, equal, wanted, NULL}
// clang-format on

const Overload relation_overloads[] = {
    EQUALITY("==", true),
    EQUALITY("!=", false),
    ORDERING("<", ORDER_LESS),
    ORDERING("<=", ORDER_LESS | ORDER_EQUAL),
    ORDERING(">", ORDER_GREATER),
    ORDERING(">=", ORDER_GREATER | ORDER_EQUAL),
    {"!", AS_FUNCTION, {K_BOOL}, K_BOOL, negate, 0, NULL},
    {0},
};
