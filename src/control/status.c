#include "base/text.h"
#include "control/control.h"

static json_t *address_of(const json_t *definition, const char *end) {
    const json_t *id =
        json_object_get(json_array_get(json_object_get(definition, "edges"), 0), end);
    size_t i;
    json_t *node;
    json_array_foreach (json_object_get(definition, "nodes"), i, node)
        if (json_equal(json_object_get(node, "id"), id))
            return json_object_get(node, "address");
    return NULL;
}

/* A process that was killed has left its last report, and its lease. */
static void show_stopped(json_t *status, const Pipeline *pipeline) {
    const char *state = json_string_value(json_object_get(status, "state"));
    if (state == NULL || (!text_equal(state, "failed") && !text_equal(state, "new")))
        json_object_set_new(status, "state", json_string("idle"));
    double lag = json_number_value(json_object_get(status, "lag_seconds"));
    json_object_set_new(status, "lag_seconds",
                        json_real(lag + (double)pipeline->status_age_ms / 1000));
}

json_t *control_status(const Pipeline *pipeline) {
    json_t *definition = json_loads(pipeline->definition, 0, NULL);
    bool owned =
        pipeline->owner != NULL && !lease_holder_is_dead(pipeline->owner, pipeline->lock_file);
    json_t *status = json_pack(
        "{ss si ss sf sn ss? sO? sO? si s[] s[]}", "id", pipeline->name, "version",
        pipeline->version, "state", "new", "lag_seconds", 0.0, "last_error", "owner",
        owned ? pipeline->owner : NULL, "source", address_of(definition, "from"), "destination",
        address_of(definition, "to"), "substitutions", 0, "warnings", "tables");
    json_decref(definition);
    if (pipeline->status != NULL)
        json_object_update_new(status, json_loads(pipeline->status, 0, NULL));
    if (!owned)
        show_stopped(status, pipeline);
    return status;
}
