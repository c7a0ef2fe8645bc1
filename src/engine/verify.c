#include "engine/verify.h"

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "data/row_json.h"
#include "engine/digest.h"
#include "engine/gather.h"

enum { MAX_LISTED_KEYS = 100, MAX_REPAIRED_KEYS = 50000, MAX_REPAIR_BYTES = 16 << 20 };

typedef struct {
    uint64_t missing, extra, differing, unsettled;
    bool needs_copy;
    json_t *keys;
} Outcome;

typedef struct {
    Session session;
    Event abort;
    Tally *tally;
    Verdict *verdict;
    Sighting *sightings; /* these two by Table.index */
    Outcome *outcomes;
} Check;

static void take_difference(void *context, const Difference *difference) {
    Check *check = context;
    Verdict *verdict = check->verdict;
    Outcome *outcome = &check->outcomes[difference->table];
    const Carried *carried = &check->session.tables[difference->table];
    uint64_t in_source = difference->source_count, in_destination = difference->destination_count;
    /* Those are the rows that it was appended to, or that another pipeline has appended. */
    if (in_source < in_destination &&
        (target_is_shared(carried->target) || carried->target->was_joined))
        return;
    /* And these may be from before the first change. */
    if (in_source > in_destination && carried_skips_copy(&check->session, carried))
        return;
    const Table *table = carried->target->table;
    if (difference->has_changed ||
        atomic_load(&check->sightings[difference->table].was_truncated)) {
        outcome->unsettled++;
        return;
    }
    outcome->missing += in_source > in_destination ? in_source - in_destination : 0;
    outcome->extra += in_source < in_destination ? in_destination - in_source : 0;
    outcome->differing += in_source == in_destination;
    outcome->needs_copy |= table->key_count == 0 || verdict->repair_count >= MAX_REPAIRED_KEYS ||
                           verdict->arena.used_bytes >= MAX_REPAIR_BYTES;
    verdict->is_equal = false;
    if (outcome->needs_copy && json_array_size(outcome->keys) == MAX_LISTED_KEYS)
        return;
    Arena scratch = {0};
    Image image = digest_key(&scratch, table, difference->key);
    json_t *key = key_to_json(table, image),
           *asked = carried->route ? route_input_key(carried->route, image) : json_incref(key);
    arena_free(&scratch);
    /* A row whose key is no value of the source's cannot be asked for. */
    outcome->needs_copy |= asked == NULL || json_object_size(asked) != carried->table->key_count;
    if (!outcome->needs_copy)
        ARENA_PUSH(&verdict->arena, verdict->repairs, verdict->repair_count,
                   ((Request){carried->state->id, json_text(&verdict->arena, asked)}));
    json_decref(asked);
    if (json_array_size(outcome->keys) < MAX_LISTED_KEYS)
        json_array_append_new(outcome->keys, json_pack("{ss sO}", "kind",
                                                       in_source > in_destination   ? "missing"
                                                       : in_source < in_destination ? "extra"
                                                                                    : "differing",
                                                       "key", key));
    json_decref(key);
}

/* A table that was carried, and has become unfit for it, is going stale. */
static void list_left_behind(Session *session, Verdict *verdict) {
    for (size_t i = 0; i < session->state.table_count; i++) {
        const TableState *state = &session->state.tables[i];
        const char *label = arena_printf(&session->arena, "%s.%s", state->schema, state->name);
        for (size_t j = 0; state->phase == PHASE_REMOVED && j < session->survey.skipped_count; j++)
            if (text_equal(label, session->survey.skipped[j]))
                json_array_append_new(verdict->not_carried, json_string(label));
    }
    verdict->is_equal &= json_array_size(verdict->not_carried) == 0;
}

static bool judge(Check *check, Error *err) {
    Session *session = &check->session;
    Verdict *verdict = check->verdict;
    EACH_TABLE(session, carried)
        check->outcomes[carried->table->index].keys = json_array();
    bool compared = tally_compare(check->tally, take_difference, check, err);
    EACH_TABLE(session, carried) {
        const Outcome *outcome = &check->outcomes[carried->table->index];
        const Sighting *sighting = &check->sightings[carried->table->index];
        if (outcome->needs_copy)
            ARENA_PUSH(&verdict->arena, verdict->repairs, verdict->repair_count,
                       ((Request){carried->state->id, REQUEST_WHOLE_TABLE}));
        json_t *entry =
            json_pack("{ss sI sI sI sI sI sI si so}", "name", carried->table->label, "source_rows",
                      (json_int_t)sighting->row_counts[SIDE_SOURCE], "destination_rows",
                      (json_int_t)sighting->row_counts[SIDE_DESTINATION], "missing",
                      (json_int_t)outcome->missing, "extra", (json_int_t)outcome->extra,
                      "differing", (json_int_t)outcome->differing, "unsettled",
                      (json_int_t)outcome->unsettled, "repaired", 0, "keys", outcome->keys);
        if (session->job->plan->is_workspace || session->job->leg->is_pool)
            json_object_update_new(entry,
                                   json_pack("{ss ss}", "from", node_title(session->job->leg->head),
                                             "to", carried->way->end->id));
        if (gather_can_compare(session, carried))
            json_array_append(verdict->tables, entry);
        json_decref(entry);
    }
    list_left_behind(session, verdict);
    return compared;
}

