/* Copies tables in ranges, from one snapshot, while the stream goes on draining into the spool. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/thread.h"
#include "engine/session.h"

enum { BATCH_BYTES = 1 << 20, MAX_BATCH_ROWS = 8192, MIN_BATCH_ROWS = 16 };

/* A range to copy, or with none, a table that only needs its seal. */
typedef struct {
    Carried *carried;
    Range *range;
} Task;

typedef struct {
    Session *session;
    Thread thread;
    Copier *copier; /* NULL if there is no range to copy */
    Loader *loader;
    Arena arena;
} Worker;

struct Copy {
    Task *tasks;
    size_t task_count;
    atomic_size_t next_task, unsealed_count;
    atomic_size_t *tasks_left; /* by Table.index */
    Worker *workers;
    size_t worker_count;
    bool has_snapshot;
    atomic_size_t unopened_count; /* of the copiers */
    Position live_from;
};

static size_t rows_per_batch(const Table *table) {
    size_t row_count = BATCH_BYTES / 2 / (table->column_count * (sizeof(Value) + 1) + 32);
    return row_count < MIN_BATCH_ROWS   ? MIN_BATCH_ROWS
           : row_count > MAX_BATCH_ROWS ? MAX_BATCH_ROWS
                                        : row_count;
}

static bool note_range_done(Session *session, const Task *task, uint64_t row_count, Error *err) {
    const Lease *lease = session->job->lease;
    TableState *state = task->carried->state;
    fault_point("after_range");
    if (!lease_begin(lease, err))
        return false;
    /* The store's lock keeps the workers in line here. */
    task->range->done = true;
    state->rows_copied += row_count;
    bool noted = state_put_range_done(lease, state->id, (size_t)(task->range - state->ranges),
                                      row_count, err) &&
                 state_put_substitutions(lease, state->id,
                                         atomic_load(&task->carried->target->substitutions), err);
    return store_end(lease->store, noted, err);
}

static bool copy_range(Worker *worker, const Task *task, Error *err) {
    Session *session = worker->session;
    const SourceDriver *source = session->source_driver;
    const SinkDriver *sink = session->sink_driver;
    Carried *carried = task->carried;
    Version version = version_make(carried->state->generation, carried->state->first_snapshot, 0);
    if (!of_source(source->copier_start(worker->copier, carried->table, task->range->spec, err),
                   err))
        return false;
    uint64_t row_count = 0;
    for (bool done = false; !done;) {
        arena_reset(&worker->arena);
        Batch *batch = batch_new(&worker->arena, carried->table);
        batch_reserve(batch, rows_per_batch(carried->table));
        if (!event_check_stop(session->abort, err) ||
            !of_source(source->copier_read(worker->copier, batch, version, BATCH_BYTES, &done, err),
                       err) ||
            !of_sink(batch->row_count == 0 || sink->loader_write(worker->loader, batch, err), err))
            return false;
        fault_point("mid_copy");
        row_count += batch->row_count;
        atomic_fetch_add(&carried->rows_copied, batch->row_count);
    }
    return of_sink(sink->loader_flush(worker->loader, err), err) &&
           note_range_done(session, task, row_count, err);
}

static bool do_task(Worker *worker, const Task *task, Error *err) {
    Session *session = worker->session;
    Copy *copy = session->copy;
    const SinkDriver *sink = session->sink_driver;
    Carried *carried = task->carried;
    if (task->range != NULL && !copy_range(worker, task, err))
        return false;
    if (atomic_fetch_sub(&copy->tasks_left[carried->table->index], 1) > 1)
        return true;
    if (!of_sink(!sink->loader_seal || sink->loader_seal(worker->loader, carried->target, err),
                 err))
        return false;
    uint64_t row_count = atomic_load(&carried->rows_copied);
    log_info("copied %s: %s row%s", carried->table->label, text_count(row_count).text,
             row_count == 1 ? "" : "s");
    atomic_fetch_sub(&copy->unsealed_count, 1);
    event_set(&session->wake);
    return true;
}

static void close_worker(Worker *worker) {
    if (worker->copier != NULL)
        worker->session->source_driver->copier_close(worker->copier);
    if (worker->loader != NULL)
        worker->session->sink_driver->loader_close(worker->loader);

    arena_free(&worker->arena);
}

static bool do_tasks(Worker *worker, Error *err) {
    Session *session = worker->session;
    Copy *copy = session->copy;
    if (copy->has_snapshot) {
        worker->copier = session->source_driver->copier_open(session->source, err);
        if (!of_source(worker->copier != NULL, err))
            return false;
        if (atomic_fetch_sub(&copy->unopened_count, 1) == 1)
            session->source_driver->snapshot_done(session->source);
    }
    worker->loader = session->sink_driver->loader_open(session->sink, err);
    if (!of_sink(worker->loader != NULL, err))
        return false;
    for (size_t i; (i = atomic_fetch_add(&copy->next_task, 1)) < copy->task_count;)
        if (!do_task(worker, &copy->tasks[i], err))
            return error_wrap(err, "copying %s", copy->tasks[i].carried->table->label);
    return true;
}

static void run_worker(void *argument) {
    Worker *worker = argument;
    Error err;
    if (!do_tasks(worker, &err))
        session_fail(worker->session, &err);
    close_worker(worker);
}

