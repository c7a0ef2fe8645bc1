/* Turns changes into steps. A batch is merged to the last change per key and applied as sets,
 * unless order matters: to the destination's constraints, or to a value that only the destination
 * holds and that must follow its row to a new key. Then it goes change by change. */
#include "base/fault.h"
#include "data/keys.h"
#include "sink/sql/sql_sink.h"

typedef struct {
    SqlSink *sink;
    SqlTable *table;
    SqlRelation *relation;
    bool replays; /* the table may already show the results of these changes, or lack their rows */
} Applier;

static Applier applier_of(SqlSink *sink, const Batch *batch) {
    SqlTable *table = &sink->tables[batch->table->index];
    bool staged = table->target->state->phase == PHASE_COPYING;
    return (Applier){sink, table, staged ? &table->staging : &table->mirror,
                     staged && (table->target->copy_is_loose || target_was_resumed(table->target))};
}

static bool apply(const Applier *to, StepKind kind, const Image *images, const Image *olds,
                  size_t count, Error *err) {
    Step step = {kind, to->table, to->relation, images, olds, count};
    return count == 0 || to->sink->dialect->apply(to->sink, &step, err);
}

static bool passes_over_truncates(const Applier *to) {
    return to->relation == &to->table->mirror && target_is_shared(to->table->target);
}

static bool empty_tables(SqlSink *sink, const Run *runs, size_t count, Error *err) {
    const char **statements = ARENA_NEW(&sink->scratch, const char *, count);
    if (!sink->dialect->drain(sink, err))
        return false;
    /* Not TRUNCATE, after which a reader with an older snapshot sees an empty table. */
    size_t statement_count = 0;
    for (size_t i = 0; i < count; i++) {
        Applier to = applier_of(sink, runs[i].batch);
        if (passes_over_truncates(&to)) {
            target_count_truncate(to.table->target);
            continue;
        }
        if (!sql_check_unjoined(sink, to.table, err))
            return false;
        statements[statement_count++] =
            arena_printf(&sink->scratch, "DELETE FROM %s", to.relation->from);
    }
    fault_point("before_truncate");
    bool emptied = sink->dialect->run_together(sink, statements, statement_count, err);
    fault_point("after_truncate");
    return emptied;
}

static bool image_has_gaps(const Table *table, Image image) {
    for (size_t i = 0; i < table->column_count; i++)
        if (image_state(image, i) == CELL_UNSENT)
            return true;
    return false;
}

static int compare_effects(const void *a, const void *b, void *table) {
    return key_compare(table, ((const KeyEffect *)a)->image, ((const KeyEffect *)b)->image);
}

static bool apply_merged(const Applier *to, const Batch *batch, size_t first_row, Error *err) {
    Arena *arena = &to->sink->scratch;
    KeyEffects merged = keys_merge(arena, batch, first_row);
    qsort_r(merged.effects, merged.count, sizeof(KeyEffect), compare_effects, (void *)batch->table);
    Image *images[STEP_KINDS];
    size_t counts[STEP_KINDS] = {0};
    for (StepKind kind = 0; kind < STEP_KINDS; kind++)
        images[kind] = arena_alloc(arena, merged.count * sizeof(Image));
    for (size_t i = 0; i < merged.count; i++) {
        const KeyEffect *effect = &merged.effects[i];
        StepKind kind = effect->deleted                               ? STEP_DELETE
                        : image_has_gaps(batch->table, effect->image) ? STEP_UPDATE
                                                                      : STEP_INSERT;
        if (kind != STEP_UPDATE || !to->sink->has_lanes)
            images[kind][counts[kind]++] = effect->image;
    }
    /* Deletes go first, for keys that differ in their bytes and yet are equal, as 1.0 and 1.00. */
    return apply(to, STEP_DELETE, images[STEP_DELETE], NULL, counts[STEP_DELETE], err) &&
           apply(to, STEP_UPDATE, images[STEP_UPDATE], images[STEP_UPDATE], counts[STEP_UPDATE],
                 err) &&
           apply(to, STEP_INSERT, images[STEP_INSERT], NULL, counts[STEP_INSERT], err);
}

/* In a multiset, adding everything first leaves a row there for every removal. */
static bool apply_keyless(const Applier *to, const Batch *batch, size_t first_row, Error *err) {
    Arena *arena = &to->sink->scratch;
    Image *added = arena_alloc(arena, batch->row_count * sizeof(Image));
    Image *removed = arena_alloc(arena, batch->row_count * sizeof(Image));
    size_t added_count = 0, removed_count = 0;
    for (size_t row = first_row; row < batch->row_count; row++) {
        if (op_has_new_image(batch->ops[row]))
            added[added_count++] = batch_new_image(batch, row);
        if (batch->ops[row] == OP_UPDATE || batch->ops[row] == OP_DELETE)
            removed[removed_count++] = batch_old_image(batch, row);
    }
    return apply(to, STEP_INSERT, added, NULL, added_count, err) &&
           apply(to, STEP_DELETE, removed, NULL, removed_count, err);
}

