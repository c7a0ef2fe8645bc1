#include "engine/session.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "engine/pool/pool.h"
#include "engine/reader.h"
#include "engine/report.h"

void session_init(Session *session) {
    session->findings.arena = &session->arena;
    if (session->lessons == NULL)
        session->lessons = ARENA_NEW(&session->arena, Lessons, 1);
    const Stint *job = session->job;
    const Node *head = job->leg->head;
    session->is_plain = plan_is_plain(job->plan);
    session->source_node = job->leg->is_pool ? pool_source_node(&session->arena, job) : head;
    session->source_driver = source_driver_of(session->source_node);
    session->owner.context = session;
    session->owner.refuse_text = refusal_of_text;
    if (job->plan->is_workspace)
        session->owner.wants_table = session_wants_table;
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
    destinations_close(session);
    if (session->source != NULL)
        session->source_driver->close(session->source);
    EACH_TABLE(session, carried) {
        router_close(carried->router);
        if (carried->origin != carried->table->origin)
            free((char *)carried->origin);
    }
    json_decref(session->step_lessons);
    buffer_free(&session->deliveries);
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

bool carried_setting_is(const Session *session, const Carried *carried, const char *name,
                        const char *choice) {
    if (carried->destination->is_pool)
        return text_equal(choice, "apply") || text_equal(choice, "clear");
    const char *own = field_text(carried->way->end->use, name);
    return own[0] ? text_equal(own, choice) : session_setting_is(session, name, choice);
}

const char *session_spell(Session *session, const char *name, const char *choice) {
    if (session->job->plan->is_workspace)
        return arena_printf(&session->arena, "%s: %s", name, choice);
    char *flag = arena_printf(&session->arena, "--%s %s", name, choice);
    for (char *c = flag; *c != ' '; c++)
        *c = (char)(*c == '_' ? '-' : *c);
    return flag;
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
