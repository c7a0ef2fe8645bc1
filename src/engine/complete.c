/* The log leaves out a large value that an update did not change, and a generated column. */
#include "data/keys.h"
#include "engine/session.h"

/* Values that are filled in can be of any size, so such changes are written a slice at a time. */
enum { SLICE_BYTES = 4 << 20 };

typedef struct {
    Session *session;
    Changes slice;
    size_t size_bytes;
    bool **wanted; /* by table and row: to be looked up */
} Slicer;

static bool needs_whole_rows(const Session *session, const Batch *batch) {
    const Carried *carried = &session->tables[batch->table->index];
    bool was_resumed = target_was_resumed(carried->target);
    /* The destination's own values cannot be kept where its row may be missing or wrong. A resumed
     * copy lacks rows that moved between its snapshots. */
    const Destination *to = carried->destination;
    if (!to->driver->updates_in_place || to->lanes != NULL || to->holds_store ||
        carried->target->may_lack_rows || (carried->route != NULL && !carried->route->is_trivial) ||
        atomic_load(&carried->refused) > 0 || repair_concerns(session, batch->table) ||
        (was_resumed && carried->state->phase == PHASE_COPYING))
        return true;
    /* A look-up finds nothing, or another row, if keys have changed since. Those changes have to
     * mend it, and would otherwise take the wrong value along to the new key. */
    bool mends_moves = was_resumed || carried->state->was_read_ahead;
    for (size_t row = 0; row < batch->row_count; row++)
        if (batch_row_lacks_inputs(batch, row) ||
            (mends_moves && batch_row_moves(batch, row) && batch_row_has_gaps(batch, row)))
            return true;
    return false;
}

/* Stored first, since the changes that mend a look-up may come to another process. */
static bool note_read_ahead(Session *session, const Carried *carried, Error *err) {
    const Lease *lease = session->job->lease;
    if (carried->state->was_read_ahead || !carried->destination->driver->updates_in_place)
        return true;
    carried->state->was_read_ahead =
        destinations_yield_store(session, err) && lease_begin(lease, err) &&
        store_end(lease->store, state_put_read_ahead(lease, carried->state->id, err), err);
    return carried->state->was_read_ahead;
}

static bool has_gaps(const Batch *batch) {
    for (size_t row = 0; row < batch->row_count; row++)
        if (batch->ops[row] == OP_UPDATE && batch_row_has_gaps(batch, row))
            return true;
    return false;
}

static bool *choose_lookups(const Session *session, Batch *batch) {
    bool *wanted = ARENA_NEW(batch->arena, bool, batch->row_count);
    if (batch->table->key_count == 0)
        return wanted;
    const Carried *carried = &session->tables[batch->table->index];
    if (carried->destination->driver->keeps_history || carried_appends(carried) ||
        carried_ending(carried) == ENDING_EVENTS) {
        memset(wanted, true, batch->row_count);
    } else {
        KeyEffects merged = keys_merge(batch->arena, batch, 0);
        for (size_t i = 0; i < merged.count; i++)
            if (!merged.effects[i].deleted)
                wanted[merged.effects[i].image.row] = true;
    }
    for (size_t row = 0; row < batch->row_count; row++)
        wanted[row] &= batch_row_has_gaps(batch, row);
    return wanted;
}

bool complete_derive(Session *session, Changes *changes, Error *err) {
    for (size_t i = 0; i < changes->batch_count; i++)
        if (table_has_derived(changes->batches[i]->table) &&
            !session->source_driver->derive(session->source, changes->batches[i], err))
            return error_wrap(err, "computing the generated columns of %s",
                              changes->batches[i]->table->label);
    return true;
}

static bool derive_and_write(Session *session, Changes *changes, Error *err) {
    return changes->run_count == 0 || (complete_derive(session, changes, err) &&
                                       destinations_write(session, changes, false, err));
}

static bool flush_slice(Slicer *slicer, Error *err) {
    bool written = derive_and_write(slicer->session, &slicer->slice, err);
    changes_reset(&slicer->slice, slicer->session->table_count);
    slicer->size_bytes = 0;
    return written;
}

static bool start_lookup(const Slicer *slicer, const Run *run, const bool *wanted, Error *err) {
    const Session *session = slicer->session;
    uint32_t *rows = NULL;
    size_t count = 0;
    for (uint32_t row = run->first_row; wanted && row < run->first_row + run->row_count; row++)
        if (wanted[row])
            ARENA_PUSH(run->batch->arena, rows, count, row);
    return count == 0 ||
           session->source_driver->lookup_start(session->source, run->batch, rows, count, err);
}

static bool slice_run(Slicer *slicer, const Run *run, Error *err) {
    const Session *session = slicer->session;
    const Table *table = run->batch->table;
    const bool *wanted = slicer->wanted[table->index];
    if (!start_lookup(slicer, run, wanted, err))
        return error_wrap(err, "reading large values of %s", table->label);
    for (size_t from = run->first_row; from < run->first_row + run->row_count; from++) {
        Batch *batch = changes_next(&slicer->slice, table);
        size_t row = batch_borrow_row(batch, run->batch, from);
        bool found;
        if (wanted && wanted[from] &&
            !session->source_driver->lookup_next(session->source, batch, row, &found, err))
            return error_wrap(err, "reading large values of %s", table->label);
        slicer->size_bytes += image_size_bytes(table, batch_new_image(batch, row));
        /* The tables of one TRUNCATE stay together. */
        if (slicer->size_bytes >= SLICE_BYTES && batch->ops[row] != OP_TRUNCATE &&
            !flush_slice(slicer, err))
            return false;
    }
    return true;
}

/* Whole batches where the sink allows, since each run costs a query. */
static bool write_in_slices(Slicer *slicer, const Changes *changes, Error *err) {
    const Carried *tables = slicer->session->tables;
    changes_reset(&slicer->slice, slicer->session->table_count);
    for (size_t i = 0; i < changes->batch_count; i++) {
        Batch *batch = changes->batches[i];
        if (!tables[batch->table->index].target->keeps_order &&
            !slice_run(slicer, &(Run){batch, 0, (uint32_t)batch->row_count}, err))
            return false;
    }
    for (size_t i = 0; i < changes->run_count; i++)
        if (tables[changes->runs[i].batch->table->index].target->keeps_order &&
            !slice_run(slicer, &changes->runs[i], err))
            return false;
    return flush_slice(slicer, err);
}

bool complete_and_write(Session *session, Changes *changes, Error *err) {
    Slicer slicer = {.session = session};
    for (size_t i = 0; i < changes->batch_count; i++) {
        Batch *batch = changes->batches[i];
        if (!has_gaps(batch))
            continue;
        keys_fill_gaps(&changes->arena, batch);
        if (!needs_whole_rows(session, batch))
            continue;
        if (!note_read_ahead(session, &session->tables[batch->table->index], err))
            return false;
        if (slicer.wanted == NULL)
            slicer.wanted = ARENA_NEW(&changes->arena, bool *, session->table_count);
        slicer.wanted[batch->table->index] = choose_lookups(session, batch);
    }
    bool written = slicer.wanted ? write_in_slices(&slicer, changes, err)
                                 : derive_and_write(session, changes, err);
    changes_free(&slicer.slice);
    return written;
}
