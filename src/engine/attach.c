/* Takes both ends over, and settles which tables need a copy. */
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "engine/session.h"
#include "store/requests.h"

/* An empty table that another pipeline feeds may not stay empty. */
static void join_empty_table(Session *session, const Carried *carried) {
    if (carried_setting_is(session, carried, "on_full_load", "append"))
        carried->state->fill = FILL_APPEND;
    else if (carried_setting_is(session, carried, "on_full_load", "fail"))
        session_warn(session,
                     arena_printf(&session->arena,
                                  "another pipeline has copied into %s; if that one still runs, "
                                  "either may remove the other's rows",
                                  carried->target->name),
                     arena_printf(&session->arena,
                                  "To share the table, delete this pipeline and start it with %s.",
                                  session_spell(session, "on_full_load", "append")));
}

static bool adopt_rows(Session *session, const Carried *carried, Error *err) {
    TableState *state = carried->state;
    bool is_partial = session->job->leg->skips_copy && carried_skips_copy(session, carried);
    bool clears = !is_partial && carried_setting_is(session, carried, "on_full_load", "clear");
    const SinkDriver *driver = carried->destination->driver;
    bool rows_are_unmarked = driver->stores_position || driver->stages_copies;
    bool rows_are_foreign = state->generation == 0 || rows_are_unmarked;
    if (state->fill == FILL_EMPTY && carried->target->has_rows && rows_are_foreign &&
        (is_partial || !carried_setting_is(session, carried, "on_full_load", "fail")))
        state->fill = clears ? FILL_REPLACE : FILL_APPEND;
    if (state->fill == FILL_EMPTY && carried->target->is_claimed)
        join_empty_table(session, carried);
    if (state->fill == FILL_REPLACE && carried->target->was_joined) {
        state->fill = FILL_APPEND;
        state->phase = state->phase == PHASE_COPYING ? PHASE_PENDING : state->phase;
    }
    if (state->fill == FILL_APPEND && state->phase == PHASE_PENDING && clears)
        state->fill = FILL_REPLACE;
    if (carried_appends(carried) || carried_skips_copy(session, carried))
        return true;
    /* Where rows bear no version, those of our last copy cannot be told from the others. If another
     * leg made that copy, the destination does not know it as ours. */
    bool has_copied = carried->target->published_generation > 0 ||
                      (rows_are_unmarked && state->generation > 0 && !state->is_unpublished);
    if (state->fill != FILL_APPEND || state->phase != PHASE_PENDING || !has_copied ||
        !carried->target->has_rows)
        return true;
    bool has_key = carried->target->table->key_count > 0;
    error_set(err, ERR_CONFIG, "%s was appended to, so a new copy %s", carried->table->label,
              has_key ? "removes no old row" : "would double its rows");
    error_hint(err, "With %s, a copy makes it equal to its source.",
               session_spell(session, "on_full_load", "clear"));
    if (has_key)
        session_warn(session, err->message, err->hint);
    return has_key;
}

static void reconcile_target(Session *session, Carried *carried) {
    TableState *state = carried->state;
    const Target *target = carried->target;
    if (state->phase == PHASE_COPYING && target->published_generation == state->generation)
        table_state_publish(state);
    if (state->phase == PHASE_LIVE && !target->exists)
        session_copy_again(session, carried,
                           target->why_copied ? target->why_copied
                                              : "its table in the destination is gone");
    if (target->was_emptied && !target->needs_rebuild)
        session_copy_again(session, carried, "its table in the destination was emptied");
    if (state->phase == PHASE_LIVE &&
        ((target->needs_copy && !carried_appends(carried)) || target->needs_rebuild)) {
        session_copy_again(session, carried,
                           target->why_copied ? target->why_copied
                           : target->reshape  ? target->reshape->what
                                              : "its rows are kept in another way");
        state->wants_rows |= target->needs_rebuild || carried->destination->is_pool;
    }
    if (state->phase == PHASE_LIVE && target->why_copied != NULL)
        session_warn(session,
                     arena_printf(&session->arena,
                                  "rows that were appended to %s may be missing: %s", target->name,
                                  target->why_copied),
                     "");
    if (state->phase == PHASE_COPYING && !target->copy_survives)
        session_copy_again(session, carried, "the destination has lost the unfinished copy");
    /* Without a key, rows that two snapshots both show cannot be told from duplicates. */
    bool is_exact = carried->table->key_count == 0 || carried->surveyed->needs_exact_copy;
    if ((is_exact || state->rows_copied == 0) && table_state_has_ranges_left(state))
        state->phase = PHASE_PENDING;
    /* No log would bring it up to date; or the spool may have been replayed in part. */
    if (state->phase == PHASE_COPYING &&
        (session->owner.has_no_tail ||
         (carried->destination->holds_store && carried_appends(carried))))
        state->phase = PHASE_PENDING;
    /* A range may have been written and not recorded, though the snapshots have one position. */
    carried->target->may_repeat_keys |= state->phase == PHASE_COPYING;
    if (target->reshape != NULL && !carried->destination->is_pool)
        log_info("following a change to %s: %s", carried->table->label, target->reshape->what);
    if (target->reshape != NULL && !target->needs_rebuild)
        state->shape = shape_of(&session->arena, target->table);
}

