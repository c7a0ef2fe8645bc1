/* Changes between commits. Their rows go to the table's open file, and their keys to the log. */
#include "data/keys.h"
#include "sink/iceberg/iceberg.h"

/* For all tables together. A smaller share ends its file, so that few are open at once. */
enum { MAX_HELD_BYTES = 32 << 20, FEWEST_SPILLED_BYTES = 1 << 20 };

bool ice_drop_pending(IceTable *table, Error *err) {
    ice_file_abandon(&table->file);
    json_array_clear(table->added);
    table->needs_lookups = false;
    return index_run(&table->sink->index, "DELETE FROM log WHERE tbl = ?1",
                     PARAMS(ice_id_of(table)), err);
}

static size_t count_committed(const IceTable *table, const Batch *batch) {
    const TableState *state = table->target->state;
    size_t count = 0;
    while (state->phase == PHASE_LIVE && table->mark.generation == state->generation &&
           count < batch->row_count &&
           version_commit(batch->versions[count]) < table->mark.position)
        count++;
    return count;
}

static bool write_rows(IceTable *table, IceRow *rows, size_t count, Error *err) {
    Arena arena = {0};
    Index *index = &table->sink->index;
    PqRows keys = ice_convert(&arena, table, rows, count, true);
    Buffer key = {0};
    size_t added = 0;
    bool going = true;
    if (table->file.writer == NULL)
        table->file_id = ++index->last_file;
    for (size_t i = 0; going && i < count; i++) {
        bool is_removal = rows[i].op == OP_DELETE;
        table->needs_lookups |= is_removal || table->target->table->key_count > 0;
        going = index_run(index, "INSERT INTO log VALUES (?1, ?2, ?3, ?4, ?5)",
                          PARAMS(ice_id_of(table), param_int(++index->last_seq),
                                 param_bytes(ice_key_of(table, &keys, i, &key)),
                                 param_int(is_removal ? 0 : table->file_id),
                                 param_int(table->file.row_count + (int64_t)added)),
                          err);
        if (!is_removal)
            rows[added++] = rows[i];
    }
    PqRows cells = ice_convert(&arena, table, rows, added, false);
    going = going && ice_file_write(&table->file, &cells, err) &&
            (!ice_file_is_full(&table->file) ||
             ice_file_end(&table->file, table->file_id, table->added, err));
    buffer_free(&key);
    arena_free(&arena);
    return going;
}

/* A row with gaps must not replace a whole one, and a later change deals with its key. */
static size_t list_keyed(const IceTable *table, const Batch *batch, size_t first, IceRow *rows) {
    KeyEffects merged = keys_merge(&table->sink->scratch, batch, first);
    size_t count = 0;
    for (const KeyEffect *effect = merged.effects; effect < merged.effects + merged.count;
         effect++) {
        size_t row = effect->image.row;
        Op op = effect->deleted               ? OP_DELETE
                : batch_row_moves(batch, row) ? OP_INSERT
                                              : batch->ops[row];
        if (effect->deleted ? ice_key_fits(table, effect->image) : !batch_row_has_gaps(batch, row))
            rows[count++] = (IceRow){effect->image, batch->versions[row], op};
    }
    return count;
}

static size_t list_keyless(const Batch *batch, size_t first, IceRow *rows) {
    size_t count = 0;
    for (size_t row = first; row < batch->row_count; row++) {
        Op op = batch->ops[row];
        if (op == OP_UPDATE || op == OP_DELETE)
            rows[count++] = (IceRow){batch_old_image(batch, row), batch->versions[row], OP_DELETE};
        if (op_has_new_image(op) && !batch_row_has_gaps(batch, row))
            rows[count++] = (IceRow){batch_new_image(batch, row), batch->versions[row], op};
    }
    return count;
}

static bool write_batch(IceTable *table, const Batch *batch, Error *err) {
    size_t first = count_committed(table, batch);
    table->has_changes |= first < batch->row_count;
    for (size_t row = first; row < batch->row_count; row++) {
        if (batch->ops[row] == OP_TRUNCATE && target_is_shared(table->target)) {
            target_count_truncate(table->target);
        } else if (batch->ops[row] == OP_TRUNCATE) {
            table->is_truncated = true;
            first = row + 1;
            if (!ice_drop_pending(table, err))
                return false;
        }
    }
    IceRow *rows =
        arena_alloc(&table->sink->scratch, 2 * (batch->row_count - first) * sizeof(IceRow));
    size_t count = batch->table->key_count > 0 ? list_keyed(table, batch, first, rows)
                                               : list_keyless(batch, first, rows);
    for (size_t done = 0; done < count; done += PQ_MAX_ROWS)
        if (!write_rows(table, rows + done, count - done < PQ_MAX_ROWS ? count - done : PQ_MAX_ROWS,
                        err))
            return false;
    return true;
}

static bool make_room(IceSink *sink, Error *err) {
    for (;;) {
        IceTable *largest = NULL;
        size_t total = 0, most = 0;
        for (IceTable *table = sink->tables; table < sink->tables + sink->table_count; table++) {
            size_t size_bytes = table->file.writer ? pq_held_bytes(table->file.writer) : 0;
            total += size_bytes;
            largest = size_bytes > most ? table : largest;
            most = size_bytes > most ? size_bytes : most;
        }
        if (largest == NULL || total < MAX_HELD_BYTES)
            return true;
        if (most >= FEWEST_SPILLED_BYTES
                ? !ice_file_spill(&largest->file, err)
                : !ice_file_end(&largest->file, largest->file_id, largest->added, err))
            return error_wrap(err, "writing to %s", largest->name);
    }
}

/* Nothing is written before all is checked, so it can go on after a refusal. */
bool ice_write(Sink *base, const Changes *changes, Error *err) {
    IceSink *sink = (IceSink *)base;
    for (size_t i = 0; i < changes->batch_count; i++) {
        const Batch *batch = changes->batches[i];
        const IceTable *table = &sink->tables[batch->table->index];
        if (!ice_check_rows(table, batch, count_committed(table, batch), err))
            return false;
    }
    bool going = index_begin(&sink->index, err);
    for (size_t i = 0; going && i < changes->batch_count; i++) {
        IceTable *table = &sink->tables[changes->batches[i]->table->index];
        arena_reset(&sink->scratch);
        going = write_batch(table, changes->batches[i], err) ||
                error_wrap(err, "writing to %s", table->name);
    }
    return index_end(&sink->index, going, err) && make_room(sink, err);
}
