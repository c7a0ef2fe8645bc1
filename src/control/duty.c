#include "control/duty.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

enum { STOP_GRACE_MS = 3000, RETRY_MS = 30000 };

static void set_status(Duty *duty, json_t *status) {
    if (status == NULL)
        return;
    json_decref(duty->unreported);
    duty->unreported = status;
}

static void note_failure(Duty *duty) {
    bool is_passing = duty->failure.code == ERR_TRANSIENT;
    log_set_subject(duty->pipeline.name);
    log_error(&duty->failure);
    log_set_subject(NULL);
    duty->retry_at_ms = clock_monotonic_ms() + (is_passing ? STOP_GRACE_MS : RETRY_MS);
}

static void start_runner(Duty *duty, Job *job) {
    duty->own_store = store_clone(duty->lease.store, duty->lease.store->patience_ms);
    duty->own_lease = duty->lease;
    duty->own_lease.store = duty->own_store;
    job->lease = &duty->own_lease;
    job->is_paused = duty->want == WANT_GUARD;
    log_set_subject(duty->pipeline.name);
    duty->runner = runner_start(job);
    log_set_subject(NULL);
}

static bool start(const Workplace *place, Duty *duty, Error *err) {
    Pipeline *pipeline = &duty->pipeline;
    if (!control_load(place->store, pipeline, &duty->definition, err))
        return false;
    duty->last_status = pipeline->status ? json_loads(pipeline->status, 0, NULL) : NULL;
    Job job = {&duty->definition.plan, &duty->lease, pipeline->uid,      pipeline->version,
               duty->last_status,      place->once,  .news = place->news};
    if (!place->once)
        log_info("running version %d of %s", pipeline->version, pipeline->name);
    if (pipeline->kind != KIND_BLUEPRINT)
        start_runner(duty, &job);
    else
        duty->charge = crew_add(place->crew, &job);
    return true;
}

bool duty_take(const Workplace *place, const char *name, Duty **taken, const char **rival,
               Arena *scratch, Error *err) {
    Duty *duty = memory_zeroed(sizeof *duty);
    *taken = NULL;
    name = arena_strdup(&duty->arena, name);
    bool asked =
        lease_acquire_for(place->holder, place->store, scratch, name, &duty->lease, rival, err);
    if (!asked || *rival != NULL) {
        duty_end(duty, false);
        return asked;
    }
    if (!registry_get(place->store, &duty->arena, name, &duty->pipeline, err)) {
        duty_end(duty, true);
        return false;
    }
    duty->want = control_want(&duty->pipeline);
    duty->is_leaving = duty->want != WANT_RUN && duty->want != WANT_GUARD;
    *taken = duty;
    if (duty->is_leaving || start(place, duty, &duty->failure))
        return true;
    set_status(duty, json_pack("{ss ss}", "state", "failed", "last_error", duty->failure.message));
    duty->is_leaving = place->once;
    if (!place->once)
        note_failure(duty);
    return true;
}

void duty_stop(Duty *duty, bool at_once) {
    if (!duty->is_leaving || at_once)
        duty->abort_at_ms = clock_monotonic_ms() + (at_once ? 0 : STOP_GRACE_MS);
    duty->is_leaving = true;
    if (duty->charge != NULL)
        charge_stop(duty->charge);
    if (duty->runner != NULL)
        runner_stop(duty->runner);
}

void duty_gather_status(Duty *duty) {
    if (duty->charge != NULL)
        set_status(duty, charge_take_status(duty->charge));
    if (duty->runner != NULL)
        set_status(duty, runner_status(duty->runner));
}

static void finish_runner(Duty *duty) {
    duty_gather_status(duty);
    bool is_lost = !runner_finish(duty->runner, &duty->failure) && duty->failure.code == ERR_FENCED;
    duty->runner = NULL;
    store_close(duty->own_store);
    duty->is_leaving |= is_lost;
    duty->has_failed = !duty->is_leaving;
    if (!duty->is_leaving)
        note_failure(duty);
}

bool duty_tend(Duty *duty, bool was_news) {
    if (duty->charge != NULL && !was_news && !duty->is_leaving)
        return false;
    int64_t now_ms = clock_monotonic_ms();
    if (duty->runner != NULL && runner_has_ended(duty->runner))
        finish_runner(duty);
    if (duty->runner != NULL && duty->is_leaving && now_ms >= duty->abort_at_ms)
        runner_abort(duty->runner);
    if (duty->charge != NULL && charge_has_ended(duty->charge)) {
        duty_gather_status(duty);
        if (charge_finish(duty->charge, &duty->failure))
            duty->failure.code = ERR_NONE;
        duty->charge = NULL;
        duty->is_leaving = true;
    }
    return duty->runner == NULL && duty->charge == NULL &&
           (duty->is_leaving || now_ms >= duty->retry_at_ms);
}

bool duty_is_copying(Duty *duty) {
    if (duty->runner == NULL)
        return duty->charge != NULL && charge_is_copying(duty->charge);
    json_t *status = runner_status(duty->runner);
    bool is_copying = text_equal(field_text(status, "state"), "copying");
    json_decref(status);
    return is_copying;
}

void duty_end(Duty *duty, bool releases) {
    if (releases)
        lease_release(&duty->lease);
    json_decref(duty->unreported);
    json_decref(duty->last_status);
    definition_free(&duty->definition);
    arena_free(&duty->arena);
    free(duty);
}
