/* What SQL computes otherwise than CEL does, as overloads for terms.
 *
 * Types are known before any row is, so a Datum need not tell them. Dates and times are ints, as in
 * a Value. What is neither those, a number nor a bool is a string of its bytes. A number is of
 * whichever kind holds it exactly, until it is stored. */
#pragma once

#include "expr/function.h"

enum { SQL_QUOTIENT_PLACES = 16 };

/* What a call of sql_cast has as prepared. */
typedef struct {
    Column from, to;
} SqlCast;

/* Of the first two, the variants are as a SqlValue's. */
Datum sql_arithmetic(Eval *eval, const Call *call);
Datum sql_compare(Eval *eval, const Call *call);
Datum sql_is_null(Eval *eval, const Call *call);
Datum sql_is_true(Eval *eval, const Call *call);
Datum sql_like(Eval *eval, const Call *call);
Datum sql_substring(Eval *eval, const Call *call);
Datum sql_unpad(Eval *eval, const Call *call);
Datum sql_cast(Eval *eval, const Call *call);

/* The kind as which cell_read is to take a column of this one. */
TypeKind sql_read_as(TypeKind kind);
/* Of a datum that is not NULL. Gives an error if it does not fit the type. */
Datum sql_store(Eval *eval, Datum datum, const Column *type, Arena *arena, Value *value);

static inline bool sql_is_integer(TypeKind kind) {
    return kind >= TYPE_INT16 && kind <= TYPE_INT64;
}

static inline bool sql_is_real(TypeKind kind) {
    return kind == TYPE_FLOAT32 || kind == TYPE_FLOAT64;
}

static inline bool sql_is_number(TypeKind kind) {
    return sql_is_integer(kind) || sql_is_real(kind) || kind == TYPE_DECIMAL;
}
