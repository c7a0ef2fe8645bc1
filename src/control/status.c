#include <math.h>

#include "base/json.h"
#include "base/text.h"
#include "control/control.h"

Want control_want(const Pipeline *pipeline) {
    return pipeline->deleting                                         ? WANT_END
           : pipeline->enabled                                        ? WANT_RUN
           : pipeline->keeps_slot && pipeline->kind != KIND_BLUEPRINT ? WANT_GUARD
                                                                      : WANT_WAIT;
}

bool control_is_owned(const Pipeline *pipeline) {
    return pipeline->owner != NULL && !holder_is_dead(pipeline->owner, pipeline->lock_file);
}

/* A process that was killed has left its last report, and its lease. */
static void show_stopped(json_t *status, const Pipeline *pipeline) {
    const char *state = field_text(status, "state");
    if (!text_equal(state, "failed") && !text_equal(state, "new") &&
        !text_equal(state, "completed"))
        json_object_set_new(status, "state", json_string("idle"));
    bool is_complete = text_equal(field_text(status, "state"), "completed");
    double lag = field_number(status, "lag_seconds");
    json_object_set_new(status, "retained_bytes", json_null());
    json_object_set_new(status, "rows_per_second", json_real(0));
    json_object_set_new(
        status, "lag_seconds",
        json_real(is_complete ? 0 : round(lag * 1000 + (double)pipeline->status_age_ms) / 1000));
}

static const char *describe_workspace(Arena *arena, const json_t *definition, bool is_source) {
    Buffer ends = {0};
    size_t i;
    json_t *node;
    json_array_foreach(json_object_get(definition, "nodes"), i, node) {
        const json_t *use = json_object_get(node, "use");
        const char *collection = field_text(use, "collection");
        if (field_text(use, is_source ? "name" : "kind")[0] != '\0')
            buffer_item(&ends, ", ", "%s%s", collection[0] ? "view " : "",
                        collection[0] ? collection : field_text(node, "address"));
    }
    return buffer_finish(&ends, arena);
}

/* A mirror's address, or a blueprint's tables. */
static const char *describe_end(Arena *arena, const Pipeline *pipeline, const json_t *definition,
                                bool is_source) {
    if (pipeline->kind == KIND_WORKSPACE)
        return describe_workspace(arena, definition, is_source);
    if (pipeline->kind != KIND_BLUEPRINT)
        return control_end_of(definition, is_source ? "from" : "to", "address");
    Buffer tables = {0};
    size_t i;
    json_t *node;
    json_array_foreach(json_object_get(definition, "nodes"), i, node) {
        const char *address = field_text(node, "address"), *type = field_text(node, "type");
        const json_t *config = json_object_get(node, "config");
        const char *name =
            text_equal(type, is_source ? "TableTrigger" : "TableSink") ? field_text(config, "table")
            : (is_source ? text_matches(type, "*Source")
                         : text_matches(type, "*Sink") || text_equal(type, "BucketChecks"))
                ? arena_printf(arena, "%s %s", type, field_text(node, "id"))
                : NULL;
        if (name != NULL)
            buffer_item(&tables, ", ", "%s%s%s", name, address[0] ? " in " : "", address);
    }
    return buffer_finish(&tables, arena);
}

json_t *control_status(const Pipeline *pipeline) {
    Arena arena = {0};
    json_t *definition = json_loads(pipeline->definition, 0, NULL);
    bool owned = control_is_owned(pipeline);
    json_t *status = json_pack(
        "{ss si ss sf sn ss? ss ss si si si sn si sI s[] s[]}", "id", pipeline->name, "version",
        pipeline->version, "state", "new", "lag_seconds", 0.0, "last_error", "owner",
        owned ? pipeline->owner : NULL, "source", describe_end(&arena, pipeline, definition, true),
        "destination", describe_end(&arena, pipeline, definition, false), "retained_bytes", 0,
        "slot_limit_bytes", 0, "resets", 0, "last_reset", "substitutions", 0, "dead_letters",
        (json_int_t)pipeline->dead_letter_count, "warnings", "tables");
    json_decref(definition);
    arena_free(&arena);
    json_object_set_new(status, "kind",
                        json_string(pipeline->kind == KIND_BLUEPRINT   ? "blueprint"
                                    : pipeline->kind == KIND_WORKSPACE ? "workspace"
                                                                       : "replicate"));
    json_object_update_new(status,
                           json_pack("{ss si si si sf s[]}", "project", pipeline->project, "rows",
                                     0, "bytes", 0, "errors", 0, "rows_per_second", 0.0, "wires"));
    if (pipeline->status != NULL)
        json_object_update_new(status, json_loads(pipeline->status, 0, NULL));
    if (!owned)
        show_stopped(status, pipeline);
    if (!pipeline->enabled && !(owned && pipeline->keeps_slot))
        json_object_set_new(status, "state", json_string("paused"));
    return status;
}
