/* Whether a SQLite file's tables fit, and creating and altering them. */
#include <strings.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "sink/sql/sqlite.h"

/* SQLite converts what it stores by the column's affinity, which can lose digits and zeros. */
static bool keeps_values(const char *declared, TypeKind kind) {
    bool integer = strcasestr(declared, "INT") != NULL;
    bool text = !integer && (strcasestr(declared, "CHAR") || strcasestr(declared, "CLOB") ||
                             strcasestr(declared, "TEXT"));
    bool none = !integer && !text && (declared[0] == '\0' || strcasestr(declared, "BLOB"));
    bool real = !integer && !text && !none &&
                (strcasestr(declared, "REAL") || strcasestr(declared, "FLOA") ||
                 strcasestr(declared, "DOUB"));
    if (kind <= TYPE_FLOAT64)
        return !text && (kind > TYPE_INT64 || !real);
    bool may_look_like_a_number = kind == TYPE_DECIMAL || kind >= TYPE_TEXT;
    return text || none || !may_look_like_a_number;
}

enum { INFO_NAME, INFO_TYPE, INFO_IN_KEY, INFO_REQUIRED, INFO_GENERATED, INFO_FOLDED };

/* The column's index, or the count of columns. */
static size_t find_column(const Table *table, const char *name) {
    size_t i = 0;
    while (i < table->column_count && strcasecmp(table->columns[i].name, name) != 0)
        i++;
    return i;
}

static void check_columns(SqlTable *sql_table, const Rows *columns, Findings *findings) {
    const Table *table = sql_table->table;
    const char *name = sql_table->target->name;
    size_t problems = findings->count, found = 0;
    bool key_fits = true;
    for (size_t row = 0; row < columns->count; row++) {
        const char *column = rows_text(columns, row, INFO_NAME);
        size_t i = find_column(table, column);
        bool is_key = i < table->column_count && table->columns[i].is_key;
        key_fits &=
            rows_bool(columns, row, INFO_IN_KEY) == is_key && !rows_bool(columns, row, INFO_FOLDED);
        if (i == table->column_count) {
            if (rows_bool(columns, row, INFO_REQUIRED))
                findings_add(findings, FINDING_PROBLEM,
                             "%s needs a value for \"%s\", which the source lacks", name, column);
            continue;
        }
        found++;
        sql_table->mirror.computed[i] = rows_bool(columns, row, INFO_GENERATED);
        const char *declared = rows_text(columns, row, INFO_TYPE);
        const Reshape *reshape = sql_table->target->reshape;
        bool is_outdated = reshape != NULL && reshape->retyped[i] &&
                           sql_table->target->state->phase != PHASE_LIVE &&
                           !text_equal(declared, sqlite_declared_type(table->columns[i].kind));
        if (is_outdated || !keeps_values(declared, table->columns[i].kind))
            findings_add(findings, FINDING_PROBLEM, "the column \"%s\" of %s is %s, and must be %s",
                         column, name, declared, sqlite_declared_type(table->columns[i].kind));
    }
    for (size_t i = 0; i < table->column_count && found < table->column_count; i++) {
        size_t row = 0;
        while (row < columns->count &&
               strcasecmp(table->columns[i].name, rows_text(columns, row, INFO_NAME)) != 0)
            row++;
        if (row == columns->count)
            findings_add(findings, FINDING_PROBLEM, "%s lacks the column \"%s\"", name,
                         table->columns[i].name);
    }
    if (!key_fits)
        findings_add(findings, FINDING_PROBLEM,
                     "the primary key of %s is not that of the source, compared bytewise", name);
    /* What altering leaves unfit, a rebuild mends. */
    if (sql_table->target->reshape != NULL) {
        sql_table->target->needs_rebuild = findings->count > problems;
        findings->count = problems;
    }
    for (size_t i = problems; i < findings->count; i++)
        findings->items[i].hint = "Alter or drop that table, or choose other names with --prefix.";
}

static bool inspect_table(SqlSink *sink, SqlTable *table, Findings *findings, Error *err) {
    Arena *arena = &sink->scratch;
    Target *target = table->target;
    Rows columns, staged;
    target->has_rows = false;
    if (!db_query(
            sink->db, arena,
            "SELECT name, type, pk > 0, \"notnull\" AND dflt_value IS NULL AND hidden = 0,"
            " hidden > 1, name IN (SELECT k.name FROM pragma_index_list($1) i, "
            "pragma_index_xinfo(i.name) k"
            "  WHERE i.origin = 'pk' AND k.key AND k.coll <> 'BINARY') FROM pragma_table_xinfo($1)",
            PARAMS(param_text(table->mirror.name)), &columns, err) ||
        !db_query(sink->db, arena, "SELECT 1 FROM pragma_table_info($1)",
                  PARAMS(param_text(table->staging.name)), &staged, err) ||
        (columns.count > 0 && !sql_has_rows(sink, table->mirror.from, &target->has_rows, err)))
        return false;
    target->exists = columns.count > 0;
    target->copy_survives = staged.count > 0;
    if (target->exists)
        check_columns(table, &columns, findings);
    return true;
}

