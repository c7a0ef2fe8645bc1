/* Opening, the books, and transactions. */
#include "sink/sql/sql_sink.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/migrations.h"

SqlSink *sql_open(const SqlDialect *dialect, const Node *node, const Owner *owner) {
    static atomic_uint serial;
    SqlSink *sink = memory_zeroed(sizeof *sink);
    sink->base.driver = node ? sink_driver_of(node) : NULL;
    sink->db = &sink->own_db;
    sink->serial = atomic_fetch_add(&serial, 1);
    sink->dialect = dialect;
    sink->compare_tables = dialect->compare_names;
    sink->node = node;
    sink->owner = owner;
    return sink;
}

void sql_close(Sink *base) {
    SqlSink *sink = (SqlSink *)base;
    sink->dialect->close(sink);
    db_close(&sink->own_db);
    buffer_free(&sink->buffer);
    arena_free(&sink->scratch);
    arena_free(&sink->arena);
    free(sink);
}

void sql_place_without_schema(SqlSink *sink, SqlTable *sql_table, const char *prefix) {
    const Table *table = sql_table->table;
    sql_table->mirror.name =
        table->in_default_schema
            ? arena_printf(&sink->arena, "%s%s", prefix, table->name)
            : arena_printf(&sink->arena, "%s%s_%s", prefix, table->schema, table->name);
}

void sql_place(SqlSink *sink, SqlTable *table) {
    sink->dialect->place(sink, table, sink_prefix(sink->node));
    table->mirror.name = naming_apply(&sink->arena, table->table->naming, table->mirror.name);
    table->mirror.sql_name = table->mirror.from =
        sql_qualified(&sink->arena, table->schema, table->mirror.name);
}

static void place_table(SqlSink *sink, SqlTable *table, Target *target, Findings *findings) {
    Arena *arena = &sink->arena;
    size_t column_count = target->table->column_count;
    table->target = target;
    table->table = target->table;
    sql_place(sink, table);
    table->staging.name =
        arena_printf(arena, "_zb_copy_%s_%u", sink->owner->uid, target->state->id);
    table->staging.sql_name = table->staging.from =
        sql_qualified(arena, table->schema, table->staging.name);
    table->mirror.computed = ARENA_NEW(arena, bool, column_count);
    table->staging.computed = ARENA_NEW(arena, bool, column_count);
    table->needs_type = ARENA_NEW(arena, bool, column_count);
    target->name = table->mirror.sql_name;
    if (sink->node->is_guests && migrations_is_ours(table->mirror.name))
        findings_add(findings, FINDING_PROBLEM, "the name %s is kept for Tailrace's own use",
                     target->name);
    if (strlen(table->mirror.name) > sink->dialect->max_name_bytes) {
        findings_add(findings, FINDING_PROBLEM, "the name %s is longer than %zu bytes",
                     target->name, sink->dialect->max_name_bytes);
        findings_hint(findings, "Choose a shorter --prefix.");
    }
}

bool sql_inspect(Sink *base, Target *targets, size_t count, Findings *findings, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    sink->tables = ARENA_NEW(&sink->arena, SqlTable, count);
    sink->table_count = count;
    for (size_t i = 0; i < count; i++)
        place_table(sink, &sink->tables[i], &targets[i], findings);
    static const char *const nothing_reserved[] = {NULL};
    targets_check_names(targets, count, nothing_reserved, sink->compare_tables, findings);
    /* Columns may clash where tables do not. */
    for (size_t i = 0; i < count && sink->compare_tables != sink->dialect->compare_names; i++)
        targets_check_names(&targets[i], 1, nothing_reserved, sink->dialect->compare_names,
                            findings);
    return sink->dialect->inspect(sink, findings, err);
}

static bool fenced(const SqlSink *sink, Error *err) {
    return error_fenced(err, sink->owner->pipeline);
}

bool sql_check_token(const SqlSink *sink, Db *db, Error *err) {
    Arena arena = {0};
    Rows rows;
    bool current =
        db_query(
            db, &arena,
            arena_printf(&arena, "SELECT 1 FROM %s WHERE uid = $1 AND token = $2", sink->pipelines),
            PARAMS(param_text(sink->owner->uid), param_int(sink->owner->token)), &rows, err) &&
        (rows.count == 1 || fenced(sink, err));
    arena_free(&arena);
    return current;
}

