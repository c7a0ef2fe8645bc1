#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "engine/report.h"

/* A preflight keeps quiet, since a run follows it. */
static void warn(Session *session, const char *message, const char *hint) {
    if (session->report != NULL)
        report_warning(session->report, message, hint);
}

static void copy_again(Session *session, Carried *carried, const char *why) {
    if (carried->state->phase == PHASE_PENDING)
        return;
    carried->state->phase = PHASE_PENDING;
    session->found_news = true;
    char *message =
        arena_printf(&session->arena, "copying %s again: %s", carried->table->label, why);
    text_make_printable(message);
    warn(session, message, "");
}

static void copy_all_again(Session *session, const char *why) {
    bool any = false;
    EACH_TABLE (session, carried) {
        any |= carried->state->phase != PHASE_PENDING;
        carried->state->phase = PHASE_PENDING;
    }
    session->found_news |= any;
    if (any)
        warn(session, arena_printf(&session->arena, "copying every table again: %s", why), "");
}

/* Gives the id of the table's state, which is added if need be. */
static size_t find_state(Arena *arena, PipelineState *state, const Table *table) {
    size_t id = 0;
    while (id < state->table_count && !(text_equal(state->tables[id].name, table->name) &&
                                        text_equal(state->tables[id].schema, table->schema)))
        id++;
    if (id == state->table_count)
        ARENA_PUSH(arena, state->tables, state->table_count,
                   ((TableState){(uint32_t)id, table->schema, table->name, .phase = PHASE_REMOVED,
                                 .origin = table->origin}));
    return id;
}

static void match_tables(Session *session, Findings *findings) {
    Arena *arena = &session->arena;
    PipelineState *state = &session->state;
    size_t count = session->survey.table_count, *ids = ARENA_NEW(arena, size_t, count);
    for (size_t i = 0; i < count; i++)
        ids[i] = find_state(arena, state, &session->survey.tables[i]);
    bool *found = ARENA_NEW(arena, bool, state->table_count);
    session->targets = ARENA_NEW(arena, Target, count);
    session->tables = ARENA_NEW(arena, Carried, count);
    for (size_t i = 0; i < count; i++) {
        Target *target = session->tables[i].target = &session->targets[i];
        target->table = session->tables[i].table = &session->survey.tables[i];
        target->state = session->tables[i].state = &state->tables[ids[i]];
        found[ids[i]] = true;
    }
    for (size_t i = 0; i < state->table_count; i++) {
        TableState *table = &state->tables[i];
        if (found[i] != (table->phase == PHASE_REMOVED))
            continue;
        if (!found[i])
            findings_add(findings, FINDING_WARNING,
                         "%s.%s is no longer carried; the destination keeps its rows as they are",
                         table->schema, table->name);
        table->phase = found[i] ? PHASE_PENDING : PHASE_REMOVED;
        session->found_news = true;
    }
}

static bool follow_drift(Session *session, Carried *carried, Error *err) {
    TableState *state = carried->state;
    Drift drift;
    const char *what;
    if (state->phase == PHASE_PENDING)
        return true;
    if (!of_source(session->source_driver->compare(session->source, &session->arena, state->origin,
                                                   carried->table, &drift, &what, err),
                   err))
        return false;
    if (drift == DRIFT_SHAPE) {
        error_set(err, ERR_CONFIG, "the table %s has changed: %s", carried->table->label, what);
        return error_hint(err, "Run once with --exclude for it, drop or alter its table in the "
                               "destination, and run again: it is then copied anew.");
    }
    if (drift == DRIFT_ROWS || (drift != DRIFT_NONE && table_state_has_ranges_left(state)))
        copy_again(session, carried, what);
    session->found_news |= drift == DRIFT_TYPES;
    state->origin = carried->table->origin;
    return true;
}

static void note_destination(Session *session) {
    const Node *node = plan_node(session->job->plan, ROLE_SINK);
    Checkpoint *checkpoint = &session->state.checkpoint;
    const char *destination = arena_printf(&session->arena, "%s %s", node->address.identity,
                                           config_text(&node->config, "prefix"));
    if (text_equal(checkpoint->destination, destination))
        return;
    copy_all_again(session, "the destination is a new one");
    checkpoint->destination = destination;
    for (size_t i = 0; i < session->state.table_count; i++) {
        session->state.tables[i].generation = 0;
        session->state.tables[i].fill = FILL_EMPTY;
    }
}

