#include "engine/leg.h"

#include "base/json.h"
#include "base/text.h"
#include "engine/steps.h"
#include "operator/join/join.h"
#include "plan/source.h"
#include "plan/workspace.h"

#define EACH_EDGE(plan, edge)                                                                      \
    for (const Edge *(edge) = (plan)->edges; (edge) < (plan)->edges + (plan)->edge_count; (edge)++)

const char *node_title(const Node *node) {
    return node->driver->role == ROLE_SOURCE && node->use != NULL ? field_text(node->use, "name")
                                                                  : node->id;
}

const char *node_type(const Node *node) {
    static const char *const SPELLINGS[][2] = {{"LuaTransform", "lua"},
                                               {"OnValueChange", "on_value_change"},
                                               {"BucketChecks", "bucket_checks"}};
    for (size_t i = 0; i < COUNT_OF(SPELLINGS); i++)
        if (text_equal(node->driver->name, SPELLINGS[i][0]))
            return SPELLINGS[i][1];
    return node->driver->role == ROLE_SOURCE ? "source"
           : node_is_output(node)            ? (node->use ? field_text(node->use, "kind") : "sync")
                                             : node->driver->name;
}

bool node_is_view(const Node *node) {
    return node->driver == &view_output;
}

bool node_appends(const Node *node) {
    return text_equal(field_text(node->use, "write_mode"), "append");
}

bool node_spreads(const Node *step) {
    return text_equal(step->driver->name, "LuaTransform") ||
           text_equal(step->driver->name, "unwind");
}

const Naming *node_naming(Arena *arena, const Node *output, const char *src) {
    const json_t *rename = json_object_get(output->use, "rename");
    if (output->use == NULL)
        return NULL;
    const char *prefix = json_string_value(json_object_get(output->config.values, "prefix"));
    Naming *naming = ARENA_NEW(arena, Naming, 1);
    *naming =
        (Naming){node_is_view(output)
                     ? field_text(output->use, "collection")
                     : json_string_value(json_object_get(json_object_get(rename, "map"), src)),
                 field_text(rename, "case"),
                 arena_printf(arena, "%s%s", field_text(rename, "prefix"), prefix ? prefix : ""),
                 field_text(rename, "suffix")};
    return naming;
}

static bool is_tree(const Node *node) {
    return node->driver == &step_nest.base || node->driver == &step_join.base;
}

static bool is_gate(const Node *node) {
    return node->driver->role == ROLE_OPERATOR && operator_driver_of(node)->is_gate;
}

static bool ends_ways(const Node *node) {
    return node_is_output(node) || is_tree(node) || is_gate(node) ||
           node->driver == &step_merge.base;
}

static void follow(Arena *arena, const Plan *plan, Leg *leg, const Node *from, Way way) {
    EACH_EDGE(plan, edge) {
        if (&plan->nodes[edge->from] != from)
            continue;
        leg->is_tangled |= leg->way_count == PLAN_MAX_STAGES || way.step_count == PLAN_MAX_NODES;
        if (leg->is_tangled)
            return;
        Way next = {way.first ? way.first : edge, edge, .end = &plan->nodes[edge->to]};
        for (size_t i = 0; i < way.step_count; i++)
            ARENA_PUSH(arena, next.steps, next.step_count, way.steps[i]);
        next.edges = ARENA_NEW(arena, const Edge *, way.step_count + 1);
        for (size_t i = 0; i <= way.step_count; i++)
            next.edges[i] = i < way.step_count ? way.edges[i] : edge;
        if (ends_ways(next.end)) {
            ARENA_PUSH(arena, leg->ways, leg->way_count, next);
            continue;
        }
        ARENA_PUSH(arena, next.steps, next.step_count, next.end);
        follow(arena, plan, leg, next.end, next);
    }
}

