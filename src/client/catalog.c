#include "client/catalog.h"

#include <strings.h>

#include "base/text.h"
#include "client/pg_types.h"
#include "client/pg_value.h"

enum { MAX_PG_NAME_BYTES = 63, MAX_SQLITE_NAME_BYTES = 1024 };

static const char *scan_name(Arena *arena, Scanner *in, bool ends_at_dot) {
    Buffer name = {0};
    bool is_quoted = scan_if(in, '"');
    while (scanner_left(in) > 0 && (is_quoted || !ends_at_dot || *in->at != '.')) {
        if (is_quoted && scan_if(in, '"') && (scanner_left(in) == 0 || *in->at != '"'))
            return buffer_finish(&name, arena);
        buffer_add_char(&name, (char)scan_u8(in));
    }
    in->failed |= is_quoted;
    return buffer_finish(&name, arena);
}

static bool split_name(Arena *arena, DbKind kind, const char *text, const char **schema,
                       const char **name) {
    Scanner in = scanner_of(slice_of(text));
    *schema = NULL;
    *name = scan_name(arena, &in, kind == DB_POSTGRES);
    if (kind == DB_POSTGRES && scan_if(&in, '.')) {
        *schema = *name;
        *name = scan_name(arena, &in, true);
    }
    return scanner_done(&in) && (*name)[0] != '\0' && (*schema == NULL || (*schema)[0] != '\0');
}

const char *catalog_sql_name(Arena *arena, DbKind kind, const char *name) {
    const char *schema;
    split_name(arena, kind, name, &schema, &name);
    return sql_qualified(arena, schema, name);
}

const char *catalog_bare_name(Arena *arena, DbKind kind, const char *name) {
    const char *schema;
    split_name(arena, kind, name, &schema, &name);
    return name;
}

bool catalog_check_name(DbKind kind, const char *text, Error *err) {
    Arena arena = {0};
    const char *schema, *name;
    size_t most = kind == DB_POSTGRES ? MAX_PG_NAME_BYTES : MAX_SQLITE_NAME_BYTES;
    bool is_valid = split_name(&arena, kind, text, &schema, &name) && strlen(name) <= most &&
                    (schema == NULL || strlen(schema) <= most);
    arena_free(&arena);
    if (is_valid)
        return true;
    error_set(err, ERR_CONFIG, "\"%.200s\" is no name of a table", text);
    return error_hint(err, "Write name or schema.name, each of 1 to %zu bytes.", most);
}

int catalog_find_column(DbKind kind, const Table *table, const char *name) {
    for (size_t i = 0; kind == DB_SQLITE && i < table->column_count; i++)
        if (strcasecmp(table->columns[i].name, name) == 0)
            return (int)i;
    return table_find_column(table, name);
}

bool catalog_key_is(const UniqueKey *unique, const size_t *columns, size_t count) {
    size_t shared = 0;
    for (size_t i = 0; i < unique->count; i++)
        for (size_t j = 0; j < count; j++)
            shared += unique->columns[i] == columns[j];
    return shared == count && unique->count == count;
}

/* rows has an index's name, whether it is primary, whether deferrable, a column and its collation.
 * An index with a column that the table lacks is left out. */
static void read_uniques(Arena *arena, DbKind kind, const Rows *rows, TableFacts *facts) {
    for (size_t row = 0; row < rows->count;) {
        UniqueKey unique = {ARENA_NEW(arena, size_t, rows->count),
                            ARENA_NEW(arena, const char *, rows->count), 0, rows_bool(rows, row, 1),
                            rows_bool(rows, row, 2)};
        bool is_plain = true;
        for (const char *index = rows_text(rows, row, 0);
             row < rows->count && text_equal(rows_text(rows, row, 0), index); row++) {
            int column = catalog_find_column(kind, &facts->table, rows_text(rows, row, 3));
            is_plain &= column >= 0;
            unique.collations[unique.count] = rows_text(rows, row, 4);
            unique.columns[unique.count++] = (size_t)column;
        }
        if (is_plain)
            ARENA_PUSH(arena, facts->uniques, facts->unique_count, unique);
    }
}

static const char PG_TABLE_SQL[] =
    "SELECT c.oid, coalesce(n.nspname, current_schema(), 'public'), relkind, relnatts,"
    " EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND conrelid = c.oid) OR relhastriggers"
    "  AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgconstrrelid <> 0),"
    " (SELECT count(*) FROM pg_index WHERE indrelid = c.oid AND (indisunique OR indisexclusion))"
    " FROM (SELECT to_regclass($1)) wanted(oid) LEFT JOIN pg_class c ON c.oid = wanted.oid"
    " LEFT JOIN pg_namespace n ON n.oid = relnamespace";

