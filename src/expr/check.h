/* Static types. A term's type is the set of kinds that it can give, and a term is refused only if
 * no choice from its operands' sets would work. */
#pragma once

#include "expr/term.h"

/* Sets the kinds of a term whose operands have theirs, and drops the overloads that they rule out.
 * Gives an error if no row could make the operands fit, and sets the kinds even then. */
Datum check_term(Eval *eval, Term *term);
/* The kinds of a macro's variable. */
Kinds check_variable_kinds(const Term *range);
/* What the numbers of a choice or a coalesce should become, or KIND_NULL. */
Kind check_widening(const Term *term);
