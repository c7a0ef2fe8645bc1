/* The SQLite dialect: the books, and writing rows. */
#include <strings.h>
#include <unistd.h>

#include "base/text.h"
#include "client/scan.h"
#include "sink/sql/sqlite.h"

static bool open_books(SqlSink *sink, bool create, bool *found, Error *err) {
    *found = false;
    create = create && sink->owner->script == NULL;
    if (!create && access(sink->node->address.secret, F_OK) != 0)
        return true;
    Rows rows;
    if (!sqlite_sink_open_file(sink, err) || (create && !sqlite_use_wal(&sink->db->sqlite, err)) ||
        !db_query(sink->db, &sink->arena, "SELECT 1 FROM pragma_table_info('_zb_tables')",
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
    const char *match = arena_printf(
        arena, "(%s) IS (%s)",
        sql_each(arena, table, identity, table->key_count ? "@" : "@ COLLATE BINARY", ", "),
        sql_each(arena, table, identity, "?#", ", "));
    const char *row_id = sqlite_row_id_name(table);
    if (table->key_count > 0 || text_equal(row_id, "NULL"))
        return arena_printf(arena, "DELETE FROM %s WHERE %s%s", name, match,
                            table->key_count ? "" : " LIMIT 1");
    return arena_printf(arena, "DELETE FROM %s WHERE %s = (SELECT %s FROM %s WHERE %s LIMIT 1)",
                        name, row_id, row_id, name, match);
}

static bool run_row(Sqlite *sqlite, sqlite3_stmt *statement, const Step *step, size_t row,
                    Buffer *text, Error *err) {
    const Table *table = step->table->table;
    size_t count = table->column_count, bound = (size_t)sqlite3_bind_parameter_count(statement);
    for (size_t i = 0; i < count && i < bound; i++) {
        const Column *column = &table->columns[i];
        sqlite_bind_cell(statement, i + 1, column, step->images[row], i, text);
        if (step->kind != STEP_UPDATE)
            continue;
        sqlite_bind_cell(statement, count + i + 1, column, step->olds[row], i, text);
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
        run_step(sink, &sink->db->sqlite, &statement, step, &sink->scratch, &sink->buffer, err);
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
    Image *images = sql_new_images(&loader->arena, batch);
    Step step = {STEP_INSERT, table, &table->staging, images, NULL, batch->row_count};
    sqlite3_stmt *statement = NULL;
    bool loaded =
        loader_begin(loader, err) && run_step(loader->sink, &loader->db.sqlite, &statement, &step,
                                              &loader->arena, &loader->buffer, err);
    sqlite3_finalize(statement);
    return loaded && db_commit(&loader->db, err);
}

static bool seal(Loader *loader, const SqlTable *table, Error *err) {
    const char *sql = sqlite_sink_index_sql(&loader->arena, table, &table->staging);
    if (sql == NULL)
        return true;
    if (!loader_begin(loader, err))
        return false;
    atomic_store(&loader->sink->is_sealing, true);
    bool sealed = db_exec(&loader->db, sql, NO_PARAMS, err) && db_commit(&loader->db, err);
    atomic_store(&loader->sink->is_sealing, false);
    return sealed;
}

/* A column cannot be altered; one that is left unfit calls for a rebuild. */
static bool adapt_columns(SqlSink *sink, SqlTable *table, Error *err) {
    (void)sink, (void)table, (void)err;
    return true;
}

static const char *span_sql(Arena *arena, const SqlTable *table) {
    const char *row_id = sqlite_row_id_name(table->table);
    return arena_printf(arena, "SELECT min(%s), max(%s) FROM %s", row_id, row_id,
                        table->staging.sql_name);
}

static const char *between_sql(Arena *arena, const SqlTable *table, int64_t lowest,
                               int64_t highest) {
    return arena_printf(arena, "%s BETWEEN %lld AND %lld", sqlite_row_id_name(table->table),
                        (long long)lowest, (long long)highest);
}

/* SQLite enforces foreign keys only for a connection that asks it to. */
static bool run_together(SqlSink *sink, const char **statements, size_t count, Error *err) {
    for (size_t i = 0; i < count; i++)
        if (!db_exec(sink->db, statements[i], NO_PARAMS, err))
            return false;
    return true;
}

static void finalize_statements(SqlSink *sink) {
    for (size_t i = 0; i < sink->table_count; i++) {
        for (StepKind kind = 0; kind < STEP_KINDS; kind++) {
            sqlite3_finalize(sink->tables[i].mirror.prepared[kind]);
            sqlite3_finalize(sink->tables[i].staging.prepared[kind]);
        }
    }
}

static const char *differs_sql(Arena *arena, const Table *table, ColumnList columns) {
    const char *olds = sql_each(arena, table, columns, "mirror.@ COLLATE BINARY", ", ");
    return arena_printf(arena, "(%s) IS NOT (%s)", olds,
                        sql_each(arena, table, columns, "excluded.@", ", "));
}

const SqlDialect sql_dialect_sqlite = {
    .kind = DB_SQLITE,
    .max_name_bytes = 1024,
    .compare_names = strcasecmp,
    .place = sql_place_without_schema,
    .inspect = sqlite_sink_inspect,
    .open_books = open_books,
    .evict = nothing_to_do,
    .enlist = enlist,
    .prepare = nothing_to_do,
    .create = sqlite_sink_create,
    .load = load,
    .seal = seal,
    .apply = apply,
    .drain = nothing_to_do,
    .run_together = run_together,
    .rename = sqlite_sink_rename,
    .recover = nothing_to_do,
    .list_columns = sqlite_sink_list_columns,
    .move = sqlite_sink_move,
    .add_column = sqlite_sink_add_column,
    .adapt_columns = adapt_columns,
    .rebuild = sqlite_sink_rebuild,
    .scan = sqlite_sink_scan,
    .span_sql = span_sql,
    .between_sql = between_sql,
    .scan_sql = "",
    .begin_sql = "BEGIN IMMEDIATE",
    .differs_sql = differs_sql,
    .overriding = "",
    .close = finalize_statements,
    SQL_COMMON_HOOKS,
};

/* The file is not opened yet, since that would create it. */
static Sink *open_sink(const Node *node, const Owner *owner, Error *err) {
    (void)err;
    return &sql_open(&sql_dialect_sqlite, node, owner)->base;
}

const SinkDriver sink_sqlite = {
    .base = {"sqlite_sink", ROLE_SINK, "sqlite:PATH", sink_naming_options, sqlite_is_address,
             sqlite_resolve_address},
    .max_loaders = 1,
    .approximate = sqlite_sink_approximate,
    .open = open_sink,
    SQL_SINK_METHODS,
};
