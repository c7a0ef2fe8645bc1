/* Delivers parcels. The order is always: commit in the destination, store the checkpoint, tell the
 * source. A crash between two of these repeats changes, and the other way round would lose some. */
#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "engine/reader.h"
#include "engine/report.h"
#include "store/spool.h"

enum {
    TICK_MS = 100,
    CHECKPOINT_MS = 1000,
    WATCH_CATALOG_MS = 5000,
    SPOOL_ENTRY_BYTES = 1 << 20,
};

typedef struct {
    Session *session;
    Position reached; /* all before it has been written or spooled */
    bool in_transaction;
    bool uncommitted;
    Buffer unspooled;
    int64_t spool_count;
    int64_t committed_ms, checkpointed_ms, watched_ms;
} Writer;

static bool flush_spool(Writer *writer, Error *err) {
    bool flushed = writer->unspooled.size_bytes == 0 ||
                   spool_put(writer->session->job->lease, writer->spool_count++,
                             buffer_slice(&writer->unspooled), err);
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

static bool write_parcel(Writer *writer, Parcel *parcel, Error *err) {
    Session *session = writer->session;
    Changes *changes = &parcel->changes;
    for (size_t i = 0; i < changes->batch_count; i++)
        atomic_fetch_add(&session->tables[changes->batches[i]->table->index].changes,
                         changes->batches[i]->row_count);
    if (fault_has_bug("acknowledge_early") && parcel->is_whole)
        reader_acknowledge(session->reader, parcel->position);
    if (changes->run_count > 0)
        fault_point("batch_built");
    if ((session->copy != NULL && !set_aside(writer, changes, err)) ||
        (changes->run_count > 0 && !complete_and_write(session, changes, err)))
        return false;
    writer->uncommitted |= changes->run_count > 0;
    writer->in_transaction = !parcel->is_whole;
    if (parcel->is_whole)
        writer->reached = parcel->position;
    reader_recycle(session->reader);
    if (!writer->uncommitted)
        reader_note_delivered(session->reader);
    return true;
}

static bool commit(Writer *writer, Error *err) {
    Session *session = writer->session;
    fault_point("before_commit");
    if (!of_sink(session->sink_driver->commit(session->sink, writer->reached, err), err))
        return false;
    fault_point("after_commit");
    if (session->sink_driver->stores_position)
        session->state.checkpoint.delivered = writer->reached;
    writer->uncommitted = false;
    writer->committed_ms = clock_monotonic_ms();
    reader_note_delivered(session->reader);
    return true;
}

static bool put_checkpoint(Session *session, Error *err) {
    const Lease *lease = session->job->lease;
    EACH_TABLE (session, carried) {
        uint64_t count = atomic_load(&carried->target->substitutions);
        if (count != carried->saved_substitutions &&
            !state_put_substitutions(lease, carried->state->id, count, err))
            return false;
        carried->saved_substitutions = count;
    }
    return state_put_checkpoint(lease, &session->state.checkpoint, err);
}

static void note_checkpoint(Writer *writer) {
    fault_point("before_acknowledge");
    writer->session->advanced = true;
    writer->checkpointed_ms = clock_monotonic_ms();
    reader_acknowledge(writer->session->reader, writer->reached);
}

static bool checkpoint(Writer *writer, Error *err) {
    Session *session = writer->session;
    const Lease *lease = session->job->lease;
    if (writer->reached == session->state.checkpoint.position)
        return true;
    if (!flush_spool(writer, err))
        return false;
    session->state.checkpoint.position = writer->reached;
    session->state.checkpoint.spool_count = writer->spool_count;
    if (!lease_begin(lease, err) || !store_end(lease->store, put_checkpoint(session, err), err))
        return false;
    note_checkpoint(writer);
    return true;
}

static const Table *find_copying(void *context, uint32_t table_id, uint32_t generation) {
    EACH_TABLE ((const Session *)context, carried) {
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
        changes_reset(&changes, session->survey.table_count);
        going = spool_get(session->job->lease, &changes.arena, number, &entry, err) &&
                changes_decode(&changes, entry, find_copying, session, err) &&
                complete_and_write(session, &changes, err);
    }
    changes_free(&changes);
    return going;
}

static void report_phase(const Session *session) {
    report_state(session->report, session->copy ? "copying" : "streaming", NULL);
    if (session->copy == NULL && !session->job->once)
        log_info("streaming the changes of %zu table%s", session->survey.table_count,
                 session->survey.table_count == 1 ? "" : "s");
}

/* A crash after the commit leaves the tables copying in the store. A sink that stores its position
 * then tells that they were published, and any other takes the replay again. */
static bool go_live(Writer *writer, Error *err) {
    Session *session = writer->session;
    const SinkDriver *driver = session->sink_driver;
    copy_close(session);
    fault_point("before_handover");
    if (!session_watch_catalog(session, err) || !replay_spool(writer, err) ||
        !of_sink(driver->copy_publish == NULL || driver->copy_publish(session->sink, err), err) ||
        !commit(writer, err))
        return false;
    EACH_TABLE (session, carried) {
        if (carried->state->phase == PHASE_COPYING)
            table_state_publish(carried->state);
        carried->state->substitutions = atomic_load(&carried->target->substitutions);
        atomic_store(&carried->live, true);
    }
    session->state.checkpoint.position = writer->reached;
    session->state.checkpoint.spool_count = writer->spool_count = 0;
    if (!state_save(session->job->lease, &session->state, err))
        return false;
    note_checkpoint(writer);
    report_phase(session);
    return true;
}

static int ms_until_commit(const Writer *writer) {
    int64_t left_ms = writer->committed_ms + writer->session->sink_driver->commit_interval_ms -
                      clock_monotonic_ms();
    return left_ms > 0 ? (int)left_ms : 0;
}

/* All that can be done only between the source's transactions. */
static bool settle(Writer *writer, bool *done, Error *err) {
    Session *session = writer->session;
    if (copy_is_ready(session, writer->reached) && !go_live(writer, err))
        return false;
    *done = event_is_set(session->stopping) ||
            (session->job->once && session->copy == NULL && writer->reached >= session->goal);
    if (writer->uncommitted && !*done && ms_until_commit(writer) > 0)
        return true;
    int64_t now_ms = clock_monotonic_ms();
    bool watch = !*done && now_ms - writer->watched_ms >= WATCH_CATALOG_MS;
    if ((writer->uncommitted && !commit(writer, err)) ||
        ((*done || watch || now_ms - writer->checkpointed_ms >= CHECKPOINT_MS) &&
         !checkpoint(writer, err)) ||
        (watch && !session_watch_catalog(session, err)))
        return false;
    if (watch)
        writer->watched_ms = clock_monotonic_ms();
    return true;
}

static bool step(Writer *writer, bool *done, Error *err) {
    Session *session = writer->session;
    event_clear(&session->wake);
    int wait_ms = ms_until_commit(writer);
    Parcel *parcel = reader_take(session->reader, wait_ms == 0 || session->copy != NULL);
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
        .reached = session->state.checkpoint.position,
        .spool_count = session->state.checkpoint.spool_count,
        .checkpointed_ms = clock_monotonic_ms(),
        .watched_ms = clock_monotonic_ms(),
    };
    report_phase(session);
    bool going = true;
    for (bool done = false; going && !done;)
        going = step(&writer, &done, err);
    buffer_free(&writer.unspooled);
    return going;
}
