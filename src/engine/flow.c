#include <strings.h>

#include "base/text.h"
#include "engine/pass.h"

void flow_clear(Flow *flow) {
    for (size_t i = 0; i < flow->outlet_count; i++)
        table_sink_close(flow->outlets[i].sink);
    arena_free(&flow->arena);
    *flow = (Flow){0};
}

/* own is a sink of this track. */
static bool is_same_table(Pass *pass, const Node *own, const Node *other, bool *is_same,
                          Error *err) {
    Arena *arena = &pass->arena;
    DbKind kind = pass->writer->kind;
    const char *names[] = {config_text(&own->config, "table"),
                           config_text(&other->config, "table")};
    *is_same =
        text_equal(own->address.identity, other->address.identity) &&
        (kind == DB_SQLITE ? strcasecmp : strcmp)(catalog_bare_name(arena, kind, names[0]),
                                                  catalog_bare_name(arena, kind, names[1])) == 0;
    if (!*is_same || kind == DB_SQLITE || text_equal(names[0], names[1]))
        return true;
    TableFacts facts[2];
    if (!catalog_describe(pass->writer, arena, names[0], &facts[0], err) ||
        !catalog_describe(pass->writer, arena, names[1], &facts[1], err))
        return false;
    *is_same = text_equal(facts[0].sql_name, facts[1].sql_name);
    return true;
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
    bool is_source, is_same;
    for (size_t i = 0; i < sinks->count; i++) {
        if (!is_same_table(pass, stage->node, sinks->stages[i]->node, &is_same, err))
            return false;
        if (is_same)
            ARENA_PUSH(&flow->arena, inputs, input_count, input_of(pipeline, sinks->stages[i]));
    }
    /* One path's sweep may remove a key that another has too, so they are copied together. */
    for (size_t i = 0; i < flow->graph.count; i++) {
        const Stage *other = flow->graph.stages[i];
        is_same = false;
        if (stage_is_sink(other) && !is_same_table(pass, stage->node, other->node, &is_same, err))
            return false;
        recipes += is_same ? other->recipe : 0;
    }
    if (!feeds_itself(pass, stage->node, &is_source, err))
        return false;
    TableSinkSpec spec = {stage->node,
                          stage->table,
                          stage->key_is_sources,
                          is_source ? &flow->feed.table : NULL,
                          is_source,
                          false,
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
    Formulas *formulas;
    if (!graph_load_formulas(pass->home, &flow->arena, track->plan, &formulas, &flow->formulas_hash,
                             err))
        return false;
    pass->formulas_hash = flow->formulas_hash;
    GraphSetup setup = {track->plan, formulas, track_nodes(&pass->arena, track), true, &findings};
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
    flow->is_built = true;
    return pass_commit_without_cursor(pass, err);
}

bool flow_check(Pass *pass, bool lock, Error *err) {
    for (size_t i = 0; i < pass->flow->outlet_count; i++)
        if (!table_sink_check(pass->flow->outlets[i].sink, lock, err))
            return false;
    return true;
}
