/* Creates schemas, types and tables in a PostgreSQL destination. */
#include "base/json.h"
#include "base/text.h"
#include "sink/sql/postgres.h"

/* In a dry run, what several tables need is still missing for the second. */
static bool change_once(SqlSink *sink, const char *sql, Error *err) {
    Buffer *script = sink->owner->script;
    return (script != NULL && strstr(buffer_text(script), sql) != NULL) ||
           sql_change(sink, sql, err);
}

/* IF NOT EXISTS would need the right to create a schema even if it is there. */
bool pg_sink_ensure_schema(SqlSink *sink, const char *schema, Error *err) {
    Arena *arena = &sink->scratch;
    Rows rows;
    return db_query(sink->db, arena, "SELECT FROM pg_namespace WHERE nspname = $1::name",
                    PARAMS(param_text(schema)), &rows, err) &&
           (rows.count > 0 ||
            change_once(sink, arena_printf(arena, "CREATE SCHEMA %s", sql_name(arena, schema)),
                        err));
}

static bool has_label(const Rows *labels, const char *label) {
    for (size_t i = 0; i < labels->count; i++)
        if (text_equal(rows_text(labels, i, 0), label))
            return true;
    return false;
}

/* From the last to the first, so that each new label has one to stand before. */
static bool add_labels(SqlSink *sink, const UserType *type, Error *err) {
    Arena *arena = &sink->scratch;
    Rows labels;
    if (!db_query(sink->db, arena, "SELECT enumlabel FROM pg_enum WHERE enumtypid = $1::regtype",
                  PARAMS(param_text(type->sql_name)), &labels, err))
        return false;
    for (size_t i = type->label_count; i-- > 0;) {
        if (has_label(&labels, type->labels[i]))
            continue;
        bool is_last = i + 1 == type->label_count;
        const char *sql =
            arena_printf(arena, "ALTER TYPE %s ADD VALUE %s%s%s", type->sql_name,
                         sql_literal(arena, type->labels[i]), is_last ? "" : " BEFORE ",
                         is_last ? "" : sql_literal(arena, type->labels[i + 1]));
        if (!change_once(sink, sql, err))
            return false;
    }
    return true;
}

static bool ensure_type(SqlSink *sink, const UserType *type, Error *err) {
    Rows rows;
    if (!db_query(sink->db, &sink->scratch, "SELECT to_regtype($1)",
                  PARAMS(param_text(type->sql_name)), &rows, err))
        return false;
    if (!rows_is_null(&rows, 0, 0))
        return type->label_count == 0 || add_labels(sink, type, err);
    bool created = type->create_sql ? pg_sink_ensure_schema(sink, type->schema, err) &&
                                          change_once(sink, type->create_sql, err)
                                    : error_set(err, ERR_CONFIG, "it is written in C");
    if (created &&
        (sink->owner->script != NULL ||
         db_exec(sink->db, "SELECT $1::regtype", PARAMS(param_text(type->sql_name)), err)))
        return true;
    if (err->code == ERR_CONFIG)
        error_hint(err, "Create it in the destination as it is in the source%s%s",
                   type->create_sql ? ": " : ".", type->create_sql ? type->create_sql : "");
    return error_wrap(err, "creating the type %s", type->sql_name);
}

/* A staging table's key is built after the copy, which is much faster than keeping it up. */
bool pg_sink_create(SqlSink *sink, const SqlTable *sql_table, const SqlRelation *relation,
                    Error *err) {
    Arena *arena = &sink->scratch;
    const Table *table = sql_table->table;
    Buffer columns = {0};
    for (size_t i = 0; i < table->column_count; i++)
        buffer_item(&columns, ", ", "%s %s%s", sql_name(arena, table->columns[i].name),
                    table->columns[i].sql_type, table->columns[i].is_key ? " NOT NULL" : "");
    if (relation == &sql_table->mirror && table->key_count > 0)
        buffer_printf(&columns, ", PRIMARY KEY (%s)", sql_key_names(arena, table));
    /* A document is replaced whenever a part changes. With room on its page, no index is. */
    bool is_view = sink->node != NULL && text_equal(field_text(sink->node->use, "kind"), "view");
    return sql_change(sink,
                      arena_printf(arena, "CREATE TABLE %s (%s)%s", relation->sql_name,
                                   buffer_finish(&columns, arena),
                                   is_view ? " WITH (fillfactor = 85)" : ""),
                      err) ||
           error_wrap(err, "creating %s", sql_table->target->name);
}

