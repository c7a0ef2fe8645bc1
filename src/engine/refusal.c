/* Rows that the destination refuses: finds them in their batch, and sets them aside. */
#include "base/json.h"
#include "data/row_json.h"
#include "engine/session.h"
#include "store/letters.h"

static bool store_letter(Session *session, const Batch *batch, size_t row, const char *reason,
                         Error *err) {
    Arena arena = {0};
    Letter letter = letter_of_row(&arena, batch, row, reason);
    letter.table_id = session->tables[batch->table->index].state->id;
    bool stored = letters_add(session->job->lease, &letter, err);
    arena_free(&arena);
    return stored;
}

bool refusal_fail(void *context, const Batch *batch, size_t row, const char *reason, Error *err) {
    (void)context;
    const char *key =
        json_finish(batch->arena, key_to_json(batch->table, batch_new_image(batch, row)));
    return error_set(err, ERR_DATA, "the row %.200s of %s was refused: %s", key,
                     batch->table->label, reason);
}

/* All is stored before the destination commits, since the change may not come again. */
bool refusal_take(void *context, const Batch *batch, size_t row, const char *reason, Error *err) {
    Session *session = context;
    Carried *carried = &session->tables[batch->table->index];
    const Lease *lease = session->job->lease;
    bool skips = session_setting_is(session, "error_policy", "skip");
    bool is_first = atomic_fetch_add(&carried->refused, 1) == 0;
    if (!atomic_exchange(&carried->told_of_refusal, true)) {
        Error warning;
        error_set(&warning, ERR_NONE, "%s rows of %s that the destination refuses, first for: %s",
                  skips ? "skipping" : "setting aside", batch->table->label, reason);
        session_warn(session, warning.message,
                     skips ? ""
                           : "tailrace dead-letters lists them, and with --replay delivers them.");
    }
    return (skips || store_letter(session, batch, row, reason, err)) &&
           (!is_first || (lease_begin(lease, err) &&
                          store_end(lease->store, session_put_counts(session, carried, err), err)));
}

typedef struct {
    Session *session;
    const Changes *all;
    RefusableWrite *write;
    void *context;
    Changes part;
} Search;

static void take_part(Search *search, size_t first, size_t count) {
    changes_reset(&search->part, search->session->survey.table_count);
    for (const Run *run = search->all->runs; count > 0; run++) {
        for (size_t i = first; i < run->row_count && count > 0; i++, count--)
            batch_borrow_row(changes_next(&search->part, run->batch->table), run->batch,
                             run->first_row + i);
        first = first > run->row_count ? first - run->row_count : 0;
    }
}

/* These rows, in source order, have been refused with err. */
static bool search_rows(Search *search, size_t first, size_t count, Error *err) {
    if (count == 1) {
        take_part(search, first, 1);
        Batch *batch = search->part.runs[0].batch;
        return batch->ops[0] != OP_TRUNCATE &&
               refusal_take(search->session, batch, 0, arena_strdup(batch->arena, err->message),
                            err);
    }
    size_t counts[] = {count / 2, count - count / 2};
    for (size_t half = 0; half < COUNT_OF(counts); first += counts[half++]) {
        take_part(search, first, counts[half]);
        if (!search->write(search->context, &search->part, err) &&
            (err->code != ERR_DATA || !search_rows(search, first, counts[half], err)))
            return false;
    }
    return true;
}

bool refusal_isolate(Session *session, const Changes *changes, RefusableWrite *write, void *context,
                     Error *err) {
    Search search = {session, changes, write, context, .part.table_count = 0};
    size_t count = 0;
    for (size_t i = 0; i < changes->run_count; i++)
        count += changes->runs[i].row_count;
    bool written = search_rows(&search, 0, count, err);
    changes_free(&search.part);
    return written;
}

static bool try_write(void *context, const Changes *changes, Error *err) {
    const Session *session = context;
    return session->sink_driver->try_write(session->sink, changes, err);
}

bool refusal_explain(bool succeeded, Error *err) {
    if (!succeeded && err->code == ERR_DATA && err->hint[0] == '\0')
        error_hint(
            err,
            "Make the destination take the row, or set it aside with --error-policy dead_letter.");
    return of_sink(succeeded, err);
}

bool refusal_write(Session *session, const Changes *changes, bool is_repair, Error *err) {
    const SinkDriver *driver = session->sink_driver;
    if (driver->try_write == NULL ||
        (!is_repair && session_setting_is(session, "error_policy", "fail")))
        return refusal_explain(driver->write(session->sink, changes, err), err);
    if (try_write(session, changes, err))
        return true;
    if (err->code != ERR_DATA)
        return of_sink(false, err);
    /* A new label of an enum, say, is no fault of the row. */
    Error refusal = *err;
    if (!session_watch_catalog(session, err))
        return false;
    *err = refusal;
    return of_sink(refusal_isolate(session, changes, try_write, session, err), err);
}
