/* Runs a pipeline in the foreground: wins its lease, keeps it, and reports. */
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "control/control.h"
#include "engine/check.h"
#include "engine/runner.h"
#include "plan/source.h"
#include "store/roster.h"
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
    bool is_published;
    Want want;
} Tenure;

static bool look_up(Tenure *run, Arena *arena, Pipeline **found, Error *err) {
    size_t count;
    if (!registry_list(run->store, arena, run->definition->plan.name, found, &count, err))
        return false;
    if (count == 0)
        *found = NULL;
    return true;
}

bool control_refuse_paused(const Pipeline *pipeline, Error *err) {
    if (pipeline->enabled)
        return true;
    error_set(err, ERR_CONFIG, "pipeline %s is paused", pipeline->name);
    return error_hint(err, "Run: tailrace resume %s", pipeline->name);
}

/* A stored pipeline changes only if both ends are found fit, so a typo replaces no good address. */
static bool admit(Tenure *run, Error *err) {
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
    if (stored->kind >= KIND_WORKSPACE) /* which refuses it, and says why */
        return control_publish(store, &run->arena, run->definition, &run->pipeline, err);
    if (stored->deleting) {
        error_set(err, ERR_CONFIG, "pipeline %s is being deleted", plan->name);
        return error_hint(err, "If that was cut short, run tailrace delete again.");
    }
    if (run->options->once && !control_refuse_paused(stored, err))
        return false;
    run->is_published = control_is_published(store, run->definition, stored);
    return run->is_published ||
           trial_pass(&(Trial){plan, store, stored->uid, run->options->stop}, err);
}

static bool read_want(Tenure *run, Error *err) {
    Arena arena = {0};
    Pipeline *stored;
    bool known = look_up(run, &arena, &stored, err);
    if (known)
        run->want = stored == NULL || !text_equal(stored->uid, run->pipeline.uid)
                        ? WANT_END
                        : control_want(stored);
    arena_free(&arena);
    return known;
}

bool control_refuse_owned(const char *name, const char *owner, Error *err) {
    error_set(err, ERR_CONFIG, "pipeline %s is being run by %s", name, owner);
    return error_hint(err, "Stop that process, or leave out --once to stand by for it.");
}

static bool refuse_to_wait(const Tenure *run, const char *holder, Error *err) {
    return holder ? control_refuse_owned(run->pipeline.name, holder, err)
                  : control_refuse_paused(&(Pipeline){.name = run->pipeline.name}, err);
}

/* A daemon runs whatever is stored, whereas another replicate would go on with its own options. */
static bool publish_for_daemon(Tenure *run, const char *holder, Error *err) {
    bool is_daemon = false;
    if (run->is_published || !roster_is_daemon(run->store, holder, &is_daemon, err) || !is_daemon)
        return true;
    run->is_published = true;
    return control_publish(run->store, &run->arena, run->definition, &run->pipeline, err);
}

/* arena gets the lease. */
static bool win_lease(Tenure *run, Arena *arena, Error *err) {
    bool once = run->options->once;
    for (bool told = false; event_check_stop(run->options->stop, err);
         event_wait(run->options->stop, NULL, STANDBY_POLL_MS)) {
        const char *holder = NULL;
        arena_reset(arena);
        bool asked = read_want(run, err),
             wanted = run->want == WANT_RUN || (run->want == WANT_GUARD && !once);
        asked = asked && (!wanted || lease_acquire(run->store, arena, run->pipeline.name, false,
                                                   &run->lease, &holder, err));
        if (!asked && (once || (err->code != ERR_TRANSIENT && err->code != ERR_FENCED)))
            return false;
        if (!asked)
            continue;
        if (run->want == WANT_END)
            return error_set(err, ERR_STOPPED, "pipeline %s is being deleted", run->pipeline.name);
        if (once && (holder != NULL || !wanted))
            return refuse_to_wait(run, holder, err);
        if (holder != NULL && !publish_for_daemon(run, holder, err))
            return false;
        if (!told && run->want != WANT_RUN)
            log_info("paused; waiting for tailrace resume %s", run->pipeline.name);
        else if (!told && holder != NULL)
            log_info("standing by, since %s is running this pipeline", holder);
        if (wanted && holder == NULL)
            return true;
        told = true;
    }
    return false;
}

/* A store that is away is no reason to stop: the runner cannot checkpoint then, and says so. */
static void report(Tenure *run, Runner *runner, bool *fenced) {
    Error err = {0};
    json_t *status = runner_status(runner);
    if (run->options->show != NULL)
        run->options->show(run->options->context, status);
    *fenced |= !lease_report(&run->lease, status, &err) && err.code == ERR_FENCED;
    json_decref(status);
}

