/* Delivers parcels. The order is always: commit in the destination, store the checkpoint, tell the
 * source. A crash between two of these repeats changes, and the other way round would lose some. */
#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "engine/reader.h"
#include "engine/report.h"
#include "plan/meter.h"
#include "store/spool.h"

enum {
    TICK_MS = 100,
    CHECKPOINT_MS = 1000,
    WATCH_MS = 1000,
    MAX_WATCH_MS = 30000,
    REQUESTS_MS = 500,
    WATCH_REST = 50, /* the pause after a look at the catalog, as a multiple of what it took */
    SPOOL_ENTRY_BYTES = 1 << 20,
};

typedef struct {
    Session *session;
    Buffer bookmark; /* of the place that has been reached; empty until that has moved */
    bool in_transaction;
    Changes fanned;
    Buffer unspooled;
    int64_t spool_count;
    BulkKey spool_key;
    int64_t checkpointed_ms, watch_due_ms, requests_due_ms;
} Writer;

static bool flush_spool(Writer *writer, Error *err) {
    bool flushed = writer->unspooled.size_bytes == 0 ||
                   (destinations_yield_store(writer->session, err) &&
                    spool_put(writer->session->job->lease, writer->spool_count++,
                              buffer_slice(&writer->unspooled),
                              writer->session->is_plain ? NULL : &writer->spool_key, err));
    buffer_clear(&writer->unspooled);
    return flushed;
}

static bool is_live(const Session *session, const Batch *batch) {
    return session->tables[batch->table->index].state->phase == PHASE_LIVE;
}

/* Moves the changes of tables that are being copied to the spool. */
static bool set_aside(Writer *writer, Changes *changes, Error *err) {
    const Session *session = writer->session;
    size_t kept = 0;
    for (size_t i = 0; i < changes->run_count; i++) {
        const Run *run = &changes->runs[i];
        if (is_live(session, run->batch))
            changes->runs[kept++] = *run;
        else
            changes_encode(&writer->unspooled, run,
                           session->tables[run->batch->table->index].state->id);
        if (writer->unspooled.size_bytes >= SPOOL_ENTRY_BYTES && !flush_spool(writer, err))
            return false;
    }
    changes->run_count = kept;
    kept = 0;
    for (size_t i = 0; i < changes->batch_count; i++)
        if (is_live(session, changes->batches[i]))
            changes->batches[kept++] = changes->batches[i];
    changes->batch_count = kept;
    return true;
}

static bool has_uncommitted(const Session *session) {
    EACH_DESTINATION(session, to)
        if (to->uncommitted)
            return true;
    return false;
}

static bool write_parcel(Writer *writer, Parcel *parcel, Error *err) {
    Session *session = writer->session;
    Changes *changes = session_fan_out(session, &parcel->changes, &writer->fanned);
    for (size_t i = 0; i < changes->batch_count; i++)
        atomic_fetch_add(&session->tables[changes->batches[i]->table->index].changes,
                         changes->batches[i]->row_count);
    for (size_t i = 0; !session->job->leg->is_pool && i < parcel->changes.batch_count; i++)
        meter_add(session->job->plan, parcel->changes.batches[i]->row_count,
                  batch_estimate_bytes(parcel->changes.batches[i]));
    if (fault_has_bug("acknowledge_early"))
        reader_acknowledge(session->reader, parcel->place.position);
    if (changes->run_count > 0)
        fault_point("batch_built");
    repair_note(session, changes);
    if (((session->copy != NULL || session->copy_is_put_off) && !set_aside(writer, changes, err)) ||
        (changes->run_count > 0 && !complete_and_write(session, changes, err)))
        return false;
    writer->in_transaction = parcel->place.in_transaction;
    if (!writer->in_transaction) {
        session->reached = parcel->place;
        buffer_clear(&writer->bookmark);
        buffer_add_slice(&writer->bookmark, buffer_slice(&parcel->bookmark));
    }
    reader_recycle(session->reader);
    if (!destinations_yield_store(session, err))
        return false;
    if (!has_uncommitted(session))
        reader_note_delivered(session->reader);
    return true;
}

