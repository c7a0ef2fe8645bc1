/* The SQLite dialect. */
#include <strings.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "sink/sql/sql_sink.h"

static const char *declared_type(TypeKind kind) {
    return kind <= TYPE_INT64     ? "INTEGER"
           : kind <= TYPE_FLOAT64 ? "REAL"
           : kind == TYPE_BYTES   ? "BLOB"
                                  : "TEXT";
}

static void place(SqlSink *sink, SqlTable *sql_table, const char *prefix) {
    const Table *table = sql_table->table;
    sql_table->mirror.name =
        table->in_default_schema
            ? arena_printf(&sink->arena, "%s%s", prefix, table->name)
            : arena_printf(&sink->arena, "%s%s_%s", prefix, table->schema, table->name);
}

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

enum { INFO_NAME, INFO_TYPE, INFO_IN_KEY, INFO_REQUIRED, INFO_GENERATED };

static void check_columns(SqlTable *sql_table, const Rows *columns, Findings *findings) {
    const Table *table = sql_table->table;
    const char *name = sql_table->target->name;
    size_t problems = findings->count, found = 0;
    bool key_fits = true;
    for (size_t row = 0; row < columns->count; row++) {
        const char *column = rows_text(columns, row, INFO_NAME);
        size_t i = 0;
        while (i < table->column_count && strcasecmp(table->columns[i].name, column) != 0)
            i++;
        bool is_key = i < table->column_count && table->columns[i].is_key;
        key_fits &= rows_bool(columns, row, INFO_IN_KEY) == is_key;
        if (i == table->column_count) {
            if (rows_bool(columns, row, INFO_REQUIRED))
                findings_add(findings, FINDING_PROBLEM,
                             "%s needs a value for \"%s\", which the source lacks", name, column);
            continue;
        }
        found++;
        sql_table->mirror.computed[i] = rows_bool(columns, row, INFO_GENERATED);
        if (!keeps_values(rows_text(columns, row, INFO_TYPE), table->columns[i].kind))
            findings_add(findings, FINDING_PROBLEM, "the column \"%s\" of %s is %s, and must be %s",
                         column, name, rows_text(columns, row, INFO_TYPE),
                         declared_type(table->columns[i].kind));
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
        findings_add(findings, FINDING_PROBLEM, "the primary key of %s is not that of the source",
                     name);
    for (size_t i = problems; i < findings->count; i++)
        findings->items[i].hint = "Alter or drop that table, or choose other names with --prefix.";
}

static bool inspect_table(SqlSink *sink, SqlTable *table, Findings *findings, Error *err) {
    Arena *arena = &sink->scratch;
    Target *target = table->target;
    Rows columns, staged, rows = {0};
    if (!db_query(&sink->db, arena,
                  "SELECT name, type, pk > 0, \"notnull\" AND dflt_value IS NULL AND hidden = 0,"
                  " hidden > 1 FROM pragma_table_xinfo($1)",
                  PARAMS(param_text(table->mirror.name)), &columns, err) ||
        !db_query(&sink->db, arena, "SELECT 1 FROM pragma_table_info($1)",
                  PARAMS(param_text(table->staging.name)), &staged, err) ||
        (columns.count > 0 &&
         !db_query(&sink->db, arena, arena_printf(arena, "SELECT 1 FROM %s LIMIT 1", target->name),
                   NO_PARAMS, &rows, err)))
        return false;
    target->exists = columns.count > 0;
    target->has_rows = rows.count > 0;
    target->copy_survives = staged.count > 0;
    if (target->exists)
        check_columns(table, &columns, findings);
    return true;
}

static bool open_file(SqlSink *sink, Error *err) {
    return db_is_open(&sink->db) ||
           db_open(&sink->db, DB_SQLITE, sink->node->address.secret, sink->owner->stop, err);
}

static bool inspect(SqlSink *sink, Findings *findings, Error *err) {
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
        } else if (exists &&
                   (!open_file(sink, err) || !inspect_table(sink, table, findings, err))) {
            return false;
        }
    }
    return true;
}

