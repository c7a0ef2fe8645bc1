#include "engine/reader.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"

enum {
    PARCEL_COUNT = 3,
    FULL_BYTES = 5 << 20, /* a parcel ends with the transaction that fills it, */
    MOST_BYTES = 6 << 20, /* or inside one that is too large */
    TICK_MS = 100,
    MESSAGES_PER_TICK = 512,
    BYTES_PER_TICK = 256 << 10,
    /* With a backlog, larger writes are worth more than prompt ones. */
    BACKLOG_US = 1000000,
    BACKLOG_GATHER_MS = 200,
};

struct Reader {
    Session *session;
    Stream *stream;
    Thread thread;
    Event wake;
    atomic_uint_fast64_t durable;

    pthread_mutex_t lock;
    Parcel parcels[PARCEL_COUNT]; /* a ring */
    uint64_t sent_count, recycled_count;
    bool hungry;
    int64_t taken_oldest_us, filling_oldest_us;

    /* The thread's own. */
    Parcel *filling;
    StreamPlace place;
    Position sent_position;
    bool sent_a_part; /* of the open transaction */
    int64_t sent_ms, first_change_ms;
};

static bool keep_alive(Reader *reader, Error *err) {
    const Session *session = reader->session;
    return event_check_stop(session->abort, err) &&
           (session->source_driver->stream_acknowledge == NULL ||
            session->source_driver->stream_acknowledge(reader->stream,
                                                       atomic_load(&reader->durable), err));
}

static bool start_parcel(Reader *reader, Error *err) {
    for (;;) {
        event_clear(&reader->wake);
        pthread_mutex_lock(&reader->lock);
        bool has_room = reader->sent_count - reader->recycled_count < PARCEL_COUNT;
        pthread_mutex_unlock(&reader->lock);
        if (has_room)
            break;
        if (!keep_alive(reader, err))
            return false;
        event_wait(reader->session->abort, &reader->wake, TICK_MS);
    }
    reader->filling = &reader->parcels[reader->sent_count % PARCEL_COUNT];
    reader->filling->oldest_us = 0;
    changes_reset(&reader->filling->changes, reader->session->survey.table_count);
    return true;
}

static bool send_parcel(Reader *reader, Error *err) {
    reader->sent_a_part = reader->place.in_transaction;
    reader->filling->place = reader->place;
    const SourceDriver *driver = reader->session->source_driver;
    buffer_clear(&reader->filling->bookmark);
    if (driver->stream_bookmark != NULL && !reader->place.in_transaction)
        driver->stream_bookmark(reader->stream, &reader->filling->bookmark);
    reader->sent_position = reader->place.position;
    reader->sent_ms = clock_monotonic_ms();
    pthread_mutex_lock(&reader->lock);
    reader->sent_count++;
    reader->hungry = false;
    reader->filling_oldest_us = 0;
    pthread_mutex_unlock(&reader->lock);
    event_set(&reader->session->wake);
    return start_parcel(reader, err);
}

/* For more rows, where the definition says how long. */
static int ms_left_to_wait(const Reader *reader) {
    int64_t left_ms =
        reader->first_change_ms + reader->session->job->leg->max_wait_ms - clock_monotonic_ms();
    return reader->filling->oldest_us != 0 && left_ms > 0 ? (int)left_ms : 0;
}

static bool must_send(const Reader *reader, StreamEvent event) {
    size_t size_bytes = reader->filling->changes.arena.used_bytes,
           most = reader->session->job->leg->max_records;
    Position goal = reader->session->goal;
    /* Inside a transaction, it waits to see whether that ends here. */
    if (most > 0 &&
        changes_row_count(&reader->filling->changes) >= most + (event != STREAM_BOUNDARY))
        return true;
    if (most > 0 && event == STREAM_BOUNDARY && reader->filling->oldest_us != 0 &&
        reader->session->job->leg->max_wait_ms > 0 && ms_left_to_wait(reader) == 0)
        return true;
    if (event != STREAM_BOUNDARY)
        return size_bytes >= MOST_BYTES;
    return size_bytes >= FULL_BYTES || reader->sent_a_part ||
           (reader->sent_position < goal && reader->place.position >= goal);
}

static bool is_wanted_now(Reader *reader) {
    const StreamPlace *place = &reader->place;
    if (place->in_transaction || place->position == reader->sent_position)
        return false;
    if (ms_left_to_wait(reader) > 0)
        return false;
    if (reader->session->job->leg->max_records == 0 && place->committed_at_us != 0 &&
        clock_wall_us() - place->committed_at_us > BACKLOG_US &&
        clock_monotonic_ms() - reader->sent_ms < BACKLOG_GATHER_MS)
        return false;
    pthread_mutex_lock(&reader->lock);
    bool hungry = reader->hungry;
    pthread_mutex_unlock(&reader->lock);
    return hungry;
}

static void note_first_change(Reader *reader) {
    reader->first_change_ms = clock_monotonic_ms();
    pthread_mutex_lock(&reader->lock);
    reader->filling->oldest_us = reader->filling_oldest_us = reader->place.committed_at_us;
    pthread_mutex_unlock(&reader->lock);
}