static bool supervise(Tenure *run, Runner *runner, Event *news, Error *err) {
    int64_t abort_at_ms = 0;
    Want want = run->want;
    bool fenced = false;
    for (bool ended = false; !ended;) {
        event_clear(news);
        ended = runner_has_ended(runner);
        report(run, runner, &fenced);
        bool unwanted = !ended && read_want(run, err) && run->want != want;
        if (abort_at_ms == 0 && (unwanted || event_is_set(run->options->stop))) {
            runner_stop(runner);
            abort_at_ms = clock_monotonic_ms() + STOP_GRACE_MS;
        }
        if (fenced || (abort_at_ms != 0 && clock_monotonic_ms() >= abort_at_ms))
            runner_abort(runner);
        if (!ended)
            event_wait(news, abort_at_ms ? NULL : run->options->stop, REPORT_MS);
    }
    return runner_finish(runner, err) || (fenced && error_fenced(err, run->pipeline.name));
}

static bool has_run(Tenure *run, bool *answer, Error *err) {
    PipelineState state;
    bool loaded = state_load(run->store, &run->arena, run->pipeline.name, 0, &state, err);
    *answer = !loaded || state_has_run(&state);
    return loaded;
}

/* Another address may be the same server, so its slot cannot be dropped unasked. */
static void warn_of_former_source(Tenure *run) {
    const Node *node = plan_node(&run->definition->plan, ROLE_SOURCE);
    json_t *former = json_loads(run->pipeline.definition, 0, NULL);
    if (source_driver_of(node)->leftovers != NULL &&
        !text_equal(control_end_of(former, "from", "identity"), node->address.identity))
        log_warning("the source was %s; if that is another server, %s",
                    control_end_of(former, "from", "address"),
                    source_driver_of(node)->leftovers(&run->arena, run->pipeline.name));
    json_decref(former);
}

/* A pipeline that was refused at its first start leaves no trace. */
static void clear_up_failure(Tenure *run) {
    Error err;
    bool ran;
    if (has_run(run, &ran, &err) && !ran && !registry_remove(run->store, run->pipeline.name, &err))
        log_warning("%s", err.message);
    if (ran)
        log_info("the source keeps its log for this pipeline until it runs again, or is paused or "
                 "deleted");
}

static bool own(Tenure *run, Error *err) {
    Pipeline *stored = &run->pipeline;
    int version = stored->version;
    bool ran;
    if (!registry_get(run->store, &run->arena, stored->name, stored, err) ||
        !has_run(run, &ran, err))
        return false;
    bool is_changed = !run->is_published || stored->version != version;
    if (is_changed && ran)
        warn_of_former_source(run);
    if (is_changed && !control_publish(run->store, &run->arena, run->definition, stored, err))
        return false;
    run->is_published = true;
    Event news;
    event_init(&news);
    json_t *last_status = stored->status ? json_loads(stored->status, 0, NULL) : NULL;
    Job job = {&run->definition->plan,
               &run->lease,
               stored->uid,
               stored->version,
               last_status,
               .once = run->options->once,
               .is_changed = is_changed,
               .is_paused = run->want == WANT_GUARD,
               .news = &news};
    bool succeeded = supervise(run, runner_start(&job), &news, err);
    json_decref(last_status);
    event_destroy(&news);
    if (!succeeded && err->code != ERR_FENCED && err->code != ERR_STOPPED)
        clear_up_failure(run);
    return succeeded;
}

static bool run_while_wanted(Tenure *run, Error *err) {
    const Plan *plan = &run->definition->plan;
    log_info("pipeline %s: %s to %s", plan->name, plan_node(plan, ROLE_SOURCE)->address.shown,
             plan_node(plan, ROLE_SINK)->address.shown);
    Arena arena = {0};
    bool succeeded = false;
    while (win_lease(run, &arena, err)) {
        succeeded = own(run, err);
        lease_release(&run->lease);
        if (succeeded ||
            (err->code != ERR_STOPPED && (err->code != ERR_FENCED || run->options->once)))
            break;
        if (err->code == ERR_FENCED)
            log_warning("%s", err->message);
    }
    arena_free(&arena);
    return succeeded;
}

bool control_run(Store *store, const Definition *definition, const RunOptions *options,
                 Error *err) {
    Tenure run = {.store = store, .definition = definition, .options = options};
    bool finished = admit(&run, err) && run_while_wanted(&run, err);
    arena_free(&run.arena);
    if (finished || err->code != ERR_STOPPED)
        return finished;
    if (options->once)
        return error_wrap(err, "not all was delivered");
    log_info("%s", err->message);
    return true;
}
