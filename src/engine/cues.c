/* The actions that follow a sink's events. They commit with the run, so each happens exactly once.
 */
#include "base/text.h"
#include "engine/pass.h"
#include "sink/empty/empty.h"

static bool reaches(const Plan *plan, const Node *start, const Node *sink) {
    bool marks[PLAN_MAX_NODES] = {false};
    marks[sink - plan->nodes] = true;
    plan_mark_upstream(plan, marks);
    return marks[start - plan->nodes];
}

/* A trigger's table is emptied by that trigger's runs alone, since they have read its rows. */
static bool is_ours(const Pass *pass, const Cue *cue) {
    const Plan *plan = pass->track->plan;
    const Node *head = pass->track->head;
    const char *table = config_text(&cue->action->config, "table");
    bool is_anothers = false;
    for (const Node *node = plan->nodes; node < plan->nodes + plan->node_count; node++)
        is_anothers |= node->driver->role == ROLE_TRIGGER && node->address.identity[0] == '\0' &&
                       text_equal(config_text(&node->config, "table"), table) &&
                       reaches(plan, node, cue->sink);
    return track_is_local(pass->track) && reaches(plan, head, cue->sink) &&
           (!is_anothers || text_equal(track_label(pass->track), table));
}

bool cues_exist(const Pass *pass) {
    const Plan *plan = pass->track->plan;
    for (size_t i = 0; i < plan->cue_count; i++)
        if (is_ours(pass, &plan->cues[i]))
            return true;
    return false;
}

bool cues_empty_source(Pass *pass, bool *answer, Error *err) {
    const Plan *plan = pass->track->plan;
    *answer = false;
    for (size_t i = 0; !*answer && i < plan->cue_count; i++)
        if (!flow_watches(pass, plan->cues[i].action, answer, err))
            return false;
    return true;
}

static bool is_written(Pass *pass, const Node *action, bool *answer, Error *err) {
    const Flow *flow = pass->flow;
    const char *stamp, *other;
    *answer = false;
    if (!catalog_stamp(pass->writer, &pass->arena, config_text(&action->config, "table"), &stamp,
                       err))
        return false;
    for (size_t i = 0; i < flow->outlet_count; i++) {
        if (flow->outlets[i].sink == NULL)
            continue;
        if (!catalog_stamp(pass->writer, &pass->arena,
                           config_text(&flow->outlets[i].stage->node->config, "table"), &other,
                           err))
            return false;
        *answer |= text_equal(stamp, other);
    }
    return true;
}

/* What the run has read is what its snapshot sees. That lacks the run's own writes. */
static bool act(Pass *pass, const Cue *cue, Error *err) {
    const Track *track = pass->track;
    bool is_source, is_sink;
    if (!flow_watches(pass, cue->action, &is_source, err) ||
        !is_written(pass, cue->action, &is_sink, err))
        return false;
    bool has_snapshot =
        cue->event != CUE_ERROR && pass->writer->kind == DB_POSTGRES && track->from == track->to &&
        (track_role(track) == ROLE_TRIGGER || reader_driver_of(track->head)->has_database);
    return deliver_set_trail(pass, deliver_silent_trail(pass), err) &&
           empty_table(pass->writer, has_snapshot && (is_source || !is_sink) ? pass->reader : NULL,
                       cue->action, err);
}

bool cues_fire(Pass *pass, CueEvent event, Error *err) {
    const Plan *plan = pass->track->plan;
    bool has_acted[PLAN_MAX_NODES] = {false};
    for (const Cue *cue = plan->cues; cue < plan->cues + plan->cue_count; cue++) {
        if (cue->event != event || has_acted[cue->action - plan->nodes] || !is_ours(pass, cue))
            continue;
        has_acted[cue->action - plan->nodes] = true;
        if (!act(pass, cue, err))
            return false;
    }
    return true;
}

bool cues_start(Pass *pass, Error *err) {
    bool is_due = !pass->has_started && pass->flow->has_cues;
    pass->has_started = true;
    return !is_due || cues_fire(pass, CUE_START, err);
}