bool sqlite_sink_open_file(SqlSink *sink, Error *err) {
    return db_is_open(sink->db) ||
           db_open(sink->db, DB_SQLITE, sink->node->address.secret, sink->owner->stop, err);
}

bool sqlite_sink_inspect(SqlSink *sink, Findings *findings, Error *err) {
    const char *path = sink->node->address.secret;
    bool exists = access(path, F_OK) == 0;
    const char *folder = path_folder(&sink->scratch, path);
    if (access(folder, W_OK | X_OK) != 0 || (exists && access(path, W_OK) != 0)) {
        findings_add(findings, FINDING_PROBLEM, "cannot write to %s", path);
        findings_hint(findings, "Check that the folder %s exists, and that you can write to it.",
                      folder);
    }
    for (size_t i = 0; i < sink->table_count; i++) {
        SqlTable *table = &sink->tables[i];
        if (strncasecmp(table->mirror.name, "sqlite_", strlen("sqlite_")) == 0) {
            findings_add(findings, FINDING_PROBLEM, "SQLite keeps the name %s for itself",
                         table->target->name);
            findings_hint(findings, "Add a --prefix, or leave the table out with --exclude.");
        } else if (exists && (!sqlite_sink_open_file(sink, err) ||
                              !inspect_table(sink, table, findings, err))) {
            return false;
        }
    }
    return true;
}

static const char *type_of(const Column *column) {
    return column->declared ? column->declared : sqlite_declared_type(column->kind);
}

static void add_definitions(Arena *arena, Buffer *out, const SqlTable *sql_table,
                            const char *further_columns) {
    const Table *table = sql_table->table;
    for (size_t i = 0; i < table->column_count; i++)
        buffer_item(out, ", ", "%s %s", sql_name(arena, table->columns[i].name),
                    type_of(&table->columns[i]));
    buffer_add_text(out, further_columns);
    if (table->key_count > 0)
        buffer_printf(out, ", PRIMARY KEY (%s)", sql_key_names(arena, table));
}

static bool create_with(SqlSink *sink, const SqlTable *table, const SqlRelation *relation,
                        const char *further_columns, Error *err) {
    Arena *arena = &sink->scratch;
    Buffer columns = {0};
    add_definitions(arena, &columns, table, further_columns);
    return sql_change(sink,
                      arena_printf(arena, "CREATE TABLE %s (%s)", relation->sql_name,
                                   buffer_finish(&columns, arena)),
                      err);
}

bool sqlite_sink_create(SqlSink *sink, const SqlTable *table, const SqlRelation *relation,
                        Error *err) {
    return create_with(sink, table, relation, "", err);
}

bool sqlite_sink_list_columns(SqlSink *sink, const SqlTable *table, Rows *columns, Error *err) {
    *columns = (Rows){0};
    return !db_is_open(sink->db) ||
           db_query(sink->db, &sink->scratch, "SELECT name, type FROM pragma_table_xinfo($1)",
                    PARAMS(param_text(table->mirror.name)), columns, err);
}

static bool rename_table(SqlSink *sink, const SqlRelation *from, const SqlRelation *to,
                         Error *err) {
    return sql_change(
        sink,
        arena_printf(&sink->scratch, "ALTER TABLE %s RENAME TO %s", from->sql_name, to->sql_name),
        err);
}

/* Here users' views are to follow the table. */
bool sqlite_sink_move(SqlSink *sink, const SqlTable *former, const SqlTable *table, Error *err) {
    return db_exec(sink->db, "PRAGMA legacy_alter_table = OFF", NO_PARAMS, err) &&
           rename_table(sink, &former->mirror, &table->mirror, err) &&
           db_exec(sink->db, "PRAGMA legacy_alter_table = ON", NO_PARAMS, err);
}

bool sqlite_sink_rename(SqlSink *sink, const SqlTable *table, Error *err) {
    return rename_table(sink, &table->staging, &table->mirror, err);
}

