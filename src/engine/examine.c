/* Looks at both ends, and works out in memory what has become of each table. Changes nothing. */
#include "base/text.h"
#include "engine/session.h"

void session_copy_again(Session *session, Carried *carried, const char *why) {
    if (carried->state->phase == PHASE_PENDING)
        return;
    carried->state->phase = PHASE_PENDING;
    carried->why_copied = why;
    session->found_news = true;
}

void session_copy_all_again(Session *session, const char *why) {
    EACH_TABLE(session, carried)
        session_copy_again(session, carried, why);
    if (session->why_all_copied == NULL)
        session->why_all_copied = why;
}

static bool is_named(const TableState *state, const Table *table) {
    return text_equal(state->name, table->name) && text_equal(state->schema, table->schema);
}

/* By name, so that a table which is swapped in takes the place of the old one. Only a table whose
 * name is free is followed to its new one. */
static size_t *find_states(Session *session, bool *taken) {
    PipelineState *state = &session->state;
    size_t count = session->survey.table_count, known = state->table_count;
    size_t *ids = ARENA_NEW(&session->arena, size_t, count);
    for (size_t i = 0; i < count; i++) {
        while (ids[i] < known && !is_named(&state->tables[ids[i]], &session->survey.tables[i]))
            ids[i]++;
        taken[ids[i]] = ids[i] < known;
    }
    for (size_t i = 0; i < count; i++) {
        const Table *table = &session->survey.tables[i];
        for (size_t id = 0; ids[i] == known && id < known; id++)
            if (!taken[id] && state->tables[id].phase != PHASE_REMOVED &&
                shape_is_of(state->tables[id].shape, table))
                ids[i] = id;
        if (ids[i] == known) {
            ids[i] = state->table_count;
            ARENA_PUSH(&session->arena, state->tables, state->table_count,
                       ((TableState){(uint32_t)ids[i], .phase = PHASE_REMOVED,
                                     .origin = table->origin, .shape = "", .logged_origin = ""}));
        }
        taken[ids[i]] = true;
    }
    return ids;
}

static void refuse_change(Session *session, const char *schema, const char *name,
                          const char *what) {
    findings_add(&session->findings, FINDING_PROBLEM, "the table %s.%s has changed: %s", schema,
                 name, what);
    findings_hint(&session->findings, "To follow that in the destination, run with --ddl apply.");
}

static void note_gone(Session *session, TableState *state) {
    if (session->owner.is_settled && session_setting_is(session, "ddl", "fail"))
        refuse_change(session, state->schema, state->name,
                      "it was dropped, or can no longer be carried");
    else
        findings_add(&session->findings, FINDING_WARNING,
                     "%s.%s was dropped or is no longer carried; the destination keeps its rows as "
                     "they are, without changes that were still on their way",
                     state->schema, state->name);
    state->phase = PHASE_REMOVED;
    session->found_news = true;
}

static void match_tables(Session *session) {
    Arena *arena = &session->arena;
    PipelineState *state = &session->state;
    size_t count = session->survey.table_count;
    bool *taken = ARENA_NEW(arena, bool, state->table_count + count + 1);
    const size_t *ids = find_states(session, taken);
    for (size_t id = 0; id < state->table_count; id++)
        if (!taken[id] && state->tables[id].phase != PHASE_REMOVED)
            note_gone(session, &state->tables[id]);
    session->targets = ARENA_NEW(arena, Target, count);
    session->tables = ARENA_NEW(arena, Carried, count);
    for (size_t i = 0; i < count; i++) {
        Carried *carried = &session->tables[i];
        carried->target = &session->targets[i];
        carried->target->table = carried->table = &session->survey.tables[i];
        carried->target->state = carried->state = &state->tables[ids[i]];
        carried->origin = carried->table->origin;
        carried->target->copy_is_loose = session->source_driver->copies_loosely;
        if (carried->state->phase == PHASE_REMOVED) {
            carried->state->phase = PHASE_PENDING;
            session->found_news = true;
        }
    }
}

static void note_destination(Session *session) {
    const Node *node = plan_node(session->job->plan, ROLE_SINK);
    Checkpoint *checkpoint = &session->state.checkpoint;
    const char *destination = arena_printf(&session->arena, "%s %s", node->address.identity,
                                           config_text(&node->config, "prefix"));
    if (text_equal(checkpoint->destination, destination))
        return;
    session_copy_all_again(session, "the destination is a new one");
    checkpoint->destination = destination;
    for (size_t i = 0; i < session->state.table_count; i++) {
        TableState *state = &session->state.tables[i];
        state->generation = 0;
        state->fill = FILL_EMPTY;
        state->shape = "";
    }
}

static bool compare(Session *session, const Carried *carried, const char *origin, Drift *drift,
                    const char **what, Error *err) {
    return of_source(session->source_driver->compare(session->source, &session->arena, origin,
                                                     carried->table, drift, what, err),
                     err);
}

