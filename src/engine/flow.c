#include "base/text.h"

#include "engine/pass.h"
#include <strings.h>

void flow_clear(Flow *flow) {
    for (size_t i = 0; i < flow->outlet_count; i++)
        table_sink_close(flow->outlets[i].sink);
    arena_free(&flow->arena);
    *flow = (Flow){0};
}

static bool is_same_table(const Track *track, Arena *arena, const Node *a, const Node *b) {
    const char *identity = track_address_of(track->store, a)->identity;
    DbKind kind = db_kind_of(identity);
    const char *one = catalog_sql_name(arena, kind, config_text(&a->config, "table"));
    const char *other = catalog_sql_name(arena, kind, config_text(&b->config, "table"));
    return text_equal(identity, track_address_of(track->store, b)->identity) &&
           (kind == DB_SQLITE ? strcasecmp(one, other) : strcmp(one, other)) == 0;
}

static int64_t input_of(const char *pipeline, const Stage *stage) {
    return (int64_t)hash64(slice_of(pipeline), stage->path);
}

/* Every path of the plan, of whichever trigger. */
static Graph all_sinks(Pass *pass) {
    const Plan *plan = pass->track->plan;
    Findings ignored = {.arena = &pass->arena};
    Graph sinks = {0};
    for (size_t i = 0; i < plan->node_count; i++) {
        if (plan->nodes[i].driver->role != ROLE_TRIGGER)
            continue;
        Graph graph = graph_build(&(GraphSetup){plan, .findings = &ignored}, &plan->nodes[i], NULL);
        for (size_t j = 0; j < graph.count; j++)
            if (stage_is_sink(graph.stages[j]))
                ARENA_PUSH(&pass->arena, sinks.stages, sinks.count, graph.stages[j]);
    }
    return sinks;
}

static bool feeds_itself(Pass *pass, const Node *sink, bool *answer, Error *err) {
    const char *stamp = "";
    bool asked =
        !text_equal(pass->track->from->identity, pass->track->to->identity) ||
        catalog_stamp(pass->writer, &pass->arena, config_text(&sink->config, "table"), &stamp, err);
    *answer = text_equal(stamp, pass->flow->stamp);
    return asked;
}

static bool open_outlet(Pass *pass, const Stage *stage, const Graph *sinks, Error *err) {
    Flow *flow = pass->flow;
    const Track *track = pass->track;
    const char *pipeline = track_writer_name(&flow->arena, track->store, track->plan->name);
    int64_t *inputs = NULL;
    size_t input_count = 0;
    uint64_t recipes = 0;
    bool is_source;
    for (size_t i = 0; i < sinks->count; i++)
        if (is_same_table(track, &pass->arena, sinks->stages[i]->node, stage->node))
            ARENA_PUSH(&flow->arena, inputs, input_count, input_of(pipeline, sinks->stages[i]));
    /* One path's sweep may remove a key that another has too, so they are copied together. */
    for (size_t i = 0; i < flow->graph.count; i++)
        if (stage_is_sink(flow->graph.stages[i]) &&
            is_same_table(track, &pass->arena, flow->graph.stages[i]->node, stage->node))
            recipes += flow->graph.stages[i]->recipe;
    if (!feeds_itself(pass, stage->node, &is_source, err))
        return false;
    TableSinkSpec spec = {stage->node,
                          stage->table,
                          stage->key_is_sources,
                          !is_source,
                          track_is_local(track),
                          pipeline,
                          input_of(pipeline, stage),
                          inputs,
                          input_count};
    TableSink *sink = table_sink_open(pass->writer, &spec, err);
    if (sink == NULL)
        return error_wrap(err, "node \"%s\"", stage->node->id);
    Outlet outlet = {stage, sink, (int64_t)(recipes + table_sink_facts(sink)->basis)};
    ARENA_PUSH(&flow->arena, flow->outlets, flow->outlet_count, outlet);
    return true;
}

/* A formula that is missing explains a column that is, so its warning is kept either way. */
static bool compile(Pass *pass, Error *err) {
    Flow *flow = pass->flow;
    const Track *track = pass->track;
    Findings findings = {.arena = &flow->arena};
    GraphSetup setup = {track->plan, pass->formulas, track_nodes(&pass->arena, track), true,
                        &findings};
    flow->graph = graph_build(&setup, track->trigger, &flow->feed.table);
    pass->has_built = true;
    pass->standing.count = 0;
    bool is_fit = true;
    for (const Finding *item = findings.items; item < findings.items + findings.count; item++) {
        if (item->severity != FINDING_PROBLEM) {
            findings_add(&pass->standing, FINDING_WARNING, "%s", item->message);
            findings_hint(&pass->standing, "%s", item->hint);
        } else if (is_fit) {
            error_set(err, ERR_CONFIG, "%s", item->message);
            is_fit = error_hint(err, "%s", item->hint);
        }
    }
    return is_fit;
}

bool flow_build(Pass *pass, Error *err) {
    Flow *flow = pass->flow;
    if (!compile(pass, err) || !pass_begin(pass, err))
        return false;
    Graph sinks = all_sinks(pass);
    for (size_t i = 0; i < flow->graph.count; i++)
        if (stage_is_sink(flow->graph.stages[i]) &&
            !open_outlet(pass, flow->graph.stages[i], &sinks, err))
            return false;
    flow->formulas_hash = pass->formulas_hash;
    flow->is_built = true;
    return pass_commit_without_cursor(pass, err);
}

bool flow_check(Pass *pass, bool lock, Error *err) {
    for (size_t i = 0; i < pass->flow->outlet_count; i++)
        if (!table_sink_check(pass->flow->outlets[i].sink, lock, err))
            return false;
    return true;
}
