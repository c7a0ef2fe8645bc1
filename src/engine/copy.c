/* Copies tables in ranges, from one snapshot, while the stream goes on draining into the spool. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "engine/session.h"
#include "engine/throttle.h"
#include "plan/meter.h"

/* Ranges are made durable a few at a time, since for some destinations larger writes are better. */
enum { FLUSH_MS = 2000, MAX_UNFLUSHED = 64 };

/* A range to copy, or with none, a table that only needs its seal. */
typedef struct {
    Carried *carried;
    Range *range;
    uint64_t row_count;
} Task;

typedef struct {
    Session *session;
    Thread thread;
    Copier *copier;   /* NULL if there is no range to copy */
    Carried *carried; /* that of the last task, */
    Loader *loader;   /* with a loader of its destination, */
    Router *router;   /* and its route's router */
    Arena arena;
    Task *unflushed[MAX_UNFLUSHED]; /* of one table */
    size_t unflushed_count;
    int64_t flushed_ms;
} Worker;

struct Copy {
    Task *tasks;
    size_t task_count;
    atomic_size_t next_task, unsealed_count;
    atomic_size_t *tasks_left; /* by Table.index */
    Worker *workers;
    size_t worker_count;
    bool has_snapshot, is_careful;
    atomic_size_t unopened_count, working_count; /* of copiers, and of workers */
    atomic_bool has_void_table;
    Throttle throttle;
    Position live_from;
    bool knows_live_from;
};

static const SinkDriver *sink_of(const Worker *worker) {
    return worker->carried->destination->driver;
}

static bool open_loader(Worker *worker, Error *err) {
    if (worker->loader == NULL)
        worker->loader = sink_of(worker)->loader_open(worker->carried->destination->sink, err);
    return worker->loader != NULL;
}

static void close_loader(Worker *worker) {
    if (worker->loader != NULL)
        sink_of(worker)->loader_close(worker->loader);
    worker->loader = NULL;
}

static bool turn_to(Worker *worker, Carried *carried, Error *err) {
    if (worker->carried == carried)
        return true;
    if (worker->carried != NULL && worker->carried->destination != carried->destination)
        close_loader(worker);
    worker->carried = carried;
    Routing routing = refusal_routing(worker->session);
    router_close(worker->router);
    worker->router = carried->route ? router_open(carried->route, &routing) : NULL;
    return of_sink(open_loader(worker, err), err);
}

/* A loader is of no use after an error. */
static bool load_at_once(void *context, const Changes *changes, Error *err) {
    Worker *worker = context;
    if (!open_loader(worker, err))
        return false;
    if (sink_of(worker)->loader_write(worker->loader, changes->runs[0].batch, err) &&
        sink_of(worker)->loader_flush(worker->loader, err))
        return true;
    close_loader(worker);
    return false;
}

static bool load(Worker *worker, Batch *batch, Error *err) {
    Session *session = worker->session;
    const Destination *to = worker->carried->destination;
    if (!session->copy->is_careful || to->is_pool)
        return to->driver->loader_write(worker->loader, batch, err);
    Changes all = {.batches = &batch,
                   1,
                   &(Run){batch, 0, (uint32_t)batch->row_count},
                   1,
                   .table_count = to->table_count};
    return load_at_once(worker, &all, err) ||
           (err->code == ERR_DATA &&
            refusal_isolate(session, to, &all, load_at_once, worker, err) &&
            open_loader(worker, err));
}

/* Under a policy that sets rows aside, a refusal calls for a second try, a batch at a time. */
static bool of_loader(Worker *worker, bool succeeded, Error *err) {
    Session *session = worker->session;
    if (!succeeded && err->code == ERR_DATA && !session->copy->is_careful &&
        !session_setting_is(session, "error_policy", "fail")) {
        atomic_store(&session->lessons->copies_carefully, true);
        err->code = ERR_OUTDATED;
    }
    return refusal_explain(session, succeeded, err);
}

static bool copy_range(Worker *worker, Task *task, Error *err) {
    Session *session = worker->session;
    Throttle *throttle = &session->copy->throttle;
    Carried *carried = task->carried;
    Version version = version_make(carried->state->generation, carried->state->first_snapshot, 0);
    size_t most_rows = throttle_batch_rows(throttle), asked = session->job->leg->max_records;
    for (bool done = false; !done;) {
        Batch *batch = batch_for_bulk(&worker->arena, carried->surveyed,
                                      asked != 0 && asked < most_rows ? asked : most_rows),
              *out = batch;
        if (!of_source(
                session->source_driver->copier_read(worker->copier, batch, version, &done, err),
                err) ||
            !throttle_pay(throttle, batch, session->abort, err))
            return false;
        batch->table = carried->table;
        if ((worker->router != NULL && !router_run(worker->router, batch, &out, NULL, err)) ||
            !of_loader(worker, out->row_count == 0 || load(worker, out, err), err))
            return false;
        fault_point("mid_copy");
        task->row_count += batch->row_count;
        atomic_fetch_add(&carried->rows_copied, batch->row_count);
        if (!session->job->leg->is_pool)
            meter_add(session->job->plan, batch->row_count, batch_estimate_bytes(batch));
    }
    return true;
}

