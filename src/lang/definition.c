#include "lang/definition.h"

#include "base/json.h"
#include "base/text.h"
#include "engine/drivers.h"

static const json_t *unmask(Definition *definition) {
    const json_t *clear = json_object_get(definition->secrets, DEFINITION_MASKED_NODES);
    if (clear == NULL || definition->unmasked != NULL)
        return clear ? definition->unmasked : definition->json;
    definition->unmasked = json_deep_copy(definition->json);
    size_t i;
    json_t *node;
    json_array_foreach(json_object_get(definition->unmasked, "nodes"), i, node)
        json_object_update(node, json_object_get(clear, field_text(node, "id")));
    return definition->unmasked;
}

void definition_check(Definition *definition, Findings *findings) {
    const char *language = field_text(definition->json, "language");
    bool has_masks = json_array_size(json_object_get(definition->json, "nodes")) > 2;
    plan_build(text_equal(language, "blueprint")                ? engine_nodes
               : text_equal(language, "workspace") || has_masks ? engine_steps
                                                                : engine_drivers,
               unmask(definition), definition->secrets, &definition->plan, findings);
}

bool definition_build(Definition *definition, Error *err) {
    Findings findings = {.arena = &definition->arena};
    definition_check(definition, &findings);
    return findings_pass(&findings, err);
}

void definition_free(Definition *definition) {
    json_decref(definition->json);
    json_decref(definition->secrets);
    json_decref(definition->unmasked);
    arena_free(&definition->arena);
}

bool definition_check_name(const char *name, Error *err) {
    enum { MAX_NAME_BYTES = 128 };
    return (text_is_name(name, MAX_NAME_BYTES) && strstr(name, "://") == NULL) ||
           error_set(err, ERR_USAGE, "a name is 1 to %d bytes of printable text, and no address",
                     MAX_NAME_BYTES);
}
