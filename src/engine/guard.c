#include "engine/guard.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/thread.h"

#define DEFAULT_LIMIT_BYTES (INT64_C(10) << 30)

enum {
    LOOK_MS = 1000,
    /* Acknowledgements lag by a second or two. And the source lets go of what is acknowledged only
     * after it has logged its open transactions, which it does every 15 seconds. */
    UNREAD_GRACE_MS = 3500,
    RETAINED_GRACE_MS = 45000,
    MAX_RESETS_IN_A_ROW = 3,
    HEALTHY_MS = 60000,
};

struct Guard {
    const Stint *job;
    Report *report;
    Interrupt *interrupt;
    void *context;
    const SourceDriver *driver;
    Owner owner;
    Source *source;
    Thread thread;
    Event stop;
    int64_t unread_since_ms, retained_since_ms; /* over the limit; else 0 */
    int64_t unhealthy_ms;
    unsigned resets_in_a_row;
    bool warned;
};

static int64_t limit_of(const Guard *guard, const Retention *retention) {
    const Config *settings = &guard->job->plan->settings;
    int64_t limits[] = {config_size(settings, "slot_limit", NULL),
                        config_size(settings, "volume_size", NULL) / 10, retention->cap_bytes};
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (limits[i] > 0)
            return limits[i];
    return DEFAULT_LIMIT_BYTES;
}

static bool has_lasted(bool holds, int64_t *since_ms, int64_t grace_ms) {
    int64_t now_ms = clock_monotonic_ms();
    *since_ms = !holds ? 0 : *since_ms ? *since_ms : now_ms;
    return holds && now_ms - *since_ms >= grace_ms;
}

static bool reset(Guard *guard, const Retention *retention, int64_t limit_bytes, Error *err) {
    bool dropped;
    if (!lease_check(guard->job->lease, err) ||
        !guard->driver->drop_log(guard->source, limit_bytes, &dropped, err))
        return false;
    if (!dropped)
        return true;
    Error why;
    if (retention->is_lost)
        error_set(
            &why, ERR_TRANSIENT,
            "the pipeline was reset: its slot was lost, as the source removed log that it needed");
    else
        error_set(&why, ERR_TRANSIENT,
                  "the pipeline was reset: its slot retained %s of log, over the limit of %s",
                  text_size((uint64_t)retention->retained_bytes).text,
                  text_size((uint64_t)limit_bytes).text);
    report_reset(guard->report, why.message);
    /* A small pipeline streams from a new slot before the next look, which then sees no gap. */
    guard->unhealthy_ms = clock_monotonic_ms();
    guard->unread_since_ms = guard->retained_since_ms = 0;
    if (++guard->resets_in_a_row >= MAX_RESETS_IN_A_ROW) {
        why.code = ERR_CONFIG;
        error_wrap(&why, "giving up after %d resets in a row", MAX_RESETS_IN_A_ROW);
        error_hint(&why, "Raise --slot-limit and the source's max_slot_wal_keep_size, end long "
                         "transactions there, or find why the destination cannot keep up.");
    }
    guard->interrupt(guard->context, &why);
    return true;
}

static void warn_at_half(Guard *guard, const Retention *retention, int64_t limit_bytes) {
    Error warning;
    bool is_past_half = retention->retained_bytes > limit_bytes / 2;
    if (is_past_half && !guard->warned) {
        error_set(&warning, ERR_NONE,
                  "the slot retains %s of log, more than half of its limit of %s",
                  text_size((uint64_t)retention->retained_bytes).text,
                  text_size((uint64_t)limit_bytes).text);
        report_warning(guard->report, warning.message,
                       "At the limit the slot is dropped, and the tables are copied again.");
    }
    guard->warned = is_past_half;
}

static bool look(Guard *guard, bool at_once, Error *err) {
    Retention retention;
    if (guard->source == NULL)
        guard->source = guard->driver->open(guard->job->leg->head, &guard->owner, err);
    if (guard->source == NULL || !guard->driver->retention(guard->source, &retention, err))
        return false;
    int64_t limit_bytes = limit_of(guard, &retention);
    report_retention(guard->report, retention.retained_bytes, limit_bytes);
    warn_at_half(guard, &retention, limit_bytes);
    if (!report_is_streaming(guard->report))
        guard->unhealthy_ms = clock_monotonic_ms();
    if (clock_monotonic_ms() - guard->unhealthy_ms > HEALTHY_MS)
        guard->resets_in_a_row = 0;
    bool unread = has_lasted(retention.unread_bytes > limit_bytes, &guard->unread_since_ms,
                             at_once ? 0 : UNREAD_GRACE_MS);
    bool retained = has_lasted(retention.retained_bytes > limit_bytes, &guard->retained_since_ms,
                               RETAINED_GRACE_MS);
    return (!(retention.is_lost || unread || retained) ||
            reset(guard, &retention, limit_bytes, err)) &&
           guard->driver->protect(guard->source, err);
}

static void disconnect(Guard *guard) {
    if (guard->source != NULL)
        guard->driver->close(guard->source);
    guard->source = NULL;
}

/* A source that is away is the session's to report. One that is shutting down waits for its streams
 * to be acknowledged, which a stalled destination would keep from ever happening. */
static void look_and_recover(Guard *guard, bool at_once) {
    Error err;
    if (look(guard, at_once, &err))
        return;
    disconnect(guard);
    if (err.code == ERR_OUTDATED || guard->driver->is_shutting_down(&err))
        guard->interrupt(guard->context, &err);
}

static void run(void *argument) {
    Guard *guard = argument;
    while (!event_wait(&guard->stop, NULL, LOOK_MS))
        look_and_recover(guard, false);
}

Guard *guard_start(const Stint *job, Report *report, bool look_first, Interrupt *interrupt,
                   void *context) {
    if (job->leg->is_pool || job->leg->has_no_tail ||
        source_driver_of(job->leg->head)->retention == NULL)
        return NULL;
    Guard *guard = memory_zeroed(sizeof *guard);
    *guard = (Guard){job,
                     report,
                     interrupt,
                     context,
                     source_driver_of(job->leg->head),
                     stint_owner(job, &guard->stop),
                     .unhealthy_ms = clock_monotonic_ms()};
    guard->owner.has_run = true;
    event_init(&guard->stop);
    if (look_first)
        look_and_recover(guard, true);
    thread_start(&guard->thread, "guard", run, guard);
    return guard;
}

void guard_stop(Guard *guard, bool look_last) {
    if (guard == NULL)
        return;
    event_set(&guard->stop);
    thread_join(&guard->thread);
    event_clear(&guard->stop);
    if (look_last)
        look_and_recover(guard, false);
    disconnect(guard);
    event_destroy(&guard->stop);
    free(guard);
}
