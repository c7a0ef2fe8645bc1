#include "store/pools.h"

#include "base/text.h"
#include "store/journal.h"
#include "store/memos.h"
#include "store/shelf.h"

bool pools_list(Db *db, Arena *arena, const char *pipeline, const char *node, PoolRecord **records,
                size_t *count, Error *err) {
    Rows rows;
    *records = NULL;
    *count = 0;
    if (!db_query(db, arena,
                  "SELECT table_id, node, staged, shelf, layout, p.generation, high_water, phase"
                  " FROM x_pool_inputs p JOIN x_pipeline_tables t ON t.pipeline = p.pipeline AND "
                  "id = table_id"
                  " WHERE p.pipeline = $1 AND node = coalesce($2, node) ORDER BY table_id",
                  PARAMS(param_text(pipeline), param_text(node)), &rows, err))
        return false;
    for (size_t i = 0; i < rows.count; i++) {
        PoolRecord record = {(uint32_t)rows_int(&rows, i, 0),
                             rows_text(&rows, i, 1),
                             rows_text(&rows, i, 2),
                             rows_text(&rows, i, 3),
                             rows_text(&rows, i, 4),
                             (uint32_t)rows_int(&rows, i, 5),
                             .is_removed = text_equal(rows_text(&rows, i, 7), "removed")};
        Scanner in = scanner_of(rows_cell(&rows, i, 6));
        scan_into(&in, &record.high_water, sizeof record.high_water);
        ARENA_PUSH(arena, *records, *count, record);
    }
    return true;
}

static Param high_water_of(const PoolRecord *record) {
    return param_bytes((Slice){(const char *)&record->high_water, sizeof record->high_water});
}

bool pools_put(Db *db, const char *pipeline, const PoolRecord *record, Error *err) {
    return db_exec(
        db,
        "INSERT INTO x_pool_inputs VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (pipeline, "
        "table_id)"
        " DO UPDATE SET staged = $4, shelf = $5, layout = $6, generation = $7, high_water = $8",
        PARAMS(param_text(pipeline), param_int(record->table_id), param_text(record->node),
               param_text(record->staged), param_text(record->shelf), param_text(record->layout),
               param_int(record->generation), high_water_of(record)),
        err);
}

bool pools_put_high_water(Db *db, const char *pipeline, const PoolRecord *record, Error *err) {
    return db_exec(
        db, "UPDATE x_pool_inputs SET high_water = $3 WHERE pipeline = $1 AND table_id = $2",
        PARAMS(param_text(pipeline), param_int(record->table_id), high_water_of(record)), err);
}

const char *pools_writer_name(Arena *arena, const char *pipeline, uint32_t table_id) {
    return arena_printf(arena, "%s@pool %u", pipeline, table_id);
}

static bool sweep(const Lease *lease, Arena *arena, bool takes_all, Error *err) {
    Db *db = &lease->store->db;
    const char *pipeline = lease->pipeline;
    PoolRecord *records;
    size_t count;
    if (!pools_list(db, arena, pipeline, NULL, &records, &count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        const PoolRecord *record = &records[i];
        Books books = {db, true, pipeline, pools_writer_name(arena, pipeline, record->table_id)};
        if ((takes_all || record->is_removed) &&
            !(shelf_drop(db, record->staged, err) && shelf_drop(db, record->shelf, err) &&
              memos_release(&books, err) &&
              journal_revise(&(Journal){db, pipeline, record->node}, err) &&
              db_exec(db, "DELETE FROM x_pool_inputs WHERE pipeline = $1 AND table_id = $2",
                      PARAMS(param_text(pipeline), param_int(record->table_id)), err)))
            return false;
    }
    Params name = PARAMS(param_text(pipeline));
#define IS_DRY                                                                                     \
    " WHERE pipeline = $1 AND node NOT IN (SELECT node FROM x_pool_inputs WHERE pipeline = $1)"
    return db_exec(db, "DELETE FROM x_journal_entries" IS_DRY, name, err) &&
           db_exec(db, "UPDATE x_journals SET tail = head, size_bytes = 0" IS_DRY, name, err);
}

bool pools_sweep(const Lease *lease, bool takes_all, Error *err) {
    Arena arena = {0};
    bool swept = lease_begin(lease, err) &&
                 store_end(lease->store, sweep(lease, &arena, takes_all, err), err);
    arena_free(&arena);
    return swept;
}

bool pools_abandon(const Lease *lease, uint32_t table_id, Error *err) {
    return lease_begin(lease, err) &&
           store_end(
               lease->store,
               db_exec(
                   &lease->store->db,
                   "UPDATE x_pipeline_tables SET phase = 'removed' WHERE pipeline = $1 AND id = $2",
                   PARAMS(param_text(lease->pipeline), param_int(table_id)), err),
               err);
}
