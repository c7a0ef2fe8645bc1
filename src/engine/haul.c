#include "engine/haul.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/thread.h"
#include "engine/guard.h"
#include "engine/reader.h"

enum { FIRST_BACKOFF_MS = 100, MAX_BACKOFF_MS = 10000, ONCE_PATIENCE_MS = 60000 };

struct Haul {
    Stint job;
    Thread thread;
    Report *report;
    Event stopping, abort;
    atomic_bool delivering, ended;
    unsigned attempt;
    bool has_reached; /* both ends, in the last session */
    int fruitless_restarts;
    int64_t failing_since_ms;
    Error suspect; /* ended the last session, and ends the run unless the next finds its cause */
    Lessons lessons;
    Guard *guard;
    pthread_mutex_t lock;
    Error interruption; /* by the guard */
    Error outcome;
};

static void interrupt(void *context, const Error *why) {
    Haul *haul = context;
    pthread_mutex_lock(&haul->lock);
    if (haul->interruption.code != ERR_CONFIG)
        haul->interruption = *why;
    event_set(&haul->abort);
    pthread_mutex_unlock(&haul->lock);
}

/* True if there was one. */
static bool take_interruption(Haul *haul, Error *err) {
    pthread_mutex_lock(&haul->lock);
    bool interrupted = haul->interruption.code != ERR_NONE;
    if (interrupted)
        *err = haul->interruption;
    haul->interruption.code = ERR_NONE;
    pthread_mutex_unlock(&haul->lock);
    return interrupted;
}

/* Our own limit holds only while we run. */
static void warn_of_no_cap(Session *session) {
    for (size_t i = 0; i < session->findings.count; i++)
        if (session->findings.items[i].severity == FINDING_WHILE_STOPPED)
            session_warn(session, session->findings.items[i].message,
                         session->findings.items[i].hint);
}

static bool start_session(Haul *haul, Session *session, Error *err) {
    haul->has_reached = session_examine(session, err);
    if (!haul->has_reached || !session_attach(session, err))
        return false;
    if (haul->job.is_new)
        haul->guard = guard_start(&haul->job, haul->report, false, interrupt, haul);
    haul->job.is_new = haul->job.is_changed = false;
    session->owner.is_settled = true;
    if (haul->job.once)
        warn_of_no_cap(session);
    if (haul->suspect.code != ERR_NONE && !session->found_news) {
        *err = haul->suspect;
        return false;
    }
    haul->suspect.code = ERR_NONE;
    return true;
}

static bool deliver(Haul *haul, Session *session, Error *err) {
    bool has_tail = !session->owner.has_no_tail;
    if (session->table_count == 0) {
        report_state(haul->report, "streaming", NULL);
        return true;
    }
    if (!copy_prepare(session, err) || !destinations_open_lanes(session, err) ||
        (haul->job.once && has_tail && session->goal == 0 &&
         !of_source(session->source_driver->head(session->source, &session->goal, err), err)))
        return false;
    if (has_tail && (session->reader = reader_start(session, err)) == NULL)
        return false;
    report_follow(haul->report, session);
    copy_start(session);
    atomic_store(&haul->delivering, true);
    bool done = writer_run(session, err);
    atomic_store(&haul->delivering, false);
    return done;
}

static void count_substitution(void *context, const Table *table, const char *column,
                               const char *what) {
    EACH_TABLE((Session *)context, carried)
        if (text_equal(carried->table->id, table->id))
            target_count_substitution(carried->target, column, what);
}

static bool run_session(Haul *haul, bool *started, Error *err) {
    const Stint *job = &haul->job;
    Session session = {
        .job = job,
        .owner = stint_owner(job, &haul->abort),
        .lessons = &haul->lessons,
        .report = haul->report,
        .stopping = &haul->stopping,
        .abort = &haul->abort,
        .failure.code = ERR_STOPPED,
    };
    session.owner.attempt = haul->attempt;
    session.owner.is_settled = !job->is_changed;
    session.owner.count_substitution = count_substitution;
    session_init(&session);
    *started = start_session(haul, &session, err);
    bool done = *started && deliver(haul, &session, err);
    if (!done) {
        session_fail(&session, err);
        *err = session.failure;
    }
    session_close(&session);

    if (session.advanced) {
        haul->attempt = 0;
        haul->fruitless_restarts = 0;
    }
    return done;
}

