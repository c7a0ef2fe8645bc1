#include "engine/graph.h"

#include "base/json.h"
#include "base/text.h"

static const Table UNKNOWN_TABLE = {.label = "", .is_partial = true};

static uint64_t hash_settings(const Node *node, uint64_t seed) {
    char *text = json_dumps(node->config.values, JSON_COMPACT | JSON_SORT_KEYS);
    seed = hash64(slice_of(text ? text : ""), hash64(slice_of(node->driver->name), seed));
    free(text);
    return seed;
}

static Stage *open_stage(const GraphSetup *setup, const Node *node, const Stage *parent) {
    Arena *arena = setup->findings->arena;
    Stage *stage = ARENA_NEW(arena, Stage, 1);
    *stage = (Stage){node, parent, .table = &UNKNOWN_TABLE,
                     .path = hash64(slice_of(node->id), parent->path),
                     .recipe = hash_settings(node, parent->recipe)};
    Setup own = {arena, node, setup->formulas ? &setup->formulas[node - setup->plan->nodes] : NULL,
                 setup->findings, setup->is_running};
    if (!node->is_broken && stage_is_sink(stage))
        projection_open(&own, setup->plan, stage);
    else if (!node->is_broken)
        stage->table = operator_driver_of(node)->open(&own, parent->table, &stage->state);
    return stage;
}

static void grow(const GraphSetup *setup, Graph *graph, Stage *stage) {
    const Plan *plan = setup->plan;
    stage->index = graph->count;
    ARENA_PUSH(setup->findings->arena, graph->stages, graph->count, stage);
    for (size_t i = 0; i < plan->edge_count && !stage_is_sink(stage); i++) {
        const Edge *edge = &plan->edges[i];
        const Node *next = &plan->nodes[edge->to];
        if (&plan->nodes[edge->from] == stage->node && edge->to_column == NULL &&
            !edge->closes_cycle && next->driver->role != ROLE_TRIGGER &&
            (setup->wanted == NULL || setup->wanted[edge->to]))
            grow(setup, graph, open_stage(setup, next, stage));
    }
}

Graph graph_build(const GraphSetup *setup, const Node *trigger, const Table *table) {
    Graph graph = {0};
    Stage *root = ARENA_NEW(setup->findings->arena, Stage, 1);
    *root = (Stage){trigger, .table = table ? table : &UNKNOWN_TABLE,
                    .path = hash64(slice_of(trigger->id), 0)};
    grow(setup, &graph, root);
    return graph;
}

/* A column that one path lacks may come by another, but not if every path lacks it. */
static void insist_on_columns(const GraphSetup *setup, const Node *sink) {
    Findings *findings = setup->findings;
    size_t input_count = projection_count_inputs(setup->plan, sink);
    const char *place = arena_printf(findings->arena, "%s/config/columns/", sink->path);
    json_t *counts = json_object();
    for (Finding *item = findings->items; item < findings->items + findings->count; item++) {
        if (item->path == NULL || text_after(item->path, place) == NULL)
            continue;
        json_object_set_new(counts, item->path, json_integer(field_int(counts, item->path) + 1));
        if (field_count(counts, item->path) == input_count)
            item->severity = FINDING_PROBLEM;
    }
    json_decref(counts);
}

void graph_check(const GraphSetup *setup, const Table *const *tables) {
    const Plan *plan = setup->plan;
    bool is_reached[PLAN_MAX_NODES] = {false};
    for (size_t i = 0; i < plan->node_count && !plan->is_tangled; i++) {
        if (plan->nodes[i].driver->role != ROLE_TRIGGER)
            continue;
        Graph graph = graph_build(setup, &plan->nodes[i], tables ? tables[i] : NULL);
        for (size_t j = 0; j < graph.count; j++)
            is_reached[graph.stages[j]->node - plan->nodes] = true;
    }
    for (size_t i = 0; i < plan->node_count; i++) {
        Role role = plan->nodes[i].driver->role;
        if (!is_reached[i] && role != ROLE_TRIGGER)
            open_stage(setup, &plan->nodes[i], &(Stage){.table = &UNKNOWN_TABLE});
        else if (role == ROLE_TABLE)
            insist_on_columns(setup, &plan->nodes[i]);
    }
}

bool graph_run(const Graph *graph, const bool *needed, Arena *arena, View *views, Error *err) {
    for (size_t i = 1; i < graph->count; i++) {
        const Stage *stage = graph->stages[i];
        if (needed != NULL && !needed[i])
            continue;
        views[i] = views[stage->parent->index];
        if (!(stage_is_sink(stage) ? projection_apply(stage, arena, views, err)
                                   : operator_driver_of(stage->node)
                                         ->apply(stage->state, &(Turn){arena}, &views[i], err)))
            return error_wrap(err, "node \"%s\"", stage->node->id);
    }
    return true;
}

bool graph_load_formulas(Db *db, Arena *arena, const Plan *plan, Formulas **formulas,
                         uint64_t *hash, Error *err) {
    *formulas = ARENA_NEW(arena, Formulas, plan->node_count);
    *hash = 0;
    for (size_t i = 0; i < plan->node_count; i++) {
        const Node *node = &plan->nodes[i];
        if (node->driver->role != ROLE_OPERATOR || node->is_broken ||
            operator_driver_of(node)->formulas == FORMULAS_NONE)
            continue;
        if (!formulas_load(db, arena, config_text(&node->config, "table"), &(*formulas)[i], err))
            return false;
        *hash = formulas_hash(&(*formulas)[i], *hash);
    }
    return true;
}
