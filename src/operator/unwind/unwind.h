/* unwind: a row for each element of an array. */
#pragma once

#include "plan/operator.h"

/* Before a locator's name, that of its stand-in. */
#define STAND_IN_PREFIX "_unwind_"

typedef struct {
    const char *id;
    const Table *input, *table; /* the output has the input's columns first, in their places */
    size_t path;
    Column element; /* as it is read, before any element_type */
    bool preserves;
    /* Columns of the output, or -1. A key cannot be NULL, so where the locator can be, a stand-in
     * is the key in its place. */
    int key, index, stand_in;
} Unwind;

static inline bool unwind_is_json(TypeKind kind) {
    return kind == TYPE_JSON || kind == TYPE_JSONB;
}

/* expand.c */
MUST_USE bool unwind_apply(void *state, const Turn *turn, View *view, Error *err);