const char *sql_books_sql(Arena *arena, const SqlSink *sink, BooksStatement statement) {
    switch (statement) {
    case BOOKS_CREATE:
        return arena_printf(
            arena,
            "CREATE TABLE IF NOT EXISTS %s (uid TEXT PRIMARY KEY, pipeline TEXT NOT NULL,"
            " token BIGINT NOT NULL, position BIGINT NOT NULL);\n"
            "CREATE TABLE IF NOT EXISTS %s (uid TEXT, table_name TEXT, staging TEXT NOT NULL,"
            " generation INTEGER NOT NULL, PRIMARY KEY (uid, table_name))",
            sink->pipelines, sink->copies);
    case BOOKS_RAISE_TOKEN:
        return arena_printf(
            arena,
            "INSERT INTO %s AS old VALUES ($1, $2, $3, 0) ON CONFLICT (uid)"
            " DO UPDATE SET token = excluded.token WHERE old.token <= excluded.token"
            " RETURNING position",
            sink->pipelines);
    case BOOKS_PUT_POSITION:
        return arena_printf(arena,
                            "UPDATE %s SET position = $3 WHERE uid = $1 AND token = $2 RETURNING 1",
                            sink->pipelines);
    default:
        return arena_printf(arena,
                            "INSERT INTO %s VALUES ($1, $2, $3, 0) ON CONFLICT"
                            " (uid, table_name) DO UPDATE SET staging = excluded.staging",
                            sink->copies);
    }
}

bool sql_create_shared(SqlSink *sink, const char *sql, Error *err) {
    if (sql_change(sink, sql, err))
        return true;
    /* Which error the loser gets depends on the moment: a duplicate key, schema, table or type. */
    const char *state = sink->db->kind == DB_POSTGRES ? sink->db->pg.sqlstate : "";
    if (err->code == ERR_DATA || text_equal(state, "42P06") || text_equal(state, "42P07") ||
        text_equal(state, "42710"))
        err->code = ERR_TRANSIENT;
    return false;
}

static bool open_books(SqlSink *sink, bool create, bool *found, Error *err) {
    if (!sink->dialect->open_books(sink, create, found, err))
        return false;
    sink->pipelines = sql_qualified(&sink->arena, sink->books_schema, "_zb_pipelines");
    sink->copies = sql_qualified(&sink->arena, sink->books_schema, "_zb_tables");
    if (*found || !create)
        return true;
    return sql_create_shared(sink, sink->dialect->books_sql(&sink->arena, sink, BOOKS_CREATE), err);
}

/* A frozen predecessor may hold the row's lock, so it is evicted before the token is raised; and
 * again after, since it may have connected anew in between. */
static bool take_over(SqlSink *sink, Position *position, Error *err) {
    Arena *arena = &sink->arena;
    const Owner *owner = sink->owner;
    Rows rows;
    if (!db_query(sink->db, arena,
                  arena_printf(arena, "SELECT token FROM %s WHERE uid = $1", sink->pipelines),
                  PARAMS(param_text(owner->uid)), &rows, err))
        return false;
    if (rows_int(&rows, 0, 0) > owner->token)
        return fenced(sink, err);
    const char *raise = sink->dialect->books_sql(arena, sink, BOOKS_RAISE_TOKEN);
    if (!sink->dialect->evict(sink, err) ||
        !db_query(
            sink->db, arena, raise,
            PARAMS(param_text(owner->uid), param_text(owner->pipeline), param_int(owner->token)),
            &rows, err))
        return false;
    *position = (Position)rows_int(&rows, 0, 0);
    return (rows.count == 1 || fenced(sink, err)) && sink->dialect->evict(sink, err) &&
           sink->dialect->enlist(sink, sink->db, err) && sql_check_token(sink, sink->db, err);
}

static bool read_copies(SqlSink *sink, Rows *rows, Error *err) {
    return db_query(sink->db, &sink->arena,
                    arena_printf(&sink->arena,
                                 "SELECT table_name, generation, staging FROM %s WHERE uid = $1",
                                 sink->copies),
                    PARAMS(param_text(sink->owner->uid)), rows, err);
}

static bool settle(SqlSink *sink, Error *err) {
    sink->is_unsettled = false;
    return sink->dialect->settle == NULL || sink->dialect->settle(sink, err);
}

