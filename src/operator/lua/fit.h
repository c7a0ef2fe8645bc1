/* From a value that a script has returned to one of a column. */
#pragma once

#include "data/value.h"

/* Converts the value if the column holds it exactly, and it is of a kind that a script uses for
 * such a column. */
MUST_USE bool script_fit(Arena *arena, const Column *column, TypeKind kind, Value *value);
