/* Delivers the source's present rows for requested keys, in step with the stream. The rows are
 * read, and then held until the stream has passed the moment of reading. A key that changed
 * meanwhile is left to that change, so no row is ever written out of its order. */
#include <stdlib.h>

#include "base/memory.h"
#include "data/keys.h"
#include "data/row_json.h"
#include "engine/session.h"
#include "store/letters.h"
#include "store/requests.h"

enum { KEYS_PER_ROUND = 5000, ROUND_BYTES = 8 << 20 };

typedef struct {
    uint64_t hash;
    size_t row;
    bool has_changed;
} Key;

struct Repair {
    Arena arena;
    Carried *carried;
    Request *requests;
    size_t request_count;
    Batch *rows;
    Key *keys; /* in order of hash */
    size_t key_count;
    Position read_at;
    int64_t last_letter;
};

void repair_free(Session *session) {
    if (session->repair != NULL)
        arena_free(&session->repair->arena);
    free(session->repair);
    session->repair = NULL;
}

static int compare_keys(const void *a, const void *b) {
    uint64_t x = ((const Key *)a)->hash, y = ((const Key *)b)->hash;
    return (x > y) - (x < y);
}

/* Requests past the round's size wait for the next, but their answers must be taken. */
static bool read_rows(Session *session, Repair *repair, const size_t *request_of, Error *err) {
    const SourceDriver *driver = session->source_driver;
    Batch *batch = repair->rows;
    size_t count = batch->row_count;
    uint32_t *all = ARENA_NEW(&repair->arena, uint32_t, count);
    for (size_t row = 0; row < count; row++)
        all[row] = (uint32_t)row;
    Arena spare = {0};
    bool going = count == 0 || driver->lookup_start(session->source, batch, all, count, err);
    for (size_t row = 0; going && row < count; row++) {
        bool fits = row == 0 || repair->arena.used_bytes < ROUND_BYTES, found = false;
        Batch *into = fits ? batch : batch_for_bulk(&spare, batch->table, 1);
        going = driver->lookup_next(session->source, into,
                                    fits ? row : batch_borrow_row(into, batch, row), &found, err);
        batch->ops[row] = found ? OP_UPDATE : OP_DELETE;
        if (fits)
            repair->keys[repair->key_count++] =
                (Key){key_hash(batch->table, batch_new_image(batch, row)), row, false};
        else if (request_of[row] < repair->request_count)
            repair->request_count = request_of[row];
    }
    arena_free(&spare);
    qsort(repair->keys, repair->key_count, sizeof(Key), compare_keys);
    return going && driver->head(session->source, &repair->read_at, err);
}

/* A request that is no key of the table can only be dropped. */
static bool start_round(Session *session, Repair *repair, uint32_t transaction, Error *err) {
    Arena *arena = &repair->arena;
    size_t *request_of = ARENA_NEW(arena, size_t, repair->request_count);
    repair->keys = ARENA_NEW(arena, Key, repair->request_count);
    Batch *batch = repair->rows = batch_new(arena, repair->carried->table);
    for (size_t i = 0; i < repair->request_count && batch->table->key_count > 0 &&
                       !session->job->leg->is_of_events;
         i++) {
        size_t row = batch_add_row(batch, OP_UPDATE, 0, transaction);
        request_of[row] = i;
        if (!key_from_json(batch, row, repair->requests[i].key))
            batch->row_count--;
    }
    /* An event cannot be read again, so its letter stays. */
    return (session->job->leg->is_of_events ||
            letters_last_id(session->job->lease->store, session->job->plan->name,
                            &repair->last_letter, err)) &&
           of_source(read_rows(session, repair, request_of, err), err);
}

static bool choose_requests(Session *session, Repair *repair, Error *err) {
    size_t count;
    if (!requests_list(session->job->lease->store, &repair->arena, session->job->plan->name,
                       session->job->number, KEYS_PER_ROUND, &repair->requests, &count, err))
        return false;
    if (count == 0)
        return true;
    const Request *first = &repair->requests[0];
    while (repair->request_count < count &&
           first[repair->request_count].table_id == first->table_id)
        repair->request_count++;
    EACH_TABLE(session, carried)
        if (carried->state->id == first->table_id)
            repair->carried = carried;
    /* A session's start sees to both. */
    return (first->key[0] != '\0' && repair->carried != NULL && !session->owner.has_no_tail) ||
           error_set(err, ERR_OUTDATED, "a new copy was asked for");
}

bool repair_begin(Session *session, uint32_t transaction, Error *err) {
    Repair *repair = session->repair = memory_zeroed(sizeof *repair);
    if (!choose_requests(session, repair, err))
        return false;
    if (repair->carried != NULL && repair->carried->state->phase == PHASE_LIVE)
        return start_round(session, repair, transaction, err);
    repair_free(session);
    return true;
}

bool repair_concerns(const Session *session, const Table *table) {
    return session->repair != NULL && session->repair->carried->table == table;
}

/* Several requests may be for one key, since a step can rename its columns. */
static void note_key(Repair *repair, Image image) {
    Key wanted = {.hash = key_hash(repair->rows->table, image)};
    Key *key = bsearch(&wanted, repair->keys, repair->key_count, sizeof(Key), compare_keys);
    if (key == NULL)
        return;
    while (key > repair->keys && key[-1].hash == wanted.hash)
        key--;
    for (; key < repair->keys + repair->key_count && key->hash == wanted.hash; key++)
        key->has_changed = true;
}

void repair_note(Session *session, const Changes *changes) {
    for (size_t i = 0; i < changes->batch_count; i++) {
        const Batch *batch = changes->batches[i];
        for (size_t row = 0; repair_concerns(session, batch->table) && row < batch->row_count;
             row++) {
            Op op = batch->ops[row];
            if (op == OP_TRUNCATE)
                session->repair->key_count = 0;
            if (op == OP_UPDATE || op == OP_DELETE)
                note_key(session->repair, batch_old_image(batch, row));
            if (op_has_new_image(op))
                note_key(session->repair, batch_new_image(batch, row));
        }
    }
}

bool repair_is_ready(const Session *session, Position position) {
    return session->repair != NULL && position >= session->repair->read_at;
}

bool repair_write(Session *session, Position position, Error *err) {
    const Repair *repair = session->repair;
    Changes changes = {0};
    Batch *batch = NULL;
    changes_reset(&changes, session->table_count);
    /* Deletes first, for a unique value that a missing row is to have. */
    for (int op = OP_DELETE; op >= OP_UPDATE; op--) {
        for (size_t i = 0; i < repair->key_count; i++) {
            if (repair->keys[i].has_changed || repair->rows->ops[repair->keys[i].row] != op)
                continue;
            batch = changes_next(&changes, repair->rows->table);
            size_t row = batch_borrow_row(batch, repair->rows, repair->keys[i].row);
            batch->versions[row] = version_make(repair->carried->state->generation, position, 0);
        }
    }
    bool written = batch == NULL || (complete_derive(session, &changes, err) &&
                                     destinations_write(session, &changes, true, err));
    changes_free(&changes);
    return written;
}

bool repair_finish(Session *session, Error *err) {
    const Repair *repair = session->repair;
    bool finished = requests_finish(session->job->lease, repair->requests, repair->request_count,
                                    repair->last_letter, err);
    repair_free(session);
    return finished;
}
