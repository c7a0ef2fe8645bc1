/* Creates and alters tables in a MySQL destination. */
#include <strings.h>

#include "base/fault.h"
#include "base/text.h"
#include "sink/sql/mysql.h"

static const char *definition(Arena *arena, const char *name, const ColumnType *type,
                              bool is_required) {
    return arena_printf(arena, "%s %s %s", sql_name(arena, name), my_sink_type_sql(arena, type),
                        is_required ? "NOT NULL" : "NULL");
}

/* The key, or else an index without which each change would read the whole table; or NULL. */
static const char *index_sql(Arena *arena, const SqlTable *sql_table) {
    enum { MAX_INDEXED_COLUMNS = 8, PREFIX_LENGTH = 32 };
    const Table *table = sql_table->table;
    ColumnList identity = sql_columns(arena, sql_table, NULL, COLUMNS_IDENTITY);
    if (table->key_count > 0)
        return arena_printf(arena, "PRIMARY KEY (%s)", sql_each(arena, table, identity, "@", ", "));
    Buffer parts = {0};
    for (size_t i = 0, count = 0; i < identity.count && count < MAX_INDEXED_COLUMNS; i++) {
        const ColumnType *type = &my_sink_table(sql_table)->types[identity.indexes[i]];
        bool is_string = type->family >= FAMILY_CHARS && type->family <= FAMILY_BLOB;
        if (type->family == FAMILY_JSON || type->family == FAMILY_OPAQUE || type->is_compressed ||
            type->bytes == 0)
            continue;
        buffer_item(&parts, ", ", "%s", sql_name(arena, table->columns[identity.indexes[i]].name));
        if (is_string && (type->length == 0 || type->length > PREFIX_LENGTH))
            buffer_printf(&parts, "(%d)", PREFIX_LENGTH);
        count++;
    }
    return parts.size_bytes == 0 ? NULL
                                 : arena_printf(arena, "INDEX " MY_SINK_ROW_INDEX " (%s)",
                                                buffer_finish(&parts, arena));
}

/* InnoDB keeps rows by their key, so only a keyless table's index is left for after the copy. */
bool my_sink_create(SqlSink *sink, const SqlTable *sql_table, const SqlRelation *relation,
                    Error *err) {
    Arena *arena = &sink->scratch;
    const Table *table = sql_table->table;
    const char *index = index_sql(arena, sql_table);
    Buffer items = {0};
    for (size_t i = 0; i < table->column_count; i++)
        buffer_item(&items, ", ", "%s",
                    definition(arena, table->columns[i].name, &my_sink_table(sql_table)->types[i],
                               table->columns[i].is_key));
    if (index != NULL && (table->key_count > 0 || relation == &sql_table->mirror))
        buffer_printf(&items, ", %s", index);
    return sql_change(sink,
                      arena_printf(arena,
                                   "CREATE TABLE %s (%s) ENGINE = InnoDB ROW_FORMAT = DYNAMIC",
                                   relation->sql_name, buffer_finish(&items, arena)),
                      err) ||
           error_wrap(err, "creating %s", sql_table->target->name);
}

static bool find_row_index(Db *db, Arena *arena, const SqlRelation *relation, bool *found,
                           Error *err) {
    Rows rows;
    bool listed =
        db_query(db, arena,
                 "SELECT 1 FROM information_schema.statistics WHERE table_schema = DATABASE()"
                 " AND table_name = $1 AND index_name = '" MY_SINK_ROW_INDEX "'",
                 PARAMS(param_text(relation->name)), &rows, err);
    *found = listed && rows.count > 0;
    return listed;
}

bool my_sink_seal(Loader *loader, const SqlTable *table, Error *err) {
    Arena *arena = &loader->arena;
    const char *index = index_sql(arena, table);
    bool found;
    return table->table->key_count > 0 || index == NULL ||
           (find_row_index(&loader->db, arena, &table->staging, &found, err) &&
            (found ||
             db_exec(&loader->db,
                     arena_printf(arena, "ALTER TABLE %s ADD %s", table->staging.sql_name, index),
                     NO_PARAMS, err)));
}

static bool alter(SqlSink *sink, const SqlTable *table, const char *actions, Error *err) {
    bool altered = sql_change(
        sink, arena_printf(&sink->scratch, "ALTER TABLE %s %s", table->mirror.sql_name, actions),
        err);
    fault_point("after_alter");
    return altered;
}

bool my_sink_move(SqlSink *sink, const SqlTable *former, const SqlTable *table, Error *err) {
    return alter(sink, former, arena_printf(&sink->scratch, "RENAME TO %s", table->mirror.sql_name),
                 err);
}

static bool fill_literal(Arena *arena, const SqlTable *table, size_t index, const char **literal,
                         Error *err) {
    const Column *column = &table->table->columns[index];
    Value value;
    if (!value_parse(arena, column->kind, slice_of(column->fill), &value))
        return error_set(err, ERR_DATA, "the default of \"%s\" is no %s", column->name,
                         column->sql_type);
    Vector *cells = ARENA_NEW(arena, Vector, index + 1);
    cells[index] = (Vector){&(uint8_t){CELL_PRESENT}, &value};
    Buffer out = {0};
    bool added = my_sink_add_cell(&out, table, (Image){cells, 0}, index, err);
    /* A statement here is a C string. */
    if (added && memchr(out.data, '\0', out.size_bytes) != NULL) {
        buffer_clear(&out);
        buffer_add_text(&out, "X'");
        buffer_add_hex(&out, value_bytes(column->kind, &value));
        buffer_add_char(&out, '\'');
    }
    *literal = buffer_finish(&out, arena);
    return added;
}

