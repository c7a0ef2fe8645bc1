/* A table's state goes with its place in a destination, and with its name in the source. */
#include "base/json.h"
#include "base/text.h"
#include "engine/session.h"

static bool is_named(const TableState *state, const Table *table) {
    return text_equal(state->name, table->name) && text_equal(state->schema, table->schema);
}

/* A place that starts with = is one table, whatever feeds it. */
static bool is_of(const TableState *state, const Carried *carried) {
    return (carried->place[0] == '=' || is_named(state, carried->table)) &&
           text_equal(state->place, carried->place);
}

/* By name, so that a table which is swapped in takes the place of the old one. Only a table whose
 * name is free is followed to its new one. */
static size_t *find_states(Session *session, bool *taken) {
    PipelineState *state = &session->state;
    size_t count = session->table_count, known = state->table_count;
    size_t *ids = ARENA_NEW(&session->arena, size_t, count);
    for (size_t i = 0; i < count; i++) {
        while (ids[i] < known && !is_of(&state->tables[ids[i]], &session->tables[i]))
            ids[i]++;
        taken[ids[i]] = ids[i] < known;
    }
    for (size_t i = 0; i < count; i++) {
        const Carried *carried = &session->tables[i];
        for (size_t id = 0; ids[i] == known && id < known; id++)
            if (!taken[id] && state->tables[id].phase != PHASE_REMOVED &&
                text_equal(state->tables[id].place, carried->place) &&
                shape_is_of(state->tables[id].shape, carried->table))
                ids[i] = id;
        if (ids[i] == known) {
            ids[i] = state->table_count;
            ARENA_PUSH(&session->arena, state->tables, state->table_count,
                       ((TableState){leg_first_table(session->job->number) + (uint32_t)ids[i],
                                     carried->table->schema, carried->table->name, PHASE_REMOVED,
                                     .origin = carried->table->origin, .shape = "",
                                     .logged_origin = "", .place = carried->place}));
        }
        taken[ids[i]] = true;
    }
    return ids;
}

void session_refuse_change(Session *session, const char *schema, const char *name,
                           const char *what) {
    findings_add(&session->findings, FINDING_PROBLEM, "the table %s.%s has changed: %s", schema,
                 name, what);
    findings_hint(&session->findings, "To follow that in the destination, run with %s.",
                  session_spell(session, "ddl", "apply"));
}

static bool stops_at_changes(const Session *session) {
    const Leg *leg = session->job->leg;
    bool stops = !session->job->plan->is_workspace && session_setting_is(session, "ddl", "fail");
    for (size_t i = 0; i < leg->way_count; i++)
        stops |= text_equal(field_text(leg->ways[i].end->use, "ddl"), "fail");
    return stops && session->owner.is_settled;
}

/* Whether the table goes elsewhere now. */
static bool note_moved(Session *session, const TableState *state) {
    bool has_moved = false;
    EACH_TABLE(session, carried) {
        if (!is_named(state, carried->table))
            continue;
        has_moved = true;
        if (!session->job->plan->is_workspace && carried->state->phase == PHASE_REMOVED &&
            state->phase != PHASE_PENDING)
            carried->why_copied = session->why_all_copied = "the destination is a new one";
    }
    return has_moved;
}

static void note_gone(Session *session, TableState *state) {
    if (note_moved(session, state) ||
        (session->job->plan->is_workspace && !session->owner.is_settled)) {
        /* The definition has been edited. */
    } else if (stops_at_changes(session)) {
        session_refuse_change(session, state->schema, state->name,
                              "it was dropped, or can no longer be carried");
    } else {
        findings_add(&session->findings, FINDING_WARNING,
                     "%s.%s was dropped or is no longer carried; the destination keeps its rows as "
                     "they are, without changes that were still on their way",
                     state->schema, state->name);
    }
    state->phase = PHASE_REMOVED;
    session->found_news = true;
}

/* After an edit, another leg may have been the one to fill the destination's table. */
static bool inherit(Session *session, Error *err) {
    TableState *others = NULL;
    size_t count = 0;
    EACH_TABLE(session, carried) {
        TableState *state = carried->state;
        if (state->phase != PHASE_REMOVED || carried->destination->is_pool)
            continue;
        if (others == NULL && !state_list_tables(session->job->store, &session->arena,
                                                 session->job->plan->name, &others, &count, err))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (others[i].generation <= state->generation || !is_of(&others[i], carried))
                continue;
            state->fill = others[i].fill;
            state->generation = others[i].generation;
            state->first_generation = others[i].first_generation;
            state->is_unpublished = others[i].is_unpublished;
            state->was_read_ahead = others[i].was_read_ahead;
            state->shape = others[i].shape;
            carried->destination->owner.has_run = true;
        }
        if (!carried_inherit_view(session, carried, err))
            return false;
    }
    return true;
}

bool session_match(Session *session, Error *err) {
    PipelineState *state = &session->state;
    bool *taken = ARENA_NEW(&session->arena, bool, state->table_count + session->table_count + 1);
    const size_t *ids = find_states(session, taken);
    EACH_TABLE(session, carried)
        carried->target->state = carried->state = &state->tables[ids[carried->table->index]];
    for (size_t id = 0; id < state->table_count; id++)
        if (!taken[id] && state->tables[id].phase != PHASE_REMOVED)
            note_gone(session, &state->tables[id]);
    if (!session->is_plain && session->job->store != NULL && !inherit(session, err))
        return false;
    EACH_TABLE(session, carried) {
        session->found_news |= carried->state->phase == PHASE_REMOVED;
        if (carried->state->phase == PHASE_REMOVED)
            carried->state->phase = PHASE_PENDING;
    }
    return true;
}