static bool open_books(SqlSink *sink, bool create, bool *found, Error *err) {
    *found = false;
    if (!create && access(sink->node->address.secret, F_OK) != 0)
        return true;
    Rows rows;
    if (!open_file(sink, err) || (create && !sqlite_use_wal(&sink->db.sqlite, err)) ||
        !db_query(&sink->db, &sink->arena, "SELECT 1 FROM pragma_table_info('_zb_tables')",
                  NO_PARAMS, &rows, err))
        return false;
    *found = rows.count > 0;
    return true;
}

/* SQLite has one writer, and each of our transactions checks the token. Types need no set-up. */
static bool nothing_to_do(SqlSink *sink, Error *err) {
    (void)sink, (void)err;
    return true;
}

static bool enlist(SqlSink *sink, Db *db, Error *err) {
    (void)sink;
    /* Renaming must neither rewrite users' views nor fail on a view of a table that is missing. */
    return db_exec(db, "PRAGMA legacy_alter_table = ON; PRAGMA cache_size = -8192", NO_PARAMS, err);
}

static bool create_staging(SqlSink *sink, SqlTable *sql_table, Error *err) {
    Arena *arena = &sink->scratch;
    const Table *table = sql_table->table;
    Buffer columns = {0};
    for (size_t i = 0; i < table->column_count; i++)
        buffer_item(&columns, ", ", "%s %s", sql_name(arena, table->columns[i].name),
                    declared_type(table->columns[i].kind));
    if (table->key_count > 0)
        buffer_printf(
            &columns, ", PRIMARY KEY (%s)",
            sql_each(arena, table, sql_columns(arena, sql_table, NULL, COLUMNS_KEY), "@", ", "));
    return db_exec(&sink->db,
                   arena_printf(arena, "CREATE TABLE %s (%s)", sql_table->staging.sql_name,
                                buffer_finish(&columns, arena)),
                   NO_PARAMS, err);
}

static const char *row_id_name(const Table *table) {
    static const char *const names[] = {"rowid", "_rowid_", "oid"};
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        bool taken = false;
        for (size_t i = 0; i < table->column_count; i++)
            taken |= strcasecmp(table->columns[i].name, names[n]) == 0;
        if (!taken)
            return names[n];
    }
    return NULL;
}

/* Column i's value is parameter i + 1. An update also has the old value as column_count + i + 1,
 * and whether the column is unsent as 2 * column_count + i + 1. */
static const char *update_sql(Arena *arena, const SqlTable *sql_table,
                              const SqlRelation *relation) {
    const Table *table = sql_table->table;
    Buffer set = {0}, match = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        const char *name = sql_name(arena, table->columns[i].name);
        if (!relation->computed[i])
            buffer_item(&set, ", ", "%s = iif(?%zu, %s, ?%zu)", name,
                        2 * table->column_count + i + 1, name, i + 1);
        if (table->columns[i].is_key)
            buffer_item(&match, " AND ", "%s = ?%zu", name, table->column_count + i + 1);
    }
    return arena_printf(arena, "UPDATE %s SET %s WHERE %s", relation->sql_name,
                        buffer_finish(&set, arena), buffer_finish(&match, arena));
}

static const char *step_sql(Arena *arena, const SqlSink *sink, const Step *step) {
    const Table *table = step->table->table;
    const char *name = step->relation->sql_name;
    if (step->kind == STEP_UPDATE)
        return update_sql(arena, step->table, step->relation);
    if (step->kind == STEP_INSERT) {
        ColumnList written = sql_columns(arena, step->table, step->relation, COLUMNS_WRITTEN);
        return sql_insert(
            arena, sink, step->table, step->relation,
            arena_printf(arena, "VALUES (%s)", sql_each(arena, table, written, "?#", ", ")));
    }
    ColumnList identity = sql_columns(arena, step->table, step->relation, COLUMNS_IDENTITY);
    /* As one row value: a chain of ANDs over many columns would be too deep for SQLite. */
    const char *match =
        arena_printf(arena, "(%s) IS (%s)", sql_each(arena, table, identity, "@", ", "),
                     sql_each(arena, table, identity, "?#", ", "));
    const char *row_id = row_id_name(table);
    if (table->key_count > 0 || row_id == NULL)
        return arena_printf(arena, "DELETE FROM %s WHERE %s%s", name, match,
                            table->key_count ? "" : " LIMIT 1");
    return arena_printf(arena, "DELETE FROM %s WHERE %s = (SELECT %s FROM %s WHERE %s LIMIT 1)",
                        name, row_id, row_id, name, match);
}

