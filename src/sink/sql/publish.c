/* From the staging tables into place, in the transaction that makes the copies live. */
#include "sink/sql/sql_sink.h"

static bool check_still_empty(SqlSink *sink, const SqlTable *table, Error *err) {
    bool has_rows;
    return sql_has_rows(sink, table->mirror.from, &has_rows, err) &&
           (has_rows ? target_was_filled(table->target, err)
                     : sql_check_unclaimed(sink, table, err));
}

/* Rows that other rows refer to stay in place, and are overwritten. */
static const char *clearing_sql(Arena *arena, const SqlTable *table) {
    if (!table->is_referenced || table->table->key_count == 0)
        return arena_printf(arena, "DELETE FROM %s", table->mirror.from);
    ColumnList key = sql_key(table->table);
    return arena_printf(arena,
                        "DELETE FROM %s AS mirror"
                        " WHERE NOT EXISTS (SELECT 1 FROM %s AS staged WHERE %s)",
                        table->mirror.from, table->staging.sql_name,
                        sql_each(arena, table->table, key, "staged.@~ = mirror.@~", " AND "));
}

const char *sql_fill_sql(SqlSink *sink, const SqlTable *table, const char *condition) {
    Arena *arena = &sink->scratch;
    ColumnList written = sql_columns(arena, table, &table->mirror, COLUMNS_WRITTEN);
    /* SQLite needs the WHERE to tell ON CONFLICT from a join's ON. */
    const char *rows = arena_printf(arena, "SELECT %s FROM %s WHERE %s",
                                    sql_each(arena, table->table, written, "@", ", "),
                                    table->staging.sql_name, condition);
    return sql_insert(arena, sink, table, &table->mirror, rows);
}

typedef struct {
    const Refusals *refusals;
    const char *reason;
} Refused;

static bool hand_over(void *context, Batch *batch, Error *err) {
    const Refused *refused = context;
    return refused->refusals->take(refused->refusals->context, batch, 0, refused->reason, err);
}

/* Halves the staged rows until those that are refused stand alone. */
static bool fill_between(SqlSink *sink, const SqlTable *table, int64_t lowest, int64_t highest,
                         const Refusals *refusals, Error *err) {
    arena_reset(&sink->scratch);
    const char *condition = sink->dialect->between_sql(&sink->scratch, table, lowest, highest);
    const char *sql = sink->dialect->fill_sql(sink, table, condition);
    if (sql_try_begin(sink, err) &&
        sql_try_end(sink, sink->dialect->run_together(sink, &sql, 1, err), err))
        return true;
    if (err->code != ERR_DATA)
        return false;
    int64_t middle = lowest + (int64_t)(((uint64_t)highest - (uint64_t)lowest) / 2);
    if (lowest < highest)
        return fill_between(sink, table, lowest, middle, refusals, err) &&
               fill_between(sink, table, middle + 1, highest, refusals, err);
    const char *from =
        arena_printf(&sink->scratch, "%s WHERE %s", table->staging.sql_name, condition);
    return sink->dialect->scan(sink, table->table, from, hand_over,
                               &(Refused){refusals, arena_strdup(&sink->scratch, err->message)},
                               err);
}

static bool is_refilled(const SqlTable *table) {
    return table->target->state->phase == PHASE_COPYING && table->target->exists;
}

static bool fill_carefully(SqlSink *sink, const Refusals *refusals, Error *err) {
    for (size_t i = 0; i < sink->table_count; i++) {
        const SqlTable *table = &sink->tables[i];
        Rows span;
        if (is_refilled(table) &&
            (!db_query(sink->db, &sink->scratch, sink->dialect->span_sql(&sink->scratch, table),
                       NO_PARAMS, &span, err) ||
             !fill_between(sink, table, rows_int(&span, 0, 0), rows_int(&span, 0, 1), refusals,
                           err)))
            return false;
    }
    return true;
}

static bool rebuild(SqlSink *sink, SqlTable *table, Error *err) {
    if (!target_is_shared(table->target))
        return sink->dialect->rebuild(sink, table, err) ||
               error_wrap(err, "giving %s its new types and key", table->target->name);
    return target_cannot_be_rebuilt(table->target, err);
}

/* A table that exists keeps its identity, and with it its views, grants and indexes. */
static bool refill_existing(SqlSink *sink, const Refusals *refusals, Error *err) {
    Arena *arena = &sink->scratch;
    const char **clear = NULL, **fill = NULL;
    size_t clear_count = 0, fill_count = 0;
    for (size_t i = 0; i < sink->table_count; i++) {
        SqlTable *table = &sink->tables[i];
        Fill kind = table->target->state->fill;
        if (!is_refilled(table))
            continue;
        if ((kind == FILL_EMPTY && !check_still_empty(sink, table, err)) ||
            (kind == FILL_REPLACE && !sql_check_unjoined(sink, table, err)) ||
            (table->target->needs_rebuild && !rebuild(sink, table, err)))
            return false;
        if (kind == FILL_REPLACE)
            ARENA_PUSH(arena, clear, clear_count, clearing_sql(arena, table));
        ARENA_PUSH(arena, fill, fill_count, sink->dialect->fill_sql(sink, table, "true"));
    }
    if (!sink->dialect->run_together(sink, clear, clear_count, err) || !sql_try_begin(sink, err))
        return false;
    if (sql_try_end(sink, sink->dialect->run_together(sink, fill, fill_count, err), err))
        return true;
    return err->code == ERR_DATA && fill_carefully(sink, refusals, err);
}

bool sql_retire(SqlSink *sink, SqlTable *table, Error *err) {
    return table->target->exists ? sql_discard(sink, table->staging.sql_name, err)
                                 : sink->dialect->rename(sink, table, err);
}

static bool retire_staging(SqlSink *sink, SqlTable *table, Error *err) {
    Arena *arena = &sink->scratch;
    Target *target = table->target;
    bool retired = sink->dialect->retire(sink, table, err);
    sink->is_unsettled = true;
    target->exists = true;
    target->needs_rebuild = false;
    /* The table may have come to be shared since the copy began. */
    return retired && sql_settle_notices(sink, table, err) &&
           db_exec(sink->db,
                   arena_printf(arena,
                                "UPDATE %s SET generation = $3 WHERE uid = $1 AND table_name = $2",
                                sink->copies),
                   PARAMS(param_text(sink->owner->uid), param_text(table->mirror.sql_name),
                          param_int(target->state->generation)),
                   err);
}

bool sql_copy_publish(Sink *base, const Refusals *refusals, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    if (!sql_begin(sink, err) || !refill_existing(sink, refusals, err))
        return false;
    for (size_t i = 0; i < sink->table_count; i++) {
        SqlTable *table = &sink->tables[i];
        if (table->target->state->phase == PHASE_COPYING && !retire_staging(sink, table, err))
            return error_wrap(err, "publishing %s", table->target->name);
    }
    return true;
}