/* The value is bound, since SQLite does not read every number's text exactly. */
bool sqlite_sink_add_column(SqlSink *sink, const SqlTable *table, const Column *column,
                            Error *err) {
    Arena *arena = &sink->scratch;
    const char *name = sql_name(arena, column->name);
    if (!sql_change(sink,
                    arena_printf(arena, "ALTER TABLE %s ADD %s %s", table->mirror.sql_name, name,
                                 type_of(column)),
                    err))
        return false;
    const char *sql = arena_printf(arena, "UPDATE %s SET %s = ?1", table->mirror.sql_name, name);
    Value value;
    if (column->fill == NULL || owner_rehearses(sink->owner, sql))
        return true;
    if (!value_parse(arena, column->kind, slice_of(column->fill), &value))
        return error_set(err, ERR_DATA, "the default of \"%s\" is no %s", column->name,
                         column->sql_type);
    Sqlite *sqlite = &sink->db->sqlite;
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(sqlite->db, sql, -1, &statement, NULL) != SQLITE_OK)
        return sqlite_fail(sqlite, err);
    sqlite_bind_cell(statement, 1, column, (Image){&(Vector){&(uint8_t){CELL_PRESENT}, &value}, 0},
                     0, &sink->buffer);
    bool filled = sqlite3_step(statement) == SQLITE_DONE || sqlite_fail(sqlite, err);
    sqlite3_finalize(statement);
    return filled;
}

static bool check_unconstrained(SqlSink *sink, const SqlTable *table, Error *err) {
    Rows found;
    if (!db_query(
            sink->db, &sink->scratch,
            "SELECT 1 FROM pragma_index_list($1) WHERE origin = 'u'"
            " UNION ALL SELECT 1 FROM pragma_foreign_key_list($1) UNION ALL SELECT 1 FROM "
            "sqlite_schema"
            " WHERE name = $1 COLLATE NOCASE AND (sql LIKE '% CHECK (%' OR sql LIKE '% CHECK(%')",
            PARAMS(param_text(table->mirror.name)), &found, err))
        return false;
    if (found.count == 0)
        return true;
    error_set(err, ERR_CONFIG,
              "SQLite can do that only by making the table anew, which would lose its constraints");
    return error_hint(err, "Make it anew yourself, to fit the source, or drop it.");
}

/* SQLite cannot alter a column or a key, so the table is made anew, with its indexes and triggers.
 */
bool sqlite_sink_rebuild(SqlSink *sink, SqlTable *table, Error *err) {
    Arena *arena = &sink->scratch;
    Rows columns, attached;
    if (!check_unconstrained(sink, table, err) ||
        !sqlite_sink_list_columns(sink, table, &columns, err) ||
        !db_query(sink->db, arena,
                  "SELECT sql FROM sqlite_schema WHERE tbl_name = $1 COLLATE NOCASE AND type <> "
                  "'table' AND sql IS NOT NULL",
                  PARAMS(param_text(table->mirror.name)), &attached, err))
        return false;
    Buffer unfed = {0};
    for (size_t row = 0; row < columns.count; row++)
        if (find_column(table->table, rows_text(&columns, row, 0)) == table->table->column_count)
            buffer_printf(&unfed, ", %s %s", sql_name(arena, rows_text(&columns, row, 0)),
                          rows_text(&columns, row, 1));
    const char *further_columns = buffer_finish(&unfed, arena);
    memset(table->mirror.computed, false, table->table->column_count);
    bool going =
        sql_change(sink, arena_printf(arena, "DROP TABLE %s", table->mirror.sql_name), err) &&
        create_with(sink, table, &table->mirror, further_columns, err);
    for (size_t row = 0; going && row < attached.count; row++)
        going = sql_change(sink, rows_text(&attached, row, 0), err);
    const char *index = sqlite_sink_index_sql(arena, table, &table->mirror);
    return going && (index == NULL || attached.count > 0 || sql_change(sink, index, err));
}

/* Without an index, each update and delete of a keyless table would read all of it. */
const char *sqlite_sink_index_sql(Arena *arena, const SqlTable *table,
                                  const SqlRelation *relation) {
    enum { MAX_INDEXED_COLUMNS = 8 };
    if (table->table->key_count > 0)
        return NULL;
    ColumnList columns = sql_columns(arena, table, relation, COLUMNS_IDENTITY);
    if (columns.count > MAX_INDEXED_COLUMNS)
        columns.count = MAX_INDEXED_COLUMNS;
    return arena_printf(arena, "CREATE INDEX IF NOT EXISTS \"%s_%u%s\" ON %s (%s)",
                        table->staging.name, table->target->state->generation,
                        relation == &table->mirror ? "_rebuilt" : "", relation->sql_name,
                        sql_each(arena, table->table, columns, "@", ", "));
}
