#include "store/state.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

static const char *const PHASES[] = {"pending", "copying", "live", "removed"};
static const char *const FILLS[] = {"empty", "replace", "append"};

static int index_of(const char *const *names, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (text_equal(names[i], name))
            return (int)i;
    return 0;
}

bool table_state_has_ranges_left(const TableState *table) {
    for (size_t i = 0; table->phase == PHASE_COPYING && i < table->range_count; i++)
        if (!table->ranges[i].done)
            return true;
    return false;
}

void table_state_publish(TableState *table) {
    table->phase = PHASE_LIVE;
    if (table->fill == FILL_EMPTY)
        table->fill = FILL_REPLACE;
}

static void read_tables(Arena *arena, const Rows *tables, const Rows *ranges,
                        PipelineState *state) {
    for (size_t i = 0; i < tables->count; i++) {
        TableState table = {
            .id = (uint32_t)i,
            .schema = rows_text(tables, i, 0),
            .name = rows_text(tables, i, 1),
            .phase = index_of(PHASES, COUNT_OF(PHASES), rows_text(tables, i, 2)),
            .fill = index_of(FILLS, COUNT_OF(FILLS), rows_text(tables, i, 3)),
            .generation = (uint32_t)rows_int(tables, i, 4),
            .first_snapshot = (Position)rows_int(tables, i, 5),
            .last_snapshot = (Position)rows_int(tables, i, 6),
            .origin = rows_text(tables, i, 7),
            .rows_copied = (uint64_t)rows_int(tables, i, 8),
            .substitutions = (uint64_t)rows_int(tables, i, 9),
            .refused = (uint64_t)rows_int(tables, i, 10),
            .shape = rows_text(tables, i, 11),
            .logged_origin = rows_text(tables, i, 12),
            .logged_until = (Position)rows_int(tables, i, 13),
            .first_generation = (uint32_t)rows_int(tables, i, 14),
        };
        ARENA_PUSH(arena, state->tables, state->table_count, table);
    }
    for (size_t i = 0; i < ranges->count; i++) {
        size_t id = (size_t)rows_int(ranges, i, 0);
        if (id < state->table_count)
            ARENA_PUSH(arena, state->tables[id].ranges, state->tables[id].range_count,
                       ((Range){rows_text(ranges, i, 1), rows_bool(ranges, i, 2)}));
    }
}

bool state_load(Store *store, Arena *arena, const char *pipeline, PipelineState *state,
                Error *err) {
    Db *db = &store->db;
    Params key = PARAMS(param_text(pipeline));
    Rows cursor = {0}, tables = {0}, ranges = {0};
    if (!store_begin(store, err))
        return false;
    bool loaded =
        db_query(db, arena,
                 "SELECT cursor, delivered, epoch, spool_count, log_id, destination,"
                 " witness_commit, witness_time, bookmark FROM x_re_cursors WHERE key = $1",
                 key, &cursor, err) &&
        db_query(db, arena,
                 "SELECT schema_name, table_name, phase, fill, generation, first_snapshot,"
                 " last_snapshot, origin, rows_copied, substitutions, refused, shape,"
                 " logged_origin, logged_until, first_generation"
                 " FROM x_pipeline_tables WHERE pipeline = $1 ORDER BY id",
                 key, &tables, err) &&
        db_query(db, arena,
                 "SELECT table_id, spec, done FROM x_copy_ranges WHERE pipeline = $1"
                 " ORDER BY table_id, number",
                 key, &ranges, err);
    *state =
        (PipelineState){.checkpoint = {
                            .position = (Position)rows_int(&cursor, 0, 0),
                            .delivered = (Position)rows_int(&cursor, 0, 1),
                            .epoch = rows_int(&cursor, 0, 2),
                            .spool_count = rows_int(&cursor, 0, 3),
                            .log_id = rows_text(&cursor, 0, 4),
                            .destination = rows_text(&cursor, 0, 5),
                            .witness = {(Position)rows_int(&cursor, 0, 6), rows_int(&cursor, 0, 7)},
                            .bookmark = rows_text(&cursor, 0, 8),
                        }};
    read_tables(arena, &tables, &ranges, state);
    return store_end(store, loaded, err);
}

bool state_load_position(Store *store, const char *pipeline, Position *position, Error *err) {
    Arena arena = {0};
    Rows rows = {0};
    bool loaded = store_query(store, &arena, "SELECT cursor FROM x_re_cursors WHERE key = $1",
                              PARAMS(param_text(pipeline)), &rows, err);
    *position = (Position)rows_int(&rows, 0, 0);
    arena_free(&arena);
    return loaded;
}

