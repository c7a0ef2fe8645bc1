/* The table that a TableSink writes to: creating it, and fitting columns and key to it. */
#include "base/text.h"
#include "client/pg_value.h"
#include "data/cast.h"
#include "sink/sql/postgres.h"
#include "sink/sql/table_parts.h"
#include "store/secret.h"

#define MARK_PREFIX "_zb_mark_"

static bool is_postgres(const TableSink *sink) {
    return sink->sql->db->kind == DB_POSTGRES;
}

void table_sink_place(TableSink *sink, size_t part) {
    Arena *arena = &sink->sql->arena;
    Table *table = &sink->tables[part];
    table->index = part;
    table->schema = sink->found.table.schema;
    const char *name = sql_qualified(arena, table->schema, table->name);
    sink->targets[part] = (Target){table, &sink->state, .name = name};
    sink->parts[part] = (SqlTable){
        &sink->targets[part], table, table->schema,
        .mirror = {table->name, name, name, ARENA_NEW(arena, bool, table->column_count)}};
}

/* A SQLite table has no id that tells it from another of its name, so it gets an empty index. */
static bool mark_table(TableSink *sink, Error *err) {
    SqlSink *sql = sink->sql;
    Rows mark;
    if (!db_query(sql->db, &sql->arena,
                  "SELECT name FROM pragma_index_list($1) WHERE name GLOB '" MARK_PREFIX "*'",
                  PARAMS(param_text(sink->found.table.name)), &mark, err))
        return false;
    sink->found.table.id = mark.count > 0 ? rows_text(&mark, 0, 0)
                                          : arena_printf(&sql->arena, MARK_PREFIX "%s",
                                                         secret_random_id(&sql->scratch, 8));
    return mark.count > 0 ||
           db_exec(sql->db,
                   arena_printf(&sql->scratch, "CREATE INDEX %s ON %s (0) WHERE 0",
                                sink->found.table.id, sink->found.sql_name),
                   NO_PARAMS, err);
}

bool table_sink_describe(TableSink *sink, Error *err) {
    SqlSink *sql = sink->sql;
    return catalog_describe(sql->db, &sql->arena, sink->name, &sink->found, err) &&
           (is_postgres(sink) || !sink->found.exists || mark_table(sink, err)) &&
           catalog_stamp(sql->db, &sql->arena, sink->name, &sink->stamp, err);
}

/* A type of the source's own may not exist here. */
bool table_sink_choose_type(TableSink *sink, Column *column, Error *err) {
    Rows known = {0};
    if (!is_postgres(sink)) {
        column->declared = column->declared            ? column->declared
                           : column->kind == TYPE_BOOL ? "BOOLEAN"
                                                       : NULL;
        return true;
    }
    if (strlen(column->name) > sink->sql->dialect->max_name_bytes)
        return error_set(err, ERR_CONFIG, "the name of the column \"%s\" is too long",
                         column->name);
    if (column->sql_type != NULL &&
        !db_query(sink->sql->db, &sink->sql->scratch, "SELECT WHERE to_regtype($1) IS NOT NULL",
                  PARAMS(param_text(column->sql_type)), &known, err))
        return false;
    if (known.count == 0)
        column->sql_type = pg_type_of(column->kind);
    return true;
}

static bool mode_is(const TableSink *sink, const char *mode) {
    return text_equal(config_text(&sink->spec.node->config, "mode"), mode);
}

static bool create_table(TableSink *sink, Error *err) {
    SqlSink *sql = sink->sql;
    const Table *given = sink->spec.table;
    Table *table = &sink->tables[PART_ROWS];
    *table = (Table){.name = sink->found.table.name};
    for (size_t i = 0; i < given->column_count; i++) {
        table_add_column(&sql->arena, table, given->columns[i]);
        if (!table_sink_choose_type(sink, &table->columns[i], err))
            return false;
    }
    table_set_key(table, given->key, given->key_count);
    table_sink_place(sink, PART_ROWS);
    SqlTable *part = &sink->parts[PART_ROWS];
    sink->is_new_table = true;
    return (!is_postgres(sink) || pg_sink_ensure_schema(sql, table->schema, err)) &&
           sql->dialect->create(sql, part, &part->mirror, err) && table_sink_describe(sink, err);
}