/* A default reaches the rows that are there without a rewrite, but not every type may have one. */
bool my_sink_add_column(SqlSink *sink, const SqlTable *table, const Column *column, Error *err) {
    Arena *arena = &sink->scratch;
    size_t index = (size_t)(column - table->table->columns);
    const ColumnType *type = &my_sink_table(table)->types[index];
    const char *name = sql_name(arena, column->name), *fill = NULL;
    const char *add = arena_printf(arena, "ADD %s", definition(arena, column->name, type, false));
    if (column->fill == NULL)
        return alter(sink, table, add, err);
    if (!fill_literal(arena, table, index, &fill, err))
        return false;
    if (type->family <= FAMILY_CHARS)
        return alter(sink, table, arena_printf(arena, "%s DEFAULT %s", add, fill), err) &&
               alter(sink, table, arena_printf(arena, "ALTER %s SET DEFAULT NULL", name), err);
    Rows columns;
    if (!my_sink_list_columns(sink, table, &columns, err) || !alter(sink, table, add, err))
        return false;
    Buffer unstamped = {0};
    for (size_t row = 0; row < columns.count; row++) {
        const char *other = sql_name(arena, rows_text(&columns, row, LISTED_NAME));
        if (rows_bool(&columns, row, LISTED_STAMPED))
            buffer_printf(&unstamped, ", %s = %s", other, other);
    }
    return sql_change(sink,
                      arena_printf(arena, "UPDATE %s SET %s = %s%s", table->mirror.sql_name, name,
                                   fill, buffer_finish(&unstamped, arena)),
                      err);
}

static bool is_in_primary_key(const Rows *uniques, const char *column) {
    for (size_t row = 0; row < uniques->count; row++)
        if (text_equal(rows_text(uniques, row, 0), "PRIMARY") &&
            (column == NULL || strcasecmp(rows_text(uniques, row, 1), column) == 0))
            return true;
    return false;
}

static bool was_dropped(const Reshape *reshape, const char *name) {
    for (size_t i = 0; i < reshape->dropped_count; i++)
        if (strcasecmp(reshape->dropped[i], name) == 0)
            return true;
    return false;
}

/* A table that is still live has kept its values in the source, so they convert here too. A column
 * of the primary key keeps its NOT NULL until the key goes. */
static bool add_modifications(SqlSink *sink, const SqlTable *table, bool rebuilds, Buffer *actions,
                              Error *err) {
    Arena *arena = &sink->scratch;
    const Target *target = table->target;
    bool rekeys = rebuilds && table->needs_key, retypes_any = false, has_row_index;
    Rows columns, uniques;
    if (!my_sink_list_columns(sink, table, &columns, err) ||
        !my_sink_list_uniques(sink, table, &uniques, err) ||
        !find_row_index(sink->db, arena, &table->mirror, &has_row_index, err))
        return false;
    for (size_t row = 0; row < columns.count; row++) {
        const char *name = rows_text(&columns, row, LISTED_NAME);
        int i = my_sink_find_column(table, name);
        bool is_required = rows_bool(&columns, row, LISTED_NOT_NULL);
        bool retypes = i >= 0 && table->needs_type[i] &&
                       (rebuilds || (target->state->phase == PHASE_LIVE &&
                                     target->reshape->retyped[i] && !target->needs_copy));
        bool frees = is_required && (is_in_primary_key(&uniques, name)
                                         ? rekeys && (i < 0 || !table->table->columns[i].is_key)
                                         : i < 0 && was_dropped(target->reshape, name));
        ColumnType type = retypes ? my_sink_table(table)->types[i]
                                  : my_sink_parse_type(arena, rows_text(&columns, row, LISTED_TYPE),
                                                       rows_text(&columns, row, LISTED_COLLATION));
        if (retypes || frees)
            buffer_item(actions, ", ", "MODIFY %s",
                        definition(arena, i >= 0 ? table->table->columns[i].name : name, &type,
                                   (is_required && !frees) ||
                                       (rekeys && i >= 0 && table->table->columns[i].is_key)));
        if (retypes)
            table->mirror.computed[i] = false;
        retypes_any |= retypes;
    }
    bool reindexes = has_row_index && (rekeys || retypes_any);
    const char *index = index_sql(arena, table);
    if (rekeys && is_in_primary_key(&uniques, NULL))
        buffer_item(actions, ", ", "DROP PRIMARY KEY");
    if (reindexes)
        buffer_item(actions, ", ", "DROP INDEX " MY_SINK_ROW_INDEX);
    if (index != NULL && (rekeys || (reindexes && table->table->key_count == 0)))
        buffer_item(actions, ", ", "ADD %s", index);
    return true;
}

bool my_sink_adapt_columns(SqlSink *sink, SqlTable *table, Error *err) {
    Buffer actions = {0};
    bool adapted = add_modifications(sink, table, false, &actions, err) &&
                   (actions.size_bytes == 0 || alter(sink, table, buffer_text(&actions), err));
    buffer_free(&actions);
    return adapted;
}

bool my_sink_rebuilding_sql(SqlSink *sink, const SqlTable *table, const char **actions,
                            Error *err) {
    Buffer list = {0};
    bool listed = add_modifications(sink, table, true, &list, err);
    *actions = buffer_finish(&list, &sink->scratch);
    return listed;
}