/* The leg's nodes share its batches, so the strictest limits hold. */
static void note_batch(Leg *leg, const Node *node) {
    size_t most = field_count(node->use, "max_records");
    int64_t wait_ms = field_int(node->use, "max_wait_ms");
    if (most == 0)
        return;
    leg->max_wait_ms =
        leg->max_records == 0 || wait_ms < leg->max_wait_ms ? wait_ms : leg->max_wait_ms;
    leg->max_records = leg->max_records == 0 || most < leg->max_records ? most : leg->max_records;
}

static Leg leg_of(Arena *arena, const Plan *plan, const Node *head) {
    Leg leg = {head, head->id, .is_pool = head->driver->role != ROLE_SOURCE,
               .has_no_tail = field_is(head->use, "has_no_tail"),
               .skips_copy = field_is(head->use, "skips_copy")};
    leg.is_of_events = is_gate(head) || (node_is_output(head) && node_appends(head));
    leg.is_bounded = leg.is_pool || leg.has_no_tail;
    if (leg.has_no_tail || leg.is_of_events)
        leg.name = arena_printf(arena, "%s (%s)", head->id, leg.is_pool ? "events" : "copy");
    if (node_is_output(head))
        ARENA_PUSH(arena, leg.ways, leg.way_count,
                   ((Way){.end = head, .edges = ARENA_NEW(arena, const Edge *, 1)}));
    follow(arena, plan, &leg, head, (Way){0});
    if (head->driver == &step_join.base) {
        for (Way *way = leg.ways; way < leg.ways + leg.way_count; way++) {
            const Node **steps = ARENA_NEW(arena, const Node *, way->step_count + 1);
            const Edge **edges = ARENA_NEW(arena, const Edge *, way->step_count + 2);
            for (size_t i = 0; i <= way->step_count; i++) {
                steps[i] = i == 0 ? head : way->steps[i - 1];
                edges[i + 1] = way->edges[i];
            }
            way->steps = steps;
            way->edges = edges;
            way->step_count++;
        }
    }
    note_batch(&leg, head);
    for (const Way *way = leg.ways; way < leg.ways + leg.way_count; way++)
        for (size_t i = 0; i <= way->step_count; i++)
            note_batch(&leg, i < way->step_count ? way->steps[i] : way->end);
    return leg;
}

bool leg_has_slot(const Leg *leg) {
    return !leg->is_pool && !leg->has_no_tail && source_driver_of(leg->head)->release != NULL;
}

bool leg_feeds(const Leg *leg, const Leg *other) {
    for (size_t i = 0; leg != other && i < leg->way_count; i++)
        if (leg->ways[i].end == other->head)
            return true;
    return false;
}

static void list_after_inputs(Arena *arena, const Plan *plan, size_t node, bool *is_seen,
                              Leg **legs, size_t *count) {
    if (is_seen[node])
        return;
    is_seen[node] = true;
    EACH_EDGE(plan, edge)
        if (edge->to == node)
            list_after_inputs(arena, plan, edge->from, is_seen, legs, count);
    const Node *head = &plan->nodes[node];
    if (head->driver->role != ROLE_SOURCE && (!ends_ways(head) || plan_is_plain(plan)))
        return;
    ARENA_PUSH(arena, *legs, *count, leg_of(arena, plan, head));
    Leg *leg = &(*legs)[*count - 1];
    for (const Leg *earlier = *legs; earlier < leg; earlier++) {
        leg->is_bounded &= earlier->is_bounded || !leg_feeds(earlier, leg);
        leg->skips_copy |= earlier->skips_copy && leg_feeds(earlier, leg);
    }
    *count -= leg->way_count == 0;
}

Leg *legs_of(Arena *arena, const Plan *plan, size_t *count) {
    bool is_seen[PLAN_MAX_NODES] = {false};
    Leg *legs = NULL;
    *count = 0;
    for (size_t i = 0; i < plan->node_count; i++)
        if (node_is_output(&plan->nodes[i]))
            list_after_inputs(arena, plan, i, is_seen, &legs, count);
    return legs;
}

