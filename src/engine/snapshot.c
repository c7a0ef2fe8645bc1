/* The start of a copy: a snapshot, and each table's ranges and generation. */
#include "base/fault.h"
#include "engine/session.h"

size_t snapshot_copier_count(const Session *session) {
    size_t count = (size_t)config_int(&session->job->plan->settings, "copy_workers");
    size_t limit = session->sink_driver->max_loaders;
    return limit != 0 && limit < count ? limit : count;
}

static bool begin_table(Session *session, Carried *carried, Position snapshot, Error *err) {
    TableState *state = carried->state;
    const char **specs;
    bool is_first = state->generation == 0;
    if (!of_source(session->source_driver->plan_ranges(
                       session->source, &session->arena, carried->table,
                       snapshot_copier_count(session), &specs, &state->range_count, err),
                   err) ||
        !of_sink(session->sink_driver->copy_begin(session->sink, carried->target,
                                                  &state->generation, err),
                 err))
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
        state->shape = shape_of(&session->arena, carried->table);
    state->logged_until = 0;
    state->phase = PHASE_COPYING;
    state->first_snapshot = state->last_snapshot = snapshot;
    state->origin = carried->origin;
    state->rows_copied = state->substitutions = state->refused = 0;
    state->ranges = ARENA_NEW(&session->arena, Range, state->range_count);
    for (size_t i = 0; i < state->range_count; i++)
        state->ranges[i].spec = specs[i];
    return true;
}

/* The tables were surveyed before the snapshot. If they are the same after it, it shows those. */
bool snapshot_take(Session *session, Error *err) {
    Checkpoint *checkpoint = &session->state.checkpoint;
    const SinkDriver *sink = session->sink_driver;
    bool restart_log = checkpoint->position == 0;
    Position snapshot;
    const Table **tables = NULL;
    size_t count = 0;
    EACH_TABLE(session, carried)
        if (carried_needs_snapshot(carried))
            ARENA_PUSH(&session->arena, tables, count, carried->table);
    fault_point("after_publication");
    if (!of_source(session->source_driver->snapshot(session->source, tables, count, restart_log,
                                                    &snapshot, err),
                   err) ||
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
    if (session->job->once)
        session->goal = snapshot;
    if (restart_log) {
        /* The destination may hold a position in another log. */
        if (!of_sink(sink->commit(session->sink, snapshot, err), err))
            return false;
        checkpoint->position = snapshot;
        checkpoint->delivered = session->sink_position = sink->stores_position ? snapshot : 0;
        checkpoint->witness = (Witness){0};
        if (session->source_driver->snapshot_bookmark != NULL)
            session->source_driver->snapshot_bookmark(session->source, &session->bookmark);
        checkpoint->bookmark = buffer_text(&session->bookmark);
        checkpoint->epoch++;
    }
    return state_save(session->job->lease, &session->state, err);
}
