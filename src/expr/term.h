/* The tree of an expression. The parser builds one, and the compiler a resolved copy of it. */
#pragma once

#include "expr/expr.h"
#include "expr/function.h"

typedef enum {
    FORM_CONSTANT,
    FORM_NAME,     /* only until it is compiled */
    FORM_COLUMN,   /* only once it is compiled */
    FORM_PRESENCE, /* a column whose value does not matter: true, unless it is NULL or unsent */
    FORM_VARIABLE, /* of a macro */
    FORM_CALL,     /* also operators, "[]", "." and has(); a method's receiver comes first */
    FORM_LIST,
    FORM_MAP, /* keys and values in turn */
    FORM_ROW, /* a map, once compiled: a name, whether it is there, and a column in turn */
    FORM_AND, /* this and the next two take any number of operands */
    FORM_OR,
    FORM_COALESCE,
    FORM_CHOICE,
    /* The macros: a range, and then terms that see the variable. */
    FORM_ALL,
    FORM_EXISTS,
    FORM_EXISTS_ONE,
    FORM_FILTER,
    FORM_TRANSFORM, /* map(), with a condition before the last operand or without */
} Form;

enum { MACRO_COUNT = FORM_TRANSFORM - FORM_ALL + 1 };
/* In the order of their forms. */
extern const char *const macro_names[MACRO_COUNT];

typedef struct Term Term;

struct Term {
    Form form;
    Term **operands;
    size_t operand_count;
    Datum constant;
    size_t index;     /* of a column, or of the variable that is read or bound */
    const char *name; /* of a name, a function or a macro; a double's digits as written */
    const char *at;   /* in the source */
    bool is_method;
    int height;
    size_t size; /* in terms, which is what a macro spends on each item */

    /* The compiler's. */
    Kinds kinds;      /* what it can give, besides a NULL column and an error */
    Kinds item_kinds; /* the same of a list's items or a map's values */
    Kind widened;     /* what a choice's or coalesce's numbers become; KIND_NULL for no change */
    const Column *column;
    Overload *overloads; /* those that the operands may fit */
    size_t overload_count;
    const void *prepared;
};

struct Expr {
    Slice source;
    Term *root;
    const char **names;
    size_t name_count;
};

static inline bool form_is_macro(Form form) {
    return form >= FORM_ALL;
}

/* parser.c: the source must outlive the result. */
MUST_USE Term *term_parse(Arena *arena, Slice source, Error *err);

/* term.c: of a compiled term. */
Datum term_eval(Eval *eval, const Term *term);

/* expr.c: fails unless some function has that name and takes that many operands. */
MUST_USE bool term_check_function(Arena *arena, Slice source, const Term *call, Error *err);
