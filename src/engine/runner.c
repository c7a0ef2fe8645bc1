#include "engine/runner.h"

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

struct Runner {
    Job job;
    Thread thread;
    Report *report;
    Event stopping, abort;
    atomic_bool delivering, ended;
    unsigned attempt;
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
    Runner *runner = context;
    pthread_mutex_lock(&runner->lock);
    if (runner->interruption.code != ERR_CONFIG)
        runner->interruption = *why;
    event_set(&runner->abort);
    pthread_mutex_unlock(&runner->lock);
}

/* True if there was one. */
static bool take_interruption(Runner *runner, Error *err) {
    pthread_mutex_lock(&runner->lock);
    bool interrupted = runner->interruption.code != ERR_NONE;
    if (interrupted)
        *err = runner->interruption;
    runner->interruption.code = ERR_NONE;
    pthread_mutex_unlock(&runner->lock);
    return interrupted;
}

/* Our own limit holds only while we run. */
static void warn_of_no_cap(Session *session) {
    for (size_t i = 0; i < session->findings.count; i++)
        if (session->findings.items[i].severity == FINDING_WHILE_STOPPED)
            session_warn(session, session->findings.items[i].message,
                         session->findings.items[i].hint);
}

static bool start_session(Runner *runner, Session *session, Error *err) {
    if (!session_examine(session, runner->job.lease->store, err) || !session_attach(session, err))
        return false;
    if (runner->job.is_new)
        runner->guard = guard_start(&runner->job, runner->report, false, interrupt, runner);
    runner->job.is_new = runner->job.is_changed = false;
    session->owner.is_settled = true;
    if (runner->job.once)
        warn_of_no_cap(session);
    if (runner->suspect.code != ERR_NONE && !session->found_news) {
        *err = runner->suspect;
        return false;
    }
    runner->suspect.code = ERR_NONE;
    return true;
}

static bool deliver(Runner *runner, Session *session, Error *err) {
    if (!copy_prepare(session, err) ||
        (runner->job.once && session->goal == 0 &&
         !of_source(session->source_driver->head(session->source, &session->goal, err), err)))
        return false;
    session->reader = reader_start(session, err);
    if (session->reader == NULL)
        return false;
    report_follow(runner->report, session);
    copy_start(session);
    atomic_store(&runner->delivering, true);
    bool done = writer_run(session, err);
    atomic_store(&runner->delivering, false);
    return done;
}

static void count_substitution(void *context, const Table *table, const char *column,
                               const char *what) {
    target_count_substitution(&((Session *)context)->targets[table->index], column, what);
}

static bool run_session(Runner *runner, bool *started, Error *err) {
    const Job *job = &runner->job;
    Session session = {
        .job = job,
        .owner = {job->plan->name, job->uid, job->lease->token, .attempt = runner->attempt,
                  .stop = &runner->abort, .is_settled = !job->is_changed,
                  .count_substitution = count_substitution, .context = &session},
        .lessons = &runner->lessons,
        .report = runner->report,
        .stopping = &runner->stopping,
        .abort = &runner->abort,
        .failure.code = ERR_STOPPED,
    };
    session_init(&session);
    *started = start_session(runner, &session, err);
    bool done = *started && deliver(runner, &session, err);
    if (!done) {
        session_fail(&session, err);
        *err = session.failure;
    }
    session_close(&session);

    if (session.advanced) {
        runner->attempt = 0;
        runner->fruitless_restarts = 0;
    }
    return done;
}

static bool back_off(Runner *runner, Error *err) {
    int64_t now_ms = clock_monotonic_ms();
    if (runner->attempt == 0)
        runner->failing_since_ms = now_ms;
    if (runner->job.once && now_ms - runner->failing_since_ms > ONCE_PATIENCE_MS)
        return error_wrap(err, "giving up after %d seconds", ONCE_PATIENCE_MS / 1000);
    uint32_t wait_ms = FIRST_BACKOFF_MS << (runner->attempt < 10 ? runner->attempt : 10);
    wait_ms = wait_ms < MAX_BACKOFF_MS ? wait_ms : MAX_BACKOFF_MS;
    wait_ms = wait_ms / 2 + randombytes_uniform(wait_ms / 2);
    runner->attempt++;
    report_state(runner->report, "retrying", err);
    log_warning("%s; trying again in %s", err->message, text_duration(wait_ms / 1000.0).text);
    event_wait(&runner->stopping, NULL, (int)wait_ms);
    return true;
}

