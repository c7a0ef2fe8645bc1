/* Conveniences over Jansson. */
#pragma once

#include <jansson.h>

#include "base/arena.h"

/* An object's member. One that is missing, or of another type, reads as "" or 0. */
static inline const char *field_text(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

static inline int64_t field_int(const json_t *object, const char *name) {
    return json_integer_value(json_object_get(object, name));
}

static inline uint64_t field_count(const json_t *object, const char *name) {
    return (uint64_t)field_int(object, name);
}

static inline bool field_is(const json_t *object, const char *name) {
    return json_is_true(json_object_get(object, name));
}

static inline double field_number(const json_t *object, const char *name) {
    return json_number_value(json_object_get(object, name));
}

/* The sum of one member of each item of a list. */
uint64_t field_total(const json_t *list, const char *name);

/* Compact, with members in the order in which they were added. No real is rounded. */
const char *json_text(Arena *arena, const json_t *json);
/* The same, and releases json. */
const char *json_finish(Arena *arena, json_t *json);
/* Indented, for people to edit. */
const char *json_pretty(Arena *arena, const json_t *json);
/* Of its text, in which the order of members counts. NULL gives the seed. */
uint64_t json_hash(const json_t *json, uint64_t seed);