static int ms_until_commit(const Destination *to) {
    int64_t left_ms = to->commit_due_ms - clock_monotonic_ms();
    return left_ms > 0 ? (int)left_ms : 0;
}

/* All commit with that one, since a checkpoint needs a moment when none holds anything. */
static bool slowest_is_due(const Session *session) {
    const Destination *slowest = NULL;
    EACH_DESTINATION(session, to)
        if (to->uncommitted &&
            (slowest == NULL || destination_interval_ms(to) > destination_interval_ms(slowest)))
            slowest = to;
    return slowest == NULL || ms_until_commit(slowest) == 0;
}

/* The last two may be lazy. */
typedef enum { COMMIT_DURABLY, COMMIT_ALL, COMMIT_DUE } CommitKind;

static bool commit(Writer *writer, CommitKind kind, Error *err) {
    Session *session = writer->session;
    if (!destinations_yield_store(session, err))
        return false;
    EACH_DESTINATION(session, to) {
        if (!to->uncommitted || (kind == COMMIT_DUE && ms_until_commit(to) > 0))
            continue;
        fault_point("before_commit");
        if (!(kind == COMMIT_DURABLY ? destination_commit : destination_commit_lazily)(
                session, to, session->reached.position, err))
            return false;
        fault_point("after_commit");
        to->commit_due_ms = clock_monotonic_ms() + destination_interval_ms(to);
    }
    if (!has_uncommitted(session))
        reader_note_delivered(session->reader);
    return true;
}

static bool put_checkpoint(Session *session, Error *err) {
    const Lease *lease = session->job->lease;
    EACH_TABLE(session, carried) {
        uint64_t total =
            atomic_load(&carried->target->substitutions) + atomic_load(&carried->refused);
        if (total != carried->saved_total && !session_put_counts(session, carried, err))
            return false;
        carried->saved_total = total;
    }
    return state_put_checkpoint(lease, &session->state.checkpoint, err);
}

static void move_checkpoint(Writer *writer) {
    Checkpoint *checkpoint = &writer->session->state.checkpoint;
    checkpoint->position = writer->session->reached.position;
    checkpoint->witness = writer->session->reached.witness;
    checkpoint->spool_count = writer->spool_count;
    destinations_note_deliveries(writer->session);
    if (writer->bookmark.size_bytes == 0)
        return;
    buffer_clear(&writer->session->bookmark);
    buffer_add_slice(&writer->session->bookmark, buffer_slice(&writer->bookmark));
    checkpoint->bookmark = buffer_text(&writer->session->bookmark);
}

static void note_checkpoint(Writer *writer) {
    fault_point("before_acknowledge");
    writer->session->advanced = true;
    writer->checkpointed_ms = clock_monotonic_ms();
    reader_acknowledge(writer->session->reader, writer->session->reached.position);
}

static bool checkpoint(Writer *writer, Error *err) {
    Session *session = writer->session;
    const Lease *lease = session->job->lease;
    /* If a copy that is skipped starts over, only the journal has what was spooled for it. */
    bool needs_journal = session->copy != NULL && leg_only_follows(session->job->leg);
    if (session->reached.position == session->state.checkpoint.position || needs_journal)
        return true;
    if (!destinations_flush(session, err) || !flush_spool(writer, err))
        return false;
    move_checkpoint(writer);
    if (!lease_begin(lease, err) || !store_end(lease->store, put_checkpoint(session, err), err))
        return false;
    note_checkpoint(writer);
    return true;
}

static const Table *find_copying(void *context, uint32_t table_id, uint32_t generation) {
    EACH_TABLE((const Session *)context, carried) {
        const TableState *state = carried->state;
        if (state->id == table_id)
            return state->phase == PHASE_COPYING && state->generation == generation ? carried->table
                                                                                    : NULL;
    }
    return NULL;
}

