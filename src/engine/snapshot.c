/* The start of a copy: a snapshot, and each table's ranges and generation. */
#include "base/fault.h"
#include "engine/session.h"

size_t snapshot_copier_count(const Session *session) {
    size_t count = (size_t)config_int(&session->job->plan->settings, "copy_workers");
    EACH_TABLE(session, carried) {
        size_t limit = carried->destination->driver->max_loaders;
        if (limit != 0 && limit < count && carried->state->phase != PHASE_LIVE)
            count = limit;
    }
    return count;
}

/* A pool of rows needs them all, to know what a later change takes away. */
bool carried_skips_copy(const Session *session, const Carried *carried) {
    const Leg *leg = session->job->leg;
    return leg->is_of_events || (leg->skips_copy && carried_ending(carried) != ENDING_ROWS &&
                                 (!carried->state->wants_rows || carried_appends(carried)));
}

/* Whether the rows of earlier generations are not for the new one to replace. */
static bool keeps_history(const Session *session, const Carried *carried) {
    bool clears = carried_setting_is(session, carried, "on_full_load", "clear"),
         skips = carried_skips_copy(session, carried);
    if (carried->state->generation == 0 || carried->state->fill == FILL_EMPTY ||
        carried->destination->is_pool)
        return false;
    return skips ? !(clears && carried->target->needs_rebuild)
                 : carried_appends(carried) && !clears;
}

static bool begin_table(Session *session, Carried *carried, Position snapshot, Error *err) {
    TableState *state = carried->state;
    Destination *to = carried->destination;
    const char **specs = NULL;
    /* A copy that was given up is no history: the one that repeats it takes its place. */
    bool repeats = state->is_unpublished && !carried_skips_copy(session, carried);
    bool is_first = state->generation == 0 || (keeps_history(session, carried) && !repeats);
    carried->target->replaces_only_own =
        !is_first && !carried_setting_is(session, carried, "on_full_load", "clear");
    if (keeps_history(session, carried))
        state->fill = FILL_APPEND;
    if (session->job->leg->is_pool && carried_skips_copy(session, carried) &&
        (!to->is_fresh || to->driver->stages_copies) && state->generation > 0) {
        /* It goes on from where it has got to. */
        Version highest = version_make(0, to->position, 0);
        if (to->driver->stages_copies &&
            !of_sink(to->driver->highest_version(to->sink, carried->target, &highest, err), err))
            return false;
        Position reached = carried->target->published_generation == state->generation
                               ? version_commit(highest)
                               : state->first_snapshot;
        snapshot = reached > snapshot ? reached : snapshot;
    }
    state->range_count = 0;
    if (!of_source(carried_skips_copy(session, carried) ||
                       session->source_driver->plan_ranges(
                           session->source, &session->arena, carried->surveyed,
                           snapshot_copier_count(session), &specs, &state->range_count, err),
                   err) ||
        !of_sink(to->driver->copy_begin(to->sink, carried->target, &state->generation, err), err))
        return false;
    if (state->generation >= VERSION_MAX_GENERATION) {
        error_set(err, ERR_CONFIG, "%s holds versions that no copy can outrank",
                  carried->target->name);
        return error_hint(err, "Drop that table in the destination.");
    }
    state->generation++;
    if (is_first)
        state->first_generation = state->generation;
    if (state->shape[0] == '\0')
        state->shape = shape_of(&session->arena, carried->target->table);
    state->logged_until = 0;
    state->phase = PHASE_COPYING;
    state->is_unpublished = true;
    state->was_read_ahead &= carried_skips_copy(session, carried);
    state->first_snapshot = state->last_snapshot = snapshot;
    state->origin = carried->origin;
    state->rows_copied = state->substitutions = state->refused = 0;
    state->ranges = ARENA_NEW(&session->arena, Range, state->range_count);
    for (size_t i = 0; specs != NULL && i < state->range_count; i++)
        state->ranges[i].spec = specs[i];
    return true;
}

static bool find_start(Session *session, bool restart_log, Position *snapshot, Error *err) {
    const SourceDriver *driver = session->source_driver;
    const json_t *since_us = json_object_get(session->job->leg->head->use, "start_from");
    if (since_us != NULL && driver->rewind != NULL && session->state.checkpoint.epoch == 0)
        return driver->rewind(session->source, json_integer_value(since_us), snapshot, err);
    const Table **tables = NULL;
    size_t count = 0;
    for (size_t i = 0; i < session->survey.table_count; i++) {
        const Carried *carried = session->firsts[i];
        while (carried != NULL &&
               (!carried_needs_snapshot(carried) || carried_skips_copy(session, carried)))
            carried = carried->next;
        if (carried != NULL)
            ARENA_PUSH(&session->arena, tables, count, carried->surveyed);
    }
    bool taken = driver->snapshot(session->source, tables, count, restart_log, snapshot, err);
    if (session->owner.has_no_tail)
        *snapshot = 1;
    return taken;
}

/* The tables were surveyed before the snapshot. If they are the same after it, it shows those. */
bool snapshot_take(Session *session, Error *err) {
    Checkpoint *checkpoint = &session->state.checkpoint;
    bool restart_log = checkpoint->position == 0;
    Position snapshot;
    fault_point("after_publication");
    if (!of_source(find_start(session, restart_log, &snapshot, err), err) ||
        !session_watch_catalog(session, err))
        return false;
    fault_point("after_slot");
    if (!lease_check(session->job->lease, err))
        return false;
    EACH_TABLE(session, carried) {
        if (carried->state->phase == PHASE_PENDING && !begin_table(session, carried, snapshot, err))
            return false;
        if (table_state_has_ranges_left(carried->state))
            carried->state->last_snapshot = snapshot;
    }
    /* Where a copy is skipped, the changes may start well before now. */
    if (session->job->once && !session->job->leg->skips_copy && !session->job->leg->is_of_events)
        session->goal = snapshot;
    if (restart_log)
        checkpoint->position = snapshot;
    /* A destination may hold a position in another log. */
    EACH_DESTINATION(session, to) {
        if (!restart_log && !to->is_fresh)
            continue;
        if (!destination_commit(session, to, checkpoint->position, err))
            return false;
        to->position = to->delivered;
    }
    destinations_note_deliveries(session);
    if (restart_log) {
        checkpoint->witness = (Witness){0};
        if (session->source_driver->snapshot_bookmark != NULL && !session->owner.has_no_tail)
            session->source_driver->snapshot_bookmark(session->source, &session->bookmark);
        checkpoint->bookmark = buffer_text(&session->bookmark);
        checkpoint->epoch++;
    }
    return state_save(session->job->lease, &session->state, err);
}