static bool put_ranges(Worker *worker, Carried *carried, Error *err) {
    const Lease *lease = worker->session->job->lease;
    TableState *state = carried->state;
    for (size_t i = 0; i < worker->unflushed_count; i++) {
        const Task *task = worker->unflushed[i];
        if (task->range == NULL)
            continue;
        /* The store's lock keeps the workers in line here. */
        task->range->done = true;
        state->rows_copied += task->row_count;
        if (!state_put_range_done(lease, state->id, (size_t)(task->range - state->ranges),
                                  task->row_count, err))
            return false;
    }
    return session_put_counts(worker->session, carried, err);
}

static bool seal(Worker *worker, Carried *carried, Error *err) {
    Session *session = worker->session;
    const SinkDriver *sink = sink_of(worker);
    if (!of_sink(!sink->loader_seal || sink->loader_seal(worker->loader, carried->target, err),
                 err))
        return false;
    uint64_t row_count = atomic_load(&carried->rows_copied);
    if (!carried_skips_copy(session, carried))
        log_info("copied %s%s%s: %s row%s", carried->table->label,
                 session->job->plan->is_workspace ? " to " : "",
                 session->job->plan->is_workspace ? carried->way->end->id : "",
                 text_count(row_count).text, row_count == 1 ? "" : "s");
    atomic_fetch_sub(&session->copy->unsealed_count, 1);
    event_set(&session->wake);
    return true;
}

static bool flush(Worker *worker, Error *err) {
    Session *session = worker->session;
    const Lease *lease = session->job->lease;
    size_t count = worker->unflushed_count;
    if (count == 0)
        return true;
    Carried *carried = worker->unflushed[0]->carried;
    if (!of_loader(worker, sink_of(worker)->loader_flush(worker->loader, err), err))
        return error_wrap(err, "copying %s", carried->table->label);
    fault_point("after_range");
    if (!lease_begin(lease, err) || !store_end(lease->store, put_ranges(worker, carried, err), err))
        return false;
    worker->unflushed_count = 0;
    worker->flushed_ms = clock_monotonic_ms();
    return atomic_fetch_sub(&session->copy->tasks_left[carried->table->index], count) > count ||
           seal(worker, carried, err) || error_wrap(err, "copying %s", carried->table->label);
}

static bool do_task(Worker *worker, Task *task, Error *err) {
    Session *session = worker->session;
    const Table *table = task->carried->surveyed;
    if ((worker->carried != task->carried && !flush(worker, err)) ||
        !turn_to(worker, task->carried, err))
        return false;
    if (task->range != NULL &&
        !session->source_driver->copier_start(worker->copier, table, task->range->spec, err)) {
        /* The others are finished first, or a table that is often truncated would starve them. */
        if (err->code == ERR_OUTDATED)
            atomic_store(&session->copy->has_void_table, true);
        return err->code == ERR_OUTDATED || error_wrap(err, "copying %s: the source", table->label);
    }
    if (task->range != NULL && !copy_range(worker, task, err))
        return error_wrap(err, "copying %s", table->label);
    worker->unflushed[worker->unflushed_count++] = task;
    return (worker->unflushed_count < MAX_UNFLUSHED &&
            clock_monotonic_ms() - worker->flushed_ms < FLUSH_MS) ||
           flush(worker, err);
}

static bool do_tasks(Worker *worker, Error *err) {
    Session *session = worker->session;
    Copy *copy = session->copy;
    if (copy->has_snapshot) {
        worker->copier = session->source_driver->copier_open(session->source, err);
        if (!of_source(worker->copier != NULL, err))
            return false;
        if (atomic_fetch_sub(&copy->unopened_count, 1) == 1 &&
            session->source_driver->snapshot_done != NULL)
            session->source_driver->snapshot_done(session->source);
    }
    worker->flushed_ms = clock_monotonic_ms();
    for (size_t i; (i = atomic_fetch_add(&copy->next_task, 1)) < copy->task_count;)
        if (!do_task(worker, &copy->tasks[i], err))
            return false;
    return flush(worker, err) &&
           (atomic_fetch_sub(&copy->working_count, 1) > 1 || !atomic_load(&copy->has_void_table) ||
            error_set(err, ERR_OUTDATED, "a table was truncated or rewritten during its copy"));
}