/* A change that commits after this has the columns that were surveyed, or later ones. */
static bool date_new_shapes(Session *session, Error *err) {
    Position head = 0;
    EACH_TABLE(session, carried) {
        if (!carried->has_new_shape || carried->state->phase != PHASE_LIVE)
            continue;
        if (head == 0 &&
            (!of_source(session->source_driver->head(session->source, &head, err), err) ||
             !session_watch_catalog(session, err)))
            return false;
        carried->state->logged_until = head;
    }
    return true;
}

static bool take_requests(Session *session, Error *err) {
    Request *requests;
    size_t count;
    if (!requests_list(session->job->store, &session->arena, session->job->plan->name,
                       session->job->number,
                       session->owner.has_no_tail ? INT32_MAX : session->state.table_count,
                       &requests, &count, err))
        return false;
    /* Without a log, there is no telling where a single row belongs. */
    EACH_TABLE(session, carried) {
        for (size_t i = 0; i < count && (requests[i].key[0] == '\0' || session->owner.has_no_tail);
             i++) {
            if (requests[i].table_id != carried->state->id)
                continue;
            bool is_routine = session->owner.has_no_tail && carried->state->phase == PHASE_LIVE;
            session_copy_again(session, carried, "that was asked for");
            carried->why_copied = is_routine ? NULL : carried->why_copied;
            carried->state->wants_rows = true;
        }
    }
    return true;
}

/* The destination may be ahead of the checkpoint. */
static bool find_furthest_delivered(const Destination *to, const LogState *log, Position *furthest,
                                    Error *err) {
    *furthest = to->is_fresh ? 0 : to->position;
    EACH_TABLE_OF(to, carried) {
        Version version;
        if (!log->has_forked || to->driver->highest_version == NULL ||
            carried->state->phase == PHASE_PENDING)
            continue;
        if (!of_sink(to->driver->highest_version(to->sink, carried->target, &version, err), err))
            return false;
        Position past = version_commit(version) + (version_ordinal(version) > 0);
        *furthest = past > *furthest ? past : *furthest;
    }
    return true;
}

static bool check_destination(Session *session, const Destination *to, const LogState *log,
                              Error *err) {
    static const char LOST[] = "the destination has lost changes that it had committed";
    Position furthest;
    if (!find_furthest_delivered(to, log, &furthest, err))
        return false;
    if (furthest > log->end)
        session_copy_all_again(session, "the source has lost commits that the destination has");
    if (to->position >= to->delivered || to->is_fresh)
        return true;
    if (session->destination_count == 1)
        session_copy_all_again(session, LOST);
    EACH_TABLE_OF(to, carried)
        session_copy_again(session, carried, LOST);
    return true;
}

static bool check_continuity(Session *session, Error *err) {
    Checkpoint *checkpoint = &session->state.checkpoint;
    LogState log;
    if (session->owner.has_no_tail) {
        checkpoint->log_id = "none";
        return true;
    }
    if (!lease_check(session->job->lease, err) ||
        !of_source(session->source_driver->read_log(session->source, checkpoint->position,
                                                    checkpoint->log_id, &log, err),
                   err))
        return false;
    checkpoint->log_id = log.id;
    if (session->lessons->divergence.code != ERR_NONE)
        session_copy_all_again(session,
                               arena_strdup(&session->arena, session->lessons->divergence.message));
    if (log.gap != NULL)
        session_copy_all_again(session, log.gap);
    EACH_DESTINATION(session, to)
        if (!check_destination(session, to, &log, err))
            return false;
    /* A loose copy may show changes from after any position that is stored. */
    EACH_TABLE(session, carried)
        if (carried->state->phase == PHASE_COPYING &&
            (carried->state->last_snapshot > log.end ||
             (log.has_forked && carried->target->copy_is_loose)))
            session_copy_again(session, carried, "the source may lack rows of its unfinished copy");
    return true;
}