bool pg_sink_prepare(SqlSink *sink, Error *err) {
    /* Where a column's type or values name tables, those must exist before any rows arrive. */
    bool create_early = false;
    for (size_t i = 0; i < sink->table_count; i++)
        create_early |= sink->tables[i].table->refers_to_tables;
    for (size_t i = 0; i < sink->table_count; i++) {
        SqlTable *table = &sink->tables[i];
        Target *target = table->target;
        for (size_t j = 0; j < table->table->user_type_count; j++)
            if (!ensure_type(sink, &table->table->user_types[j], err))
                return false;
        if (target->exists)
            continue;
        if (!pg_sink_ensure_schema(sink, table->schema, err))
            return false;
        /* A live table that is missing must stay so until the engine has noted it. */
        if (create_early && target->state->phase == PHASE_PENDING) {
            if (!pg_sink_create(sink, table, &table->mirror, err))
                return false;
            target->exists = true;
        }
    }
    /* An extension's type may have its equality operator in the extension's schema. */
    return db_exec(sink->db,
                   "SELECT set_config('search_path', concat_ws(', ',"
                   " nullif(nullif(current_setting('search_path'), ''), '\"\"'),"
                   " string_agg(DISTINCT extnamespace::regnamespace::text, ', ')"
                   " FILTER (WHERE extnamespace <> 'pg_catalog'::regnamespace)), false)"
                   " FROM pg_extension",
                   NO_PARAMS, err);
}

static const char *key_name(Arena *arena, const SqlTable *table) {
    return arena_printf(arena, "%s_%u", table->staging.name, table->target->state->generation);
}

bool pg_sink_seal(Loader *loader, const SqlTable *table, Error *err) {
    if (table->table->key_count == 0)
        return true;
    Arena *arena = &loader->arena;
    const char *name = table->staging.sql_name, *key = sql_key_names(arena, table->table);
    Rows rows;
    if (!db_query(&loader->db, arena, "SELECT FROM pg_index WHERE indrelid = $1::regclass",
                  PARAMS(param_text(name)), &rows, err))
        return false;
    if (rows.count > 0)
        return true;
    /* Any one of a key's rows will do: if they differ, the changes that waited will replace it. */
    const char *deduplicate =
        arena_printf(arena,
                     "DELETE FROM %s WHERE ctid IN (SELECT place FROM (SELECT ctid AS place,"
                     " row_number() OVER (PARTITION BY %s ORDER BY ctid DESC) AS nth FROM %s)"
                     " copies WHERE nth > 1)",
                     name, key, name);
    return (!(target_was_resumed(table->target) || table->target->may_repeat_keys) ||
            db_exec(&loader->db, deduplicate, NO_PARAMS, err)) &&
           db_exec(&loader->db,
                   arena_printf(arena, "ALTER TABLE %s ADD CONSTRAINT %s PRIMARY KEY (%s)", name,
                                key_name(arena, table), key),
                   NO_PARAMS, err);
}

bool pg_sink_rename(SqlSink *sink, const SqlTable *table, Error *err) {
    Arena *arena = &sink->scratch;
    Rows free_name;
    if (!db_exec(sink->db,
                 arena_printf(arena, "ALTER TABLE %s RENAME TO %s", table->staging.sql_name,
                              sql_name(arena, table->mirror.name)),
                 NO_PARAMS, err))
        return false;
    /* The key gets the name that PostgreSQL would have given it, if nothing has or needs that. */
    const char *usual = arena_printf(arena, "%s_pkey", table->mirror.name);
    bool wanted = table->table->key_count > 0 && strlen(usual) <= sink->dialect->max_name_bytes;
    for (size_t i = 0; wanted && i < sink->table_count; i++)
        wanted = !text_equal(sink->tables[i].mirror.name, usual);
    return !wanted ||
           (db_query(sink->db, arena, "SELECT WHERE to_regclass($1) IS NULL",
                     PARAMS(param_text(sql_qualified(arena, table->schema, usual))), &free_name,
                     err) &&
            (free_name.count == 0 ||
             db_exec(sink->db,
                     arena_printf(arena, "ALTER INDEX %s RENAME TO %s",
                                  sql_qualified(arena, table->schema, key_name(arena, table)),
                                  sql_name(arena, usual)),
                     NO_PARAMS, err)));
}