static size_t most_workers(const Session *session) {
    size_t count = (size_t)config_int(&session->job->plan->settings, "copy_workers");
    size_t limit = session->sink_driver->max_loaders;
    return limit != 0 && limit < count ? limit : count;
}

static bool begin_table(Session *session, Carried *carried, Position snapshot, Error *err) {
    TableState *state = carried->state;
    const char **specs;
    if (!of_source(session->source_driver->plan_ranges(session->source, &session->arena,
                                                       carried->table, most_workers(session),
                                                       &specs, &state->range_count, err),
                   err) ||
        !of_sink(session->sink_driver->copy_begin(session->sink, carried->target,
                                                  &state->generation, err),
                 err))
        return false;
    if (state->generation >= VERSION_MAX_GENERATION) {
        error_set(err, ERR_CONFIG, "%s holds versions that no copy can outrank",
                  carried->target->name);
        return error_hint(err, "Drop that table in the destination.");
    }
    state->generation++;
    state->phase = PHASE_COPYING;
    state->first_snapshot = state->last_snapshot = snapshot;
    state->origin = carried->table->origin;
    state->rows_copied = state->substitutions = 0;
    state->ranges = ARENA_NEW(&session->arena, Range, state->range_count);
    for (size_t i = 0; i < state->range_count; i++)
        state->ranges[i].spec = specs[i];
    return true;
}

/* The tables were surveyed before the snapshot. If they are the same after it, it shows those. */
static bool take_snapshot(Session *session, Error *err) {
    Checkpoint *checkpoint = &session->state.checkpoint;
    const SinkDriver *sink = session->sink_driver;
    bool restart_log = checkpoint->position == 0;
    Position snapshot;
    fault_point("after_publication");
    if (!of_source(session->source_driver->snapshot(session->source, restart_log, &snapshot, err),
                   err) ||
        !session_watch_catalog(session, err))
        return false;
    EACH_TABLE (session, carried) {
        if (carried->state->phase == PHASE_PENDING && !begin_table(session, carried, snapshot, err))
            return false;
        if (table_state_has_ranges_left(carried->state))
            carried->state->last_snapshot = snapshot;
    }
    if (session->job->once)
        session->goal = snapshot;
    if (restart_log) {
        /* The destination may hold a position in another log. */
        if (!of_sink(sink->commit(session->sink, snapshot, err), err))
            return false;
        checkpoint->position = snapshot;
        checkpoint->delivered = session->sink_position = sink->stores_position ? snapshot : 0;
        checkpoint->epoch++;
    }
    return state_save(session->job->lease, &session->state, err);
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
    copy->tasks_left = ARENA_NEW(arena, atomic_size_t, session->survey.table_count);
    copy->live_from = session->sink_position;
    EACH_TABLE (session, carried) {
        TableState *state = carried->state;
        if (state->phase != PHASE_COPYING)
            continue;
        size_t first = copy->task_count;
        for (size_t i = 0; i < state->range_count; i++)
            if (!state->ranges[i].done)
                ARENA_PUSH(arena, copy->tasks, copy->task_count,
                           ((Task){carried, &state->ranges[i]}));
        if (copy->task_count == first)
            ARENA_PUSH(arena, copy->tasks, copy->task_count, ((Task){carried, NULL}));
        copy->tasks_left[carried->table->index] = copy->task_count - first;
        copy->unsealed_count++;
        if (state->last_snapshot > copy->live_from)
            copy->live_from = state->last_snapshot;
    }
    if (copy->task_count > 0)
        qsort(copy->tasks, copy->task_count, sizeof(Task), larger_first);
}

bool copy_prepare(Session *session, Error *err) {
    bool needs_snapshot = false;
    EACH_TABLE (session, carried)
        needs_snapshot |=
            carried->state->phase == PHASE_PENDING || table_state_has_ranges_left(carried->state);
    if (needs_snapshot && !take_snapshot(session, err))
        return false;
    EACH_TABLE (session, carried) {
        carried->live = carried->state->phase == PHASE_LIVE;
        carried->rows_copied = carried->state->rows_copied;
        carried->saved_substitutions = carried->state->substitutions;
        carried->target->substitutions = carried->state->substitutions;
    }
    Copy *copy = ARENA_NEW(&session->arena, Copy, 1);
    list_tasks(session, copy);
    size_t count = most_workers(session);
    copy->worker_count = count < copy->task_count ? count : copy->task_count;
    copy->workers = ARENA_NEW(&session->arena, Worker, copy->worker_count);
    copy->has_snapshot = needs_snapshot;
    copy->unopened_count = copy->worker_count;
    session->copy = copy->task_count > 0 ? copy : NULL;
    return true;
}

void copy_start(Session *session) {
    Copy *copy = session->copy;
    if (copy == NULL)
        return;
    size_t count = copy->unsealed_count;
    log_info("copying %zu table%s", count, count == 1 ? "" : "s");
    for (size_t i = 0; i < copy->worker_count; i++) {
        copy->workers[i].session = session;
        thread_start(&copy->workers[i].thread, "copier", run_worker, &copy->workers[i]);
    }
}

bool copy_is_ready(const Session *session, Position position) {
    Copy *copy = session->copy;
    return copy != NULL && atomic_load(&copy->unsealed_count) == 0 && position >= copy->live_from;
}

void copy_close(Session *session) {
    for (size_t i = 0; session->copy != NULL && i < session->copy->worker_count; i++)
        thread_join(&session->copy->workers[i].thread);
    session->copy = NULL;
}