static bool pause_for_input(Reader *reader, Error *err) {
    if (event_is_set(&reader->wake))
        event_clear(&reader->wake);
    int wait_ms = ms_left_to_wait(reader);
    return (!is_wanted_now(reader) || send_parcel(reader, err)) && keep_alive(reader, err) &&
           reader->session->source_driver->stream_wait(
               reader->stream, &reader->wake, wait_ms > 0 && wait_ms < TICK_MS ? wait_ms : TICK_MS,
               err);
}

static bool read_stream(Reader *reader, Error *err) {
    const SourceDriver *driver = reader->session->source_driver;
    bool going = start_parcel(reader, err);
    for (unsigned count = 1; going; count++) {
        Parcel *parcel = reader->filling;
        size_t ticks = parcel->changes.arena.used_bytes / BYTES_PER_TICK;
        StreamEvent event;
        if (!driver->stream_next(reader->stream, &parcel->changes, &reader->place, &event, err))
            return false;
        if (parcel->oldest_us == 0 && parcel->changes.run_count > 0)
            note_first_change(reader);
        bool is_tick = count % MESSAGES_PER_TICK == 0 ||
                       parcel->changes.arena.used_bytes / BYTES_PER_TICK > ticks;
        if (event == STREAM_DRY)
            going = pause_for_input(reader, err);
        else
            going = (!must_send(reader, event) || send_parcel(reader, err)) &&
                    (!is_tick || keep_alive(reader, err));
    }
    return false;
}

static void run(void *argument) {
    Reader *reader = argument;
    Error err;
    Session *session = reader->session;
    if (of_source(read_stream(reader, &err), &err))
        return;
    session->lessons->shuns_shortcut = reader->place.shuns_shortcut;
    if (reader->place.misfit != NULL) {
        session->lessons->has_misfit = true;
        session->lessons->misfit_reason = reader->place.misfit_reason;
        session->lessons->misfit_id = hash64(slice_of(reader->place.misfit->id), 0);
    }
    session_fail(session, &err);
}

Reader *reader_start(Session *session, Error *err) {
    const Checkpoint *checkpoint = &session->state.checkpoint;
    StreamPlace from = {checkpoint->position, checkpoint->witness,
                        .shuns_shortcut = session->lessons->shuns_shortcut};
    Stream *stream = session->source_driver->stream_open(
        session->source, session_stream_tables(session, from.position), session->survey.table_count,
        &from, err);
    if (!of_source(stream != NULL, err))
        return NULL;
    Reader *reader = memory_zeroed(sizeof *reader);
    reader->session = session;
    reader->stream = stream;
    reader->place = from;
    reader->sent_position = from.position;
    reader->sent_ms = clock_monotonic_ms();
    atomic_init(&reader->durable, from.position);
    event_init(&reader->wake);
    pthread_mutex_init(&reader->lock, NULL);
    thread_start(&reader->thread, "reader", run, reader);
    return reader;
}

void reader_close(Reader *reader) {
    if (reader == NULL)
        return;
    thread_join(&reader->thread);
    reader->session->source_driver->stream_close(reader->stream, atomic_load(&reader->durable));
    for (size_t i = 0; i < PARCEL_COUNT; i++) {
        changes_free(&reader->parcels[i].changes);
        buffer_free(&reader->parcels[i].bookmark);
    }
    pthread_mutex_destroy(&reader->lock);
    event_destroy(&reader->wake);
    free(reader);
}

Parcel *reader_take(Reader *reader, bool hungry) {
    if (reader == NULL)
        return NULL;
    pthread_mutex_lock(&reader->lock);
    Parcel *parcel = reader->recycled_count < reader->sent_count
                         ? &reader->parcels[reader->recycled_count % PARCEL_COUNT]
                         : NULL;
    if (parcel != NULL && reader->taken_oldest_us == 0)
        reader->taken_oldest_us = parcel->oldest_us;
    bool became_hungry = parcel == NULL && hungry && !reader->hungry;
    reader->hungry = parcel == NULL && hungry;
    pthread_mutex_unlock(&reader->lock);
    if (became_hungry)
        event_set(&reader->wake);
    return parcel;
}

void reader_recycle(Reader *reader) {
    pthread_mutex_lock(&reader->lock);
    bool was_full = reader->sent_count - reader->recycled_count++ == PARCEL_COUNT;
    pthread_mutex_unlock(&reader->lock);
    if (was_full)
        event_set(&reader->wake);
}

void reader_note_delivered(Reader *reader) {
    if (reader == NULL)
        return;
    pthread_mutex_lock(&reader->lock);
    reader->taken_oldest_us = 0;
    pthread_mutex_unlock(&reader->lock);
}

void reader_acknowledge(Reader *reader, Position position) {
    if (reader != NULL)
        atomic_store(&reader->durable, position);
}

int64_t reader_behind_since(Reader *reader) {
    if (reader == NULL)
        return 0;
    pthread_mutex_lock(&reader->lock);
    int64_t oldest_us = reader->taken_oldest_us;
    for (uint64_t i = reader->recycled_count; oldest_us == 0 && i < reader->sent_count; i++)
        oldest_us = reader->parcels[i % PARCEL_COUNT].oldest_us;
    if (oldest_us == 0)
        oldest_us = reader->filling_oldest_us;
    pthread_mutex_unlock(&reader->lock);
    return oldest_us;
}