static bool back_off(Haul *haul, Error *err) {
    int64_t now_ms = clock_monotonic_ms();
    if (haul->attempt == 0)
        haul->failing_since_ms = now_ms;
    if (haul->job.gives_up && now_ms - haul->failing_since_ms > ONCE_PATIENCE_MS)
        return error_wrap(err, "giving up after %d seconds", ONCE_PATIENCE_MS / 1000);
    uint32_t wait_ms = FIRST_BACKOFF_MS << (haul->attempt < 10 ? haul->attempt : 10);
    wait_ms = wait_ms < MAX_BACKOFF_MS ? wait_ms : MAX_BACKOFF_MS;
    wait_ms = wait_ms / 2 + randombytes_uniform(wait_ms / 2);
    haul->attempt++;
    report_state(haul->report, "retrying", err);
    log_warning("%s; trying again in %s", err->message, text_duration(wait_ms / 1000.0).text);
    event_wait(&haul->stopping, NULL, (int)wait_ms);
    return true;
}

/* Something that changes all the time must not make us hammer the source. */
static void pace_restarts(Haul *haul) {
    enum { FREE_RESTARTS = 5, MAX_PAUSE_MS = 2000 };
    int pause_ms = (++haul->fruitless_restarts - FREE_RESTARTS) * FIRST_BACKOFF_MS;
    if (pause_ms > 0)
        event_wait(&haul->stopping, NULL, pause_ms < MAX_PAUSE_MS ? pause_ms : MAX_PAUSE_MS);
}

/* Legs that start together may meet as they set up one destination. */
static bool may_try_again(const Haul *haul) {
    enum { FIRST_TRIES = 3 };
    return !haul->job.is_new || (haul->has_reached && haul->attempt < FIRST_TRIES);
}

static bool run_sessions(Haul *haul, Error *err) {
    for (;;) {
        /* In this order, since the others set them in the opposite one. */
        event_clear(&haul->abort);
        if (!event_check_stop(&haul->stopping, err) ||
            (take_interruption(haul, err) && err->code == ERR_CONFIG))
            return false;
        bool started;
        if (run_session(haul, &started, err))
            return true;
        if (take_interruption(haul, err))
            started = false;
        if (err->code != ERR_TRANSIENT)
            pace_restarts(haul);
        if (err->code == ERR_DIVERGED)
            haul->lessons.divergence = *err;
        else if (started &&
                 (err->code == ERR_SCHEMA || err->code == ERR_DATA || err->code == ERR_CONFIG))
            haul->suspect = *err;
        else if (err->code != ERR_OUTDATED &&
                 (err->code != ERR_TRANSIENT || !may_try_again(haul) || !back_off(haul, err)))
            return false;
    }
}

static bool stay_paused(Haul *haul, Error *err) {
    report_state(haul->report, "paused", NULL);
    while (event_check_stop(&haul->stopping, err))
        event_wait(&haul->stopping, NULL, -1);
    return false;
}

static void run(void *argument) {
    Haul *haul = argument;
    Error *err = &haul->outcome;
    if (!haul->job.is_new)
        haul->guard = guard_start(&haul->job, haul->report, true, interrupt, haul);
    if (haul->job.is_paused ? stay_paused(haul, err) : run_sessions(haul, err))
        err->code = ERR_NONE;
    bool failed = err->code != ERR_NONE && err->code != ERR_STOPPED;
    /* What ended the run may be a table that has to be unpublished. */
    guard_stop(haul->guard, failed && err->code != ERR_FENCED);
    report_state(haul->report, failed ? "failed" : "idle", failed ? err : NULL);
    atomic_store(&haul->ended, true);
    event_set(haul->job.news);
}

Haul *haul_start(const Stint *stint, Report *report) {
    Haul *haul = memory_zeroed(sizeof *haul);
    haul->job = *stint;
    haul->report = report;
    pthread_mutex_init(&haul->lock, NULL);
    event_init(&haul->stopping);
    event_init(&haul->abort);
    thread_start(&haul->thread, "writer", run, haul);
    return haul;
}

void haul_stop(Haul *haul) {
    event_set(&haul->stopping);
    if (!atomic_load(&haul->delivering))
        event_set(&haul->abort);
}

void haul_abort(Haul *haul) {
    event_set(&haul->stopping);
    event_set(&haul->abort);
}

bool haul_has_ended(const Haul *haul) {
    return atomic_load(&haul->ended);
}

bool haul_finish(Haul *haul, Error *err) {
    thread_join(&haul->thread);
    *err = haul->outcome;
    pthread_mutex_destroy(&haul->lock);
    event_destroy(&haul->stopping);
    event_destroy(&haul->abort);
    free(haul);
    return err->code == ERR_NONE;
}