static bool check_ready(Session *session, bool is_running, Error *err) {
    EACH_TABLE(session, carried) {
        bool is_settled = carried->state->phase == PHASE_LIVE && !carried->has_new_shape;
        if (is_running && (!is_settled || carried->target->reshape != NULL))
            return error_set(err, ERR_OUTDATED, "%s is being copied or altered",
                             carried->table->label);
        if (carried->target->reshape != NULL ||
            (carried->destination->is_pool && carried->target->needs_copy)) {
            error_set(err, ERR_CONFIG, "%s differs from its destination: %s", carried->table->label,
                      carried->target->reshape ? carried->target->reshape->what
                                               : "it has not been copied as it is now");
            return error_hint(err, "Run the pipeline, which follows that, and verify again.");
        }
    }
    return true;
}

/* What the log does not show would pass for a difference. */
static bool check_undisturbed(Session *session, Error *err) {
    const Stint *job = session->job;
    PipelineState now;
    if (!session_watch_catalog(session, err) ||
        !state_load(job->store, &session->arena, job->plan->name, job->number, &now, err))
        return false;
    EACH_TABLE(session, carried) {
        size_t at = (size_t)(carried->state - session->state.tables);
        if (at < now.table_count && now.tables[at].generation != carried->state->generation)
            return error_set(err, ERR_OUTDATED, "%s is being copied", carried->table->label);
    }
    return true;
}

static bool check_all_read(const Check *check, Error *err) {
    EACH_TABLE(&check->session, carried) {
        const Sighting *sighting = &check->sightings[carried->table->index];
        if (sighting->was_missed && !sighting->was_truncated)
            return error_set(err, ERR_OUTDATED, "%s was being rewritten", carried->table->label);
    }
    return true;
}

static bool verify(Check *check, const Trial *trial, bool is_running, Error *err) {
    Session *session = &check->session;
    bool has_any = false;
    if (!session_examine(session, err))
        return false;
    EACH_TABLE(session, carried)
        has_any |= gather_can_compare(session, carried);
    EACH_TABLE(session, carried)
        if (session->job->plan->is_workspace && !gather_can_compare(session, carried))
            log_warning("%s to %s is not compared, since %s", carried->table->label,
                        carried->way->end->id,
                        carried_ending(carried) == ENDING_ROWS
                            ? "its rows have no key"
                            : "what was sent or appended does not follow from the present rows");
    if (!has_any || !check_ready(session, is_running, err))
        return !has_any;
    check->outcomes = ARENA_NEW(&session->arena, Outcome, session->table_count);
    check->sightings = ARENA_NEW(&session->arena, Sighting, session->table_count);
    check->tally = tally_open(err);
    if (check->tally == NULL)
        return false;
    if (gather_rows(session, check->tally, check->sightings, is_running, trial->stop, err))
        return check_all_read(check, err) && judge(check, err) &&
               (check->verdict->is_equal || check_undisturbed(session, err));
    if (err->code == ERR_SCHEMA)
        err->code = ERR_OUTDATED;
    return false;
}

static bool verify_leg(const Trial *trial, Stint *stint, bool is_running, Verdict *verdict,
                       Error *err) {
    Check check = {.verdict = verdict};
    stint->once = true;
    check.session = (Session){.job = stint,
                              .owner = stint_owner(stint, &check.abort),
                              .abort = &check.abort,
                              .failure.code = ERR_STOPPED};
    check.session.owner.is_settled = true;
    event_init(&check.abort);
    session_init(&check.session);
    bool verified = verify(&check, trial, is_running, err);
    tally_close(check.tally);
    session_close(&check.session);
    event_destroy(&check.abort);
    return verified;
}

bool verify_pipeline(const Trial *trial, bool is_running, Verdict *verdict, Error *err) {
    *verdict = (Verdict){.tables = json_array(), .not_carried = json_array(), .is_equal = true};
    Stint *stints;
    size_t count;
    if (!stints_list(&verdict->arena, trial->plan, trial->uid, trial->store, &stints, &count, err))
        return false;
    for (Stint *stint = stints; stint < stints + count; stint++) {
        bool is_used = true;
        if (!stint_is_used(stint, &is_used, err) ||
            (is_used && !verify_leg(trial, stint, is_running, verdict, err)))
            return false;
    }
    if (json_array_size(verdict->tables) > 0)
        return true;
    if (count == 0) {
        error_set(err, is_running ? ERR_OUTDATED : ERR_CONFIG, "pipeline %s has not run yet",
                  trial->plan->name);
        return error_hint(err, "Run it first.");
    }
    error_set(err, ERR_CONFIG, "this destination cannot be read back");
    return error_hint(
        err,
        "Only a destination that holds tables can be verified, and not one that is appended to.");
}

void verdict_free(Verdict *verdict) {
    json_decref(verdict->tables);
    json_decref(verdict->not_carried);
    arena_free(&verdict->arena);
}
