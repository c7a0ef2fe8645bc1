/* Runs a pipeline in the foreground: wins its lease, keeps it, and reports. */
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "control/control.h"
#include "engine/runner.h"
#include "store/secret.h"
#include "store/state.h"

enum { REPORT_MS = 1000, STANDBY_POLL_MS = 500, STOP_GRACE_MS = 3000 };

typedef struct {
    Store *store;
    const Definition *definition;
    const RunOptions *options;
    Arena arena;
    Pipeline pipeline;
    Lease lease;
    bool is_published, deleted;
} Run;

static bool look_up(Run *run, Arena *arena, Pipeline **found, Error *err) {
    size_t count;
    if (!registry_list(run->store, arena, run->definition->plan.name, found, &count, err))
        return false;
    if (count == 0)
        *found = NULL;
    return true;
}

/* A stored pipeline changes only if both ends are found fit, so a typo replaces no good address. */
static bool admit(Run *run, Error *err) {
    Store *store = run->store;
    const Plan *plan = &run->definition->plan;
    Pipeline *stored;
    if (!look_up(run, &run->arena, &stored, err))
        return false;
    if (stored == NULL) {
        run->pipeline.uid = secret_random_id(&run->arena, 8);
        run->is_published = true;
        return control_publish(store, &run->arena, run->definition, &run->pipeline, err);
    }
    run->pipeline = *stored;
    if (stored->deleting) {
        error_set(err, ERR_CONFIG, "pipeline %s is being deleted", plan->name);
        return error_hint(err, "If that was cut short, run tailrace delete again.");
    }
    run->is_published = control_is_published(store, run->definition, stored);
    return run->is_published || runner_preflight(plan, store, stored->uid, run->options->stop, err);
}

static bool check_still_wanted(Run *run, Error *err) {
    Arena arena = {0};
    Pipeline *stored;
    bool known = look_up(run, &arena, &stored, err);
    run->deleted = known && (stored == NULL || stored->deleting ||
                             !text_equal(stored->uid, run->pipeline.uid));
    arena_free(&arena);
    return known && (!run->deleted || error_set(err, ERR_STOPPED, "deleted"));
}

/* arena gets the lease. */
static bool win_lease(Run *run, Arena *arena, Error *err) {
    const char *name = run->pipeline.name;
    for (bool told = false;; told = true) {
        const char *holder = NULL;
        arena_reset(arena);
        bool asked = check_still_wanted(run, err) &&
                     lease_acquire(run->store, arena, name, false, &run->lease, &holder, err);
        if (asked && holder == NULL)
            return true;
        if (!asked &&
            (run->options->once || (err->code != ERR_TRANSIENT && err->code != ERR_FENCED)))
            return false;
        if (run->options->once) {
            error_set(err, ERR_CONFIG, "pipeline %s is being run by %s", name, holder);
            return error_hint(err, "Stop that process, or leave out --once to stand by for it.");
        }
        if (asked && !told)
            log_info("standing by, since %s is running this pipeline", holder);
        if (event_wait(run->options->stop, NULL, STANDBY_POLL_MS))
            return event_check_stop(run->options->stop, err);
    }
}

/* A store that is away is no reason to stop: the runner cannot checkpoint then, and says so. */
static void report(Run *run, Runner *runner, bool *fenced) {
    Arena arena = {0};
    Error err = {0};
    json_t *status = runner_status(runner);
    run->options->show(run->options->context, status);
    *fenced |=
        !lease_report(&run->lease, definition_text(&arena, status), &err) && err.code == ERR_FENCED;
    json_decref(status);
    arena_free(&arena);
}

static bool supervise(Run *run, Runner *runner, Event *news, Error *err) {
    int64_t abort_at_ms = 0;
    for (bool fenced = false, ended = false; !ended;) {
        event_clear(news);
        ended = runner_has_ended(runner);
        report(run, runner, &fenced);
        bool unwanted = !ended && !check_still_wanted(run, err) && run->deleted;
        if (abort_at_ms == 0 && (unwanted || event_is_set(run->options->stop))) {
            runner_stop(runner);
            abort_at_ms = clock_monotonic_ms() + STOP_GRACE_MS;
        }
        if (fenced || (abort_at_ms != 0 && clock_monotonic_ms() >= abort_at_ms))
            runner_abort(runner);
        if (!ended)
            event_wait(news, abort_at_ms ? NULL : run->options->stop, REPORT_MS);
        else if (!runner_finish(runner, err))
            return false;
        else if (fenced)
            return error_set(err, ERR_FENCED, "another process has taken over pipeline %s",
                             run->pipeline.name);
    }
    return true;
}

static bool has_run(Run *run, bool *answer, Error *err) {
    PipelineState state;
    bool loaded = state_load(run->store, &run->arena, run->pipeline.name, &state, err);
    *answer = !loaded || state_has_run(&state);
    return loaded;
}

static bool own(Run *run, Error *err) {
    Pipeline *stored = &run->pipeline;
    int version = stored->version;
    bool ran;
    if (!registry_get(run->store, &run->arena, stored->name, stored, err) ||
        !has_run(run, &ran, err) ||
        ((!run->is_published || stored->version != version) &&
         !control_publish(run->store, &run->arena, run->definition, stored, err)))
        return false;
    Event news;
    event_init(&news);
    json_t *last_status = stored->status ? json_loads(stored->status, 0, NULL) : NULL;
    Job job = {&run->definition->plan, &run->lease, stored->uid, last_status,
               run->options->once,     !ran,        &news};
    bool succeeded = supervise(run, runner_start(&job), &news, err);
    json_decref(last_status);
    event_destroy(&news);
    /* A pipeline that was refused at its first start leaves no trace. */
    Error ignored;
    if (!succeeded && err->code != ERR_FENCED && has_run(run, &ran, &ignored) && !ran &&
        !registry_remove(run->store, stored->name, &ignored))
        log_warning("%s", ignored.message);
    return succeeded;
}

static bool run_while_wanted(Run *run, Error *err) {
    const Plan *plan = &run->definition->plan;

    log_info("pipeline %s: %s to %s", plan->name, plan_node(plan, ROLE_SOURCE)->address.shown,
             plan_node(plan, ROLE_SINK)->address.shown);
    Arena arena = {0};
    bool succeeded = false;
    while (win_lease(run, &arena, err)) {
        succeeded = own(run, err);
        lease_release(&run->lease);
        if (succeeded || err->code != ERR_FENCED || run->options->once)
            break;
        log_warning("%s", err->message);
    }
    arena_free(&arena);
    return succeeded;
}

bool control_run(Store *store, const Definition *definition, const RunOptions *options,
                 Error *err) {
    Run run = {.store = store, .definition = definition, .options = options};
    bool succeeded = (admit(&run, err) && run_while_wanted(&run, err)) || err->code == ERR_STOPPED;
    if (run.deleted)
        log_info("pipeline %s is being deleted", definition->plan.name);
    arena_free(&run.arena);
    return succeeded || run.deleted;
}
