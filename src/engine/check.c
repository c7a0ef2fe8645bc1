#include "engine/check.h"

#include "base/text.h"
#include "engine/session.h"

static void start(Session *session, Stint *job, const Trial *trial) {
    size_t count;
    *session = (Session){.job = job};
    *job = stint_of(&session->arena, trial->plan, trial->uid,
                    legs_of(&session->arena, trial->plan, &count), 0, trial->store);
    session->owner = stint_owner(job, trial->stop);
    session_init(session);
}

bool trial_pass(const Trial *trial, Error *err) {
    Stint job;
    Session session;
    start(&session, &job, trial);
    bool passed = session_examine(&session, err);
    session_close(&session);
    return passed;
}

void trial_check(const Trial *trial, Findings *findings) {
    Stint job;
    Session session;
    Error err;
    start(&session, &job, trial);
    session.findings = *findings;
    if (!session_examine_source(&session, &err))
        findings_add_error(&session.findings, &err);
    if (!session_examine_sinks(&session, &err))
        findings_add_error(&session.findings, &err);
    *findings = session.findings;
    session_close(&session);
}

static void add_comment(Session *session, const char *subject, const char *rest) {
    char *line = arena_printf(&session->arena, "%s%s", subject, rest);
    text_make_printable(line);
    buffer_printf(session->owner.script, "-- %s\n", line);
}

static bool rehearse(Session *session, Error *err) {
    const SourceDriver *source = session->source_driver;
    const Checkpoint *checkpoint = &session->state.checkpoint;
    LogState log;
    Position snapshot;
    add_comment(session, "In the source, ",
                plan_node(session->job->plan, ROLE_SOURCE)->address.shown);
    if (!of_source(
            source->read_log(session->source, checkpoint->position, checkpoint->log_id, &log, err),
            err))
        return false;
    if (log.gap != NULL)
        session_copy_all_again(session, log.gap);
    if (source->attach != NULL &&
        !of_source(
            source->attach(session->source, &session->survey, err) &&
                (!session_needs_snapshot(session) ||
                 source->snapshot(session->source, NULL, 0, log.gap != NULL, &snapshot, err)),
            err))
        return false;
    EACH_TABLE(session, carried)
        add_comment(session, carried->table->label,
                    carried->state->phase == PHASE_LIVE ? " is followed."
                                                        : " is copied, and then followed.");
    buffer_add_char(session->owner.script, '\n');
    add_comment(session, "In the destination, ",
                plan_node(session->job->plan, ROLE_SINK)->address.shown);
    EACH_DESTINATION(session, to)
        if (to->driver->rehearse != NULL && !to->driver->rehearse(to->sink, err))
            return of_sink(false, err);
    return true;
}

bool trial_rehearse(const Trial *trial, Buffer *script, Error *err) {
    Stint job;
    Session session;
    start(&session, &job, trial);
    session.owner.script = script;
    bool rehearsed = session_examine(&session, err);
    for (size_t i = 0; i < session.findings.count; i++)
        if (session.findings.items[i].severity == FINDING_WARNING)
            finding_log(&session.findings.items[i]);
    rehearsed = rehearsed && rehearse(&session, err);
    session_close(&session);
    return rehearsed;
}