static void run_worker(void *argument) {
    Worker *worker = argument;
    Session *session = worker->session;
    Error err;
    if (!do_tasks(worker, &err))
        session_fail(session, &err);
    if (worker->copier != NULL)
        session->source_driver->copier_close(worker->copier);
    close_loader(worker);
    router_close(worker->router);
    arena_free(&worker->arena);
}

static int larger_first(const void *a, const void *b) {
    const Task *x = a, *y = b;
    const Table *s = x->carried->table, *t = y->carried->table;
    if (s->estimated_rows != t->estimated_rows)
        return s->estimated_rows > t->estimated_rows ? -1 : 1;
    return s != t ? (s > t) - (s < t) : (x->range > y->range) - (x->range < y->range);
}

static void list_tasks(Session *session, Copy *copy) {
    Arena *arena = &session->arena;
    copy->tasks_left = ARENA_NEW(arena, atomic_size_t, session->table_count);
    EACH_DESTINATION(session, to)
        copy->live_from = to->position > copy->live_from ? to->position : copy->live_from;
    EACH_TABLE(session, carried) {
        TableState *state = carried->state;
        if (state->phase != PHASE_COPYING)
            continue;
        size_t first = copy->task_count;
        for (size_t i = 0; i < state->range_count; i++)
            if (!state->ranges[i].done)
                ARENA_PUSH(arena, copy->tasks, copy->task_count,
                           ((Task){carried, &state->ranges[i], 0}));
        if (copy->task_count == first)
            ARENA_PUSH(arena, copy->tasks, copy->task_count, ((Task){carried, NULL, 0}));
        copy->tasks_left[carried->table->index] = copy->task_count - first;
        copy->unsealed_count++;
        if (state->last_snapshot > copy->live_from)
            copy->live_from = state->last_snapshot;
    }
    if (copy->task_count > 0)
        qsort(copy->tasks, copy->task_count, sizeof(Task), larger_first);
}

bool copy_prepare(Session *session, Error *err) {
    bool needs_snapshot = !session->copy_is_put_off && session_needs_snapshot(session);
    if (needs_snapshot && !snapshot_take(session, err))
        return false;
    EACH_TABLE(session, carried) {
        carried->live = carried->state->phase == PHASE_LIVE;
        carried->rows_copied = carried->state->rows_copied;
        carried->refused = carried->state->refused;
        carried->saved_total = carried->state->substitutions + carried->state->refused;
        carried->target->substitutions = carried->state->substitutions;
    }
    if (session->copy_is_put_off)
        return true;
    Copy *copy = ARENA_NEW(&session->arena, Copy, 1);
    list_tasks(session, copy);
    size_t count = snapshot_copier_count(session);
    copy->worker_count = count < copy->task_count ? count : copy->task_count;
    copy->workers = ARENA_NEW(&session->arena, Worker, copy->worker_count);
    EACH_TABLE(session, carried)
        copy->has_snapshot |= needs_snapshot && table_state_has_ranges_left(carried->state);
    if (needs_snapshot && !copy->has_snapshot && session->source_driver->snapshot_done != NULL)
        session->source_driver->snapshot_done(session->source);
    copy->knows_live_from = !session->source_driver->copies_loosely || session->owner.has_no_tail;
    copy->unopened_count = copy->working_count = copy->worker_count;
    copy->is_careful = session->lessons->copies_carefully;
    throttle_init(&copy->throttle, &session->job->plan->settings);
    session->copy = copy->task_count > 0 ? copy : NULL;
    return true;
}

void copy_start(Session *session) {
    Copy *copy = session->copy;
    if (copy == NULL)
        return;
    size_t count = copy->unsealed_count;
    if (copy->has_snapshot || session->is_plain)
        log_info("copying %zu table%s", count, count == 1 ? "" : "s");
    for (size_t i = 0; i < copy->worker_count; i++) {
        copy->workers[i].session = session;
        thread_start(&copy->workers[i].thread, "copier", run_worker, &copy->workers[i]);
    }
}

bool copy_is_ready(Session *session, Position position, bool *is_ready, Error *err) {
    Copy *copy = session->copy;
    *is_ready = false;
    if (copy == NULL || atomic_load(&copy->unsealed_count) > 0)
        return true;
    if (!copy->knows_live_from) {
        Position head;
        if (!of_source(session->source_driver->head(session->source, &head, err), err))
            return false;
        copy->live_from = head > copy->live_from ? head : copy->live_from;
        copy->knows_live_from = true;
    }
    *is_ready = position >= copy->live_from;
    return true;
}

void copy_close(Session *session) {
    for (size_t i = 0; session->copy != NULL && i < session->copy->worker_count; i++)
        thread_join(&session->copy->workers[i].thread);
    session->copy = NULL;
}
