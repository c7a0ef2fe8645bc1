#include "plan/plan.h"

#include "base/json.h"
#include "base/text.h"
#include "plan/meter.h"
#include "plan/workspace.h"

enum { MAX_ID_BYTES = 64 };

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

/* Stands in for a type that is unknown, so that the rest can be checked. */
static const Driver UNKNOWN = {"", ROLE_OPERATOR};

static const Driver *find_driver(const Driver *const *drivers, const json_t *json, const Node *node,
                                 Findings *findings) {
    const char *type = field_text(json, "type"), **names = NULL;
    size_t count = 0;
    for (; *drivers != NULL; drivers++) {
        if (text_equal((*drivers)->name, type))
            return *drivers;
        ARENA_PUSH(findings->arena, names, count, (*drivers)->name);
    }
    if (type[0] != '\0') {
        findings_at(findings, "dsl.unknown-type",
                    arena_printf(findings->arena, "%s/type", node->path),
                    "there is no node type \"%.100s\"", type);
        findings_suggest(findings, type, names, count);
    }
    return &UNKNOWN;
}

static void check_id(const Plan *plan, const Node *node, Findings *findings) {
    const char *path = arena_printf(findings->arena, "%s/id", node->path);
    if (strpbrk(node->id, "./@") != NULL || !text_is_name(node->id, MAX_ID_BYTES))
        findings_at(findings, "dsl.illegal-value", path,
                    "an id is 1 to %d bytes of printable text, without . / or @", MAX_ID_BYTES);
    for (const Node *other = plan->nodes; other < node; other++) {
        if (!text_equal(other->id, node->id))
            continue;
        findings_at(findings, "dsl.duplicate-id", path, "another node has the id \"%s\"", node->id);
        return;
    }
}

static void build_node(const Driver *const *drivers, const json_t *json, const json_t *secrets,
                       const Plan *plan, Node *node, Findings *findings) {
    node->id = field_text(json, "id");
    node->path = arena_printf(findings->arena, "/nodes/%td", node - plan->nodes);
    node->use = json_object_get(json, "use");
    if (node->id[0] != '\0' && !plan->is_workspace)
        check_id(plan, node, findings);
    node->driver = find_driver(drivers, json, node, findings);
    node->address = (Address){field_text(secrets, node->id), field_text(json, "address"),
                              field_text(json, "identity")};
    node->config = (Config){node->driver->options, json_object_get(json, "config")};
    size_t known = findings->count;
    if (node->driver != &UNKNOWN)
        config_check(&node->config, arena_printf(findings->arena, "%s/config", node->path),
                     findings);
    if (findings->count == known && node->driver->check != NULL)
        node->driver->check(&node->config, arena_printf(findings->arena, "%s/config", node->path),
                            findings);
    node->is_broken = node->driver == &UNKNOWN;
    for (size_t i = known; i < findings->count; i++)
        node->is_broken |= !text_equal(findings->items[i].code, "dsl.unknown-field");
}

/* Any further nodes mask columns. */
static bool is_mirror(const Plan *plan) {
    bool fits = plan->node_count >= 2 && plan->nodes[0].driver->role == ROLE_SOURCE &&
                plan->nodes[1].driver->role == ROLE_SINK;
    for (size_t i = 2; i < plan->node_count; i++)
        fits &= text_equal(plan->nodes[i].driver->name, "map");
    return fits;
}

void plan_build(const Driver *const *drivers, const json_t *definition, const json_t *secrets,
                Plan *plan, Findings *findings) {
    const json_t *nodes = json_object_get(definition, "nodes");
    const json_t *edges = json_object_get(definition, "edges");
    *plan = (Plan){
        .name = field_text(definition, "name"),
        .is_blueprint = text_equal(field_text(definition, "language"), "blueprint"),
        .is_workspace = text_equal(field_text(definition, "language"), "workspace"),
        .settings = {plan_options, json_object_get(definition, "settings")},
    };
    if (json_array_size(nodes) > PLAN_MAX_NODES || json_array_size(edges) > PLAN_MAX_EDGES) {
        findings_at(findings, "dsl.too-large", "", "a pipeline has %d nodes and %d wires at most",
                    PLAN_MAX_NODES, PLAN_MAX_EDGES);
        return;
    }
    plan->node_count = json_array_size(nodes);
    plan->nodes = ARENA_NEW(findings->arena, Node, plan->node_count);
    for (size_t i = 0; i < plan->node_count; i++)
        build_node(drivers, json_array_get(nodes, i), secrets, plan, &plan->nodes[i], findings);
    config_check(&plan->settings, "", findings);
    if (plan->is_blueprint)
        plan_wire(plan, edges, findings);
    else if (plan->is_workspace || is_mirror(plan))
        workspace_wire(plan, edges, findings);
    else
        findings_at(findings, "dsl.composition", "", "a mirror is one source, and one sink");
    for (size_t i = 0; i < plan->node_count; i++) {
        plan->nodes[i].is_guests = field_is(definition, "is_guests");
        /* One would be given the other's secret. */
        for (size_t j = 0; plan->is_blueprint && j < i; j++)
            if (text_equal(plan->nodes[i].id, plan->nodes[j].id) &&
                json_object_get(secrets, plan->nodes[i].id) != NULL)
                plan->nodes[i].is_broken = plan->nodes[j].is_broken = true;
    }
    meter_attach(plan, findings->arena);
}

const Node *plan_node(const Plan *plan, Role role) {
    for (size_t i = 0; i < plan->node_count; i++)
        if (plan->nodes[i].driver->role == role)
            return &plan->nodes[i];
    return NULL;
}