bool state_put_checkpoint(const Lease *lease, const Checkpoint *checkpoint, Error *err) {
    char cursor[24];
    snprintf(cursor, sizeof cursor, "%" PRIu64, checkpoint->position);
    return db_exec(
        &lease->store->db,
        "INSERT INTO x_re_cursors (key, pipeline, mode, cursor, delivered, epoch, spool_count,"
        " log_id, destination, witness_commit, witness_time, bookmark)"
        " VALUES ($1, $1, 'log', $2, $3, $4, $5, $6, $7, $8, $9, $10)"
        " ON CONFLICT (key) DO UPDATE SET cursor = $2, delivered = $3, epoch = $4,"
        " spool_count = $5, log_id = $6, destination = $7, witness_commit = $8, witness_time = $9, "
        "bookmark = $10",
        PARAMS(param_text(lease->pipeline), param_text(cursor),
               param_int((int64_t)checkpoint->delivered), param_int(checkpoint->epoch),
               param_int(checkpoint->spool_count), param_text(checkpoint->log_id),
               param_text(checkpoint->destination), param_int((int64_t)checkpoint->witness.commit),
               param_int(checkpoint->witness.time), param_text(checkpoint->bookmark)),
        err);
}

static bool put_table(const Lease *lease, const TableState *table, Error *err) {
    Db *db = &lease->store->db;
    Param pipeline = param_text(lease->pipeline), id = param_int(table->id);
    if (!db_exec(
            db,
            "INSERT INTO x_pipeline_tables"
            " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)",
            PARAMS(pipeline, id, param_text(table->schema), param_text(table->name),
                   param_text(PHASES[table->phase]), param_text(FILLS[table->fill]),
                   param_int(table->generation), param_int((int64_t)table->first_snapshot),
                   param_int((int64_t)table->last_snapshot), param_text(table->origin),
                   param_int((int64_t)table->rows_copied), param_int((int64_t)table->substitutions),
                   param_int((int64_t)table->refused), param_text(table->shape),
                   param_text(table->logged_origin), param_int((int64_t)table->logged_until),
                   param_int(table->first_generation)),
            err))
        return false;
    for (size_t i = 0; table->phase == PHASE_COPYING && i < table->range_count; i++)
        if (!db_exec(db, "INSERT INTO x_copy_ranges VALUES ($1, $2, $3, $4, $5 = 1)",
                     PARAMS(pipeline, id, param_int((int64_t)i), param_text(table->ranges[i].spec),
                            param_int(table->ranges[i].done)),
                     err))
            return false;
    return true;
}

#define OF_TABLES_IN(phases)                                                                       \
    " WHERE pipeline = $1 AND table_id IN (SELECT id FROM x_pipeline_tables"                       \
    " WHERE pipeline = $1 AND phase IN (" phases "))"

bool state_save(const Lease *lease, const PipelineState *state, Error *err) {
    if (!lease_begin(lease, err))
        return false;
    Db *db = &lease->store->db;
    Param name = param_text(lease->pipeline);
    bool saved =
        state_put_checkpoint(lease, &state->checkpoint, err) &&
        db_exec(db, "DELETE FROM x_spool WHERE pipeline = $1 AND number >= $2",
                PARAMS(name, param_int(state->checkpoint.spool_count)), err) &&
        db_exec(db, "DELETE FROM x_copy_ranges WHERE pipeline = $1", PARAMS(name), err) &&
        db_exec(db, "DELETE FROM x_pipeline_tables WHERE pipeline = $1", PARAMS(name), err);
    for (size_t i = 0; saved && i < state->table_count; i++)
        saved = put_table(lease, &state->tables[i], err);
    saved = saved &&
            db_exec(db, "DELETE FROM x_requests" OF_TABLES_IN("'pending', 'removed'"), PARAMS(name),
                    err) &&
            db_exec(db, "DELETE FROM x_dead_letters" OF_TABLES_IN("'pending'"), PARAMS(name), err);
    return store_end(lease->store, saved, err);
}

bool state_put_origin(const Lease *lease, const TableState *table, Error *err) {
    return db_exec(
        &lease->store->db,
        "UPDATE x_pipeline_tables SET origin = $3 WHERE pipeline = $1 AND id = $2",
        PARAMS(param_text(lease->pipeline), param_int(table->id), param_text(table->origin)), err);
}

bool state_put_counts(const Lease *lease, uint32_t table_id, uint64_t substitutions,
                      uint64_t refused, Error *err) {
    return db_exec(&lease->store->db,
                   "UPDATE x_pipeline_tables SET substitutions = $3, refused = $4 WHERE pipeline = "
                   "$1 AND id = $2",
                   PARAMS(param_text(lease->pipeline), param_int(table_id),
                          param_int((int64_t)substitutions), param_int((int64_t)refused)),
                   err);
}

bool state_put_range_done(const Lease *lease, uint32_t table_id, size_t number, uint64_t row_count,
                          Error *err) {
    Db *db = &lease->store->db;
    Param pipeline = param_text(lease->pipeline), id = param_int(table_id);
    return db_exec(db,
                   "UPDATE x_copy_ranges SET done = TRUE"
                   " WHERE pipeline = $1 AND table_id = $2 AND number = $3",
                   PARAMS(pipeline, id, param_int((int64_t)number)), err) &&
           db_exec(db,
                   "UPDATE x_pipeline_tables SET rows_copied = rows_copied + $3"
                   " WHERE pipeline = $1 AND id = $2",
                   PARAMS(pipeline, id, param_int((int64_t)row_count)), err);
}
