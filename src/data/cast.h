/* From one column's kind to another's. docs/blueprints.md has the rules. */
#pragma once

#include "data/batch.h"

/* The types that users name. */
#define CAST_TYPES "string|number|integer|decimal|boolean|timestamp|date|json"

/* The column with one of CAST_TYPES, or for "" as it is. */
Column cast_column(const Column *column, const char *type);
bool cast_is_needed(const Column *from, const Column *to);
/* Whether different values stay different, if the cast is exact. */
bool cast_keeps_apart(const Column *from, const Column *to);
/* Fails with ERR_DATA. A present cell may become NULL. */
MUST_USE bool cast_value(Arena *arena, const Column *from, const Column *to, Value *value,
                         uint8_t *state, Error *err);
/* A value's place in time, in some unit that rises with it; INT64_MIN if that cannot be told. */
int64_t cast_to_order(Arena *arena, const Column *column, Image image, size_t index);