/* What the log does not show can only be copied. */
static bool follow_drift(Session *session, Carried *carried, Error *err) {
    TableState *state = carried->state;
    Drift drift, logged_drift = DRIFT_NONE;
    const char *what;
    if (state->phase == PHASE_PENDING || state->logged_until <= session->state.checkpoint.position)
        state->logged_until = 0;
    if (state->phase == PHASE_PENDING)
        return true;
    if (!compare(session, carried, state->origin, &drift, &what, err) ||
        (drift == DRIFT_SHAPE && state->logged_until > 0 &&
         !compare(session, carried, state->logged_origin, &logged_drift, &what, err)))
        return false;
    bool is_hashed = carried->table->key_count == 0 && session->sink_driver->hashes_rows;
    if (drift == DRIFT_ROWS || logged_drift == DRIFT_ROWS ||
        (drift == DRIFT_SHAPE && (state->phase == PHASE_COPYING || is_hashed)) ||
        (drift >= DRIFT_STORAGE && table_state_has_ranges_left(state)))
        session_copy_again(session, carried, what);
    if (drift < DRIFT_STORAGE && session->lessons->has_misfit &&
        session->lessons->misfit_id == state->id)
        session_copy_again(session, carried,
                           session->lessons->misfit_reason
                               ? session->lessons->misfit_reason
                               : "the log has changes in columns or partitions that are gone");
    carried->has_new_shape = drift == DRIFT_SHAPE;
    if (carried->has_new_shape && state->logged_until == 0)
        state->logged_origin = state->origin;
    session->found_news |=
        drift >= DRIFT_TYPES || (drift == DRIFT_STORAGE && session->lessons->has_misfit);
    state->origin = carried->origin;
    return true;
}

static void follow_shape(Session *session, Carried *carried) {
    TableState *state = carried->state;
    Table *table = &session->survey.tables[carried->table->index];
    const Reshape *reshape = shape_compare(&session->arena, state->shape, table);
    Error why;
    if (reshape != NULL && session_setting_is(session, "ddl", "apply")) {
        carried->target->reshape = reshape;
        if (reshape->is_stale) {
            session_copy_again(session, carried, "it has columns that were not carried");
            state->shape = shape_freshen(&session->arena, state->shape);
        }
    } else if (reshape != NULL && session_setting_is(session, "ddl", "fail")) {
        refuse_change(session, state->schema, state->name, reshape->what);
    } else if (reshape != NULL && !shape_impose(&session->arena, &state->shape, table, &why)) {
        refuse_change(session, state->schema, state->name, why.message);
    } else if (reshape != NULL) {
        findings_add(&session->findings, FINDING_WARNING, "ignoring a change to %s: %s",
                     table->label, reshape->what);
    }
    state->schema = table->schema;
    state->name = table->name;
}

bool session_examine_source(Session *session, Store *store, Error *err) {
    const SourceDriver *driver = session->source_driver;
    const Node *node = plan_node(session->job->plan, ROLE_SOURCE);
    session->state.checkpoint = (Checkpoint){.log_id = "", .destination = "", .bookmark = ""};
    if (store != NULL &&
        !state_load(store, &session->arena, session->owner.pipeline, &session->state, err))
        return false;
    session->owner.has_run = state_has_run(&session->state);
    session->owner.is_settled &= session->owner.has_run;
    session->owner.state = &session->state;
    session->source = driver->open(node, &session->owner, err);
    if (session->source == NULL)
        return error_wrap(err, "the source %s", node->address.shown);
    Survey survey;
    if (!of_source(driver->survey(session->source, &survey, &session->findings, err) &&
                       driver->inspect(session->source, &survey, &session->findings, err),
                   err))
        return false;
    session->survey = survey;
    match_tables(session);
    if (survey.table_count == 0 && !findings_have_problem(&session->findings)) {
        bool may_return = session->owner.is_settled && !session->job->once;
        error_set(err, may_return ? ERR_TRANSIENT : ERR_CONFIG, "there is no table to carry in %s",
                  node->address.shown);
        return error_hint(err, "Check the database in the address, --tables and --exclude.");
    }
    note_destination(session);
    EACH_TABLE(session, carried) {
        if (!follow_drift(session, carried, err))
            return false;
        follow_shape(session, carried);
    }
    return true;
}

static bool check_apart(Session *session, const Store *store, const Node *node, Error *err) {
    const char *fingerprint = session->sink->fingerprint;
    if (fingerprint != NULL && session->source != NULL &&
        text_equal(fingerprint, session->source->fingerprint)) {
        error_set(err, ERR_CONFIG, "the destination is the same database as the source");
        return error_hint(err, "Give the address of another database.");
    }
    if (store != NULL && store->kind == DB_SQLITE &&
        text_equal(node->address.identity, store->address.identity)) {
        error_set(err, ERR_CONFIG, "the destination is the same file as the store");
        return error_hint(err, "SQLite has one writer at a time. Give either another path.");
    }
    return true;
}

bool session_examine_sink(Session *session, const Store *store, Error *err) {
    const Node *node = plan_node(session->job->plan, ROLE_SINK);
    Findings *findings = &session->findings;
    session->sink = session->sink_driver->open(node, &session->owner, err);
    if (session->sink == NULL)
        return error_wrap(err, "the destination %s", node->address.shown);
    if (!check_apart(session, store, node, err) ||
        !of_sink(session->sink_driver->inspect(session->sink, session->targets,
                                               session->survey.table_count, findings, err),
                 err))
        return false;
    EACH_TABLE(session, carried) {
        if (carried->state->generation > 0 || !carried->target->has_rows ||
            !session_setting_is(session, "on_full_load", "fail"))
            continue;
        findings_add(findings, FINDING_PROBLEM,
                     "the destination's table %s has rows that this pipeline did not put there",
                     carried->target->name);
        findings_hint(findings, "Add --on-full-load clear to replace them, or --on-full-load "
                                "append to keep them; or choose other names with --prefix.");
    }
    return true;
}

bool session_examine(Session *session, Store *store, Error *err) {
    bool seen =
        session_examine_source(session, store, err) && session_examine_sink(session, store, err);
    for (size_t i = 0; i < session->findings.count; i++) {
        const Finding *finding = &session->findings.items[i];
        if (finding->severity == FINDING_WARNING)
            session_warn(session, finding->message, finding->hint);
    }
    return seen && findings_pass(&session->findings, err);
}