/* Something that changes all the time must not make us hammer the source. */
static void pace_restarts(Runner *runner) {
    enum { FREE_RESTARTS = 5, MAX_PAUSE_MS = 2000 };
    int pause_ms = (++runner->fruitless_restarts - FREE_RESTARTS) * FIRST_BACKOFF_MS;
    if (pause_ms > 0)
        event_wait(&runner->stopping, NULL, pause_ms < MAX_PAUSE_MS ? pause_ms : MAX_PAUSE_MS);
}

static bool run_sessions(Runner *runner, Error *err) {
    for (;;) {
        /* In this order, since the others set them in the opposite one. */
        event_clear(&runner->abort);
        if (!event_check_stop(&runner->stopping, err) ||
            (take_interruption(runner, err) && err->code == ERR_CONFIG))
            return false;
        bool started;
        if (run_session(runner, &started, err))
            return true;
        if (take_interruption(runner, err))
            started = false;
        if (err->code != ERR_TRANSIENT)
            pace_restarts(runner);
        if (err->code == ERR_DIVERGED)
            runner->lessons.divergence = *err;
        else if (started &&
                 (err->code == ERR_SCHEMA || err->code == ERR_DATA || err->code == ERR_CONFIG))
            runner->suspect = *err;
        else if (err->code != ERR_OUTDATED &&
                 (err->code != ERR_TRANSIENT || runner->job.is_new || !back_off(runner, err)))
            return false;
    }
}

static bool stay_paused(Runner *runner, Error *err) {
    report_state(runner->report, "paused", NULL);
    while (event_check_stop(&runner->stopping, err))
        event_wait(&runner->stopping, NULL, -1);
    return false;
}

static void run(void *argument) {
    Runner *runner = argument;
    Error *err = &runner->outcome;
    if (!runner->job.is_new)
        runner->guard = guard_start(&runner->job, runner->report, true, interrupt, runner);
    if (runner->job.is_paused ? stay_paused(runner, err) : run_sessions(runner, err))
        err->code = ERR_NONE;
    bool failed = err->code != ERR_NONE && err->code != ERR_STOPPED;
    /* What ended the run may be a table that has to be unpublished. */
    guard_stop(runner->guard, failed && err->code != ERR_FENCED);
    report_state(runner->report, failed ? "failed" : "idle", failed ? err : NULL);
    atomic_store(&runner->ended, true);
    event_set(runner->job.news);
}

Runner *runner_start(const Job *job) {
    Runner *runner = memory_zeroed(sizeof *runner);
    runner->job = *job;
    runner->report = report_new(job);
    pthread_mutex_init(&runner->lock, NULL);
    event_init(&runner->stopping);
    event_init(&runner->abort);
    thread_start(&runner->thread, "writer", run, runner);
    return runner;
}

void runner_stop(Runner *runner) {
    event_set(&runner->stopping);
    if (!atomic_load(&runner->delivering))
        event_set(&runner->abort);
}

void runner_abort(Runner *runner) {
    event_set(&runner->stopping);
    event_set(&runner->abort);
}

bool runner_has_ended(const Runner *runner) {
    return atomic_load(&runner->ended);
}

json_t *runner_status(Runner *runner) {
    return report_status(runner->report);
}

bool runner_finish(Runner *runner, Error *err) {
    thread_join(&runner->thread);
    *err = runner->outcome;
    report_free(runner->report);
    pthread_mutex_destroy(&runner->lock);
    event_destroy(&runner->stopping);
    event_destroy(&runner->abort);
    free(runner);
    return err->code == ERR_NONE;
}