static bool replay_spool(Writer *writer, Error *err) {
    Session *session = writer->session;
    Changes changes = {0};
    bool going = flush_spool(writer, err);
    for (int64_t number = 0; going && number < writer->spool_count; number++) {
        Slice entry;
        changes_reset(&changes, session->table_count);
        going = destinations_yield_store(session, err) &&
                spool_get(session->job->lease, &changes.arena, number, &writer->spool_key, &entry,
                          err) &&
                changes_decode(&changes, entry, find_copying, session, err) &&
                complete_and_write(session, &changes, err);
    }
    changes_free(&changes);
    return going;
}

static bool report_phase(Session *session, Error *err) {
    bool copying = session->copy != NULL || session->copy_is_put_off;
    size_t count = session->survey.table_count;
    EACH_DESTINATION(session, to)
        if (to->is_pool)
            to->owner.is_settled = !copying;
    if (!copying && !destinations_index_views(session, err))
        return false;
    report_state(session->report, copying ? "copying" : "streaming", NULL);
    if (!copying && !session->job->once && !session->job->leg->is_pool)
        log_info("streaming the changes of %zu table%s%s%s", count, count == 1 ? "" : "s",
                 session->job->plan->is_workspace ? " of " : "",
                 session->job->plan->is_workspace ? node_title(session->job->leg->head) : "");
    return true;
}

static bool publish(Writer *writer, Destination *to, Error *err) {
    Session *session = writer->session;
    Refuser refuser = {session, to};
    Refusals refusals = refusal_policy(&refuser);
    bool is_copied = false;
    EACH_TABLE_OF(to, carried)
        is_copied |= carried->state->phase == PHASE_COPYING;
    if (!is_copied)
        return true;
    if (!destinations_yield_store(session, err) || !lease_check(session->job->lease, err))
        return false;
    to->uncommitted = true;
    return refusal_explain(session,
                           to->driver->copy_publish == NULL ||
                               to->driver->copy_publish(to->sink, &refusals, err),
                           err);
}

/* A crash after the commit leaves the tables copying in the store. A sink that stores its position
 * then tells that they were published, and any other takes the replay again. */
static bool go_live(Writer *writer, Error *err) {
    Session *session = writer->session;
    copy_close(session);
    fault_point("before_handover");
    if ((!session->owner.has_no_tail && !session_watch_catalog(session, err)) ||
        !replay_spool(writer, err))
        return false;
    EACH_DESTINATION(session, to)
        if (!publish(writer, to, err))
            return false;
    if (!commit(writer, COMMIT_DURABLY, err) || !destinations_flush(session, err))
        return false;
    EACH_TABLE(session, carried) {
        if (carried->state->phase == PHASE_COPYING)
            table_state_publish(carried->state);
        if (carried->target->reshape != NULL)
            carried->state->shape = shape_of(&session->arena, carried->target->table);
        carried->state->refused = atomic_load(&carried->refused);
        carried->state->substitutions = atomic_load(&carried->target->substitutions);
        atomic_store(&carried->live, true);
    }
    writer->spool_count = 0;
    move_checkpoint(writer);
    if (!state_save(session->job->lease, &session->state, err))
        return false;
    note_checkpoint(writer);
    return report_phase(session, err);
}

static bool look_around(Writer *writer, Error *err) {
    Session *session = writer->session;
    int64_t start_ms = clock_monotonic_ms();
    if (!session_watch_catalog(session, err))
        return false;
    int64_t rest_ms = (clock_monotonic_ms() - start_ms) * WATCH_REST;
    writer->watch_due_ms = start_ms + (rest_ms < WATCH_MS       ? WATCH_MS
                                       : rest_ms > MAX_WATCH_MS ? MAX_WATCH_MS
                                                                : rest_ms);
    const char *obstacle;
    bool is_lasting;
    return !session->copy_is_put_off ||
           (of_source(session->source_driver->snapshot_obstacle(session->source, &obstacle,
                                                                &is_lasting, err),
                      err) &&
            ((obstacle != NULL && session_may_put_off(session, is_lasting)) ||
             error_set(err, ERR_OUTDATED, "the copy can start")));
}

