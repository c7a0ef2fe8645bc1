/* Equality and order. Numbers of different kinds compare by value. */
#pragma once

#include "expr/eval.h"

/* Bits, so that a relation is the set of orders for which it holds. NaN has none. */
typedef enum { ORDER_NONE = 0, ORDER_LESS = 1, ORDER_EQUAL = 2, ORDER_GREATER = 4 } Order;

#define ORDER_OF(a, b)                                                                             \
    ((a) < (b) ? ORDER_LESS : (a) > (b) ? ORDER_GREATER : (a) == (b) ? ORDER_EQUAL : ORDER_NONE)

/* Of two numbers, or of two values of one kind that is not null, a list or a map. */
Order datum_order(Eval *eval, Datum a, Datum b);
/* Of any two values. */
bool datum_equal(Eval *eval, Datum a, Datum b);