static bool apply_as_sets(SqlSink *sink, Batch *batch, Error *err) {
    Applier to = applier_of(sink, batch);
    size_t first_row = batch->row_count;
    while (first_row > 0 && batch->ops[first_row - 1] != OP_TRUNCATE)
        first_row--;
    if (first_row > 0 && !empty_tables(sink, &(Run){batch, 0, 0}, 1, err))
        return false;
    if (passes_over_truncates(&to))
        first_row = 0;
    return batch->table->key_count > 0 ? apply_merged(&to, batch, first_row, err)
                                       : apply_keyless(&to, batch, first_row, err);
}

static bool apply_row(const Applier *to, const Batch *batch, size_t row, Error *err) {
    Image image = batch_new_image(batch, row);
    if (batch->ops[row] == OP_INSERT)
        return apply(to, STEP_INSERT, &image, NULL, 1, err);
    Image old = batch_old_image(batch, row);
    if (batch->ops[row] == OP_DELETE)
        return apply(to, STEP_DELETE, &old, NULL, 1, err);
    bool moves = batch_row_moves(batch, row), whole = !image_has_gaps(batch->table, image);
    if (whole && !moves)
        return apply(to, STEP_INSERT, &image, NULL, 1, err);
    bool fixed = to->table->key_is_fixed && to->relation == &to->table->mirror;
    if (moves && fixed && !whole) {
        error_set(err, ERR_CONFIG, "the key of a row has changed, which %s does not allow",
                  to->table->target->name);
        return error_hint(err, "Make its identity column GENERATED BY DEFAULT.");
    }
    if (moves && (batch->table->key_count == 0 || to->replays || fixed))
        return apply(to, STEP_DELETE, &old, NULL, 1, err) &&
               apply(to, STEP_INSERT, &image, NULL, whole, err);
    /* If the row is missing, the insert brings it back. */
    return apply(to, STEP_UPDATE, &image, &old, 1, err) &&
           apply(to, STEP_INSERT, &image, NULL, whole, err);
}

static bool needs_order(SqlSink *sink, const Batch *batch) {
    Applier to = applier_of(sink, batch);
    if (!sink->dialect->applies_sets ||
        (to.table->target->keeps_order && to.relation == &to.table->mirror))
        return true;
    for (size_t row = 0; !sink->has_lanes && row < batch->row_count; row++)
        if (batch_row_has_gaps(batch, row) && batch_row_moves(batch, row))
            return true;
    return false;
}

static bool starts_with_truncate(const Run *run) {
    return run->batch->ops[run->first_row] == OP_TRUNCATE;
}

/* The tables of one TRUNCATE may refer to each other, so they are emptied together. It can span
 * runs: it is the end of this one, and the start of those that follow, up to *end_run. */
static bool truncate_from(SqlSink *sink, const Changes *changes, size_t first_run, size_t row,
                          size_t *end_run, Error *err) {
    const Run *runs = changes->runs + first_run;
    if (first_run < *end_run && row == runs[0].first_row)
        return true;
    size_t count = 1;
    for (bool goes_on = row + 1 == runs[0].first_row + runs[0].row_count;
         goes_on && first_run + count < changes->run_count && starts_with_truncate(&runs[count]) &&
         needs_order(sink, runs[count].batch);
         count++)
        goes_on = runs[count].row_count == 1;
    *end_run = first_run + count;
    return empty_tables(sink, runs, count, err);
}

bool sql_write(Sink *base, const Changes *changes, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    arena_reset(&sink->scratch);
    if (!sql_begin(sink, err))
        return false;
    bool *ordered = ARENA_NEW(&sink->scratch, bool, sink->table_count);
    for (size_t i = 0; i < changes->batch_count; i++) {
        Batch *batch = changes->batches[i];
        if (i > 0)
            fault_point("between_tables");
        ordered[batch->table->index] = needs_order(sink, batch);
        if (!ordered[batch->table->index] && !apply_as_sets(sink, batch, err))
            return false;
    }
    for (size_t i = 0, emptied = 0; i < changes->run_count; i++) {
        const Run *run = &changes->runs[i];
        if (!ordered[run->batch->table->index])
            continue;
        Applier to = applier_of(sink, run->batch);
        for (size_t row = run->first_row; row < run->first_row + run->row_count; row++)
            if (!(run->batch->ops[row] == OP_TRUNCATE
                      ? truncate_from(sink, changes, i, row, &emptied, err)
                      : apply_row(&to, run->batch, row, err)))
                return false;
    }
    return sink->dialect->drain(sink, err);
}

bool sql_try_begin(SqlSink *sink, Error *err) {
    return sql_begin(sink, err) && db_exec(sink->db, "SAVEPOINT attempt", NO_PARAMS, err);
}

bool sql_try_end(SqlSink *sink, bool succeeded, Error *err) {
    if (succeeded)
        return db_exec(sink->db, "RELEASE SAVEPOINT attempt", NO_PARAMS, err);
    Error worse;
    if (err->code == ERR_DATA &&
        !(sink->dialect->recover(sink, &worse) &&
          db_exec(sink->db, "ROLLBACK TO attempt; RELEASE SAVEPOINT attempt", NO_PARAMS, &worse)))
        *err = worse;
    return false;
}

bool sql_try_write(Sink *base, const Changes *changes, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    return sql_try_begin(sink, err) && sql_try_end(sink, sql_write(base, changes, err), err);
}
