/* Looks at both ends, and works out in memory what has become of each table. Changes nothing. */
#include "base/json.h"
#include "base/text.h"
#include "engine/session.h"
#include "engine/vet.h"
#include "store/migrations.h"
#include "store/views.h"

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

static bool compare(Session *session, const Carried *carried, const char *origin, Drift *drift,
                    const char **what, Error *err) {
    return of_source(session->source_driver->compare(session->source, &session->arena, origin,
                                                     carried->surveyed, drift, what, err),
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
    bool is_hashed = carried->target->table->key_count == 0 &&
                     carried->destination->driver->hashes_rows && !carried_appends(carried);
    if (drift == DRIFT_ROWS || logged_drift == DRIFT_ROWS ||
        (drift == DRIFT_SHAPE &&
         (state->phase == PHASE_COPYING || is_hashed || session->owner.has_no_tail)) ||
        (drift >= DRIFT_STORAGE && table_state_has_ranges_left(state)))
        session_copy_again(session, carried, what);
    if (drift < DRIFT_STORAGE && session->lessons->has_misfit &&
        session->lessons->misfit_id == hash64(slice_of(carried->table->id), 0))
        session_copy_again(session, carried,
                           session->lessons->misfit_reason
                               ? session->lessons->misfit_reason
                               : "the log has changes in columns or partitions that are gone");
    state->wants_rows |= state->phase == PHASE_PENDING;
    carried->has_new_shape = drift == DRIFT_SHAPE;
    if (carried->has_new_shape && state->logged_until == 0)
        state->logged_origin = state->origin;
    session->found_news |=
        drift >= DRIFT_TYPES || (drift == DRIFT_STORAGE && session->lessons->has_misfit);
    state->origin = carried->origin;
    return true;
}

/* What has been appended or sent stays as it is. */
static void follow_steps(Session *session, Carried *carried, const Reshape *reshape) {
    TableState *state = carried->state;
    bool is_edit = reshape != NULL && reshape->is_edit,
         is_stale = state->recipe != carried->route->reading;
    bool keeps_past = carried_appends(carried) || carried_ending(carried) == ENDING_EVENTS ||
                      carried_skips_copy(session, carried);
    if ((is_edit || is_stale) && state->phase == PHASE_COPYING)
        state->phase = PHASE_PENDING;
    if ((is_edit || is_stale) && !keeps_past)
        session_copy_again(session, carried,
                           is_edit ? reshape->what : "columns that its steps read have changed");
    state->recipe = carried->route->reading;
    session->found_news |= is_edit;
}

static bool impose_shape(Session *session, Carried *carried, Error *why) {
    Table *table = (Table *)carried->target->table, former = *table;
    former.columns = memcpy(ARENA_NEW(&session->arena, Column, table->column_count), table->columns,
                            table->column_count * sizeof(Column));
    if (!shape_impose(&session->arena, &carried->state->shape, table, why))
        return false;
    if (carried->route != NULL)
        route_narrow(&session->arena, carried->route, &former);
    return true;
}

static void follow_shape(Session *session, Carried *carried) {
    TableState *state = carried->state;
    const Table *table = carried->target->table;
    Reshape *reshape = (Reshape *)shape_compare(&session->arena, state->shape, table);
    Error why;
    if (reshape != NULL && session->job->plan->is_workspace && !session->owner.is_settled &&
        !shape_is_of(state->shape, table))
        reshape->is_edit = true;
    if (carried->route != NULL)
        follow_steps(session, carried, reshape);
    if (reshape != NULL &&
        (reshape->is_edit || carried_setting_is(session, carried, "ddl", "apply"))) {
        carried->target->reshape = reshape;
        if (reshape->is_stale) {
            session_copy_again(session, carried, "it has columns that were not carried");
            state->shape = shape_freshen(&session->arena, state->shape);
        }
    } else if (reshape != NULL && carried_setting_is(session, carried, "ddl", "fail")) {
        session_refuse_change(session, state->schema, state->name, reshape->what);
    } else if (reshape != NULL && !impose_shape(session, carried, &why)) {
        session_refuse_change(session, state->schema, state->name, why.message);
    } else if (reshape != NULL) {
        findings_add(&session->findings, FINDING_WARNING, "ignoring a change to %s: %s",
                     table->label, reshape->what);
    }
    state->schema = carried->table->schema;
    state->name = carried->table->name;
}

static bool load_state(Session *session, Error *err) {
    const Stint *job = session->job;
    Store *store = job->store;
    session->state =
        (PipelineState){{.log_id = "", .deliveries = "", .bookmark = ""}, .lessons = ""};
    if (store != NULL &&
        !state_load(store, &session->arena, job->plan->name, job->number, &session->state, err))
        return false;
    session->step_lessons =
        json_loads(session->state.lessons[0] ? session->state.lessons : "{}", 0, NULL);
    session->owner.has_run = state_has_run(&session->state);
    session->owner.is_settled &= session->owner.has_run;
    session->owner.state = &session->state;
    store = job->is_sample ? job->real_store : store;
    if (store == NULL || !job->plan->is_workspace || job->leg->is_pool ||
        !text_equal(store->address.identity, job->leg->head->address.identity))
        return true;
    bool listed =
        views_list(store, &session->arena, &session->view_names, &session->view_count, err);
    if (session->view_count == 0)
        session->view_names = ARENA_NEW(&session->arena, const char *, 1);
    return listed;
}

static bool look_at_source(Session *session, Error *err) {
    const SourceDriver *driver = session->source_driver;
    Survey survey;
    if (!load_state(session, err))
        return false;
    session->source = driver->open(session->source_node, &session->owner, err);
    if (session->source == NULL)
        return error_wrap(err, "the source %s", session->source_node->address.shown);
    if (!of_source(driver->survey(session->source, &survey, &session->findings, err) &&
                       driver->inspect(session->source, &survey, &session->findings, err),
                   err))
        return false;
    for (size_t i = 0; i < survey.table_count; i++) {
        if (!vet_types(session->source_node, &survey.tables[i], err))
            return false;
        if (!session->source_node->is_guests || !migrations_is_ours(survey.tables[i].name))
            continue;
        error_set(err, ERR_CONFIG, "%s is one of Tailrace's own tables", survey.tables[i].label);
        return error_hint(err, "List the tables to carry, without that one.");
    }
    session->survey = survey;
    return true;
}

static void check_start(Session *session) {
    const Node *node = session->job->leg->head;
    if (json_object_get(node->use, "start_from") == NULL || session->state.checkpoint.epoch > 0)
        return;
    const char *why =
        field_int(node->use, "start_from") != 0 && session->source_driver->rewind == NULL
            ? "it keeps no log from before a pipeline's first start"
            : NULL;
    EACH_TABLE(session, carried)
        if (!carried_skips_copy(session, carried) && (session->source_driver->rewind != NULL))
            why =
                "a step needs a copy of its present rows, and the changes then start at that copy";
    if (why == NULL)
        return;
    findings_at(&session->findings, "capture.start-from-unsupported", node->path,
                "the source %s cannot go back to start_from: %s", node_title(node), why);
    findings_hint(&session->findings, "Use start_from: latest, or read_mode: snapshot_and_cdc.");
}

bool session_examine_source(Session *session, Error *err) {
    const Leg *leg = session->job->leg;
    bool is_seen = look_at_source(session, err);
    if (is_seen && leg->is_pool && findings_have_problem(&session->findings))
        return true;
    if (is_seen || !session->job->plan->is_workspace)
        session_carry(session);
    if (!is_seen || !session_match(session, err))
        return false;
    bool may_have_none = session->job->plan->is_workspace;
    for (size_t i = 0; i < leg->way_count && !leg->is_pool; i++)
        may_have_none &= leg->ways[i].first->is_optional;
    if (session->table_count == 0 && !findings_have_problem(&session->findings) && !may_have_none) {
        bool may_return = session->owner.is_settled && !session->job->once;
        error_set(err, may_return ? ERR_TRANSIENT : ERR_CONFIG,
                  "there is no table to carry in %s%s", session->source_node->address.shown,
                  session->job->plan->is_workspace ? " [actuation.source-table-selection-empty]"
                                                   : "");
        return error_hint(err, "Check the database in the address, %s.",
                          session->job->plan->is_workspace ? "the source's tables and each from"
                                                           : "--tables and --exclude");
    }
    check_start(session);
    EACH_TABLE(session, carried) {
        if (!follow_drift(session, carried, err))
            return false;
        follow_shape(session, carried);
    }
    return true;
}

bool session_examine_sinks(Session *session, Error *err) {
    /* A route with a problem has no table that a sink could look at. */
    if (!session->is_plain && findings_have_problem(&session->findings))
        return true;
    EACH_DESTINATION(session, to)
        if (!destination_examine(session, to, err))
            return false;
    return true;
}

bool session_examine(Session *session, Error *err) {
    bool seen = session_examine_source(session, err) && session_examine_sinks(session, err);
    for (Finding *finding = session->findings.items;
         finding != NULL && finding < session->findings.items + session->findings.count;
         finding++) {
        if (finding->code != NULL && session->job->plan->is_workspace)
            finding->message =
                arena_printf(&session->arena, "%s [%s]", finding->message, finding->code);
        if (finding->severity == FINDING_WARNING)
            session_warn(session, finding->message, finding->hint);
    }
    return seen && findings_pass(&session->findings, err);
}
