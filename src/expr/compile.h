/* From a parsed tree to one that can be evaluated, in eval's arena and within its budget. */
#pragma once

#include "expr/term.h"

/* Names are columns. Constants are folded, and what can never work fails with ERR_CONFIG. */
MUST_USE const Term *compile_for_table(Eval *eval, const Expr *expr, const Table *table,
                                       Error *err);
/* Names are the keys of row. As the standard has it, a mistake is an error only where evaluation
 * reaches it. NULL if a limit is passed. */
MUST_USE const Term *compile_for_row(Eval *eval, const Expr *expr, const Dict *row);
