/* From a parsed tree to one that can be evaluated, in eval's arena and within its budget. */
#pragma once

#include "expr/term.h"

/* Names are columns. Constants are folded, and what can never work fails with ERR_CONFIG. */
MUST_USE const Term *compile_for_table(Eval *eval, const Expr *expr, const Table *table,
                                       Error *err);
/* Names are the keys of row. As the standard has it, a mistake is an error only where evaluation
 * reaches it. NULL if a limit is passed. */
MUST_USE const Term *compile_for_row(Eval *eval, const Expr *expr, const Dict *row);

typedef enum { BIND_PASSED, BIND_DONE, BIND_FAILED } Binding;

/* Is offered each parsed term before its operands, and may make a compiled one of it. */
typedef Binding Binder(void *context, Term *term, Error *err);

/* As compile_for_table, but the names are the binder's. One expression may then serve several
 * tables, so a mistake does not count in a branch that a constant rules out. */
MUST_USE const Term *compile_with(Eval *eval, const Expr *expr, Binder *bind, void *context,
                                  Error *err);
/* For a binder. */
void compile_constant(Term *term, Datum value);
void compile_kinds(Term *term, Kinds kinds);
