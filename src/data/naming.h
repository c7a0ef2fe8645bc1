/* How a table's name in a destination follows from the usual one there. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *fixed;       /* the whole name; if it is NULL, the rest applies in order */
    const char *letter_case; /* upper, lower, camel, pascal or "" */
    const char *prefix, *suffix;
} Naming;

/* naming may be NULL. */
const char *naming_apply(Arena *arena, const Naming *naming, const char *usual);
