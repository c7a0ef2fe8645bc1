/* A blueprint's wires: their ends, and whether together they make a graph that can run. */
#include "base/json.h"
#include "base/text.h"
#include "plan/plan.h"

typedef struct {
    const Node *node; /* NULL if there is no such node */
    const char *port, *path;
} End;

static bool has_role(const Node *node, Role role) {
    return node->driver->role == role;
}

static bool is_unknown(const Node *node) {
    return node->driver->name[0] == '\0';
}

static const Node *find_node(const Plan *plan, const char *id) {
    for (size_t i = 0; i < plan->node_count; i++)
        if (text_equal(plan->nodes[i].id, id))
            return &plan->nodes[i];
    return NULL;
}

static End read_end(const Plan *plan, const json_t *json, const char *path, const char *member,
                    Findings *findings) {
    Arena *arena = findings->arena;
    const char *text = field_text(json, member), *dot = text + strcspn(text, ".");
    const char *id = arena_text(arena, (Slice){text, (size_t)(dot - text)});
    End end = {find_node(plan, id), dot + (*dot == '.'),
               arena_printf(arena, "%s/%s", path, member)};
    if (text[0] == '\0')
        return (End){NULL};
    if (end.node != NULL)
        return end;
    const char **ids = ARENA_NEW(arena, const char *, plan->node_count);
    for (size_t i = 0; i < plan->node_count; i++)
        ids[i] = plan->nodes[i].id;
    findings_at(findings, "dsl.missing-reference", end.path, "there is no node \"%.100s\"", id);
    findings_suggest(findings, id, ids, plan->node_count);
    return end;
}

static void check_port(const End *end, const char *port, bool is_input, Findings *findings) {
    if (end->node == NULL || is_unknown(end->node))
        return;
    if (!(is_input ? node_takes_rows : node_gives_rows)(end->node)) {
        findings_at(findings, "dsl.unknown-port", end->path, "\"%s\" is a %s, which has no %s",
                    end->node->id, end->node->driver->name, is_input ? "input" : "output");
    } else if (port != NULL && !text_equal(end->port, port)) {
        findings_at(findings, "dsl.unknown-port", end->path, "\"%s\" has no port \"%.100s\"",
                    end->node->id, end->port);
        findings_hint(findings, "Did you mean \"%s.%s\"?", end->node->id, port);
    }
}

static bool is_watched(const Plan *plan, const char *table) {
    for (const Node *node = plan->nodes; node < plan->nodes + plan->node_count; node++)
        if (has_role(node, ROLE_TRIGGER) && !node->is_broken && node->address.identity[0] == '\0' &&
            text_equal(config_text(&node->config, "table"), table))
            return true;
    return false;
}

static void add_cue(Plan *plan, const End *from, const End *to, Findings *findings) {
    static const char *const events[] = {
        [CUE_START] = "onStart", [CUE_DONE] = "onDone", [CUE_ERROR] = "onError"};
    size_t event = 0;
    if (from->node == NULL || is_unknown(from->node))
        return;
    while (event < COUNT_OF(events) && !text_equal(events[event], from->port))
        event++;
    if (!has_role(from->node, ROLE_TABLE) || event == COUNT_OF(events)) {
        findings_at(findings, "dsl.unknown-port", from->path,
                    "\"%s\" takes an event of a TableSink, which \"%s.%.100s\" is not",
                    to->node->id, from->node->id, from->port);
        findings_suggest(findings, from->port, events, COUNT_OF(events));
    } else if (!text_equal(to->port, "in")) {
        findings_at(findings, "dsl.unknown-port", to->path, "\"%s\" has no port \"%.100s\"",
                    to->node->id, to->port);
        findings_hint(findings, "Did you mean \"%s.in\"?", to->node->id);
    } else if (from->node->address.identity[0] != '\0') {
        findings_at(findings, "dsl.composition", from->path,
                    "\"%s\" commits in another database than \"%s\" would", from->node->id,
                    to->node->id);
    } else if (event == CUE_ERROR && !to->node->is_broken &&
               is_watched(plan, config_text(&to->node->config, "table"))) {
        findings_at(findings, "dsl.composition", from->path,
                    "\"%s\" would remove rows that the failed run has not delivered", to->node->id);
        findings_hint(findings, "Wire it to onDone. \"error_policy\" sets bad rows aside.");
    } else {
        ARENA_PUSH(findings->arena, plan->cues, plan->cue_count,
                   ((Cue){from->node, to->node, (CueEvent)event}));
    }
}