static bool examine_source(Session *session, Findings *findings, Error *err) {
    const SourceDriver *driver = session->source_driver;
    const Node *node = plan_node(session->job->plan, ROLE_SOURCE);
    session->source = driver->open(node, &session->owner, err);
    if (session->source == NULL)
        return error_wrap(err, "the source %s", node->address.shown);
    if (!of_source(driver->survey(session->source, &session->survey, findings, err) &&
                       driver->inspect(session->source, &session->survey, findings, err),
                   err))
        return false;
    if (session->survey.table_count == 0 && !findings_have_problem(findings)) {
        findings_add(findings, FINDING_PROBLEM, "there is no table to carry in %s",
                     node->address.shown);
        findings_hint(findings, "Check the database in the address, --tables and --exclude.");
    }
    match_tables(session, findings);
    note_destination(session);
    EACH_TABLE (session, carried)
        if (!follow_drift(session, carried, err))
            return false;
    return true;
}

static const char *on_full_load(const Session *session) {
    return config_text(&session->job->plan->settings, "on_full_load");
}

static bool examine_sink(Session *session, const Store *store, Findings *findings, Error *err) {
    const Node *node = plan_node(session->job->plan, ROLE_SINK);
    session->sink = session->sink_driver->open(node, &session->owner, err);
    if (session->sink == NULL)
        return error_wrap(err, "the destination %s", node->address.shown);
    const char *fingerprint = session->sink->fingerprint;
    if (fingerprint != NULL && text_equal(fingerprint, session->source->fingerprint)) {
        findings_add(findings, FINDING_PROBLEM,
                     "the destination is the same database as the source");
        findings_hint(findings, "Give the address of another database.");
        return true;
    }
    if (store->kind == DB_SQLITE && text_equal(node->address.identity, store->address.identity)) {
        findings_add(findings, FINDING_PROBLEM, "the destination is the same file as the store");
        findings_hint(findings, "SQLite has one writer at a time. Give either another path.");
        return true;
    }
    if (!of_sink(session->sink_driver->inspect(session->sink, session->targets,
                                               session->survey.table_count, findings, err),
                 err))
        return false;
    EACH_TABLE (session, carried) {
        if (carried->state->generation > 0 || !carried->target->has_rows ||
            !text_equal(on_full_load(session), "fail"))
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
    Findings findings = {.arena = &session->arena};
    if (!state_load(store, &session->arena, session->owner.pipeline, &session->state, err))
        return false;
    session->owner.has_run = state_has_run(&session->state);
    if (!examine_source(session, &findings, err) || !examine_sink(session, store, &findings, err))
        return false;

    for (size_t i = 0; i < findings.count; i++) {
        const Finding *finding = &findings.items[i];
        if (finding->severity == FINDING_WARNING)
            warn(session, finding->message, finding->hint);
    }
    return findings_pass(&findings, err);
}

static void reconcile_target(Session *session, Carried *carried) {
    TableState *state = carried->state;
    const Target *target = carried->target;
    if (state->phase == PHASE_COPYING && target->published_generation == state->generation)
        table_state_publish(state);
    if (state->phase == PHASE_LIVE && !target->exists)
        copy_again(session, carried, "its table in the destination is gone");
    if (state->phase == PHASE_COPYING && !target->copy_survives)
        copy_again(session, carried, "the destination has lost the unfinished copy");
    /* Without a key, rows that two snapshots both show cannot be told from duplicates. */
    if ((carried->table->key_count == 0 || state->rows_copied == 0) &&
        table_state_has_ranges_left(state))
        state->phase = PHASE_PENDING;

    bool rows_are_foreign = state->generation == 0 || session->sink_driver->stores_position;
    if (state->fill == FILL_EMPTY && target->has_rows && rows_are_foreign &&
        !text_equal(on_full_load(session), "fail"))
        state->fill = text_equal(on_full_load(session), "clear") ? FILL_REPLACE : FILL_APPEND;
    if (state->fill == FILL_APPEND && state->phase == PHASE_PENDING && state->generation > 0)
        warn(session,
             arena_printf(&session->arena, "%s was appended to, so its new copy removes no old row",
                          carried->table->label),
             "Run with --on-full-load clear to make it equal to its source.");
    if (state->fill == FILL_APPEND && state->phase == PHASE_PENDING &&
        text_equal(on_full_load(session), "clear"))
        state->fill = FILL_REPLACE;
}

/* The log is started afresh unless some table has a use for what it holds. */
static bool save_decisions(Session *session, Error *err) {
    Checkpoint *checkpoint = &session->state.checkpoint;
    bool any_live = false, any_copying = false;
    EACH_TABLE (session, carried) {
        any_live |= carried->state->phase == PHASE_LIVE;
        any_copying |= carried->state->phase == PHASE_COPYING;
    }
    if (!any_copying)
        checkpoint->spool_count = 0;
    if (!any_copying && !any_live)
        checkpoint->position = checkpoint->delivered = 0;
    return state_save(session->job->lease, &session->state, err);
}

bool session_attach(Session *session, Error *err) {
    Checkpoint *checkpoint = &session->state.checkpoint;
    if (!of_sink(session->sink_driver->attach(session->sink, &session->sink_position, err), err))
        return false;
    if (session->sink_position < checkpoint->delivered)
        copy_all_again(session, "the destination has lost changes that it had committed");
    EACH_TABLE (session, carried)
        reconcile_target(session, carried);

    const SourceDriver *source = session->source_driver;
    LogState log = {.carries = ARENA_NEW(&session->arena, bool, session->survey.table_count)};
    if (!of_source(source->read_log(session->source, &session->survey, checkpoint->position,
                                    checkpoint->log_id, &log, err),
                   err))
        return false;
    checkpoint->log_id = log.id;
    if (log.gap != NULL)
        copy_all_again(session, log.gap);
    EACH_TABLE (session, carried)
        if (!log.carries[carried->table->index])
            copy_again(session, carried, "it was taken out of the publication");
    /* First, because attach mends the very things that show a gap. */
    return save_decisions(session, err) &&
           of_source(source->attach(session->source, &session->survey, err), err);
}

static bool note_storage(Session *session, Carried *carried, const char *origin, Error *err) {
    const Lease *lease = session->job->lease;
    /* The ranges of a copy go with the old storage, and a restart has to see that. */
    if (carried->state->phase != PHASE_LIVE)
        return true;
    free(carried->seen_origin);
    carried->state->origin = carried->seen_origin = memory_strdup(origin);
    return lease_begin(lease, err) &&
           store_end(lease->store, state_put_origin(lease, carried->state, err), err);
}

static bool compare_survey(Session *session, Arena *arena, const Survey *now, Error *err) {
    if (now->table_count != session->survey.table_count)
        return error_set(err, ERR_OUTDATED, "the source's tables have changed");
    EACH_TABLE (session, carried) {
        const Table *table = &now->tables[carried->table->index];
        const char *origin = carried->seen_origin ? carried->seen_origin : carried->table->origin;
        Drift drift = DRIFT_SHAPE;
        const char *what = "it has another name";
        if (text_equal(table->label, carried->table->label) &&
            !of_source(session->source_driver->compare(session->source, arena, origin, table,
                                                       &drift, &what, err),
                       err))
            return false;
        if (drift > (carried->state->phase == PHASE_PENDING ? DRIFT_NONE : DRIFT_STORAGE))
            return error_set(err, ERR_OUTDATED, "the table %s has changed: %s",
                             carried->table->label, what);
        if (drift != DRIFT_NONE && !note_storage(session, carried, table->origin, err))
            return false;
    }
    return true;
}

bool session_watch_catalog(Session *session, Error *err) {
    Arena arena = {0};
    Findings ignored = {.arena = &arena};
    Survey now;
    bool same =
        of_source(session->source_driver->survey(session->source, &now, &ignored, err), err) &&
        compare_survey(session, &arena, &now, err);
    arena_free(&arena);
    return same;
}