static void bind_cell(sqlite3_stmt *statement, size_t number, TypeKind kind, Image image,
                      size_t column, Buffer *text) {
    const Value *value = image_value(image, column);
    int index = (int)number;
    if (image_state(image, column) != CELL_PRESENT) {
        sqlite3_bind_null(statement, index);
    } else if (kind <= TYPE_INT64) {
        sqlite3_bind_int64(statement, index, value->integer);
    } else if (kind <= TYPE_FLOAT64 && !isnan(value->real)) { /* SQLite makes NaN a NULL */
        sqlite3_bind_double(statement, index,
                            kind == TYPE_FLOAT32 ? value_widen_float(value->real) : value->real);
    } else if (kind == TYPE_BYTES) {
        sqlite3_bind_blob64(statement, index, value->blob->data, value->blob->size_bytes,
                            SQLITE_STATIC);
    } else if (type_is_blob(kind) && kind != TYPE_UUID) {
        sqlite3_bind_text64(statement, index, value->blob->data, value->blob->size_bytes,
                            SQLITE_STATIC, SQLITE_UTF8);
    } else {
        text->size_bytes = 0;
        value_format(text, kind, *value);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own constant */
        sqlite3_bind_text(statement, index, text->data, (int)text->size_bytes, SQLITE_TRANSIENT);
    }
}

static bool run_row(Sqlite *sqlite, sqlite3_stmt *statement, const Step *step, size_t row,
                    Buffer *text, Error *err) {
    const Table *table = step->table->table;
    size_t count = table->column_count, bound = (size_t)sqlite3_bind_parameter_count(statement);
    for (size_t i = 0; i < count && i < bound; i++) {
        TypeKind kind = table->columns[i].kind;
        bind_cell(statement, i + 1, kind, step->images[row], i, text);
        if (step->kind != STEP_UPDATE)
            continue;
        bind_cell(statement, count + i + 1, kind, step->olds[row], i, text);
        if (2 * count + i < bound)
            sqlite3_bind_int(statement, (int)(2 * count + i + 1),
                             image_state(step->images[row], i) == CELL_UNSENT);
    }
    /* A value that is too big fails to bind, and would leave a NULL in its place. */
    if (image_size_bytes(table, step->images[row]) >
        (size_t)sqlite3_limit(sqlite->db, SQLITE_LIMIT_LENGTH, -1))
        return error_set(err, ERR_DATA, "a row is larger than SQLite allows");
    bool done = sqlite3_step(statement) == SQLITE_DONE || sqlite_fail(sqlite, err);
    sqlite3_reset(statement);
    bool must_match = step->kind == STEP_UPDATE || (step->kind == STEP_DELETE && !table->key_count);
    if (done && must_match && sqlite3_changes(sqlite->db) == 0)
        target_count_missing(step->table->target, 1);
    return done;
}

static bool run_step(const SqlSink *sink, Sqlite *sqlite, sqlite3_stmt **statement,
                     const Step *step, Arena *arena, Buffer *text, Error *err) {
    bool done = *statement != NULL ||
                sqlite3_prepare_v2(sqlite->db, step_sql(arena, sink, step), -1, statement, NULL) ==
                    SQLITE_OK ||
                sqlite_fail(sqlite, err);
    for (size_t i = 0; done && i < step->count; i++)
        done = run_row(sqlite, *statement, step, i, text, err);
    return done || error_wrap(err, "writing to %s", step->table->target->name);
}

static bool apply(SqlSink *sink, const Step *step, Error *err) {
    sqlite3_stmt *statement = step->relation->prepared[step->kind];
    bool done =
        run_step(sink, &sink->db.sqlite, &statement, step, &sink->scratch, &sink->buffer, err);
    step->relation->prepared[step->kind] = statement;
    return done;
}

