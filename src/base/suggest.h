/* What a misspelt name was meant to be. */
#pragma once

#include <stddef.h>

/* The nearest of names by edit distance, ignoring case, where swapping two neighbours is one edit.
 * The first wins a tie. NULL if none is near. */
const char *suggest_nearest(const char *word, const char *const *names, size_t count);
