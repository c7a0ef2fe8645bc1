/* MySQL's binary JSON. Nothing in it is trusted: each function gives false if it is malformed. */
#pragma once

#include "base/buffer.h"

enum { JSONB_SMALL_OBJECT, JSONB_LARGE_OBJECT, JSONB_SMALL_ARRAY, JSONB_LARGE_ARRAY };

/* A value, which borrows its bytes. Only the containers that a diff reaches are opened. */
typedef struct Jsonb Jsonb;
struct Jsonb {
    uint8_t type;
    Slice bytes;    /* from its start to the end of what holds it */
    Slice key;      /* in an object */
    Jsonb *members; /* once it is open, these stand for its bytes */
    size_t count, capacity;
};

static inline bool jsonb_is_object(const Jsonb *value) {
    return value->type <= JSONB_LARGE_OBJECT;
}

static inline bool jsonb_is_array(const Jsonb *value) {
    return value->type == JSONB_SMALL_ARRAY || value->type == JSONB_LARGE_ARRAY;
}

/* jsonb.c */
Jsonb jsonb_of(Slice document);
/* Lists the members of an object or array, unless that is done. */
MUST_USE bool jsonb_open(Arena *arena, Jsonb *container);
/* Appends the text that the server gives. size_bytes is that of all that it was read from. */
MUST_USE bool jsonb_print(Buffer *out, const Jsonb *value, size_t size_bytes);

/* json_diff.c */
/* Those of a partial update. Also false if one does not fit the document. */
MUST_USE bool jsonb_apply_diffs(Arena *arena, Jsonb *root, Slice diffs);
