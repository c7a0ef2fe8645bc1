/* Copies: into a staging table, and from there into place. */
#include "base/memory.h"
#include "sink/sql/sql_sink.h"

static SqlTable *table_of(const SqlSink *sink, const Table *table) {
    return &sink->tables[table->index];
}

bool sql_copy_begin(Sink *base, Target *target, uint32_t *generation, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    Arena *arena = &sink->scratch;
    SqlTable *table = table_of(sink, target->table);
    if (target->published_generation > *generation)
        *generation = target->published_generation;
    Db *db = &sink->db;
    /* The books name the staging table, so that it can be dropped if its copy never ends. */
    const char *note = arena_printf(arena,
                                    "INSERT INTO %s VALUES ($1, $2, $3, 0) ON CONFLICT"
                                    " (uid, table_name) DO UPDATE SET staging = excluded.staging",
                                    sink->copies);
    return db_begin(db, err) && sql_check_token(sink, db, err) &&
           db_exec(db, note,
                   PARAMS(param_text(sink->owner->uid), param_text(table->mirror.sql_name),
                          param_text(table->staging.sql_name)),
                   err) &&
           db_exec(db, arena_printf(arena, "DROP TABLE IF EXISTS %s", table->staging.sql_name),
                   NO_PARAMS, err) &&
           sink->dialect->create_staging(sink, table, err) && db_commit(db, err);
}

Loader *sql_loader_open(Sink *base, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    Loader *loader = memory_zeroed(sizeof *loader);
    loader->sink = sink;
    if (db_open(&loader->db, sink->dialect->kind, sink->node->address.secret, sink->owner->stop,
                err) &&
        sink->dialect->enlist(sink, &loader->db, err) && sql_check_token(sink, &loader->db, err))
        return loader;
    sql_loader_close(loader);
    return NULL;
}

bool sql_loader_write(Loader *loader, const Batch *batch, Error *err) {
    arena_reset(&loader->arena);
    return loader->sink->dialect->load(loader, table_of(loader->sink, batch->table), batch, err);
}

bool sql_loader_flush(Loader *loader, Error *err) {
    return loader->sink->dialect->load_end(loader, err);
}

bool sql_loader_seal(Loader *loader, Target *target, Error *err) {
    return loader->sink->dialect->seal(loader, table_of(loader->sink, target->table), err);
}

void sql_loader_close(Loader *loader) {
    db_close(&loader->db);
    buffer_free(&loader->buffer);
    arena_free(&loader->arena);
    free(loader);
}

static bool check_still_empty(SqlSink *sink, const SqlTable *table, Error *err) {
    Rows rows;
    if (!db_query(&sink->db, &sink->scratch,
                  arena_printf(&sink->scratch, "SELECT 1 FROM %s LIMIT 1", table->mirror.from),
                  NO_PARAMS, &rows, err))
        return false;
    if (rows.count == 0)
        return true;
    error_set(err, ERR_CONFIG, "something else has put rows in %s during the copy",
              table->target->name);
    return error_hint(err, "Empty it, or add --on-full-load clear or --on-full-load append.");
}

/* Rows that other rows refer to stay in place, and are overwritten. */
static const char *clearing_sql(Arena *arena, const SqlTable *table) {
    if (!table->is_referenced || table->table->key_count == 0)
        return arena_printf(arena, "DELETE FROM %s", table->mirror.from);
    ColumnList key = sql_columns(arena, table, &table->mirror, COLUMNS_KEY);
    return arena_printf(arena,
                        "DELETE FROM %s AS mirror"
                        " WHERE NOT EXISTS (SELECT 1 FROM %s AS staged WHERE %s)",
                        table->mirror.from, table->staging.sql_name,
                        sql_each(arena, table->table, key, "staged.@ = mirror.@", " AND "));
}

static const char *filling_sql(SqlSink *sink, const SqlTable *table) {
    Arena *arena = &sink->scratch;
    ColumnList written = sql_columns(arena, table, &table->mirror, COLUMNS_WRITTEN);
    /* SQLite needs the WHERE to tell ON CONFLICT from a join's ON. */
    const char *rows =
        arena_printf(arena, "SELECT %s FROM %s WHERE true",
                     sql_each(arena, table->table, written, "@", ", "), table->staging.sql_name);
    return sql_insert(arena, sink, table, &table->mirror, rows);
}

/* A table that exists keeps its identity, and with it its views, grants and indexes. */
static bool refill_existing(SqlSink *sink, Error *err) {
    Arena *arena = &sink->scratch;
    const char **clear = NULL, **fill = NULL;
    size_t clear_count = 0, fill_count = 0;
    for (size_t i = 0; i < sink->table_count; i++) {
        const SqlTable *table = &sink->tables[i];
        const TableState *state = table->target->state;
        if (state->phase != PHASE_COPYING || !table->target->exists)
            continue;
        if (state->fill == FILL_EMPTY && !check_still_empty(sink, table, err))
            return false;
        if (state->fill == FILL_REPLACE)
            ARENA_PUSH(arena, clear, clear_count, clearing_sql(arena, table));
        ARENA_PUSH(arena, fill, fill_count, filling_sql(sink, table));
    }
    return sink->dialect->run_together(sink, clear, clear_count, err) &&
           sink->dialect->run_together(sink, fill, fill_count, err);
}

static bool retire_staging(SqlSink *sink, const SqlTable *table, Error *err) {
    Arena *arena = &sink->scratch;
    Target *target = table->target;
    bool retired =
        target->exists
            ? db_exec(&sink->db, arena_printf(arena, "DROP TABLE %s", table->staging.sql_name),
                      NO_PARAMS, err)
            : sink->dialect->rename(sink, table, err);
    target->exists = true;
    return retired &&
           db_exec(&sink->db,
                   arena_printf(arena,
                                "UPDATE %s SET generation = $3 WHERE uid = $1 AND table_name = $2",
                                sink->copies),
                   PARAMS(param_text(sink->owner->uid), param_text(table->mirror.sql_name),
                          param_int(target->state->generation)),
                   err);
}

bool sql_copy_publish(Sink *base, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    if (!sql_begin(sink, err) || !refill_existing(sink, err))
        return false;
    for (size_t i = 0; i < sink->table_count; i++) {
        const SqlTable *table = &sink->tables[i];
        if (table->target->state->phase == PHASE_COPYING && !retire_staging(sink, table, err))
            return error_wrap(err, "publishing %s", table->target->name);
    }
    return true;
}