static bool source_selects(const Node *source, const char *src, const char *schema,
                           const char *name) {
    const json_t *tables = json_object_get(source->use, "tables");
    size_t i;
    json_t *table;
    json_array_foreach(tables, i, table)
        if (workspace_selects(field_text(table, "name"), src, schema, name))
            return true;
    return tables == NULL;
}

bool edge_names_table(const Edge *edge) {
    return edge->tables != NULL && !workspace_is_pattern(edge->tables);
}

bool way_takes(const Plan *plan, const Leg *leg, const Way *way, const char *src,
               const char *schema, const char *name) {
    if (leg->is_pool)
        return true;
    if (!source_selects(leg->head, src, schema, name))
        return false;
    if (way->first->tables != NULL)
        return workspace_selects(way->first->tables, src, schema, name);
    /* A mirror's plain edge has the tables that no other names. */
    for (size_t i = 0; !plan->is_workspace && i < plan->edge_count; i++)
        if (plan->edges[i].tables != NULL &&
            workspace_selects(plan->edges[i].tables, src, schema, name))
            return false;
    return true;
}

size_t way_thread_count(const Way *way) {
    enum { MOST_THREADS = 16 };
    size_t count = 1;
    for (size_t i = 0; i < way->step_count; i++)
        if (field_count(way->steps[i]->use, "parallelism") > count)
            count = field_count(way->steps[i]->use, "parallelism");
    return count < MOST_THREADS ? count : MOST_THREADS;
}

bool way_passes(const Way *way, const char *step_type) {
    for (size_t i = 0; i < way->step_count; i++)
        if (text_equal(way->steps[i]->driver->name, step_type))
            return true;
    return false;
}

typedef struct {
    Arena arena;
    const Plan *plan;
    const Node *output;
    const char *name; /* there */
    bool is_seen[PLAN_MAX_NODES];
    json_t *found; /* a set of the tables that get that name */
} Census;

static const char *name_in_output(Census *census, const char *src) {
    return naming_apply(&census->arena, node_naming(&census->arena, census->output, src), src);
}

static void count_table(Census *census, const Node *source, const char *selector) {
    if (!workspace_is_pattern(selector) &&
        text_equal(name_in_output(census, selector), census->name))
        json_object_set_new(census->found,
                            arena_printf(&census->arena, "%s %s", source->id, selector),
                            json_true());
}

/* Only tables that the definition names can be known beforehand. */
static void count_tables(Census *census, const Node *node) {
    const Plan *plan = census->plan;
    size_t i;
    if (census->is_seen[node - plan->nodes])
        return;
    census->is_seen[node - plan->nodes] = true;
    const char *root = field_text(json_object_get(node->config.values, "root"), "from");
    EACH_EDGE(plan, edge) {
        const Node *from = &plan->nodes[edge->from];
        json_t *table;
        if (&plan->nodes[edge->to] != node ||
            (edge->alias != NULL && !text_equal(edge->alias, root)))
            continue;
        if (from->driver->role != ROLE_SOURCE)
            count_tables(census, from);
        else if (edge_names_table(edge))
            count_table(census, from, edge->tables);
        else
            json_array_foreach(json_object_get(from->use, "tables"), i, table)
                if (edge->tables == NULL ||
                    workspace_pattern_matches(edge->tables, field_text(table, "name")))
                    count_table(census, from, field_text(table, "name"));
    }
}

bool way_merges(const Plan *plan, const Way *way, const char *src) {
    if (way->first == NULL || way->end->driver == &step_merge.base)
        return way->first != NULL;
    if (!node_is_output(way->end) || !way_passes(way, step_union.base.name))
        return false;
    if (node_is_view(way->end))
        return true;
    Census census = {.plan = plan, .output = way->end, .found = json_object()};
    census.name = name_in_output(&census, src);
    count_tables(&census, way->end);
    bool merges = json_object_size(census.found) > 1;
    json_decref(census.found);
    arena_free(&census.arena);
    return merges;
}
