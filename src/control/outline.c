#include "base/json.h"
#include "base/text.h"
#include "control/control.h"
#include "engine/leg.h"
#include "lang/blueprint.h"
#include "plan/meter.h"

/* definition_free must follow. Its plan may have broken nodes. */
static void sketch(const Pipeline *pipeline, Definition *definition) {
    *definition = (Definition){.json = json_loads(pipeline->definition, 0, NULL)};
    definition_check(definition, &(Findings){&definition->arena});
}

/* MySQL keeps its log by its own rules, and holds nothing for a pipeline. */
static bool has_slot(const Pipeline *pipeline) {
    if (pipeline->kind == KIND_BLUEPRINT)
        return false;
    Definition definition;
    size_t count = 0;
    bool has = false;
    sketch(pipeline, &definition);
    const Leg *legs = legs_of(&definition.arena, &definition.plan, &count);
    for (size_t i = 0; i < count; i++)
        has |= leg_has_slot(&legs[i]);
    definition_free(&definition);
    return has;
}

static const char *describe_size(Arena *arena, const Pipeline *pipeline) {
    json_t *status = json_loads(pipeline->status ? pipeline->status : "{}", 0, NULL), *table;
    const json_t *tables = json_object_get(status, "tables");
    uint64_t row_count = 0;
    size_t i, count = json_array_size(tables);
    json_array_foreach(tables, i, table) {
        uint64_t copied = field_count(table, "rows_copied"),
                 estimated = field_count(table, "rows_estimated");
        row_count += copied > estimated ? copied : estimated;
    }
    json_decref(status);
    return count == 0 ? ""
                      : arena_printf(arena, " (%zu table%s, about %s rows)", count,
                                     count == 1 ? "" : "s", text_count(row_count).text);
}

Costs control_costs(Arena *arena, const Pipeline *pipeline) {
    const char *size = describe_size(arena, pipeline);
    bool is_blueprint = pipeline->kind == KIND_BLUEPRINT;
    Costs costs = {has_slot(pipeline)};
    costs.pause_keeping = is_blueprint ? "Changes wait in its feeds. If one passes its limit, that "
                                         "table is copied again on resume."
                          : costs.has_slot
                              ? "The source keeps its log meanwhile. Past the limit the slot is "
                                "dropped, and resuming copies every table again."
                              : "It keeps its position. If the source has purged its log by then, "
                                "resuming copies every table again.";
    costs.pause = !costs.has_slot ? costs.pause_keeping
                                  : arena_printf(arena,
                                                 "Its slot is dropped, so the source keeps no log "
                                                 "for it, and resuming copies every table again%s.",
                                                 size);
    costs.resume =
        pipeline->keeps_slot
            ? arena_printf(arena,
                           "It goes on where it stopped, if the changes since then have been kept. "
                           "If not, it copies every table again%s.",
                           size)
            : arena_printf(arena, "Its slot was dropped, so it copies every table again%s.", size);
    costs.recopy = arena_printf(
        arena,
        "It reads every table from the source again%s. The old rows stay readable meanwhile.",
        size);
    costs.verify =
        is_blueprint
            ? NULL
            : arena_printf(arena, "It reads every row of both the source and the destination%s.",
                           size);
    costs.rollback =
        "That version is published as the next one. What it does otherwise is copied again.";
    costs.delete = is_blueprint ? "Its cursors go, and the tables that it wrote stay."
                   : costs.has_slot
                       ? "Its slot and publication go, and the destination's tables stay."
                       : "Its position goes, and the destination's tables stay.";
    return costs;
}

static json_t *describe_node(const Plan *plan, const Node *node) {
    Role role = node->driver->role;
    const char *table = field_text(node->config.values, "table"),
               *collection = field_text(node->use, "collection");
    const char *name = node->driver->name, *suffix = strrchr(name, '_');
    bool is_start = role == ROLE_SOURCE || role == ROLE_SCHEDULE || node_is_start(node);
    bool is_end = role == ROLE_SINK || role == ROLE_ACTION || node_is_end(node);
    return json_pack("{ss ss so ss ss}", "id", node->id, "title", node_title(node), "type",
                     plan->is_blueprint ? json_string(name)
                     : (role == ROLE_SOURCE || role == ROLE_SINK)
                         ? json_stringn(name, suffix ? (size_t)(suffix - name) : strlen(name))
                         : json_string(node_type(node)),
                     "role",
                     is_start ? "start"
                     : is_end ? "end"
                              : "step",
                     "detail",
                     table[0]        ? table
                     : collection[0] ? collection
                                     : node->address.shown);
}

json_t *control_graph(const Pipeline *pipeline, const json_t *status) {
    Definition definition;
    const Plan *plan = &definition.plan;
    json_t *nodes = json_array(), *events = json_array();
    sketch(pipeline, &definition);
    for (size_t i = 0; i < plan->node_count; i++)
        json_array_append_new(nodes, describe_node(plan, &plan->nodes[i]));
    for (size_t i = 0; i < plan->cue_count; i++)
        json_array_append_new(events, json_pack("{ss ss ss}", "from", plan->cues[i].sink->id, "to",
                                                plan->cues[i].action->id, "event",
                                                plan->cues[i].event == CUE_START  ? "onStart"
                                                : plan->cues[i].event == CUE_DONE ? "onDone"
                                                                                  : "onError"));
    if (plan->meter != NULL)
        meter_restore(plan, status);
    json_t *graph =
        json_pack("{so so so}", "nodes", nodes, "wires", meter_wires(plan), "events", events);
    definition_free(&definition);
    return graph;
}

json_t *control_history(Store *store, Arena *arena, const Pipeline *pipeline, Error *err) {
    Edition *editions;
    size_t count;
    if (!registry_history(store, arena, pipeline->name, &editions, &count, err))
        return NULL;
    json_t *list = json_array();
    for (const Edition *edition = editions; edition < editions + count; edition++) {
        json_t *definition = json_loads(edition->definition, 0, NULL);
        blueprint_restore_form(definition);
        /* Guesses at a masked value could be tried against it. */
        const json_t *nodes = json_object_get(definition, "nodes");
        for (size_t i = 0; i < json_array_size(nodes); i++)
            json_object_del(json_array_get(nodes, i), "digest");
        const char *text = edition->text[0] ? edition->text : json_pretty(arena, definition);
        json_array_append_new(list,
                              json_pack("{si ss sb ss so? ss}", "version", edition->version,
                                        "published_at", text_time(edition->published_at_ms).text,
                                        "current", edition->version == pipeline->version, "author",
                                        edition->author, "definition", definition, "text", text));
    }
    return list;
}

json_t *control_published(const Pipeline *pipeline) {
    json_t *rebuilds = pipeline->kind == KIND_WORKSPACE ? json_array() : NULL;
    for (size_t i = 0; i < pipeline->rebuild_count; i++)
        json_array_append_new(rebuilds, json_string(pipeline->rebuilds[i]));
    return json_pack("{ss si sb so*}", "id", pipeline->name, "version", pipeline->version,
                     "changed", pipeline->is_changed, "rebuilds", rebuilds);
}
