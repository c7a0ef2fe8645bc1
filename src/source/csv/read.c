/* A thread parses the next batch while the caller's delivers the last. */
#include <semaphore.h>

#include "base/thread.h"
#include "source/csv/parts.h"

enum { PARCEL_COUNT = 2 };

typedef struct {
    Version version;
    Slice text;
    const char *reason;
} BadRow;

typedef struct {
    Arena arena;
    Batch *batch;
    BadRow *bad_rows;
    size_t bad_count;
    bool is_last;
} Parcel;

typedef struct {
    const CsvSource *source;
    Parcel parcels[PARCEL_COUNT];
    sem_t empty, full;
    atomic_bool is_abandoned;
    size_t filled_count;
    bool has_failed; /* this and err are the parser's until it has been joined */
    Error err;
} Relay;

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0)
        continue; /* a signal */
}

/* NULL if the rows are no longer wanted. */
static Parcel *take_empty(Relay *relay) {
    await(&relay->empty);
    if (atomic_load(&relay->is_abandoned))
        return NULL;
    Parcel *parcel = &relay->parcels[relay->filled_count++ % PARCEL_COUNT];
    parcel->batch = batch_for_bulk(&parcel->arena, &relay->source->table, BATCH_BULK_ROWS);
    parcel->bad_rows = NULL;
    parcel->bad_count = 0;
    return parcel;
}

static void add_record(const CsvSource *source, size_t file_index, const CsvRecord *record,
                       Parcel *parcel) {
    Arena *arena = &parcel->arena;
    Error err;
    if (csv_row_add(source, file_index, record, parcel->batch, &err))
        return;
    BadRow bad = {version_make(0, file_index, record->line),
                  {arena_text(arena, record->text), record->text.size_bytes},
                  arena_strdup(arena, err.message)};
    ARENA_PUSH(arena, parcel->bad_rows, parcel->bad_count, bad);
}

static void parse_files(void *argument) {
    Relay *relay = argument;
    CsvCursor cursor = {relay->source};
    Parcel *parcel = take_empty(relay);
    for (const CsvRecord *record; parcel != NULL;) {
        relay->has_failed = !csv_cursor_next(&cursor, &record, &relay->err);
        if (record == NULL)
            break;
        add_record(relay->source, cursor.file_index, record, parcel);
        if (batch_is_full(parcel->batch)) {
            sem_post(&relay->full);
            parcel = take_empty(relay);
        }
    }
    csv_cursor_close(&cursor);
    if (parcel == NULL)
        return;
    if (relay->has_failed)
        parcel->batch->row_count = parcel->bad_count = 0;
    parcel->is_last = true;
    sem_post(&relay->full);
}

static bool deliver(const CsvSource *source, Parcel *parcel, const Reception *reception,
                    Error *err) {
    for (size_t i = 0; i < parcel->bad_count; i++) {
        const BadRow *bad = &parcel->bad_rows[i];
        error_set(err, ERR_DATA, "%s", bad->reason);
        if (!reception->refuse(reception->context, csv_place(source, &parcel->arena, bad->version),
                               bad->text, err))
            return false;
    }
    return parcel->batch->row_count == 0 || reception->take(reception->context, parcel->batch, err);
}

bool csv_read(const ReaderSetup *setup, void *state, const Reception *reception, Error *err) {
    CsvSource *source = state;
    Relay relay = {source};
    Thread parser;
    source->stop = setup->stop;
    sem_init(&relay.empty, 0, PARCEL_COUNT);
    sem_init(&relay.full, 0, 0);
    thread_start(&parser, "csv", parse_files, &relay);
    bool going = true;
    for (size_t i = 0, is_last = false; going && !is_last; i++) {
        Parcel *parcel = &relay.parcels[i % PARCEL_COUNT];
        await(&relay.full);
        is_last = parcel->is_last;
        going = deliver(source, parcel, reception, err);
        atomic_store(&relay.is_abandoned, !going);
        sem_post(&relay.empty);
    }
    thread_join(&parser);
    for (size_t i = 0; i < PARCEL_COUNT; i++)
        arena_free(&relay.parcels[i].arena);
    sem_destroy(&relay.empty);
    sem_destroy(&relay.full);
    if (going && relay.has_failed)
        *err = relay.err;
    return going && !relay.has_failed;
}
