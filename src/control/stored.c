/* Definitions on their way into the store and out of it. */
#include "control/control.h"
#include "store/secret.h"

bool control_load(Store *store, const Pipeline *pipeline, Definition *definition, Error *err) {
    *definition = (Definition){.json = json_loads(pipeline->definition, 0, NULL)};
    const char *secrets;
    if (!secret_open(store, &definition->arena, pipeline->sealed_secrets, &secrets, err))
        return false;
    definition->secrets = json_loads(secrets, 0, NULL);
    return definition_build(definition, err) ||
           error_wrap(err, "the stored definition of %s", pipeline->name);
}

bool control_publish(Store *store, Arena *arena, const Definition *definition, Pipeline *pipeline,
                     Error *err) {
    pipeline->name = definition->plan.name;
    pipeline->definition = definition_text(arena, definition->json);
    return secret_seal(store, arena, definition_text(arena, definition->secrets),
                       &pipeline->sealed_secrets, err) &&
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