static bool any_in_phase(const Session *session, Phase phase) {
    EACH_TABLE(session, carried)
        if (carried->state->phase == phase)
            return true;
    return false;
}

/* Nothing streams while a snapshot is awaited, so with live tables it is put off until it is quick.
 */
static bool consider_waiting(Session *session, Error *err) {
    const char *obstacle = NULL;
    bool is_lasting = false;
    if (session_needs_snapshot(session) && session->source_driver->snapshot_obstacle != NULL &&
        !session->owner.has_no_tail &&
        !of_source(
            session->source_driver->snapshot_obstacle(session->source, &obstacle, &is_lasting, err),
            err))
        return false;
    int64_t *since_ms = &session->lessons->waiting_since_ms;
    *since_ms = obstacle == NULL ? 0 : *since_ms ? *since_ms : clock_monotonic_ms();
    if (obstacle == NULL)
        return true;
    if (is_lasting && !any_in_phase(session, PHASE_LIVE)) {
        session_copy_all_again(session, "resuming would need a second replication slot");
        return true;
    }
    session->copy_is_put_off = any_in_phase(session, PHASE_LIVE) && !session->job->once &&
                               session_may_put_off(session, is_lasting);
    session_warn(session, arena_printf(&session->arena, "the copy is waiting for %s", obstacle),
                 "");
    return true;
}

static void tell_why_copied(Session *session) {
    EACH_TABLE(session, carried) {
        const char *all = session->why_all_copied, *why = all ? all : carried->why_copied;
        const char *what = all ? "every table" : carried->table->label;
        const Leg *leg = session->job->leg;
        if (carried->why_copied == NULL || leg->is_of_events || (leg->is_pool && leg->is_bounded))
            continue;
        if (carried_skips_copy(session, carried) && session->job->leg->skips_copy)
            session_warn(
                session,
                arena_printf(&session->arena, "changes to %s may be missing: %s", what, why),
                "With cdc_only nothing is copied, unless you run tailrace recopy.");
        else
            session_warn(session, arena_printf(&session->arena, "copying %s again: %s", what, why),
                         "");
    }
}

/* The log is started afresh unless some table has a use for what it holds. */
static bool save_decisions(Session *session, Error *err) {
    Checkpoint *checkpoint = &session->state.checkpoint;
    EACH_TABLE(session, carried)
        if (!adopt_rows(session, carried, err))
            return false;
    if (!any_in_phase(session, PHASE_COPYING))
        checkpoint->spool_count = 0;
    /* Events cannot be had again from a copy. */
    bool starts_afresh = !any_in_phase(session, PHASE_COPYING) &&
                         !any_in_phase(session, PHASE_LIVE) && !leg_only_follows(session->job->leg);
    if (starts_afresh)
        checkpoint->position = 0;
    EACH_DESTINATION(session, to)
        to->delivered = starts_afresh || to->is_fresh  ? 0
                        : to->delivered < to->position ? to->delivered
                                                       : to->position;
    destinations_note_deliveries(session);
    if (!state_save(session->job->lease, &session->state, err))
        return false;
    session->is_attached = true;
    session->lessons->divergence.code = ERR_NONE;
    session->lessons->has_misfit = false;
    tell_why_copied(session);
    return true;
}

static bool attach_destinations(Session *session, Error *err) {
    json_t *deliveries = json_loads(session->state.checkpoint.deliveries, 0, NULL);
    EACH_DESTINATION(session, to) {
        to->delivered = field_count(deliveries, to->key);
        to->is_fresh = to->delivered == 0 || !leg_only_follows(session->job->leg);
        EACH_TABLE_OF(to, carried)
            to->is_fresh &= carried->state->phase == PHASE_PENDING;
    }
    json_decref(deliveries);
    EACH_DESTINATION(session, to)
        if (!lease_check(session->job->lease, err) ||
            !of_sink(to->driver->attach(to->sink, &to->position, err), err))
            return false;
    return true;
}

bool session_attach(Session *session, Error *err) {
    if (!date_new_shapes(session, err) || !attach_destinations(session, err))
        return false;
    EACH_TABLE(session, carried)
        reconcile_target(session, carried);
    /* The source comes last, because its attach mends the very things that show a gap. */
    return take_requests(session, err) && check_continuity(session, err) &&
           consider_waiting(session, err) && save_decisions(session, err) &&
           of_source(session->source_driver->attach == NULL || session->owner.has_no_tail ||
                         session->source_driver->attach(session->source, &session->survey, err),
                     err);
}