static bool loader_begin(Loader *loader, Error *err) {
    /* Our own stream may hold the file for as long as a source transaction takes to arrive. */
    while (!db_begin(&loader->db, err))
        if (err->code != ERR_TRANSIENT || !atomic_load(&loader->sink->in_transaction))
            return false;
    return sql_check_token(loader->sink, &loader->db, err);
}

/* A transaction for each batch, so that the other tables' changes get their turn. */
static bool load(Loader *loader, SqlTable *table, const Batch *batch, Error *err) {
    Image *images = ARENA_NEW(&loader->arena, Image, batch->row_count);
    for (size_t row = 0; row < batch->row_count; row++)
        images[row] = batch_new_image(batch, row);
    Step step = {STEP_INSERT, table, &table->staging, images, NULL, batch->row_count};
    sqlite3_stmt *statement = NULL;
    bool loaded =
        loader_begin(loader, err) && run_step(loader->sink, &loader->db.sqlite, &statement, &step,
                                              &loader->arena, &loader->buffer, err);
    sqlite3_finalize(statement);
    return loaded && db_commit(&loader->db, err);
}

static bool load_end(Loader *loader, Error *err) {
    (void)loader, (void)err;
    return true;
}

/* Without an index, each update and delete of a keyless table would read all of it. */
static bool seal(Loader *loader, const SqlTable *table, Error *err) {
    enum { MAX_INDEXED_COLUMNS = 8 };
    if (table->table->key_count > 0)
        return true;
    Arena *arena = &loader->arena;
    ColumnList columns = sql_columns(arena, table, &table->staging, COLUMNS_IDENTITY);
    if (columns.count > MAX_INDEXED_COLUMNS)
        columns.count = MAX_INDEXED_COLUMNS;
    const char *sql =
        arena_printf(arena, "CREATE INDEX IF NOT EXISTS \"%s_%u\" ON %s (%s)", table->staging.name,
                     table->target->state->generation, table->staging.sql_name,
                     sql_each(arena, table->table, columns, "@", ", "));
    return loader_begin(loader, err) && db_exec(&loader->db, sql, NO_PARAMS, err) &&
           db_commit(&loader->db, err);
}

/* SQLite enforces foreign keys only for a connection that asks it to. */
static bool run_together(SqlSink *sink, const char **statements, size_t count, Error *err) {
    for (size_t i = 0; i < count; i++)
        if (!db_exec(&sink->db, statements[i], NO_PARAMS, err))
            return false;
    return true;
}

static bool rename_staging(SqlSink *sink, const SqlTable *table, Error *err) {
    return db_exec(&sink->db,
                   arena_printf(&sink->scratch, "ALTER TABLE %s RENAME TO %s",
                                table->staging.sql_name, table->mirror.sql_name),
                   NO_PARAMS, err);
}

static void finalize_statements(SqlSink *sink) {
    for (size_t i = 0; i < sink->table_count; i++) {
        for (StepKind kind = 0; kind < STEP_KINDS; kind++) {
            sqlite3_finalize(sink->tables[i].mirror.prepared[kind]);
            sqlite3_finalize(sink->tables[i].staging.prepared[kind]);
        }
    }
}

static const SqlDialect DIALECT = {
    .kind = DB_SQLITE,
    .max_name_bytes = 1024,
    .compare_names = strcasecmp,
    .place = place,
    .inspect = inspect,
    .open_books = open_books,
    .evict = nothing_to_do,
    .enlist = enlist,
    .prepare = nothing_to_do,
    .create_staging = create_staging,
    .load = load,
    .load_end = load_end,
    .seal = seal,
    .apply = apply,
    .drain = nothing_to_do,
    .run_together = run_together,
    .rename = rename_staging,
    .begin_sql = "BEGIN IMMEDIATE",
    .overriding = "",
    .close = finalize_statements,
};

/* The file is not opened yet, since that would create it. */
static Sink *open_sink(const Node *node, const Owner *owner, Error *err) {
    (void)err;
    return &sql_open(&DIALECT, node, owner)->base;
}

const SinkDriver sink_sqlite = {
    .base = {"sqlite_sink", ROLE_SINK, "sqlite:PATH", sink_naming_options, sqlite_is_address,
             sqlite_resolve_address},
    .max_loaders = 1,
    .open = open_sink,
    SQL_SINK_METHODS,
};