bool sql_attach(Sink *base, Position *position, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    bool found;
    Rows copies;
    /* What inspect saw may be older than a predecessor's last commit. */
    Findings repeated = {.arena = &sink->scratch};
    if (!open_books(sink, true, &found, err) || !take_over(sink, position, err) ||
        !settle(sink, err) || !sql_rename_tables(sink, err) ||
        !sink->dialect->inspect(sink, &repeated, err) || !read_copies(sink, &copies, err) ||
        !sql_read_notices(sink, err) || !sql_read_claims(sink, err))
        return false;
    for (size_t row = 0; row < copies.count; row++) {
        Target *target = NULL;
        for (size_t i = 0; i < sink->table_count && target == NULL; i++)
            if (text_equal(sink->tables[i].mirror.sql_name, rows_text(&copies, row, 0)))
                target = sink->tables[i].target;
        if (target != NULL)
            target->published_generation = (uint32_t)rows_int(&copies, row, 1);
        else if (!sink->dialect->discard(sink, rows_text(&copies, row, 2), err))
            return false;
    }
    bool altered;
    Findings after = {.arena = &sink->scratch};
    return sink->dialect->prepare(sink, err) && sql_alter_tables(sink, &altered, err) &&
           (!altered || (sink->dialect->inspect(sink, &after, err) && findings_pass(&after, err) &&
                         sink->dialect->prepare(sink, err)));
}

bool sql_rehearse(Sink *base, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    bool found, altered;
    if (!open_books(sink, true, &found, err) || !sql_rename_tables(sink, err) ||
        !sink->dialect->prepare(sink, err) || !sql_alter_tables(sink, &altered, err))
        return false;
    for (size_t i = 0; i < sink->table_count; i++) {
        const SqlTable *table = &sink->tables[i];
        const Target *target = table->target;
        if (!target->exists && (target->reshape == NULL || target->reshape->former == NULL) &&
            !sink->dialect->create(sink, table, &table->mirror, err))
            return false;
    }
    buffer_add_text(
        sink->owner->script,
        "-- Each copy goes to a staging table, and takes its place when it is complete.\n");
    return true;
}

bool sql_scan(Sink *base, const Target *target, BatchVisitor *visit, void *context, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    bool has_books;
    /* A notice comes before the rows that it tells of, so it is read after them. */
    return db_exec(sink->db, sink->dialect->scan_sql, NO_PARAMS, err) &&
           sink->dialect->scan(sink, target->table, sink->tables[target->table->index].mirror.from,
                               visit, context, err) &&
           open_books(sink, false, &has_books, err) && (!has_books || sql_read_notices(sink, err));
}

bool sql_release(Sink *base, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    bool found;
    Rows copies;
    if (!open_books(sink, false, &found, err))
        return false;
    if (!found)
        return true;
    /* A finished copy that cannot take its place goes as an unfinished one does. */
    if (!sink->dialect->evict(sink, err) || (!settle(sink, err) && err->code != ERR_CONFIG) ||
        !read_copies(sink, &copies, err))
        return false;
    for (size_t row = 0; row < copies.count; row++)
        if (!sink->dialect->discard(sink, rows_text(&copies, row, 2), err))
            return false;
    const char *books[] = {sink->copies, sink->pipelines};
    for (size_t i = 0; i < COUNT_OF(books); i++)
        if (!db_exec(sink->db,
                     arena_printf(&sink->arena, "DELETE FROM %s WHERE uid = $1", books[i]),
                     PARAMS(param_text(sink->owner->uid)), err))
            return false;
    return sql_drop_notices(sink, err);
}

bool sql_begin(SqlSink *sink, Error *err) {
    if (atomic_exchange(&sink->in_transaction, true))
        return true;
    while (!db_exec(sink->db, sink->dialect->begin_sql, NO_PARAMS, err))
        if (err->code != ERR_TRANSIENT || !atomic_load(&sink->is_sealing))
            return false;
    return true;
}

bool sql_commit(Sink *base, Position position, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    arena_reset(&sink->scratch);
    const char *sql = sink->dialect->books_sql(&sink->scratch, sink, BOOKS_PUT_POSITION);
    Rows rows;
    bool committed = sql_begin(sink, err) &&
                     db_query(sink->db, &sink->scratch, sql,
                              PARAMS(param_text(sink->owner->uid), param_int(sink->owner->token),
                                     param_int((int64_t)position)),
                              &rows, err) &&
                     (rows.count == 1 || fenced(sink, err)) && db_commit(sink->db, err);
    atomic_store(&sink->in_transaction, false);
    return committed && (!sink->is_unsettled || settle(sink, err));
}