/* A wire with a wrong port still counts, so that it does not also seem to be missing. */
static void add_edge(Plan *plan, const End *from, const End *to, const char *path,
                     Findings *findings) {
    bool is_column = to->node != NULL && from->port != NULL && from->port[0] != '\0' &&
                     to->port[0] != '\0' && !text_equal(from->port, "rows") &&
                     !text_equal(to->port, "in") &&
                     (has_role(to->node, ROLE_TABLE) || is_unknown(to->node));
    check_port(from, is_column || to->node == NULL ? NULL : "rows", false, findings);
    check_port(to, is_column || from->node == NULL ? NULL : "in", true, findings);
    if (from->node == NULL || to->node == NULL)
        return;
    Edge edge = {(size_t)(from->node - plan->nodes), (size_t)(to->node - plan->nodes),
                 is_column ? from->port : NULL, is_column ? to->port : NULL, path};
    for (const Edge *twin = plan->edges; twin < plan->edges + plan->edge_count; twin++) {
        if (twin->from != edge.from || twin->to != edge.to || is_column != !!twin->to_column ||
            (is_column && !text_equal(twin->to_column, edge.to_column)))
            continue;
        findings_at(findings, "dsl.composition", path, "\"%s\" is wired to \"%s.%s\" already",
                    from->node->id, to->node->id, to->port);
        return;
    }
    plan->edges[plan->edge_count++] = edge;
}

typedef struct {
    Plan *plan;
    Findings *findings;
    size_t *stage_counts; /* by node: it and those after it, once for each path; 0 if unvisited */
    size_t *trail;
    size_t depth;
} Walk;

static void report_cycle(Walk *walk, Edge *edge, size_t start) {
    Buffer names = {0};
    for (size_t i = start; i < walk->depth; i++)
        buffer_printf(&names, "%s -> ", walk->plan->nodes[walk->trail[i]].id);
    findings_at(walk->findings, "dsl.cycle", edge->path, "the wires form a cycle: %s%s",
                buffer_text(&names), walk->plan->nodes[edge->to].id);
    findings_hint(walk->findings, "Remove one of them.");
    buffer_free(&names);
    edge->closes_cycle = true;
}

static size_t count_stages(Walk *walk, size_t node) {
    if (walk->stage_counts[node] > 0)
        return walk->stage_counts[node];
    size_t count = 1;
    walk->trail[walk->depth++] = node;
    for (size_t i = 0; i < walk->plan->edge_count; i++) {
        Edge *edge = &walk->plan->edges[i];
        if (edge->from != node || edge->to_column != NULL)
            continue;
        size_t start = 0;
        while (start < walk->depth && walk->trail[start] != edge->to)
            start++;
        if (start < walk->depth)
            report_cycle(walk, edge, start);
        else
            count += count_stages(walk, edge->to);
    }
    walk->depth--;
    return walk->stage_counts[node] = count > PLAN_MAX_STAGES ? PLAN_MAX_STAGES + 1 : count;
}

static void check_paths(Plan *plan, Findings *findings) {
    Walk walk = {plan, findings, ARENA_NEW(findings->arena, size_t, plan->node_count),
                 ARENA_NEW(findings->arena, size_t, plan->node_count)};
    size_t total = 0;
    for (size_t i = 0; i < plan->node_count; i++) {
        size_t count = count_stages(&walk, i);
        total += node_is_start(&plan->nodes[i]) ? count : 0;
    }
    plan->is_tangled = total > PLAN_MAX_STAGES;
    if (plan->is_tangled)
        findings_at(findings, "dsl.too-large", "/edges",
                    "there are more than %d nodes, counting each once for every path to it",
                    PLAN_MAX_STAGES);
}

void plan_mark_upstream(const Plan *plan, bool *marks) {
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = plan->edge_count; i-- > 0;) {
            const Edge *edge = &plan->edges[i];
            if (edge->to_column == NULL && marks[edge->to] && !marks[edge->from])
                grew = marks[edge->from] = true;
        }
    }
}

