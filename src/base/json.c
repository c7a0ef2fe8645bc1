#include "base/json.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/memory.h"

uint64_t field_total(const json_t *list, const char *name) {
    uint64_t total = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        total += field_count(json_array_get(list, i), name);
    return total;
}

const char *json_text(Arena *arena, const json_t *json) {
    char *dumped = memory_check(json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(15)));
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
    char *dumped = json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    json_t *read = dumped ? json_loads(dumped, 0, NULL) : NULL;
    if (!json_equal(read, json)) {
        free(dumped);
        dumped = json_dumps(json, JSON_INDENT(2));
    }
    const char *text = arena_printf(arena, "%s\n", dumped ? dumped : "");
    json_decref(read);
    free(dumped);
    return text;
}
