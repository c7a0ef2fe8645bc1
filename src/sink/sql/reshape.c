/* Follows the source's schema changes, before any change is written. */
#include "sink/sql/sql_sink.h"

bool sql_change(SqlSink *sink, const char *sql, Error *err) {
    return owner_rehearses(sink->owner, sql) || db_exec(sink->db, sql, NO_PARAMS, err);
}

/* Each table's changes are one transaction, which only the present owner can commit. Where each
 * commits by itself, what a kill leaves half done costs a copy; see target_plan_columns. */
static bool begin(SqlSink *sink, Error *err) {
    return sink->owner->script != NULL ||
           (db_begin(sink->db, err) && sql_check_token(sink, sink->db, err));
}

static bool commit(SqlSink *sink, Error *err) {
    return sink->owner->script != NULL || db_commit(sink->db, err);
}

/* May be repeated, so it comes before the move, which may commit it and then fail. */
static bool rename_in_books(SqlSink *sink, const SqlTable *former, const SqlTable *table,
                            Error *err) {
    Param uid = param_text(sink->owner->uid), name = param_text(table->mirror.sql_name);
    Rows noted;
    if (!db_query(sink->db, &sink->scratch,
                  arena_printf(&sink->scratch,
                               "SELECT 1 FROM %s WHERE uid = $1 AND table_name = $2", sink->copies),
                  PARAMS(uid, param_text(former->mirror.sql_name)), &noted, err))
        return false;
    if (noted.count == 0)
        return true;
    return db_exec(sink->db,
                   arena_printf(&sink->scratch, "DELETE FROM %s WHERE uid = $1 AND table_name = $2",
                                sink->copies),
                   PARAMS(uid, name), err) &&
           db_exec(sink->db,
                   arena_printf(&sink->scratch,
                                "UPDATE %s SET table_name = $2 WHERE uid = $1 AND table_name = $3",
                                sink->copies),
                   PARAMS(uid, name, param_text(former->mirror.sql_name)), err);
}

static bool rename_table(SqlSink *sink, const SqlTable *table, Error *err) {
    SqlTable former = {.table = table->target->reshape->former};
    sql_place(sink, &former);
    Rows old, now;
    if (!sink->dialect->list_columns(sink, &former, &old, err) ||
        !sink->dialect->list_columns(sink, table, &now, err))
        return false;
    if (old.count == 0 || strcmp(former.mirror.sql_name, table->mirror.sql_name) == 0)
        return true;
    /* The books go by the spelling even where the database does not. */
    bool moves = sink->compare_tables(former.mirror.sql_name, table->mirror.sql_name) != 0;
    if (moves && now.count > 0)
        return target_name_is_taken(table->target, err);
    return begin(sink, err) &&
           (sink->owner->script != NULL || rename_in_books(sink, &former, table, err)) &&
           (!moves || sink->dialect->move(sink, &former, table, err)) && commit(sink, err);
}

bool sql_rename_tables(SqlSink *sink, Error *err) {
    for (size_t i = 0; i < sink->table_count; i++) {
        const Reshape *reshape = sink->tables[i].target->reshape;
        if (reshape != NULL && reshape->former != NULL &&
            !rename_table(sink, &sink->tables[i], err))
            return false;
    }
    return true;
}

static bool alter_table(SqlSink *sink, SqlTable *sql_table, Error *err) {
    Arena *arena = &sink->scratch;
    const Table *table = sql_table->table;
    Rows columns;
    if (!sink->dialect->list_columns(sink, sql_table, &columns, err) || !begin(sink, err))
        return false;
    ColumnSteps steps =
        target_plan_columns(arena, sql_table->target, &columns, sink->dialect->compare_names);
    for (size_t i = 0; i < table->column_count; i++)
        if (steps.rename_from[i] != NULL &&
            !sql_change(sink,
                        arena_printf(arena, "ALTER TABLE %s RENAME COLUMN %s TO %s",
                                     sql_table->mirror.sql_name,
                                     sql_name(arena, steps.rename_from[i]),
                                     sql_name(arena, table->columns[i].name)),
                        err))
            return false;
    for (size_t i = 0; i < table->column_count; i++)
        if (steps.add[i] && !sink->dialect->add_column(sink, sql_table, &table->columns[i], err))
            return false;
    return sink->dialect->adapt_columns(sink, sql_table, err) && commit(sink, err);
}

bool sql_alter_tables(SqlSink *sink, bool *any, Error *err) {
    *any = false;
    for (size_t i = 0; i < sink->table_count; i++) {
        SqlTable *table = &sink->tables[i];
        if (table->target->reshape == NULL || !table->target->exists)
            continue;
        *any = true;
        if (!alter_table(sink, table, err))
            return error_wrap(err, "altering %s", table->target->name);
    }
    return true;
}
