/* The actions that follow a sink's events. They commit with the run, so each happens exactly once.
 */
#include "base/text.h"
#include "engine/blueprint/pass.h"
#include "sink/empty/empty.h"

static bool reaches(const Plan *plan, const Node *start, const Node *sink) {
    bool marks[PLAN_MAX_NODES] = {false};
    marks[sink - plan->nodes] = true;
    plan_mark_upstream(plan, marks);
    return marks[start - plan->nodes];
}

static bool is_ours(const Pass *pass, const Cue *cue) {
    return track_is_local(pass->track) && reaches(pass->track->plan, pass->track->head, cue->sink);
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

static bool has_stamp(Pass *pass, const Node *node, const char *stamp, bool *has, Error *err) {
    const char *own = "";
    bool asked =
        catalog_stamp(pass->writer, &pass->arena, config_text(&node->config, "table"), &own, err);
    *has = own[0] != '\0' && text_equal(own, stamp);
    return asked;
}

/* What the pipeline has to do with an action's table. */
typedef struct {
    bool is_sink, is_source;
    size_t other_watchers; /* tracks */
    bool is_anothers_job;  /* one of those has the same cue */
} Stake;

static bool find_stake(Pass *pass, const Cue *cue, Stake *stake, Error *err) {
    const Track *own = pass->track;
    const Flow *flow = pass->flow;
    const char *stamp;
    size_t count;
    const Track *tracks = tracks_of(&pass->arena, own->store, own->plan, &count);
    bool has = false,
         going = catalog_stamp(pass->writer, &pass->arena,
                               config_text(&cue->action->config, "table"), &stamp, err);
    *stake = (Stake){0};
    for (size_t i = 0; going && !stake->is_sink && i < flow->outlet_count; i++)
        going = flow->outlets[i].sink == NULL ||
                has_stamp(pass, flow->outlets[i].stage->node, stamp, &stake->is_sink, err);
    for (const Track *track = tracks; going && track < tracks + count; track++) {
        if (track_role(track) != ROLE_TRIGGER || track->from != own->to)
            continue;
        going = has_stamp(pass, track->head, stamp, &has, err);
        stake->is_source |= has && track->id == own->id;
        stake->other_watchers += has && track->id != own->id;
        stake->is_anothers_job |=
            has && track->id != own->id && reaches(own->plan, track->head, cue->sink);
    }
    return going;
}

/* Why rows could go unread, or NULL. */
static const char *objection(Pass *pass, const Cue *cue, const Stake *stake) {
    const Node *head = pass->track->head;
    const char *name = catalog_bare_name(&pass->arena, pass->writer->kind,
                                         config_text(&cue->action->config, "table"));
    bool may_be_queried = option_find(head->config.options, "sql") != NULL &&
                          strcasestr(config_text(&head->config, "sql"), name) != NULL;
    if (stake->other_watchers > 0)
        return "another trigger, or a sink in another database, may not have read its rows";
    if (cue->event == CUE_ERROR && (stake->is_source || may_be_queried))
        return "the failed run has not delivered its rows";
    return stake->is_source && text_equal(config_text(&head->config, "start"), "latest")
               ? "\"start\": \"latest\" leaves its older rows unread"
               : NULL;
}

/* What the run has read is what its snapshot sees. That lacks the run's own writes. A watched table
 * is left to the runs that read it. */
static bool act(Pass *pass, const Cue *cue, Error *err) {
    const Track *track = pass->track;
    Stake stake;
    if (!find_stake(pass, cue, &stake, err))
        return false;
    if (!stake.is_source && stake.is_anothers_job)
        return true;
    const char *why_not = objection(pass, cue, &stake);
    if (why_not != NULL) {
        error_set(err, ERR_CONFIG, "node \"%s\" may not empty %s: %s", cue->action->id,
                  config_text(&cue->action->config, "table"), why_not);
        return error_hint(
            err, "Empty it at onDone of one trigger's sinks, and feed all else from those.");
    }
    bool has_snapshot =
        cue->event != CUE_ERROR && pass->writer->kind == DB_POSTGRES && track->from == track->to &&
        (track_role(track) == ROLE_TRIGGER || reader_driver_of(track->head)->has_database);
    return deliver_set_trail(pass, deliver_silent_trail(pass), err) &&
           empty_table(pass->writer,
                       has_snapshot && (stake.is_source || !stake.is_sink) ? pass->reader : NULL,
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