static const char PG_COLUMNS_SQL[] =
    "SELECT attnum, attname, format_type(atttypid, atttypmod), base.type, base.modifier,"
    " base.typtype = 'e', attgenerated, attnotnull,"
    " format_type(base.type, -1) FROM pg_attribute a, " PG_BASE_TYPE
    " WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

static const char PG_UNIQUES_SQL[] =
    "SELECT indexrelid, indisprimary, NOT indimmediate, attname FROM pg_index,"
    " unnest((indkey::int2[])[0:indnkeyatts - 1]) WITH ORDINALITY part(number, place),"
    " LATERAL (SELECT (SELECT attname FROM pg_attribute"
    "  WHERE attrelid = indrelid AND attnum = number)) named(attname)"
    " WHERE indrelid = $1 AND indisunique AND indisvalid AND indpred IS NULL"
    " ORDER BY indisprimary DESC, indexrelid, place";

static void read_pg_columns(Arena *arena, const Rows *rows, TableFacts *facts) {
    facts->columns = ARENA_NEW(arena, ColumnFacts, rows->count);
    for (size_t i = 0; i < rows->count; i++) {
        Column column = {.number = (int)rows_int(rows, i, 0),
                         .name = rows_text(rows, i, 1),
                         .sql_type = rows_text(rows, i, 2),
                         .comparable = ""};
        pg_type_column(&column, (uint32_t)rows_int(rows, i, 3), rows_int(rows, i, 4),
                       rows_bool(rows, i, 5));
        ARENA_PUSH(arena, facts->layout, facts->layout_count, column.number);
        /* A virtual column has no value in the row that a trigger sees. */
        if (rows_text(rows, i, 6)[0] == 'v')
            continue;
        facts->columns[facts->table.column_count] = (ColumnFacts){
            rows_bool(rows, i, 7), rows_text(rows, i, 6)[0] != '\0', rows_text(rows, i, 8)};
        table_add_column(arena, &facts->table, column);
    }
}

static bool describe_postgres(Db *db, Arena *arena, TableFacts *facts, Error *err) {
    Table *table = &facts->table;
    Rows found, columns, uniques;
    if (!db_query(db, arena, PG_TABLE_SQL,
                  PARAMS(param_text(sql_qualified(arena, table->schema, table->name))), &found,
                  err))
        return false;
    table->schema = table->schema ? table->schema : rows_text(&found, 0, 1);
    table->id = rows_text(&found, 0, 0);
    facts->exists = !rows_is_null(&found, 0, 0);
    facts->is_partitioned = rows_text(&found, 0, 2)[0] == 'p';
    facts->is_table = facts->is_partitioned || rows_text(&found, 0, 2)[0] == 'r';
    facts->has_references = rows_bool(&found, 0, 4);
    facts->constraint_count = (size_t)rows_int(&found, 0, 5);
    if (!facts->exists)
        return true;
    Params oid = PARAMS(param_text(table->id));
    if (!db_query(db, arena, PG_COLUMNS_SQL, oid, &columns, err) ||
        !db_query(db, arena, PG_UNIQUES_SQL, oid, &uniques, err))
        return false;
    read_pg_columns(arena, &columns, facts);
    ARENA_PUSH(arena, facts->layout, facts->layout_count, (int)rows_int(&found, 0, 3));
    read_uniques(arena, DB_POSTGRES, &uniques, facts);
    return true;
}

/* In the order of SQLite's own rules for affinity. */
Column catalog_sqlite_column(const char *name, const char *declared) {
    static const struct {
        const char *word;
        TypeKind kind;
        const char *loose_type;
    } types[] = {
        {"INT", TYPE_INT64},
        {"CHAR", TYPE_TEXT},
        {"CLOB", TYPE_TEXT},
        {"TEXT", TYPE_TEXT},
        {"BLOB", TYPE_BYTES},
        {"REAL", TYPE_FLOAT64},
        {"FLOA", TYPE_FLOAT64},
        {"DOUB", TYPE_FLOAT64},
        {"BOOL", TYPE_BOOL},
        {"JSON", TYPE_JSON},
        {"NUM", TYPE_JSON, "numeric"},
        {"DEC", TYPE_JSON, "numeric"},
        {"TIMESTAMP", TYPE_JSON, "timestamptz"},
        {"DATETIME", TYPE_JSON, "timestamptz"},
        {"DATE", TYPE_JSON, "date"},
        {"", TYPE_JSON, "text"},
    };
    size_t i = 0;
    while (strcasestr(declared, types[i].word) == NULL)
        i++;
    /* A STRICT table's ANY converts nothing, which elsewhere is said by no type at all. */
    return (Column){.name = name,
                    .kind = types[i].kind,
                    .sql_type = types[i].loose_type,
                    .comparable = "",
                    .declared = strcasecmp(declared, "ANY") == 0 ? "" : declared,
                    .is_loose = types[i].loose_type != NULL};
}

