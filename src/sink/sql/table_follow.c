/* A table that a sink made follows a change to its input's types. What the user has altered by hand
 * stays, so the input is compared with what it was before, and not with the table. */
#include <strings.h>

#include "base/json.h"
#include "base/text.h"
#include "client/bulk.h"
#include "sink/sql/table_parts.h"

#define DROP_HINT "drop the table, which is then made and filled again"

static const char *signature_of(Arena *arena, const Column *column) {
    return arena_printf(arena, "%d %s %s", (int)column->kind,
                        column->sql_type ? column->sql_type : "",
                        column->declared ? column->declared : "");
}

const char *table_sink_given(TableSink *sink) {
    Arena *arena = &sink->sql->scratch;
    const Table *given = sink->spec.table;
    json_t *types = json_object();
    for (size_t i = 0; i < given->column_count; i++)
        json_object_set_new(types, given->columns[i].name,
                            json_string(signature_of(arena, &given->columns[i])));
    return json_finish(arena,
                       json_pack("{ss so}", "key", sql_key_names(arena, given), "types", types));
}

/* Upserts on the former key would merge rows that the input now tells apart. */
static bool check_key(TableSink *sink, const char *former, Error *err) {
    Arena *arena = &sink->sql->scratch;
    const Config *config = &sink->spec.node->config;
    const Table *given = sink->spec.table;
    const UniqueKey *primary = sink->found.uniques;
    if (sink->found.unique_count == 0 || !primary->is_primary ||
        config_list(config, "key") != NULL || text_equal(config_text(config, "mode"), "append") ||
        !text_equal(former, sql_each(arena, &sink->found.table,
                                     (ColumnList){primary->columns, primary->count}, "@", ", ")))
        return true;
    bool is_same = given->key_count == primary->count;
    for (size_t i = 0; is_same && i < primary->count; i++) {
        int found = table_find_column(given, sink->found.table.columns[primary->columns[i]].name);
        is_same = found >= 0 && given->columns[found].is_key;
    }
    if (is_same)
        return true;
    error_set(err, ERR_CONFIG, "it is keyed by (%s), and the incoming rows no longer are", former);
    return error_hint(err, "Give the sink a \"key\", change the table's, or " DROP_HINT ".");
}

/* NULL if the column needs no change. SQLite cannot alter a column, so it gets a new one. */
static const char *retype_sql(TableSink *sink, const Column *present, const Column *wanted,
                              const char **type) {
    Arena *arena = &sink->sql->scratch;
    const char *table = sink->found.sql_name, *name = sql_name(arena, present->name);
    if (sink->sql->db->kind == DB_POSTGRES) {
        *type = wanted->sql_type;
        return text_equal(present->sql_type, *type)
                   ? NULL
                   : arena_printf(arena, "ALTER TABLE %s ALTER %s TYPE %s USING %s::text::%s",
                                  table, name, *type, name, *type);
    }
    *type = wanted->declared ? wanted->declared : sqlite_declared_type(wanted->kind);
    if (strcasecmp(present->declared, *type) == 0 ||
        (present->kind == wanted->kind && present->is_loose == wanted->is_loose))
        return NULL;
    return arena_printf(
        arena,
        "ALTER TABLE %s ADD _zb_retyped %s; UPDATE %s SET _zb_retyped = %s; ALTER TABLE %s DROP %s;"
        "ALTER TABLE %s RENAME _zb_retyped TO %s",
        table, *type, table, name, table, name, table, name);
}

static bool retype(TableSink *sink, const Column *present, Column wanted, Error *err) {
    const char *type;
    if (!table_sink_choose_type(sink, &wanted, err))
        return false;
    const char *sql = retype_sql(sink, present, &wanted, &type);
    if (sql == NULL || db_exec(sink->sql->db, sql, NO_PARAMS, err))
        return sql == NULL || table_sink_describe(sink, err);
    if (err->code != ERR_TRANSIENT && err->code != ERR_STOPPED) {
        err->code = ERR_CONFIG;
        error_hint(err, "Change that column yourself, or " DROP_HINT ".");
    }
    return error_wrap(err, "changing \"%s\" to %s", present->name, type);
}

bool table_sink_follow_key(TableSink *sink, Error *err) {
    if (!sink->made_table || !sink->is_alone || sink->given[0] == '\0')
        return true;
    Arena *arena = &sink->sql->scratch;
    const Table *given = sink->spec.table;
    json_t *former = json_loads(sink->given, 0, NULL);
    bool has_changed = !text_equal(field_text(former, "key"), sql_key_names(arena, given)),
         has_rows = true;
    for (size_t i = 0; i < given->key_count; i++) {
        const Column *column = &given->columns[given->key[i]];
        has_changed |= !text_equal(field_text(json_object_get(former, "types"), column->name),
                                   signature_of(arena, column));
    }
    json_decref(former);
    if (has_changed && !table_sink_has_rows(sink, &has_rows, err))
        return false;
    return has_rows ||
           (db_exec(sink->sql->db, arena_printf(arena, "DROP TABLE %s", sink->found.sql_name),
                    NO_PARAMS, err) &&
            table_sink_find_table(sink, err) && table_sink_read_book(sink, err));
}

bool table_sink_follow_input(TableSink *sink, Error *err) {
    if (!sink->made_table || sink->given[0] == '\0')
        return true;
    const Table *given = sink->spec.table;
    json_t *former = json_loads(sink->given, 0, NULL);
    bool going = check_key(sink, field_text(former, "key"), err);
    for (size_t i = 0; going && i < given->column_count; i++) {
        const Column *column = &given->columns[i];
        int found = catalog_find_column(sink->sql->db->kind, &sink->found.table, column->name);
        const char *was = field_text(json_object_get(former, "types"), column->name);
        if (found < 0 || text_equal(was, signature_of(&sink->sql->scratch, column)))
            continue;
        /* Other inputs may still need the wider type. */
        const Column *present = &sink->found.table.columns[found];
        if (sink->is_alone || (was[0] != '\0' && column->kind >= present->kind))
            going = retype(sink, present, *column, err);
    }
    json_decref(former);
    return going;
}
