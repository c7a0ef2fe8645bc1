#include "engine/session.h"
#include "base/clock.h"
#include "base/text.h"

#include <stdlib.h>

#include "engine/reader.h"
#include "engine/report.h"

void session_init(Session *session) {
    session->findings.arena = &session->arena;
    if (session->lessons == NULL)
        session->lessons = ARENA_NEW(&session->arena, Lessons, 1);
    session->source_driver = source_driver_of(plan_node(session->job->plan, ROLE_SOURCE));
    session->sink_driver = sink_driver_of(plan_node(session->job->plan, ROLE_SINK));
    event_init(&session->wake);
    pthread_mutex_init(&session->lock, NULL);
}

void session_close(Session *session) {
    if (session->report != NULL)
        report_follow(session->report, NULL);
    if (session->abort != NULL)
        event_set(session->abort);
    copy_close(session);
    reader_close(session->reader);
    if (session->sink != NULL)
        session->sink_driver->close(session->sink);
    if (session->source != NULL)
        session->source_driver->close(session->source);
    EACH_TABLE(session, carried)
        if (carried->origin != carried->table->origin)
            free((char *)carried->origin);
    repair_free(session);
    event_destroy(&session->wake);
    pthread_mutex_destroy(&session->lock);
    buffer_free(&session->bookmark);
    arena_free(&session->arena);
}

void session_fail(Session *session, const Error *err) {
    pthread_mutex_lock(&session->lock);
    if (!event_is_set(session->abort))
        session->failure = *err;
    event_set(session->abort);
    pthread_mutex_unlock(&session->lock);
}

void session_warn(Session *session, const char *message, const char *hint) {
    char printable[1024];
    text_copy(printable, sizeof printable, message);
    text_make_printable(printable);
    if (session->report != NULL)
        report_warning(session->report, printable, hint);
}

bool session_setting_is(const Session *session, const char *name, const char *choice) {
    return text_equal(config_text(&session->job->plan->settings, name), choice);
}

bool carried_needs_snapshot(const Carried *carried) {
    return carried->state->phase == PHASE_PENDING || table_state_has_ranges_left(carried->state);
}

bool session_needs_snapshot(const Session *session) {
    EACH_TABLE(session, carried)
        if (carried_needs_snapshot(carried))
            return true;
    return false;
}

/* Long transactions may overlap for ever. */
bool session_may_put_off(const Session *session, bool is_lasting) {
    enum { PATIENCE_MS = 600000 };
    return is_lasting || clock_monotonic_ms() - session->lessons->waiting_since_ms < PATIENCE_MS;
}

StreamTable *session_stream_tables(Session *session, Position from) {
    StreamTable *tables = ARENA_NEW(&session->arena, StreamTable, session->survey.table_count);
    EACH_TABLE(session, carried) {
        const TableState *state = carried->state;
        Position first = state->first_snapshot > from ? state->first_snapshot : from;
        if (state->phase == PHASE_LIVE && session->sink_position > first)
            first = session->sink_position;
        tables[carried->table->index] = (StreamTable){
            carried->table, state->generation, state->phase == PHASE_PENDING ? UINT64_MAX : first,
            state->logged_origin, state->logged_until};
    }
    return tables;
}

bool session_put_counts(const Session *session, const Carried *carried, Error *err) {
    return state_put_counts(session->job->lease, carried->state->id,
                            atomic_load(&carried->target->substitutions),
                            atomic_load(&carried->refused), err);
}

bool of_source(bool succeeded, Error *err) {
    return succeeded || (err->code != ERR_FENCED && error_wrap(err, "the source"));
}

bool of_sink(bool succeeded, Error *err) {
    return succeeded || (err->code != ERR_FENCED && error_wrap(err, "the destination"));
}
