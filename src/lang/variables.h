#pragma once

#include "base/arena.h"

/* Replaces each ${NAME} in an address by that variable of the environment. */
MUST_USE bool variables_expand(Arena *arena, const char *text, const char **expanded, Error *err);
