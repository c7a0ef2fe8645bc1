/* Programs, for the rest of expr/. */
#pragma once

#include "expr/term.h"

/* root is compiled. kind is cell_type_for its kinds, or TYPE_JSON. */
const Program *program_of(Arena *arena, const Term *root, TypeKind kind);
/* The same program, to be run in that manner. */
const Program *program_in_manner(Arena *arena, const Program *program, Manner manner);
