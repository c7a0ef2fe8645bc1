#include "store/state.h"

#include <inttypes.h>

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
    table->wants_rows = table->is_unpublished = false;
    table->phase = PHASE_LIVE;
    if (table->fill == FILL_EMPTY)
        table->fill = FILL_REPLACE;
}

#define TABLES_SQL                                                                                 \
    "SELECT schema_name, table_name, phase, fill, generation, first_snapshot,"                     \
    " last_snapshot, origin, rows_copied, substitutions, refused, shape,"                          \
    " logged_origin, logged_until, first_generation, place, recipe, id, wants_rows,"               \
    " is_unpublished, was_read_ahead"                                                              \
    " FROM x_pipeline_tables WHERE pipeline = $1"
#define OF_LEG(column) " AND " column " >= $2 AND " column " < $3"
#define LEG_PARAMS(pipeline, leg)                                                                  \
    PARAMS(param_text(pipeline), param_int(leg_first_table(leg)),                                  \
           param_int(leg_first_table((leg) + 1)))

static const char *cursor_key(Arena *arena, const char *pipeline, uint32_t leg) {
    return leg == 0 ? pipeline : arena_printf(arena, "%s/%u", pipeline, leg);
}

static void read_tables(Arena *arena, const Rows *rows, TableState **tables, size_t *count) {
    *tables = NULL;
    *count = 0;
    for (size_t i = 0; i < rows->count; i++) {
        TableState table = {
            .id = (uint32_t)rows_int(rows, i, 17),
            .schema = rows_text(rows, i, 0),
            .name = rows_text(rows, i, 1),
            .phase = index_of(PHASES, COUNT_OF(PHASES), rows_text(rows, i, 2)),
            .fill = index_of(FILLS, COUNT_OF(FILLS), rows_text(rows, i, 3)),
            .generation = (uint32_t)rows_int(rows, i, 4),
            .first_snapshot = (Position)rows_int(rows, i, 5),
            .last_snapshot = (Position)rows_int(rows, i, 6),
            .origin = rows_text(rows, i, 7),
            .rows_copied = (uint64_t)rows_int(rows, i, 8),
            .substitutions = (uint64_t)rows_int(rows, i, 9),
            .refused = (uint64_t)rows_int(rows, i, 10),
            .shape = rows_text(rows, i, 11),
            .logged_origin = rows_text(rows, i, 12),
            .logged_until = (Position)rows_int(rows, i, 13),
            .first_generation = (uint32_t)rows_int(rows, i, 14),
            .place = rows_text(rows, i, 15),
            .recipe = (uint64_t)rows_int(rows, i, 16),
            .wants_rows = rows_bool(rows, i, 18),
            .is_unpublished = rows_bool(rows, i, 19),
            .was_read_ahead = rows_bool(rows, i, 20),
        };
        ARENA_PUSH(arena, *tables, *count, table);
    }
}

bool state_load(Store *store, Arena *arena, const char *pipeline, uint32_t leg,
                PipelineState *state, Error *err) {
    Db *db = &store->db;
    Rows cursor = {0}, tables = {0}, ranges = {0};
    if (!store_begin(store, err))
        return false;
    bool loaded =
        db_query(db, arena,
                 "SELECT cursor, deliveries, epoch, spool_count, log_id, lessons,"
                 " witness_commit, witness_time, bookmark FROM x_re_cursors WHERE key = $1",
                 PARAMS(param_text(cursor_key(arena, pipeline, leg))), &cursor, err) &&
        db_query(db, arena, TABLES_SQL OF_LEG("id") " ORDER BY id", LEG_PARAMS(pipeline, leg),
                 &tables, err) &&
        db_query(db, arena,
                 "SELECT table_id, spec, done FROM x_copy_ranges WHERE pipeline = $1" OF_LEG(
                     "table_id") " ORDER BY table_id, number",
                 LEG_PARAMS(pipeline, leg), &ranges, err);
    *state = (PipelineState){
        .checkpoint =
            {
                .position = (Position)rows_int(&cursor, 0, 0),
                .deliveries = rows_text(&cursor, 0, 1),
                .epoch = rows_int(&cursor, 0, 2),
                .spool_count = rows_int(&cursor, 0, 3),
                .log_id = rows_text(&cursor, 0, 4),
                .witness = {(Position)rows_int(&cursor, 0, 6), rows_int(&cursor, 0, 7)},
                .bookmark = rows_text(&cursor, 0, 8),
            },
        .lessons = rows_text(&cursor, 0, 5)};
    read_tables(arena, &tables, &state->tables, &state->table_count);
    for (size_t i = 0; i < ranges.count; i++) {
        size_t at = (size_t)rows_int(&ranges, i, 0) - leg_first_table(leg);
        if (at < state->table_count)
            ARENA_PUSH(arena, state->tables[at].ranges, state->tables[at].range_count,
                       ((Range){rows_text(&ranges, i, 1), rows_bool(&ranges, i, 2)}));
    }
    return store_end(store, loaded, err);
}

bool state_list_tables(Store *store, Arena *arena, const char *pipeline, TableState **tables,
                       size_t *count, Error *err) {
    Rows rows = {0};
    bool listed = store_query(store, arena, TABLES_SQL " ORDER BY id", PARAMS(param_text(pipeline)),
                              &rows, err);
    read_tables(arena, &rows, tables, count);
    return listed;
}