bool table_sink_find_table(TableSink *sink, Error *err) {
    return table_sink_describe(sink, err) && (sink->found.exists || create_table(sink, err));
}

static int find_column(const TableSink *sink, const Table *table, const char *name) {
    int found = catalog_find_column(sink->sql->db->kind, table, name);
    /* A name that differs only in case will do, unless the table can get a new column. */
    return found >= 0 || sink->made_table ? found : catalog_find_column(DB_SQLITE, table, name);
}

static bool add_missing_columns(TableSink *sink, Error *err) {
    SqlSink *sql = sink->sql;
    const Table *given = sink->spec.table;
    SqlTable part = {.mirror.sql_name = sink->found.sql_name};
    bool has_added = false;
    for (size_t i = 0; i < given->column_count; i++) {
        Column column = given->columns[i];
        int found = find_column(sink, &sink->found.table, column.name);
        const char *name = found >= 0 ? sink->found.table.columns[found].name : NULL;
        if (name != NULL && (text_equal(name, column.name) || table_find_column(given, name) < 0))
            continue;
        if (!sink->made_table) {
            error_set(err, ERR_CONFIG, "it lacks the column \"%s\"", column.name);
            return error_hint(err, "Add that column, or list the sink's \"columns\".");
        }
        if (!table_sink_choose_type(sink, &column, err) ||
            !sql->dialect->add_column(sql, &part, &column, err))
            return false;
        has_added = true;
    }
    return !has_added || table_sink_describe(sink, err);
}

/* Its owner chose the types of any other table, and with them how values are rounded. */
static void adopt_types(TableSink *sink) {
    const Table *given = sink->spec.table;
    Table *table = &sink->tables[PART_ROWS];
    *table = (Table){.name = sink->found.table.name, .label = sink->name};
    for (size_t i = 0; i < given->column_count; i++) {
        int found = find_column(sink, &sink->found.table, given->columns[i].name);
        Column column = sink->found.table.columns[found];
        column.is_exact = sink->made_table;
        column.sql_type = sink->found.columns[found].base_type;
        table_add_column(&sink->sql->arena, table, column);
    }
    table_sink_place(sink, PART_ROWS);
    SqlRelation *relation = &sink->parts[PART_ROWS].mirror;
    relation->from = sink->found.from;
    for (size_t i = 0; i < table->column_count; i++)
        relation->computed[i] =
            sink->found.columns[find_column(sink, &sink->found.table, table->columns[i].name)]
                .is_generated;
}

/* The same columns in another table. NULL if it lacks one. */
static size_t *translate(TableSink *sink, const Table *from, const size_t *columns, size_t count,
                         const Table *to) {
    size_t *translated = ARENA_NEW(&sink->sql->arena, size_t, count);
    for (size_t i = 0; i < count; i++) {
        int found = find_column(sink, to, from->columns[columns[i]].name);
        if (found < 0)
            return NULL;
        translated[i] = (size_t)found;
    }
    return translated;
}

static bool has_index_for_key(TableSink *sink, const Table *keyed) {
    const TableFacts *found = &sink->found;
    const size_t *key = translate(sink, keyed, keyed->key, keyed->key_count, &found->table);
    for (size_t i = 0; i < found->unique_count; i++)
        if (!found->uniques[i].is_deferrable &&
            catalog_key_is(&found->uniques[i], key, keyed->key_count))
            return true;
    return false;
}

