/* Operators and functions are rows of tables, which the checker and the evaluator both go by. */
#pragma once

#include "expr/eval.h"

enum { CALL_MAX_OPERANDS = 4 };

typedef struct {
    Datum operands[CALL_MAX_OPERANDS];
    size_t count;
    int variant;          /* the overload's */
    const void *prepared; /* what its prepare gave; NULL unless the last operand is constant */
} Call;

typedef enum { AS_FUNCTION = 1, AS_METHOD = 2, AS_EITHER = 3 } CallStyle;

/* A result that is an item of the first operand. */
enum { K_ITEM = 0 };

/* The first overload that the operands fit is applied. If none fits because one is an error or a
 * NULL column, that is the result. */
typedef struct {
    const char *name; /* NULL ends a table */
    CallStyle style;
    Kinds operands[CALL_MAX_OPERANDS]; /* 0 past the last */
    Kinds result;
    Datum (*apply)(Eval *eval, const Call *call);
    int variant; /* tells apart the overloads that share an apply */
    /* Optional: does once what a constant last operand needs. NULL, with *failure set, if that
     * operand can never work. */
    const void *(*prepare)(Eval *eval, Datum last, Datum *failure);
} Overload;

/* One for each file of functions/. */
extern const Overload arithmetic_overloads[], collection_overloads[], conversion_overloads[],
    math_overloads[], relation_overloads[], search_overloads[], string_overloads[],
    time_overloads[];

/* A copy of those that can be called in that way, in order. */
Overload *function_overloads(Arena *arena, const char *name, bool is_method, size_t operand_count,
                             size_t *count);
/* Those that are words, some more than once, in an array for ARENA_PUSH. */
const char **function_names(Arena *arena, size_t *count);
/* Says that the function does not take operands of these kinds. */
Datum function_mismatch(Eval *eval, const char *name, const Kinds *operands, size_t count);
