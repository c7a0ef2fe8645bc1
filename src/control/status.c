#include "base/json.h"
#include "base/text.h"
#include "control/control.h"

bool control_is_owned(const Pipeline *pipeline) {
    return pipeline->owner != NULL && !lease_holder_is_dead(pipeline->owner, pipeline->lock_file);
}

/* A process that was killed has left its last report, and its lease. */
static void show_stopped(json_t *status, const Pipeline *pipeline) {
    const char *state = field_text(status, "state");
    if (!text_equal(state, "failed") && !text_equal(state, "new"))
        json_object_set_new(status, "state", json_string("idle"));
    double lag = field_number(status, "lag_seconds");
    json_object_set_new(status, "retained_bytes", json_null());
    json_object_set_new(status, "lag_seconds",
                        json_real(lag + (double)pipeline->status_age_ms / 1000));
}

json_t *control_status(const Pipeline *pipeline) {
    json_t *definition = json_loads(pipeline->definition, 0, NULL);
    bool owned = control_is_owned(pipeline);
    json_t *status = json_pack(
        "{ss si ss sf sn ss? ss ss si si si sn si sI s[] s[]}", "id", pipeline->name, "version",
        pipeline->version, "state", "new", "lag_seconds", 0.0, "last_error", "owner",
        owned ? pipeline->owner : NULL, "source", control_end_of(definition, "from", "address"),
        "destination", control_end_of(definition, "to", "address"), "retained_bytes", 0,
        "slot_limit_bytes", 0, "resets", 0, "last_reset", "substitutions", 0, "dead_letters",
        (json_int_t)pipeline->dead_letter_count, "warnings", "tables");
    json_decref(definition);
    if (pipeline->status != NULL)
        json_object_update_new(status, json_loads(pipeline->status, 0, NULL));
    if (!owned)
        show_stopped(status, pipeline);
    if (!pipeline->enabled && !(owned && pipeline->keeps_slot))
        json_object_set_new(status, "state", json_string("paused"));
    return status;
}
