/* Between the values of columns and CEL's. */
#pragma once

#include "expr/eval.h"

/* What a column's values can be. */
Kinds cell_kinds(TypeKind type);
/* The type of column that holds values of all these kinds. */
TypeKind cell_type_for(Kinds kinds);

/* A cell of eval->image. */
Datum cell_read(Eval *eval, const Column *column, size_t index);
/* Sets a cell of a column of the type that cell_type_for gave. False if a limit is passed. */
MUST_USE bool cell_write(Eval *eval, Datum datum, TypeKind type, Arena *arena, Vector *vector);
