#include "lang/definition.h"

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
