/* The log is read once, however many ways a table's changes go. */
#include "engine/session.h"

StreamTable *session_stream_tables(Session *session, Position from) {
    StreamTable *tables = ARENA_NEW(&session->arena, StreamTable, session->survey.table_count);
    for (size_t i = 0; i < session->survey.table_count; i++)
        tables[i] =
            (StreamTable){&session->survey.tables[i], .from = UINT64_MAX, .logged_origin = ""};
    EACH_TABLE(session, carried) {
        const TableState *state = carried->state;
        StreamTable *table = &tables[carried->surveyed->index];
        carried->from = state->first_snapshot > from ? state->first_snapshot : from;
        if (state->phase == PHASE_LIVE && carried->destination->position > carried->from)
            carried->from = carried->destination->position;
        if (state->phase == PHASE_PENDING)
            carried->from = UINT64_MAX;
        if (carried->from <= table->from)
            *table = (StreamTable){carried->surveyed, state->generation, carried->from,
                                   state->logged_origin, state->logged_until};
    }
    return tables;
}

static Batch *share_of(Arena *arena, const Carried *carried, const Batch *batch) {
    size_t first = 0;
    while (first < batch->row_count && version_commit(batch->versions[first]) < carried->from)
        first++;
    Batch *share = batch_slice(arena, batch, carried->table, first, batch->row_count - first);
    uint32_t generation = carried->state->generation;
    if (share->row_count == 0 || version_generation(share->versions[0]) == generation)
        return share;
    const Version *given = share->versions;
    share->versions = ARENA_NEW(arena, Version, share->row_count);
    for (size_t row = 0; row < share->row_count; row++)
        share->versions[row] =
            version_make(generation, version_commit(given[row]), version_ordinal(given[row]));
    return share;
}

Changes *session_fan_out(const Session *session, Changes *changes, Changes *fanned) {
    if (session->is_plain)
        return changes;
    changes_reset(fanned, session->table_count);
    Batch **shares = ARENA_NEW(&fanned->arena, Batch *, session->table_count);
    for (size_t i = 0; i < changes->run_count; i++) {
        const Run *run = &changes->runs[i];
        for (const Carried *carried = session->firsts[run->batch->table->index]; carried != NULL;
             carried = carried->next) {
            Batch **share = &shares[carried->table->index];
            if (*share == NULL)
                *share = share_of(&fanned->arena, carried, run->batch);
            size_t passed = run->batch->row_count - (*share)->row_count,
                   end = run->first_row + run->row_count;
            size_t first = run->first_row > passed ? run->first_row : passed;
            if (end > first)
                changes_add_run(fanned, *share, first - passed, end - first);
        }
    }
    return fanned;
}
