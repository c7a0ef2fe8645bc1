/* Starts each of a pipeline's legs when those that feed it are ready, and ends them all if one
 * fails. A leg without a tail ends by itself, and is started again by a request or a schedule. */
#include "engine/runner.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/thread.h"
#include "engine/haul.h"
#include "engine/standing.h"
#include "plan/meter.h"
#include "source/schedule/schedule.h"
#include "store/pools.h"
#include "store/requests.h"

enum { TICK_MS = 250, RETRY_MS = 1000, SECOND_TRY_MS = 2000, HEALTHY_MS = 30000 };

typedef struct {
    Stint stint;
    Lease lease;
    LegRecord record;
    Haul *haul;
    uint64_t settled_count; /* of its report, when that was last looked at */
    bool is_due;            /* what feeds it has changed since it last ran */
    int64_t failed_ms;
} Shift;

struct Runner {
    Job job;
    Arena arena;
    Thread thread;
    Event stopping, aborting, wake;
    Commons commons;
    Shift *shifts;
    size_t count;
    bool is_prepared;
    atomic_bool ended;

    pthread_mutex_t lock;
    Standing *standings; /* by shift */
    Error trouble;       /* of the runner's own */
    Error outcome;
};

static void set_phase(Runner *runner, size_t index, LegPhase phase) {
    pthread_mutex_lock(&runner->lock);
    runner->standings[index].phase = phase;
    pthread_mutex_unlock(&runner->lock);
    event_set(runner->job.news);
}

static bool find_record(Runner *runner, Shift *shift, const LegRecord *records, size_t record_count,
                        size_t *next_number, Error *err) {
    const Job *job = &runner->job;
    Stint *stint = &shift->stint;
    size_t i = 0;
    while (i < record_count && !text_equal(records[i].name, stint->leg->name))
        i++;
    shift->record = i < record_count
                        ? records[i]
                        : (LegRecord){(uint32_t)(*next_number)++, stint->leg->name, "", ""};
    Stint named = stint_of(&runner->arena, job->plan, job->uid, stint->leg, shift->record.number,
                           stint->store);
    stint->number = shift->lease.leg = named.number;
    stint->title = named.title;
    stint->uid = named.uid;
    shift->is_due = !stint->leg->has_no_tail || shift->record.settled_version != job->version;
    return stint_describe(&runner->arena, stint, &shift->record, err) &&
           ((i < record_count && shift->record.node[0] == '\0') ||
            legs_put(job->lease, &shift->record, err));
}

static bool is_still_fed(const Runner *runner, const PoolRecord *input) {
    for (const Shift *shift = runner->shifts; shift < runner->shifts + runner->count; shift++)
        for (size_t i = 0; shift->record.number == input->table_id / LEG_MAX_TABLES &&
                           i < shift->stint.leg->way_count;
             i++)
            if (text_equal(shift->stint.leg->ways[i].end->id, input->node))
                return true;
    return false;
}