static void check_column_wires(const Plan *plan, size_t sink, Findings *findings) {
    bool upstream[PLAN_MAX_NODES] = {false};
    upstream[sink] = true;
    plan_mark_upstream(plan, upstream);
    for (const Edge *edge = plan->edges; edge < plan->edges + plan->edge_count; edge++) {
        if (edge->to != sink || upstream[edge->from])
            continue;
        findings_at(findings, "dsl.composition", edge->path, "\"%s\" is not upstream of \"%s\"",
                    plan->nodes[edge->from].id, plan->nodes[sink].id);
        findings_hint(findings, "A column comes from a node whose rows reach the sink.");
    }
}

static void report_loose_end(const Node *node, bool is_input, Findings *findings) {
    if (has_role(node, ROLE_ACTION)) {
        findings_at(findings, "dsl.missing-wire", node->path, "no wire brings an event to \"%s\"",
                    node->id);
        findings_hint(findings, "Add to \"edges\": {\"from\": \"SINK.onDone\", \"to\": \"%s.in\"}",
                      node->id);
        return;
    }
    findings_at(findings, "dsl.missing-wire", node->path, "no wire brings rows %s \"%s\"",
                is_input ? "to" : "from", node->id);
    findings_hint(findings, "Add to \"edges\": {\"from\": \"%s.rows\", \"to\": \"%s.in\"}",
                  is_input ? "NODE" : node->id, is_input ? node->id : "NODE");
}

void plan_wire(Plan *plan, const json_t *edges, Findings *findings) {
    bool has_input[PLAN_MAX_NODES] = {false}, has_output[PLAN_MAX_NODES] = {false};
    size_t other_count = 0;
    plan->edges = ARENA_NEW(findings->arena, Edge, json_array_size(edges));
    for (size_t i = 0; i < json_array_size(edges); i++) {
        const char *path = arena_printf(findings->arena, "/edges/%zu", i);
        End from = read_end(plan, json_array_get(edges, i), path, "from", findings);
        End to = read_end(plan, json_array_get(edges, i), path, "to", findings);
        /* A schedule needs no wire, and one to a reader says nothing new. */
        bool is_action = to.node != NULL && has_role(to.node, ROLE_ACTION);
        if (is_action || (from.node && to.node && has_role(from.node, ROLE_SCHEDULE) &&
                          node_is_start(to.node))) {
            has_input[to.node - plan->nodes] = true;
            other_count++;
            if (is_action)
                add_cue(plan, &from, &to, findings);
            continue;
        }
        bool has_rows =
            (from.port && text_equal(from.port, "rows")) || (to.port && text_equal(to.port, "in"));
        if (from.node != NULL && has_rows)
            has_output[from.node - plan->nodes] = true;
        if (to.node != NULL && has_rows)
            has_input[to.node - plan->nodes] = true;
        add_edge(plan, &from, &to, path, findings);
    }
    for (const Edge *edge = plan->edges; edge < plan->edges + plan->edge_count; edge++) {
        has_output[edge->from] |= edge->to_column == NULL;
        has_input[edge->to] |= edge->to_column == NULL;
    }
    for (size_t i = 0; i < plan->node_count; i++) {
        const Node *node = &plan->nodes[i];
        if (is_unknown(node) || node->id[0] == '\0' || find_node(plan, node->id) != node)
            continue;
        if (!has_input[i] && (node_takes_rows(node) || has_role(node, ROLE_ACTION)))
            report_loose_end(node, true, findings);
        if (!has_output[i] && node_gives_rows(node))
            report_loose_end(node, false, findings);
    }
    for (const Node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
        if (!has_role(node, ROLE_SCHEDULE) || plan_node(plan, ROLE_READER) != NULL)
            continue;
        findings_at(findings, "dsl.composition", node->path, "\"%s\" has nothing to run", node->id);
        findings_hint(
            findings,
            "It runs a QuerySource or a CsvSource. A trigger runs when its table changes.");
        if (plan_node(plan, ROLE_TRIGGER) != NULL)
            findings->items[findings->count - 1].severity = FINDING_WARNING;
    }
    size_t known = findings->count;
    check_paths(plan, findings);
    bool is_whole =
        findings->count == known && plan->edge_count + other_count == json_array_size(edges);
    for (size_t i = 0; is_whole && i < plan->node_count; i++)
        if (has_role(&plan->nodes[i], ROLE_TABLE) && has_input[i])
            check_column_wires(plan, i, findings);
}
