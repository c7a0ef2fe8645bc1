#include "base/json.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/memory.h"

uint64_t field_total(const json_t *list, const char *name) {
    uint64_t total = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        total += field_count(json_array_get(list, i), name);
    return total;
}

static bool fits_15_digits(const json_t *json) {
    if (json_is_real(json)) {
        char text[32];
        snprintf(text, sizeof text, "%.15g", json_real_value(json));
        return strtod(text, NULL) == json_real_value(json);
    }
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!fits_15_digits(json_array_get(json, i)))
            return false;
    const char *name;
    json_t *member;
    json_object_foreach((json_t *)json, name, member)
        if (!fits_15_digits(member))
            return false;
    return true;
}

/* Jansson's own 17 digits would show 0.1 as 0.10000000000000001. */
static char *dump(const json_t *json, size_t flags) {
    return json_dumps(json, flags | JSON_ENCODE_ANY |
                                (fits_15_digits(json) ? JSON_REAL_PRECISION(15) : 0));
}

const char *json_text(Arena *arena, const json_t *json) {
    char *dumped = memory_check(dump(json, JSON_COMPACT));
    const char *text = arena_strdup(arena, dumped);
    free(dumped);
    return text;
}

const char *json_finish(Arena *arena, json_t *json) {
    const char *text = json_text(arena, json);
    json_decref(json);
    return text;
}

uint64_t json_hash(const json_t *json, uint64_t seed) {
    char *text = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    uint64_t hash = text ? hash64(slice_of(text), seed) : seed;
    free(text);
    return hash;
}

const char *json_pretty(Arena *arena, const json_t *json) {
    char *dumped = dump(json, JSON_INDENT(2));
    const char *text = arena_printf(arena, "%s\n", dumped ? dumped : "");
    free(dumped);
    return text;
}