bool state_load_position(Store *store, const char *pipeline, uint32_t leg, Position *position,
                         Error *err) {
    Arena arena = {0};
    Rows rows = {0};
    bool loaded = store_query(store, &arena, "SELECT cursor FROM x_re_cursors WHERE key = $1",
                              PARAMS(param_text(cursor_key(&arena, pipeline, leg))), &rows, err);
    *position = (Position)rows_int(&rows, 0, 0);
    arena_free(&arena);
    return loaded;
}

bool state_put_checkpoint(const Lease *lease, const Checkpoint *checkpoint, Error *err) {
    Arena arena = {0};
    bool stored = db_exec(
        &lease->store->db,
        "INSERT INTO x_re_cursors (key, pipeline, mode, cursor, deliveries, epoch, spool_count,"
        " log_id, witness_commit, witness_time, bookmark)"
        " VALUES ($1, $2, 'log', $3, $4, $5, $6, $7, $8, $9, $10)"
        " ON CONFLICT (key) DO UPDATE SET cursor = $3, deliveries = $4, epoch = $5,"
        " spool_count = $6, log_id = $7, witness_commit = $8, witness_time = $9, bookmark = $10",
        PARAMS(param_text(cursor_key(&arena, lease->pipeline, lease->leg)),
               param_text(lease->pipeline),
               param_text(arena_printf(&arena, "%" PRIu64, checkpoint->position)),
               param_text(checkpoint->deliveries), param_int(checkpoint->epoch),
               param_int(checkpoint->spool_count), param_text(checkpoint->log_id),
               param_int((int64_t)checkpoint->witness.commit), param_int(checkpoint->witness.time),
               param_text(checkpoint->bookmark)),
        err);
    arena_free(&arena);
    return stored;
}

bool state_put_lessons(const Lease *lease, const char *lessons, Error *err) {
    Arena arena = {0};
    bool stored = db_exec(
        &lease->store->db, "UPDATE x_re_cursors SET lessons = $2 WHERE key = $1",
        PARAMS(param_text(cursor_key(&arena, lease->pipeline, lease->leg)), param_text(lessons)),
        err);
    arena_free(&arena);
    return stored;
}

static bool put_table(const Lease *lease, const TableState *table, Error *err) {
    Db *db = &lease->store->db;
    Param pipeline = param_text(lease->pipeline), id = param_int(table->id);
    if (!db_exec(db,
                 "INSERT INTO x_pipeline_tables"
                 " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, "
                 "$17, $18, $19, $20, $21, $22)",
                 PARAMS(pipeline, id, param_text(table->schema), param_text(table->name),
                        param_text(PHASES[table->phase]), param_text(FILLS[table->fill]),
                        param_int(table->generation), param_int((int64_t)table->first_snapshot),
                        param_int((int64_t)table->last_snapshot), param_text(table->origin),
                        param_int((int64_t)table->rows_copied),
                        param_int((int64_t)table->substitutions),
                        param_int((int64_t)table->refused), param_text(table->shape),
                        param_text(table->logged_origin), param_int((int64_t)table->logged_until),
                        param_int(table->first_generation), param_text(table->place),
                        param_int((int64_t)table->recipe), param_int(table->wants_rows),
                        param_int(table->is_unpublished), param_int(table->was_read_ahead)),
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
    " WHERE pipeline = $1 AND phase IN (" phases ")" OF_LEG("id") ")"

bool state_save(const Lease *lease, const PipelineState *state, Error *err) {
    if (!lease_begin(lease, err))
        return false;
    Db *db = &lease->store->db;
    Param name = param_text(lease->pipeline);
    Params own = LEG_PARAMS(lease->pipeline, lease->leg);
    bool saved =
        state_put_checkpoint(lease, &state->checkpoint, err) &&
        db_exec(db, "DELETE FROM x_spool WHERE pipeline = $1 AND leg = $2 AND number >= $3",
                PARAMS(name, param_int(lease->leg), param_int(state->checkpoint.spool_count)),
                err) &&
        db_exec(db, "DELETE FROM x_copy_ranges WHERE pipeline = $1" OF_LEG("table_id"), own, err) &&
        db_exec(db, "DELETE FROM x_pipeline_tables WHERE pipeline = $1" OF_LEG("id"), own, err);
    for (size_t i = 0; saved && i < state->table_count; i++)
        saved = put_table(lease, &state->tables[i], err);
    saved = saved &&
            db_exec(db, "DELETE FROM x_requests" OF_TABLES_IN("'pending', 'removed'"), own, err) &&
            db_exec(db, "DELETE FROM x_dead_letters" OF_TABLES_IN("'pending'"), own, err);
    return store_end(lease->store, saved, err);
}

bool state_put_origin(const Lease *lease, const TableState *table, Error *err) {
    return db_exec(
        &lease->store->db,
        "UPDATE x_pipeline_tables SET origin = $3 WHERE pipeline = $1 AND id = $2",
        PARAMS(param_text(lease->pipeline), param_int(table->id), param_text(table->origin)), err);
}

bool state_put_read_ahead(const Lease *lease, uint32_t table_id, Error *err) {
    return db_exec(
        &lease->store->db,
        "UPDATE x_pipeline_tables SET was_read_ahead = 1 WHERE pipeline = $1 AND id = $2",
        PARAMS(param_text(lease->pipeline), param_int(table_id)), err);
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
