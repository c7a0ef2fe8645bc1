/* Every key of both languages with its meaning, from the tables that validate them. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *name, *meaning;
} Entry;

typedef struct {
    int level; /* 1 for a part, under which those of 2 follow */
    const char *title;
    Entry *entries;
    size_t count;
} Section;

const Section *glossary_make(Arena *arena, size_t *count);
