#include <inttypes.h>
#include <strings.h>

#include "base/text.h"
#include "engine/blueprint/pass.h"
#include "store/outbox.h"

static void close_outlets(Flow *flow) {
    for (size_t i = 0; i < flow->outlet_count; i++)
        if (flow->outlets[i].sink != NULL)
            table_sink_close(flow->outlets[i].sink);
    flow->outlets = NULL;
    flow->outlet_count = 0;
}

void flow_clear(Flow *flow) {
    close_outlets(flow);
    graph_close(&flow->graph);
    json_decref(flow->lessons);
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
        if (!node_is_start(&plan->nodes[i]))
            continue;
        Graph graph = graph_build(&(GraphSetup){plan, .findings = &ignored}, &plan->nodes[i], NULL);
        for (size_t j = 0; j < graph.count; j++)
            if (stage_is_sink(graph.stages[j]))
                ARENA_PUSH(&pass->arena, sinks.stages, sinks.count, graph.stages[j]);
    }
    return sinks;
}

bool flow_watches(Pass *pass, const Node *node, bool *answer, Error *err) {
    const char *stamp = "";
    bool may = pass->flow->stamp != NULL &&
               text_equal(pass->track->from->identity, pass->track->to->identity);
    bool asked = !may || catalog_stamp(pass->writer, &pass->arena,
                                       config_text(&node->config, "table"), &stamp, err);
    *answer = may && text_equal(stamp, pass->flow->stamp);
    return asked;
}

/* 0 if there is no gate on the way, and the stage has an output or is a sink. */
static uint64_t identities_of(const Stage *stage) {
    uint64_t sum = 0;
    for (; stage != NULL; stage = stage->parent)
        if (stage_operator(stage) != NULL && stage_operator(stage)->identity != NULL)
            sum += stage_operator(stage)->identity(stage->state);
    return sum;
}

static bool open_sink(Pass *pass, const Stage *stage, const Graph *sinks, Outlet *outlet,
                      Error *err) {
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
    if (!flow_watches(pass, stage->node, &is_source, err))
        return false;
    bool is_read = track_role(track) == ROLE_READER, is_gated = outlet->appends;
    bool replaces = is_read && reader_driver_of(track->head)->is_complete && !is_gated &&
                    config_text(&stage->node->config, "mode")[0] == '\0';
    TableSinkSpec spec = {stage->node,
                          stage->table,
                          stage->key_is_sources,
                          is_source ? flow->table : NULL,
                          is_source || is_gated || (is_read && !replaces),
                          replaces,
                          track_is_local(track),
                          pipeline,
                          input_of(pipeline, stage),
                          inputs,
                          input_count};
    outlet->sink = table_sink_open(pass->writer, &spec, err);
    if (outlet->sink == NULL)
        return false;
    const TableSinkFacts *facts = table_sink_facts(outlet->sink);
    outlet->claim = arena_printf(&flow->arena, "%s%s", facts->claim, is_gated ? outlet->claim : "");
    outlet->basis = (int64_t)(recipes + facts->basis);
    outlet->appends |= facts->appends;
    return true;
}

static uint64_t lessons_hash(const Pass *pass) {
    return hash64(slice_of(pass->errand.subscription.lessons), 0);
}

bool flow_is_current(const Pass *pass) {
    return pass->flow->formulas_hash == pass->formulas_hash &&
           pass->flow->lessons_hash == lessons_hash(pass);
}

/* A formula that is missing explains a column that is, so its warning is kept either way. */
bool flow_compile(Pass *pass, Error *err) {
    Flow *flow = pass->flow;
    const Track *track = pass->track;
    Findings findings = {.arena = &flow->arena};
    pass->standing.count = 0;
    Formulas *formulas;
    if (!graph_load_formulas(pass->home, &flow->arena, track->plan, &formulas, &flow->formulas_hash,
                             err))
        return false;
    pass->formulas_hash = flow->formulas_hash;
    flow->lessons_hash = lessons_hash(pass);
    json_decref(flow->lessons);
    flow->lessons = json_loads(pass->errand.subscription.lessons, 0, NULL);
    flow->lessons = flow->lessons ? flow->lessons : json_object();
    GraphSetup setup = {track->plan, formulas,  track_nodes(&pass->arena, track),
                        true,        &findings, flow->lessons};
    flow->graph = graph_build(&setup, track->head, flow->table);
    pass->has_built = true;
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

static bool inspect(Pass *pass, const Outlet *outlet, Findings *warnings, Error *err) {
    const OperatorDriver *driver = stage_operator(outlet->stage);
    return driver->inspect == NULL ||
           driver->inspect(outlet->stage->state,
                           &(Turn){&pass->arena, pass->links->stop, .books = &pass->books},
                           warnings, err);
}

bool flow_open(Pass *pass, Error *err) {
    Flow *flow = pass->flow;
    close_outlets(flow);
    Graph sinks = all_sinks(pass);
    flow->has_cues = cues_exist(pass);
    if (!cues_empty_source(pass, &flow->empties_source, err))
        return false;
    for (size_t i = 0; i < flow->graph.count; i++) {
        const Stage *stage = flow->graph.stages[i];
        if (!node_is_end(stage->node))
            continue;
        uint64_t identities = identities_of(stage);
        Outlet outlet = {stage, .claim = arena_printf(&flow->arena, "%016" PRIx64, identities),
                         .appends = identities != 0,
                         .sweeps = stage_is_sink(stage) && !flow->empties_source};
        if (!(stage_is_sink(stage) ? open_sink(pass, stage, &sinks, &outlet, err)
                                   : inspect(pass, &outlet, &pass->standing, err)))
            return error_wrap(err, "node \"%s\"", stage->node->id);
        ARENA_PUSH(&flow->arena, flow->outlets, flow->outlet_count, outlet);
    }
    flow->is_built = true;
    return true;
}

bool flow_check(Pass *pass, bool lock, Error *err) {
    const Flow *flow = pass->flow;
    for (const Outlet *outlet = flow->outlets; outlet < flow->outlets + flow->outlet_count;
         outlet++)
        if (!(outlet->sink ? table_sink_check(outlet->sink, lock, err)
                           : inspect(pass, outlet, NULL, err)))
            return false;
    return true;
}

bool flow_check_outboxes(Pass *pass, Error *err) {
    enum { MAX_WAITING = 100000 };
    const Graph *graph = &pass->flow->graph;
    const char *name = pass->track->plan->name;
    for (size_t i = 0; i < graph->count; i++) {
        const Node *node = graph->stages[i]->node;
        int64_t count;
        if (node->driver->role != ROLE_HOOK)
            continue;
        Outbox outbox = outbox_of(&pass->arena, pass->home, name, node->id);
        if (!outbox_count(&outbox, &pass->arena, &count, err))
            return false;
        if (count > MAX_WAITING)
            return error_set(err, ERR_TRANSIENT,
                             "waiting until \"%s\" has fewer than %d messages to send", node->id,
                             MAX_WAITING);
    }
    return true;
}
