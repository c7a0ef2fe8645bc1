#include "plan/plan.h"

#include "base/text.h"

const Option plan_options[] = {
    {"on_full_load", OPTION_CHOICE, "fail|clear|append", "fail",
     "What to do about a destination table that holds rows from elsewhere", 0, 0},
    {"copy_workers", OPTION_INT, "N", "3", "How many ranges to copy at once", 1, 64},
    {0},
};

static const char *member(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

static bool build_node(const Driver *const *drivers, const json_t *json, const json_t *secrets,
                       Node *node, Error *err) {
    node->id = member(json, "id");
    while (*drivers != NULL && !text_equal((*drivers)->name, member(json, "type")))
        drivers++;
    if (*drivers == NULL)
        return error_set(err, ERR_CONFIG, "there is no type \"%s\"", member(json, "type"));
    node->driver = *drivers;
    node->address =
        (Address){member(secrets, node->id), member(json, "address"), member(json, "identity")};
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
        .name = member(definition, "name"),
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
        if (!find_end(plan, member(edge, "from"), ROLE_SOURCE, &plan->edges[i].from, err) ||
            !find_end(plan, member(edge, "to"), ROLE_SINK, &plan->edges[i].to, err))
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
