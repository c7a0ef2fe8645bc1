#include "plan/plan.h"

#include "base/json.h"
#include "base/text.h"

const Option plan_options[] = {
    {"on_full_load", OPTION_CHOICE, "fail|clear|append", "fail",
     "What to do about a destination table that holds rows from elsewhere", 0, 0},
    {"copy_workers", OPTION_INT, "N", "3", "How many ranges to copy at once", 1, 64},
    {"copy_rate", OPTION_RATE, "RATE", NULL,
     "Copy no faster than this many rows a second, or with a unit, bytes: 5000, 20MB", 0, 0},
    {"ddl", OPTION_CHOICE, "apply|fail|ignore", "apply",
     "What to do when a table's columns, key or name change", 0, 0},
    {"error_policy", OPTION_CHOICE, "fail|skip|dead_letter", "fail",
     "What to do about a row that the destination refuses", 0, 0},
    {"slot_limit", OPTION_SIZE, "SIZE", NULL,
     "Drop the slot, and copy again, rather than retain more log than this (default: a tenth of "
     "--volume-size, else the server's max_slot_wal_keep_size, else 10GiB)",
     0, 0},
    {"volume_size", OPTION_SIZE, "SIZE", NULL, "The size of the disk that holds the source's log",
     0, 0},
    {0},
};

static bool build_node(const Driver *const *drivers, const json_t *json, const json_t *secrets,
                       Node *node, Error *err) {
    node->id = field_text(json, "id");
    while (*drivers != NULL && !text_equal((*drivers)->name, field_text(json, "type")))
        drivers++;
    if (*drivers == NULL)
        return error_set(err, ERR_CONFIG, "there is no type \"%s\"", field_text(json, "type"));
    node->driver = *drivers;
    node->address = (Address){field_text(secrets, node->id), field_text(json, "address"),
                              field_text(json, "identity")};
    node->config = (Config){node->driver->options, json_object_get(json, "config")};
    return config_validate(&node->config, err);
}

static bool find_end(const Plan *plan, const char *id, Role role, size_t *index, Error *err) {
    for (*index = 0; *index < plan->node_count; ++*index)
        if (text_equal(plan->nodes[*index].id, id) && plan->nodes[*index].driver->role == role)
            return true;
    return error_set(err, ERR_CONFIG, "an edge names \"%s\", which is no %s", id,
                     role == ROLE_SOURCE ? "source" : "sink");
}

bool plan_build(Arena *arena, const Driver *const *drivers, const json_t *definition,
                const json_t *secrets, Plan *plan, Error *err) {
    const json_t *nodes = json_object_get(definition, "nodes");
    const json_t *edges = json_object_get(definition, "edges");
    *plan = (Plan){
        .name = field_text(definition, "name"),
        .settings = {plan_options, json_object_get(definition, "settings")},
        .nodes = ARENA_NEW(arena, Node, json_array_size(nodes)),
        .node_count = json_array_size(nodes),
        .edges = ARENA_NEW(arena, Edge, json_array_size(edges)),
        .edge_count = json_array_size(edges),
    };
    for (size_t i = 0; i < plan->node_count; i++)
        if (!build_node(drivers, json_array_get(nodes, i), secrets, &plan->nodes[i], err))
            return error_wrap(err, "node \"%s\"", plan->nodes[i].id);
    for (size_t i = 0; i < plan->edge_count; i++) {
        const json_t *edge = json_array_get(edges, i);
        if (!find_end(plan, field_text(edge, "from"), ROLE_SOURCE, &plan->edges[i].from, err) ||
            !find_end(plan, field_text(edge, "to"), ROLE_SINK, &plan->edges[i].to, err))
            return false;
    }
    if (plan->node_count != 2 || plan->edge_count != 1)
        return error_set(err, ERR_CONFIG, "a pipeline is one source, wired to one sink");
    return config_validate(&plan->settings, err);
}

const Node *plan_node(const Plan *plan, Role role) {
    const Node *node = plan->nodes;
    while (node->driver->role != role)
        node++;
    return node;
}
