#include "engine/session.h"

#include <stdlib.h>

#include "engine/reader.h"
#include "engine/report.h"

void session_init(Session *session) {
    session->owner.stop = session->abort;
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
    EACH_TABLE (session, carried)
        free(carried->seen_origin);
    event_destroy(&session->wake);
    pthread_mutex_destroy(&session->lock);
    arena_free(&session->arena);
}

void session_fail(Session *session, const Error *err) {
    pthread_mutex_lock(&session->lock);
    if (!event_is_set(session->abort))
        session->failure = *err;
    event_set(session->abort);
    pthread_mutex_unlock(&session->lock);
}

bool of_source(bool succeeded, Error *err) {
    return succeeded || error_wrap(err, "the source");
}

bool of_sink(bool succeeded, Error *err) {
    return succeeded || (err->code != ERR_FENCED && error_wrap(err, "the destination"));
}
