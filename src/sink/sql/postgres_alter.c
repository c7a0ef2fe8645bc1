/* Changes tables that exist, as the source's have changed. */
#include "base/text.h"
#include "sink/sql/postgres.h"

static bool alter(SqlSink *sink, const SqlTable *table, const char *action, Error *err) {
    if (sql_change(
            sink, arena_printf(&sink->scratch, "ALTER TABLE %s %s", table->mirror.sql_name, action),
            err))
        return true;
    if (text_equal(sink->db->pg.sqlstate, "0A000") || text_equal(sink->db->pg.sqlstate, "2BP01"))
        return error_hint(
            err,
            "Drop what depends on it in the destination, run again, and then create that anew.");
    return false;
}

bool pg_sink_list_columns(SqlSink *sink, const SqlTable *table, Rows *columns, Error *err) {
    return db_query(sink->db, &sink->scratch,
                    "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum "
                    "> 0 AND NOT attisdropped",
                    PARAMS(param_text(table->mirror.sql_name)), columns, err);
}

bool pg_sink_move(SqlSink *sink, const SqlTable *former, const SqlTable *table, Error *err) {
    Arena *arena = &sink->scratch;
    SqlTable moved = *former;
    if (!text_equal(former->schema, table->schema)) {
        if (!pg_sink_ensure_schema(sink, table->schema, err) ||
            !alter(sink, former,
                   arena_printf(arena, "SET SCHEMA %s", sql_name(arena, table->schema)), err))
            return false;
        moved.mirror.sql_name = sql_qualified(arena, table->schema, former->mirror.name);
    }
    return text_equal(former->mirror.name, table->mirror.name) ||
           alter(sink, &moved,
                 arena_printf(arena, "RENAME TO %s", sql_name(arena, table->mirror.name)), err);
}

/* A constant default is given to the rows that are there without a rewrite. */
bool pg_sink_add_column(SqlSink *sink, const SqlTable *table, const Column *column, Error *err) {
    Arena *arena = &sink->scratch;
    const char *name = sql_name(arena, column->name);
    const char *fill = column->fill ? sql_literal(arena, column->fill) : "NULL";
    return alter(sink, table,
                 arena_printf(arena, "ADD %s %s DEFAULT %s", name, column->sql_type, fill), err) &&
           alter(sink, table, arena_printf(arena, "ALTER %s DROP DEFAULT", name), err);
}

/* A column of the primary key keeps its NOT NULL until the key goes. */
static bool free_dropped_columns(SqlSink *sink, const SqlTable *table, Error *err) {
    Arena *arena = &sink->scratch;
    const Reshape *reshape = table->target->reshape;
    for (size_t i = 0; i < reshape->dropped_count; i++) {
        Rows required;
        if (!db_query(sink->db, arena,
                      "SELECT FROM pg_attribute WHERE attrelid = $1::regclass AND attname = "
                      "$2::name AND attnotnull"
                      " AND attidentity = '' AND NOT EXISTS (SELECT FROM pg_index"
                      "  WHERE indrelid = attrelid AND indisprimary AND attnum = ANY (indkey))",
                      PARAMS(param_text(table->mirror.sql_name), param_text(reshape->dropped[i])),
                      &required, err) ||
            (required.count > 0 && !alter(sink, table,
                                          arena_printf(arena, "ALTER %s DROP NOT NULL",
                                                       sql_name(arena, reshape->dropped[i])),
                                          err)))
            return false;
    }
    return true;
}

/* A table that is still live has kept its values in the source, so they convert here too. */
bool pg_sink_adapt_columns(SqlSink *sink, SqlTable *table, Error *err) {
    Arena *arena = &sink->scratch;
    const Target *target = table->target;
    for (size_t i = 0; target->state->phase == PHASE_LIVE && i < table->table->column_count; i++) {
        const Column *column = &table->table->columns[i];
        const char *name = sql_name(arena, column->name);
        /* Types of users' own convert only by way of text. */
        const char *using = strchr(column->sql_type, '.')
                                ? arena_printf(arena, " USING %s::text::%s", name, column->sql_type)
                                : "";
        if (target->reshape->retyped[i] && table->needs_type[i] && !target->needs_copy &&
            !alter(sink, table,
                   arena_printf(arena, "ALTER %s TYPE %s%s", name, column->sql_type, using), err))
            return false;
    }
    return free_dropped_columns(sink, table, err);
}

static bool replace_key(SqlSink *sink, const SqlTable *table, Error *err) {
    Arena *arena = &sink->scratch;
    Rows key;
    if (!db_query(
            sink->db, arena,
            "SELECT quote_ident(conname), quote_ident(attname) FROM pg_constraint JOIN pg_attribute"
            " ON attrelid = conrelid AND attnum = ANY (conkey) WHERE conrelid = $1::regclass AND "
            "contype = 'p'",
            PARAMS(param_text(table->mirror.sql_name)), &key, err) ||
        (key.count > 0 &&
         !alter(sink, table, arena_printf(arena, "DROP CONSTRAINT %s", rows_text(&key, 0, 0)),
                err)))
        return false;
    for (size_t i = 0; i < key.count; i++)
        if (!alter(sink, table,
                   arena_printf(arena, "ALTER %s DROP NOT NULL", rows_text(&key, i, 1)), err))
            return false;
    return table->table->key_count == 0 ||
           alter(sink, table,
                 arena_printf(arena, "ADD PRIMARY KEY (%s)", sql_key_names(arena, table->table)),
                 err);
}

bool pg_sink_rebuild(SqlSink *sink, SqlTable *table, Error *err) {
    Arena *arena = &sink->scratch;
    const char *clear = arena_printf(arena, "DELETE FROM %s", table->mirror.from);
    if (!pg_sink_run_together(sink, &clear, 1, err))
        return false;
    for (size_t i = 0; i < table->table->column_count; i++) {
        const Column *column = &table->table->columns[i];
        if (table->needs_type[i] &&
            !alter(sink, table,
                   arena_printf(arena, "ALTER %s TYPE %s USING NULL", sql_name(arena, column->name),
                                column->sql_type),
                   err))
            return false;
    }
    return !table->needs_key || replace_key(sink, table, err);
}
