/* Definitions on their way into the store and out of it. */
#include <stdlib.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "control/control.h"
#include "plan/sink.h"
#include "store/secret.h"

bool control_load(Store *store, const Pipeline *pipeline, Definition *definition, Error *err) {
    *definition = (Definition){.json = json_loads(pipeline->definition, 0, NULL)};
    const char *secrets;
    if (!secret_open(store, &definition->arena, pipeline->sealed_secrets, &secrets, err))
        return false;
    definition->secrets = json_loads(secrets[0] ? secrets : "{}", 0, NULL);
    return definition_build(definition, err) ||
           error_wrap(err, "the stored definition of %s", pipeline->name);
}

bool control_seal(Store *store, Arena *arena, const Definition *definition, Pipeline *pipeline,
                  Error *err) {
    const Plan *plan = &definition->plan;
    pipeline->name = plan->name;
    pipeline->kind = plan->is_blueprint                                          ? KIND_BLUEPRINT
                     : plan->is_workspace                                        ? KIND_WORKSPACE
                     : sink_driver_of(plan_node(plan, ROLE_SINK))->is_of_process ? KIND_PRINTER
                                                                                 : KIND_MIRROR;
    pipeline->definition = json_text(arena, definition->json);
    pipeline->text = definition->text;
    pipeline->is_guests = definition->project != NULL;
    pipeline->project = definition->project;
    pipeline->has_expectation = definition->has_expectation;
    pipeline->expected_version = definition->expected_version;
    return secret_seal(store, arena,
                       json_object_size(definition->secrets) ? json_text(arena, definition->secrets)
                                                             : "",
                       &pipeline->sealed_secrets, err);
}

bool control_publish(Store *store, Arena *arena, const Definition *definition, Pipeline *pipeline,
                     Error *err) {
    return control_seal(store, arena, definition, pipeline, err) &&
           registry_publish(store, arena, pipeline, err);
}

bool control_is_published(Store *store, const Definition *definition, const Pipeline *pipeline) {
    Definition stored;
    Error ignored;
    bool same = control_load(store, pipeline, &stored, &ignored) &&
                json_equal(stored.json, definition->json) &&
                json_equal(stored.secrets, definition->secrets);
    definition_free(&stored);
    return same;
}

bool control_is_stored(Store *store, const Definition *definition) {
    Arena arena = {0};
    Pipeline *stored;
    size_t count;
    Error ignored;
    bool is_stored =
        store->id != NULL &&
        registry_list(store, &arena, definition->plan.name, &stored, &count, &ignored) &&
        count > 0 && control_is_published(store, definition, stored);
    arena_free(&arena);
    return is_stored;
}

const char *control_end_of(const json_t *definition, const char *end, const char *member) {
    const char *id = field_text(json_array_get(json_object_get(definition, "edges"), 0), end);
    size_t i;
    json_t *node;
    json_array_foreach(json_object_get(definition, "nodes"), i, node)
        if (text_equal(field_text(node, "id"), id))
            return field_text(node, member);
    return "";
}
