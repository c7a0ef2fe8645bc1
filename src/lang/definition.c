#include "lang/definition.h"

#include <stdlib.h>

#include "base/memory.h"
#include "engine/drivers.h"

bool definition_build(Definition *definition, Error *err) {
    return plan_build(&definition->arena, engine_drivers, definition->json, definition->secrets,
                      &definition->plan, err);
}

void definition_free(Definition *definition) {
    json_decref(definition->json);
    json_decref(definition->secrets);
    arena_free(&definition->arena);
}

const char *definition_text(Arena *arena, const json_t *json) {
    char *dumped =
        memory_check(json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS | JSON_REAL_PRECISION(15)));
    const char *text = arena_strdup(arena, dumped);
    free(dumped);
    return text;
}