/* A pool waits only for the legs that feed it now, so it must not see what others have left. */
static bool abandon_inputs(Runner *runner, Error *err) {
    const Lease *lease = runner->job.lease;
    PoolRecord *inputs = NULL;
    size_t count = 0;
    if (!store_borrow(lease->store, err) ||
        !store_give_back(lease->store,
                         pools_list(&lease->store->db, &runner->arena, lease->pipeline, NULL,
                                    &inputs, &count, err),
                         err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!is_still_fed(runner, &inputs[i]) && !pools_abandon(lease, inputs[i].table_id, err))
            return false;
    return true;
}

static bool prepare(Runner *runner, Error *err) {
    const Job *job = &runner->job;
    LegRecord *records;
    size_t count;
    if (!legs_retire(job->plan, job->uid, job->lease, &runner->stopping, err) ||
        !legs_list(job->lease->store, &runner->arena, job->plan->name, &records, &count, err))
        return false;
    for (size_t i = 0, next_number = count; i < runner->count; i++)
        if (!find_record(runner, &runner->shifts[i], records, count, &next_number, err))
            return false;
    return runner->is_prepared = abandon_inputs(runner, err);
}

static bool note_settled(Runner *runner, size_t index, Error *err) {
    Shift *shift = &runner->shifts[index];
    uint64_t count = report_settled_count(runner->standings[index].report);
    if (count == shift->settled_count)
        return true;
    LegRecord record = shift->record;
    record.settled_version = runner->job.version;
    if (!pools_sweep(runner->job.lease, false, err) ||
        (shift->record.settled_version != record.settled_version &&
         !legs_put(runner->job.lease, &record, err)))
        return false;
    shift->record = record;
    shift->settled_count = count;
    for (size_t i = index + 1; i < runner->count; i++) {
        if (!leg_feeds(shift->stint.leg, runner->shifts[i].stint.leg))
            continue;
        runner->shifts[i].is_due = true;
        if (runner->shifts[i].haul == NULL)
            set_phase(runner, i, LEG_WAITING);
    }
    return true;
}

/* A pool can fail on rows that its source has mended since, so the mending is given time to come.
 */
static bool gets_second_try(Shift *shift, const Error *err) {
    int64_t now_ms = clock_monotonic_ms();
    if (!shift->stint.leg->is_pool || shift->stint.once || err->code != ERR_CONFIG ||
        (shift->failed_ms != 0 && now_ms - shift->failed_ms < HEALTHY_MS))
        return false;
    shift->failed_ms = now_ms;
    return shift->is_due = true;
}

static void note_end(Runner *runner, size_t index) {
    Shift *shift = &runner->shifts[index];
    const Leg *leg = shift->stint.leg;
    Error err;
    bool is_done = haul_finish(shift->haul, &err);
    shift->haul = NULL;
    if (!is_done && gets_second_try(shift, &err)) {
        report_state(runner->standings[index].report, "retrying", &err);
        set_phase(runner, index, LEG_WAITING);
        return;
    }
    set_phase(runner, index, is_done ? LEG_DONE : LEG_ENDED);
    if (is_done || (runner->outcome.code != ERR_NONE && runner->outcome.code != ERR_STOPPED))
        return;
    runner->outcome = err;
    if (runner->job.plan->is_workspace && err.code != ERR_STOPPED && err.code != ERR_FENCED)
        error_wrap(&runner->outcome, "%s", node_title(leg->head));
}

static bool inputs_are_ready(const Runner *runner, size_t index) {
    const Shift *shift = &runner->shifts[index];
    for (size_t i = 0; i < index; i++) {
        const Shift *other = &runner->shifts[i];
        LegPhase phase = runner->standings[i].phase;
        bool is_done = phase == LEG_DONE &&
                       other->settled_count == report_settled_count(runner->standings[i].report);
        if (leg_feeds(other->stint.leg, shift->stint.leg) && !is_done &&
            (shift->stint.once || other->record.settled_version != runner->job.version))
            return false;
    }
    return true;
}

static bool fire_schedule(Runner *runner, Arena *arena, Shift *shift, Error *err) {
    const Job *job = &runner->job;
    const json_t *schedule = json_object_get(shift->stint.leg->head->use, "schedule");
    int64_t now_ms = clock_wall_ms();
    LegRecord record = shift->record;
    if (schedule == NULL ||
        (record.fired_at_ms != 0 && schedule_next_ms(&(Config){schedule_driver.options, schedule},
                                                     record.fired_at_ms) > now_ms))
        return true;
    record.fired_at_ms = now_ms;
    if (!leg_request_copies(job->lease->store, arena, job->plan->name, record.number, err) ||
        !legs_put(job->lease, &record, err))
        return false;
    shift->record = record;
    return true;
}

static bool find_due(Runner *runner, Arena *arena, Shift *shift, Error *err) {
    Request *requests;
    size_t count;
    if (!shift->stint.leg->is_bounded)
        return true;
    if (!fire_schedule(runner, arena, shift, err) ||
        !requests_list(runner->job.lease->store, arena, runner->job.plan->name,
                       shift->record.number, 1, &requests, &count, err))
        return false;
    shift->is_due |= count > 0;
    return true;
}

static bool consider_starting(Runner *runner, Arena *arena, size_t index, Error *err) {
    const Job *job = &runner->job;
    Shift *shift = &runner->shifts[index];
    Stint *stint = &shift->stint;
    LegPhase phase = runner->standings[index].phase;
    bool is_used = !job->is_paused || !stint->leg->is_pool;
    if (phase == LEG_RUNNING || phase == LEG_ENDED || (job->once && phase != LEG_WAITING) ||
        (is_used && !inputs_are_ready(runner, index)) ||
        (shift->failed_ms != 0 && clock_monotonic_ms() - shift->failed_ms < SECOND_TRY_MS))
        return true;
    if (phase != LEG_UNUSED && !job->is_paused && !find_due(runner, arena, shift, err))
        return false;
    if (!shift->is_due && !(job->is_paused && phase == LEG_WAITING)) {
        if (phase == LEG_WAITING)
            set_phase(runner, index, LEG_DONE);
        return true;
    }
    PipelineState state;
    if ((is_used && (!stint_is_used(stint, &is_used, err) ||
                     (!is_used && !leg_drop_tables(job->lease, stint->number, err)))) ||
        !state_load(job->lease->store, arena, job->plan->name, stint->number, &state, err))
        return false;
    shift->is_due = false;
    stint->is_new = !state_has_run(&state);
    stint->is_changed =
        job->plan->is_workspace ? shift->record.settled_version != job->version : job->is_changed;
    set_phase(runner, index, is_used ? LEG_RUNNING : LEG_UNUSED);
    if (is_used)
        shift->haul = haul_start(stint, runner->standings[index].report);
    return true;
}

static bool tend(Runner *runner, bool is_leaving, Error *err) {
    for (size_t i = 0; i < runner->count; i++)
        if (runner->shifts[i].haul != NULL && haul_has_ended(runner->shifts[i].haul))
            note_end(runner, i);
    if (!runner->is_prepared && (is_leaving || !prepare(runner, err)))
        return is_leaving;
    Arena arena = {0};
    bool going = true;
    for (size_t i = 0; going && i < runner->count && !event_is_set(&runner->aborting); i++)
        going = note_settled(runner, i, err) && (is_leaving || runner->outcome.code != ERR_NONE ||
                                                 consider_starting(runner, &arena, i, err));
    arena_free(&arena);
    return going;
}

static void note_trouble(Runner *runner, const Error *err) {
    pthread_mutex_lock(&runner->lock);
    runner->trouble = *err;
    pthread_mutex_unlock(&runner->lock);
    if (err->code == ERR_TRANSIENT && !runner->job.once)
        event_wait(&runner->stopping, NULL, RETRY_MS);
    else if (err->code != ERR_NONE && runner->outcome.code == ERR_NONE)
        runner->outcome = *err;
}

/* True if none is running. */
static bool stop_hauls(Runner *runner) {
    bool are_ended = true;
    for (size_t i = 0; i < runner->count; i++) {
        Haul *haul = runner->shifts[i].haul;
        are_ended &= haul == NULL;
        if (haul != NULL)
            (event_is_set(&runner->aborting) || runner->outcome.code == ERR_FENCED
                 ? haul_abort
                 : haul_stop)(haul);
    }
    return are_ended;
}

static bool is_all_delivered(const Runner *runner) {
    bool is_done = runner->job.once && runner->is_prepared && runner->outcome.code == ERR_NONE;
    for (size_t i = 0; i < runner->count; i++)
        is_done &=
            runner->standings[i].phase == LEG_DONE || runner->standings[i].phase == LEG_UNUSED;
    return is_done;
}

static void run(void *argument) {
    Runner *runner = argument;
    for (;; event_wait(&runner->wake, NULL,
                       runner->count > 1 || runner->job.plan->is_workspace ? TICK_MS : RETRY_MS)) {
        Error err;
        if (event_is_set(&runner->wake))
            event_set(runner->job.news);
        event_clear(&runner->wake);
        bool is_stopped = event_is_set(&runner->stopping);
        if (tend(runner, is_stopped || runner->outcome.code != ERR_NONE, &err))
            err.code = ERR_NONE;
        note_trouble(runner, &err);
        if (is_all_delivered(runner) ||
            ((is_stopped || runner->outcome.code != ERR_NONE) && stop_hauls(runner)))
            break;
    }
    if (runner->outcome.code == ERR_NONE && !is_all_delivered(runner))
        error_set(&runner->outcome, ERR_STOPPED, "stopped");
    atomic_store(&runner->ended, true);
    event_set(runner->job.news);
}

static void add_shift(Runner *runner, const Leg *leg, Shift *shift, Standing *standing) {
    const Job *job = &runner->job;
    shift->lease = *job->lease;
    if (runner->count > 1)
        shift->lease.store = store_clone(job->lease->store, job->lease->store->patience_ms);
    shift->stint = (Stint){job->plan,
                           leg,
                           .store = shift->lease.store,
                           .lease = &shift->lease,
                           .commons = &runner->commons,
                           .once = job->once || leg->is_bounded,
                           .gives_up = job->once,
                           .is_paused = job->is_paused,
                           .news = &runner->wake};
    *standing = (Standing){leg, report_new(&shift->stint, job->last_status)};
}

Runner *runner_start(const Job *job) {
    Runner *runner = memory_zeroed(sizeof *runner);
    runner->job = *job;
    meter_restore(job->plan, job->last_status);
    pthread_mutex_init(&runner->lock, NULL);
    pthread_mutex_init(&runner->commons.lock, NULL);
    event_init(&runner->stopping);
    event_init(&runner->aborting);
    event_init(&runner->wake);
    const Leg *legs = legs_of(&runner->arena, job->plan, &runner->count);
    runner->commons.claims = json_object();
    runner->commons.lacks = json_object();
    runner->commons.pool_news = ARENA_NEW(&runner->arena, Event, job->plan->node_count);
    runner->shifts = ARENA_NEW(&runner->arena, Shift, runner->count);
    runner->standings = ARENA_NEW(&runner->arena, Standing, runner->count);
    for (size_t i = 0; i < runner->count; i++) {
        add_shift(runner, &legs[i], &runner->shifts[i], &runner->standings[i]);
        if (legs[i].is_pool)
            event_init(&runner->commons.pool_news[legs[i].head - job->plan->nodes]);
    }
    thread_start(&runner->thread, "runner", run, runner);
    return runner;
}

void runner_stop(Runner *runner) {
    event_set(&runner->stopping);
    event_set(&runner->wake);
}

void runner_abort(Runner *runner) {
    event_set(&runner->aborting);
    runner_stop(runner);
}

bool runner_has_ended(const Runner *runner) {
    return atomic_load(&runner->ended);
}

json_t *runner_status(Runner *runner) {
    bool has_failed = runner_has_ended(runner) && runner->outcome.code != ERR_NONE &&
                      runner->outcome.code != ERR_STOPPED;
    pthread_mutex_lock(&runner->lock);
    Error failure = has_failed ? runner->outcome : runner->trouble;
    failure.code = has_failed ? ERR_CONFIG : failure.code;
    json_t *status =
        standing_status(runner->job.plan, runner->standings, runner->count, runner->job.last_status,
                        has_failed || failure.code == ERR_TRANSIENT ? &failure : NULL);
    pthread_mutex_unlock(&runner->lock);
    return status;
}

bool runner_finish(Runner *runner, Error *err) {
    thread_join(&runner->thread);
    *err = runner->outcome;
    for (size_t i = 0; i < runner->count; i++) {
        const Leg *leg = runner->standings[i].leg;
        report_free(runner->standings[i].report);
        if (runner->count > 1)
            store_close(runner->shifts[i].lease.store);
        if (leg->is_pool)
            event_destroy(&runner->commons.pool_news[leg->head - runner->job.plan->nodes]);
    }
    json_decref(runner->commons.claims);
    json_decref(runner->commons.lacks);
    pthread_mutex_destroy(&runner->commons.lock);
    pthread_mutex_destroy(&runner->lock);
    event_destroy(&runner->stopping);
    event_destroy(&runner->aborting);
    event_destroy(&runner->wake);
    arena_free(&runner->arena);
    free(runner);
    return err->code == ERR_NONE;
}
