#include "engine/graph.h"

#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"
#include "engine/vet.h"

static const Table UNKNOWN_TABLE = {.label = "", .is_partial = true};

static uint64_t hash_settings(const Node *node, uint64_t seed) {
    char *text = json_dumps(node->config.values, JSON_COMPACT | JSON_SORT_KEYS);
    seed = hash64(slice_of(text ? text : ""), hash64(slice_of(node->driver->name), seed));
    free(text);
    return seed;
}

static const char *lesson_name(Arena *arena, const Stage *stage) {
    return arena_printf(arena, "%016" PRIx64, stage->settings);
}

static Stage *open_stage(const GraphSetup *setup, const Node *node, const Stage *parent) {
    Arena *arena = setup->findings->arena;
    Stage *stage = ARENA_NEW(arena, Stage, 1);
    *stage = (Stage){node, parent, .table = &UNKNOWN_TABLE,
                     .path = hash64(slice_of(node->id), parent->path),
                     .settings = hash_settings(node, parent->settings)};
    stage->recipe = stage->settings;
    size_t place = (size_t)(node - setup->plan->nodes);
    const char *name = lesson_name(arena, stage);
    if (setup->lessons != NULL && json_object_get(setup->lessons, name) == NULL)
        json_object_set_new(setup->lessons, name, json_object());
    stage->lesson = json_object_get(setup->lessons, name);
    Setup own = {arena,
                 node,
                 setup->formulas ? &setup->formulas[place] : NULL,
                 setup->findings,
                 setup->is_running,
                 stage->lesson,
                 setup->wishes ? &setup->wishes[place] : ARENA_NEW(arena, Wishes, 1),
                 setup->keeps_before};
    if (!node->is_broken && stage_is_sink(stage))
        projection_open(&own, setup->plan, stage);
    else if (!node->is_broken)
        stage->table = operator_driver_of(node)->open(&own, parent->table, &stage->state);
    if (stage->state != NULL && !stage_is_sink(stage))
        stage->close = operator_driver_of(node)->close;
    return stage;
}

static void grow(const GraphSetup *setup, Graph *graph, Stage *stage) {
    const Plan *plan = setup->plan;
    stage->index = graph->count;
    ARENA_PUSH(setup->findings->arena, graph->stages, graph->count, stage);
    for (size_t i = 0; i < plan->edge_count && !node_is_end(stage->node); i++) {
        const Edge *edge = &plan->edges[i];
        const Node *next = &plan->nodes[edge->to];
        if (&plan->nodes[edge->from] == stage->node && edge->to_column == NULL &&
            !edge->closes_cycle && node_takes_rows(next) &&
            (setup->wanted == NULL || setup->wanted[edge->to])) {
            Stage *child = open_stage(setup, next, stage);
            child->edge = i;
            grow(setup, graph, child);
        }
    }
}

static const Table *first_table(Arena *arena, const Node *start, const Table *given) {
    Table *table = ARENA_NEW(arena, Table, 1);
    *table = *given;
    table->is_answer = start->driver->role == ROLE_READER;
    if (given->src == NULL) /* a route's key may be one that the workspace names */
        table->has_source_key = given->key_count > 0 || (given->is_partial && !table->is_answer);
    table->columns = ARENA_NEW(arena, Column, given->column_count);
    for (size_t i = 0; i < given->column_count; i++) {
        table->columns[i] = given->columns[i];
        table->columns[i].born_as = given->columns[i].name;
    }
    return table;
}

Graph graph_build(const GraphSetup *setup, const Node *start, const Table *table) {
    Arena *arena = setup->findings->arena;
    GraphSetup own = *setup;
    Error err;
    if (table != NULL && !vet_types(start, table, &err)) {
        findings_at(setup->findings, "dsl.illegal-value", start->path, "%s", err.message);
        findings_hint(setup->findings, "%s", err.hint);
    }
    table = first_table(arena, start, table ? table : &UNKNOWN_TABLE);
    own.wishes = ARENA_NEW(arena, Wishes, setup->plan->node_count);
    for (size_t known = setup->findings->count, granted = 0;;) {
        Graph graph = {0};
        Stage *root = ARENA_NEW(arena, Stage, 1);
        *root = (Stage){start, .table = table, .path = hash64(slice_of(start->id), 0)};
        grow(&own, &graph, root);
        size_t wished = 0;
        for (size_t i = 0; i < setup->plan->node_count; i++)
            wished += own.wishes[i].count;
        if (wished == granted)
            return graph;
        granted = wished;
        setup->findings->count = known;
    }
}

void graph_close(const Graph *graph) {
    for (size_t i = 0; i < graph->count; i++)
        if (graph->stages[i]->close != NULL)
            graph->stages[i]->close(graph->stages[i]->state);
}

json_t *graph_lessons(const Graph *graph) {
    Arena arena = {0};
    json_t *lessons = json_object();
    for (size_t i = 0; i < graph->count; i++)
        if (json_object_size(graph->stages[i]->lesson) > 0)
            json_object_set(lessons, lesson_name(&arena, graph->stages[i]),
                            graph->stages[i]->lesson);
    arena_free(&arena);
    return lessons;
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
        if (!node_is_start(&plan->nodes[i]))
            continue;
        Graph graph = graph_build(setup, &plan->nodes[i], tables ? tables[i] : NULL);
        for (size_t j = 0; j < graph.count; j++)
            is_reached[graph.stages[j]->node - plan->nodes] = true;
    }
    for (size_t i = 0; i < plan->node_count; i++) {
        Role role = plan->nodes[i].driver->role;
        if (!is_reached[i] && node_takes_rows(&plan->nodes[i]))
            open_stage(setup, &plan->nodes[i], &(Stage){.table = &UNKNOWN_TABLE});
        else if (role == ROLE_TABLE)
            insist_on_columns(setup, &plan->nodes[i]);
    }
}

bool graph_run(const Graph *graph, const bool *needed, const Turn *turn, View *views, Error *err) {
    for (size_t i = 1; i < graph->count; i++) {
        const Stage *stage = graph->stages[i];
        if (needed != NULL && !needed[i])
            continue;
        views[i] = views[stage->parent->index];
        if (!(stage_is_sink(stage)
                  ? projection_apply(stage, turn->arena, views, err)
                  : operator_driver_of(stage->node)->apply(stage->state, turn, &views[i], err)))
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
        if (!node_takes_rows(node) || node->driver->role == ROLE_TABLE || node->is_broken ||
            operator_driver_of(node)->formulas == FORMULAS_NONE)
            continue;
        if (!formulas_load(db, arena, operator_driver_of(node)->formulas,
                           config_text(&node->config, "table"), &(*formulas)[i], err))
            return false;
        *hash = formulas_hash(&(*formulas)[i], *hash);
    }
    return true;
}
