/* Follows the source's schema changes. ClickHouse cannot alter a key, and altering a type could
 * fail on old rows, so for those the copy goes to a new table, which is then exchanged for the old.
 */
#include "base/text.h"
#include "sink/clickhouse/clickhouse.h"

static bool rename_table(ChSink *sink, ChTable *table, Error *err) {
    Arena *arena = &sink->scratch;
    const char *former = ch_table_name(sink, table->target->reshape->former);
    Rows columns;
    if (!ch_read_columns(sink, former, &columns, err))
        return false;
    if (columns.count == 0 || text_equal(former, table->name))
        return true;
    if (table->target->exists)
        return target_name_is_taken(table->target, err);
    table->target->exists = table->target->copy_survives = true;
    return ch_exec(
        &sink->connection,
        arena_printf(arena, "RENAME TABLE %s TO %s", ch_name(arena, former), table->mirror), err);
}

static bool is_in_key(const Rows *columns, const char *name) {
    for (size_t row = 0; row < columns->count; row++)
        if (text_equal(rows_text(columns, row, CH_COLUMN_NAME), name))
            return rows_bool(columns, row, CH_COLUMN_IN_KEY);
    return false;
}

/* Parts that lack a column read as its default, so that has to stay. */
static bool add_column(ChSink *sink, const ChTable *table, size_t index, Error *err) {
    Arena *arena = &sink->scratch;
    const Column *column = &table->table->columns[index];
    Value fill;
    if (column->fill != NULL && !value_parse(arena, column->kind, slice_of(column->fill), &fill))
        return error_set(err, ERR_DATA, "the default of \"%s\" is no %s", column->name,
                         column->sql_type);
    return ch_exec(&sink->connection,
                   arena_printf(arena, "ALTER TABLE %s ADD COLUMN %s %s%s%s", table->mirror,
                                ch_name(arena, column->name), ch_column_type(arena, table, index),
                                column->fill ? " DEFAULT " : "",
                                column->fill ? ch_value_sql(sink, table, index, &fill) : ""),
                   err);
}

static bool alter_columns(ChSink *sink, const ChTable *ch_table, const Rows *columns, Error *err) {
    Arena *arena = &sink->scratch;
    const Table *table = ch_table->table;
    ColumnSteps steps = target_plan_columns(arena, ch_table->target, columns, strcmp);
    for (size_t i = 0; i < table->column_count; i++)
        if (steps.rename_from[i] != NULL && is_in_key(columns, steps.rename_from[i]))
            return true;
    for (size_t i = 0; i < table->column_count; i++)
        if (steps.rename_from[i] != NULL &&
            !ch_exec(&sink->connection,
                     arena_printf(arena, "ALTER TABLE %s RENAME COLUMN %s TO %s", ch_table->mirror,
                                  ch_name(arena, steps.rename_from[i]),
                                  ch_name(arena, table->columns[i].name)),
                     err))
            return false;
    for (size_t i = 0; i < table->column_count; i++)
        if (steps.add[i] && !add_column(sink, ch_table, i, err))
            return false;
    return true;
}

static void note_unfed_columns(ChSink *sink, ChTable *ch_table, const Rows *columns) {
    const Table *table = ch_table->table;
    const char **former_names = ch_table->target->reshape->former_names;
    Buffer unfed = {0};
    for (size_t row = 0; row < columns->count; row++) {
        const char *name = rows_text(columns, row, CH_COLUMN_NAME),
                   *type = rows_text(columns, row, CH_COLUMN_TYPE);
        bool is_fed = ch_is_own_column(name) || table_find_column(table, name) >= 0;
        for (size_t i = 0; i < table->column_count; i++)
            is_fed |= former_names[i] != NULL && text_equal(former_names[i], name);
        if (!is_fed)
            buffer_printf(
                &unfed, rows_bool(columns, row, CH_COLUMN_IN_KEY) ? ", %s Nullable(%s)" : ", %s %s",
                ch_name(&sink->scratch, name), type);
    }
    ch_table->unfed_columns = buffer_finish(&unfed, &sink->arena);
}

bool ch_reshape(ChSink *sink, ChTable *table, Error *err) {
    Target *target = table->target;
    Rows columns;
    if (target->reshape == NULL)
        return true;
    if ((target->reshape->former != NULL && !rename_table(sink, table, err)) ||
        !ch_read_columns(sink, table->name, &columns, err))
        return false;
    if (columns.count == 0)
        return true;
    if (!alter_columns(sink, table, &columns, err) ||
        !ch_read_columns(sink, table->name, &columns, err))
        return error_wrap(err, "altering %s", table->name);
    target->needs_rebuild = ch_misfit(&sink->scratch, table, &columns) != NULL;
    if (!target->needs_rebuild)
        return true;
    for (size_t i = 0; i < table->table->column_count; i++)
        table->nullable[i] = !table->table->columns[i].is_key;
    note_unfed_columns(sink, table, &columns);
    return !target_is_shared(target) || target_cannot_be_rebuilt(target, err);
}

static const char *staging_prefix(ChSink *sink) {
    return arena_printf(&sink->scratch, "_zb_copy_%s_", sink->owner->uid);
}

/* The generation is in the name, so that an exchange which arrives late finds no such table. */
void ch_aim_at_staging(ChSink *sink, ChTable *table, uint32_t generation) {
    ch_aim(sink, table,
           arena_printf(&sink->arena, "%s%u_%u", staging_prefix(sink), table->target->state->id,
                        generation));
}

bool ch_sort_out_staging(ChSink *sink, Error *err) {
    Arena *arena = &sink->scratch;
    for (size_t i = 0; i < sink->table_count; i++) {
        Target *target = sink->tables[i].target;
        if (target->needs_rebuild && target->state->phase == PHASE_COPYING) {
            ch_aim_at_staging(sink, &sink->tables[i], target->state->generation);
            target->copy_survives = false;
        }
    }
    Rows found;
    if (!ch_query(&sink->connection, arena,
                  arena_printf(arena,
                               "SELECT name FROM system.tables WHERE database = currentDatabase() "
                               "AND startsWith(name, '%s')",
                               staging_prefix(sink)),
                  1, &found, err))
        return false;
    for (size_t row = 0; row < found.count; row++) {
        const char *name = rows_text(&found, row, 0);
        size_t i = 0;
        while (i < sink->table_count && !text_equal(sink->tables[i].sql_name, name))
            i++;
        if (i < sink->table_count)
            sink->tables[i].target->copy_survives = true;
        else if (!ch_exec(&sink->connection,
                          arena_printf(arena, "DROP TABLE IF EXISTS %s", ch_name(arena, name)),
                          err))
            return false;
    }
    return true;
}

/* After a crash in between, the mirror fits, so the next session does not exchange them back. */
bool ch_copy_publish(Sink *base, const Refusals *refusals, Error *err) {
    (void)refusals;
    ChSink *sink = (ChSink *)base;
    Arena *arena = &sink->scratch;
    for (size_t i = 0; i < sink->table_count; i++) {
        ChTable *table = &sink->tables[i];
        if (!table->target->needs_rebuild)
            continue;
        if (!ch_commit(base, 0, err) || !ch_check_unjoined(sink, table, err) ||
            !ch_exec(
                &sink->connection,
                arena_printf(arena, "EXCHANGE TABLES %s AND %s", table->sql_name, table->mirror),
                err) ||
            !ch_exec(&sink->connection, arena_printf(arena, "DROP TABLE %s", table->sql_name), err))
            return error_wrap(err, "replacing %s", table->name);
        table->target->needs_rebuild = false;
        ch_aim(sink, table, table->mirror);
    }
    return true;
}