static bool serve_requests(Writer *writer, bool is_urgent, Error *err) {
    Session *session = writer->session;
    if (repair_is_ready(session, session->reached.position)) {
        if (!repair_write(session, session->reached.position, err) ||
            !commit(writer, COMMIT_DURABLY, err) || !checkpoint(writer, err) ||
            !repair_finish(session, err))
            return false;
        is_urgent = true;
    }
    if (session->repair != NULL || (!is_urgent && clock_monotonic_ms() < writer->requests_due_ms))
        return true;
    writer->requests_due_ms = clock_monotonic_ms() + REQUESTS_MS;
    return repair_begin(session, session->reached.transaction, err);
}

/* All that can be done only between the source's transactions. */
static bool settle(Writer *writer, bool *done, Error *err) {
    Session *session = writer->session;
    bool is_ready;
    if (!copy_is_ready(session, session->reached.position, &is_ready, err) ||
        (is_ready && !go_live(writer, err)))
        return false;
    bool stopping = event_is_set(session->stopping);
    bool at_goal =
        session->job->once && session->copy == NULL && session->reached.position >= session->goal;
    CommitKind kind = stopping || at_goal       ? COMMIT_DURABLY
                      : slowest_is_due(session) ? COMMIT_ALL
                                                : COMMIT_DUE;
    if (!commit(writer, kind, err))
        return false;
    if (has_uncommitted(session))
        return true;
    int64_t now_ms = clock_monotonic_ms();
    bool checkpoint_is_due =
        stopping || at_goal || now_ms - writer->checkpointed_ms >= CHECKPOINT_MS;
    if ((checkpoint_is_due && !checkpoint(writer, err)) ||
        (!at_goal && !event_check_stop(session->stopping, err)) ||
        !serve_requests(writer, at_goal, err))
        return false;
    *done = at_goal && session->repair == NULL;
    return *done || now_ms < writer->watch_due_ms || session->owner.has_no_tail ||
           look_around(writer, err);
}

static bool step(Writer *writer, bool *done, Error *err) {
    Session *session = writer->session;
    event_clear(&session->wake);
    int wait_ms = session->destination_count > 0 ? INT32_MAX : 0;
    EACH_DESTINATION(session, to)
        wait_ms = ms_until_commit(to) < wait_ms ? ms_until_commit(to) : wait_ms;
    Parcel *parcel = reader_take(session->reader,
                                 wait_ms == 0 || session->copy != NULL || session->repair != NULL);
    if (!event_check_stop(session->abort, err) || (parcel && !write_parcel(writer, parcel, err)) ||
        (!writer->in_transaction && !settle(writer, done, err)))
        return false;
    if (parcel == NULL && !*done)
        event_wait(&session->wake, session->abort,
                   wait_ms > 0 && wait_ms < TICK_MS ? wait_ms : TICK_MS);
    return true;
}

bool writer_run(Session *session, Error *err) {
    Writer writer = {
        .session = session,
        .spool_count = session->state.checkpoint.spool_count,
        .checkpointed_ms = clock_monotonic_ms(),
        .watch_due_ms = clock_monotonic_ms() + WATCH_MS,
    };
    session->reached =
        (StreamPlace){session->state.checkpoint.position, session->state.checkpoint.witness};
    bool going = report_phase(session, err);
    for (bool done = false; going && !done;)
        going = step(&writer, &done, err);
    changes_free(&writer.fanned);
    buffer_free(&writer.unspooled);
    buffer_free(&writer.bookmark);
    return going;
}