static void choose_key(TableSink *sink) {
    const Table *given = sink->spec.table;
    Table *table = &sink->tables[PART_ROWS];
    const UniqueKey *primary = sink->found.uniques;
    bool is_named = config_list(&sink->spec.node->config, "key") != NULL;
    if (mode_is(sink, "append"))
        return;
    if (is_named || sink->found.unique_count == 0 || !primary->is_primary) {
        table_set_key(table, given->key, given->key_count);
        return;
    }
    size_t *key = translate(sink, &sink->found.table, primary->columns, primary->count, table);
    if (key != NULL)
        table_set_key(table, key, primary->count);
    else if (has_index_for_key(sink, given) || mode_is(sink, "upsert"))
        table_set_key(table, given->key, given->key_count);
}

static bool create_index(TableSink *sink, Error *err) {
    Arena *arena = &sink->sql->scratch;
    const Table *table = &sink->tables[PART_ROWS];
    const char *key = sql_key_names(arena, table);
    if (db_exec(sink->sql->db,
                arena_printf(
                    arena, "CREATE UNIQUE INDEX \"_zb_key_%016llx\" ON %s (%s)",
                    (unsigned long long)hash64(slice_of(key), hash64(slice_of(table->name), 0)),
                    sink->found.sql_name, key),
                NO_PARAMS, err))
        return table_sink_describe(sink, err);
    if (err->code == ERR_DATA) {
        err->code = ERR_CONFIG;
        error_hint(
            err,
            "Remove the duplicates, or give the sink another \"key\" or \"mode\": \"append\".");
    }
    return error_wrap(err, "making (%s) its key", key);
}

/* Whether a delete in the source names the row to delete here. */
static bool follows_source(const TableSink *sink) {
    const Table *given = sink->spec.table, *table = &sink->tables[PART_ROWS];
    bool follows = sink->spec.key_is_sources && given->key_count == table->key_count;
    for (size_t i = 0; follows && i < given->key_count; i++) {
        size_t column = given->key[i];
        follows = table->columns[column].is_key &&
                  cast_keeps_apart(&given->columns[column], &table->columns[column]);
    }
    return follows;
}

static bool is_keyed_as_source(const TableSink *sink) {
    const Table *given = sink->spec.table, *source = sink->spec.source;
    bool is = source != NULL;
    for (size_t i = 0; is && i < given->key_count; i++) {
        const Column *column = &given->columns[given->key[i]];
        is = find_column(sink, source, column->name) == (int)source->key[column->key_part - 1];
    }
    return is;
}

bool table_sink_fit_table(TableSink *sink, Error *err) {
    Table *table = &sink->tables[PART_ROWS];
    if (!table_sink_follow_input(sink, err) || !add_missing_columns(sink, err))
        return false;
    adopt_types(sink);
    choose_key(sink);
    for (size_t i = 0; i < table->key_count; i++)
        table->columns[table->key[i]].is_exact = true;
    sink->facts.appends = table->key_count == 0;
    if (sink->facts.appends && mode_is(sink, "upsert")) {
        error_set(err, ERR_CONFIG, "there is no key to upsert on");
        return error_hint(err, "Give the sink a \"key\".");
    }
    if (!sink->facts.appends && !has_index_for_key(sink, table) && !create_index(sink, err))
        return false;
    sink->targets[PART_ROWS].keeps_order =
        !sink->facts.appends && (sink->found.has_references || sink->found.constraint_count > 1);
    sink->facts.follows_source = !sink->facts.appends && follows_source(sink);
    sink->amends = sink->facts.follows_source && is_keyed_as_source(sink);
    bool is_shared = config_switch(&sink->spec.node->config, "shared");
    sink->is_sole = (sink->facts.follows_source || (sink->spec.replaces && !sink->facts.appends)) &&
                    !sink->spec.keeps_rows && sink->spec.input_count == 1 && !is_shared;
    if (!sink->spec.replaces || !sink->facts.appends || (sink->is_alone && !is_shared))
        return true;
    error_set(err, ERR_CONFIG,
              "others write to it too, and without a key their rows cannot be told from an older "
              "answer's");
    return error_hint(err, "Give the sink a \"key\", or \"mode\": \"append\".");
}

bool table_sink_has_rows(TableSink *sink, bool *has_rows, Error *err) {
    return sql_has_rows(sink->sql, sink->found.from, has_rows, err);
}