/* An INTEGER PRIMARY KEY has no index. */
static const char SQLITE_UNIQUES_SQL[] =
    "SELECT i.name, i.origin = 'pk' AS is_primary, 0, k.name, k.coll, k.seqno"
    " FROM pragma_index_list($1) i, pragma_index_xinfo(i.name) k"
    " WHERE i.\"unique\" AND NOT i.partial AND k.key"
    " UNION ALL SELECT '', 1, 0, name, 'BINARY', 0 FROM pragma_table_info($1)"
    " WHERE pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list($1) WHERE origin = 'pk')"
    " ORDER BY 2 DESC, 1, 6";

static bool describe_sqlite(Db *db, Arena *arena, TableFacts *facts, Error *err) {
    Params name = PARAMS(param_text(facts->table.name));
    Rows found, columns, uniques;
    const char *schema;
    if (!sqlite_schema_of(&db->sqlite, arena, facts->table.name, &schema, err) ||
        !db_query(db, arena,
                  arena_printf(arena,
                               "SELECT name, type = 'table' AND rootpage > 0, NOT EXISTS (SELECT 1"
                               " FROM pragma_index_info($1)) FROM %s"
                               " WHERE name = $1 COLLATE NOCASE AND type IN ('table', 'view')",
                               schema),
                  name, &found, err))
        return false;
    facts->exists = found.count > 0;
    facts->is_table = rows_bool(&found, 0, 1);
    facts->has_row_id = rows_bool(&found, 0, 2);
    if (!facts->is_table)
        return true;
    facts->table.name = rows_text(&found, 0, 0);
    if (!db_query(db, arena,
                  "SELECT name, type, \"notnull\", hidden > 1 FROM pragma_table_xinfo($1)", name,
                  &columns, err) ||
        !db_query(db, arena, SQLITE_UNIQUES_SQL, name, &uniques, err))
        return false;
    facts->columns = ARENA_NEW(arena, ColumnFacts, columns.count);
    for (size_t i = 0; i < columns.count; i++) {
        facts->columns[i] = (ColumnFacts){rows_bool(&columns, i, 2), rows_bool(&columns, i, 3)};
        table_add_column(
            arena, &facts->table,
            catalog_sqlite_column(rows_text(&columns, i, 0), rows_text(&columns, i, 1)));
    }
    read_uniques(arena, DB_SQLITE, &uniques, facts);
    return true;
}

bool catalog_describe(Db *db, Arena *arena, const char *name, TableFacts *facts, Error *err) {
    *facts = (TableFacts){.table = {.id = "", .label = arena_strdup(arena, name)}};
    Table *table = &facts->table;
    split_name(arena, db->kind, name, &table->schema, &table->name);
    if (!catalog_check_name(db->kind, name, err) ||
        !(db->kind == DB_POSTGRES ? describe_postgres : describe_sqlite)(db, arena, facts, err))
        return false;
    facts->sql_name = sql_qualified(arena, table->schema, table->name);
    facts->from = db->kind == DB_SQLITE || facts->is_partitioned
                      ? facts->sql_name
                      : arena_printf(arena, "ONLY %s", facts->sql_name);
    return !facts->exists || facts->is_table ||
           error_set(err, ERR_CONFIG, "%s is not an ordinary table", name);
}

bool catalog_stamp(Db *db, Arena *arena, const char *name, const char **stamp, Error *err) {
    Rows rows;
    bool is_pg = db->kind == DB_POSTGRES;
    const char *table = (is_pg ? catalog_sql_name : catalog_bare_name)(arena, db->kind, name),
               *schema = NULL;
    if ((!is_pg && !sqlite_schema_of(&db->sqlite, arena, table, &schema, err)) ||
        !db_query(db, arena,
                  is_pg ? "SELECT " CATALOG_PG_STAMP " FROM pg_class c WHERE oid = to_regclass($1)"
                        : arena_printf(arena,
                                       "SELECT group_concat(sql) FROM %s"
                                       " WHERE tbl_name = $1 COLLATE NOCASE AND type <> 'trigger'",
                                       schema),
                  PARAMS(param_text(table)), &rows, err))
        return false;
    *stamp = rows_text(&rows, 0, 0);
    return true;
}
