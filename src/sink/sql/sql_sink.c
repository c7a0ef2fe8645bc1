/* Opening, the books, and transactions. */
#include "sink/sql/sql_sink.h"

#include "base/memory.h"
#include "base/text.h"

SqlSink *sql_open(const SqlDialect *dialect, const Node *node, const Owner *owner) {
    SqlSink *sink = memory_zeroed(sizeof *sink);
    sink->base.driver = sink_driver_of(node);
    sink->dialect = dialect;
    sink->node = node;
    sink->owner = owner;
    return sink;
}

void sql_close(Sink *base) {
    SqlSink *sink = (SqlSink *)base;
    sink->dialect->close(sink);
    db_close(&sink->db);
    buffer_free(&sink->buffer);
    arena_free(&sink->scratch);
    arena_free(&sink->arena);
    free(sink);
}

static void name_relation(SqlSink *sink, const SqlTable *table, SqlRelation *relation) {
    relation->sql_name = relation->from =
        sql_qualified(&sink->arena, table->schema, relation->name);
    relation->computed = ARENA_NEW(&sink->arena, bool, table->table->column_count);
}

static void place_table(SqlSink *sink, SqlTable *table, Target *target, Findings *findings) {
    Arena *arena = &sink->arena;
    table->target = target;
    table->table = target->table;
    sink->dialect->place(sink, table, config_text(&sink->node->config, "prefix"));
    table->staging.name =
        arena_printf(arena, "_zb_copy_%s_%u", sink->owner->uid, target->state->id);
    name_relation(sink, table, &table->mirror);
    name_relation(sink, table, &table->staging);
    target->name = table->mirror.sql_name;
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
    targets_check_names(targets, count, nothing_reserved, sink->dialect->compare_names, findings);
    return sink->dialect->inspect(sink, findings, err);
}

static bool fenced(const SqlSink *sink, Error *err) {
    return error_set(err, ERR_FENCED, "another process has taken over pipeline %s",
                     sink->owner->pipeline);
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

static bool open_books(SqlSink *sink, bool create, bool *found, Error *err) {
    if (!sink->dialect->open_books(sink, create, found, err))
        return false;
    sink->pipelines = sql_qualified(&sink->arena, sink->books_schema, "_zb_pipelines");
    sink->copies = sql_qualified(&sink->arena, sink->books_schema, "_zb_tables");
    if (*found || !create)
        return true;
    const char *sql = arena_printf(
        &sink->arena,
        "CREATE TABLE IF NOT EXISTS %s (uid TEXT PRIMARY KEY, pipeline TEXT NOT NULL,"
        " token BIGINT NOT NULL, position BIGINT NOT NULL);"
        "CREATE TABLE IF NOT EXISTS %s (uid TEXT, table_name TEXT, staging TEXT NOT NULL,"
        " generation INTEGER NOT NULL, PRIMARY KEY (uid, table_name))",
        sink->pipelines, sink->copies);
    if (db_exec(&sink->db, sql, NO_PARAMS, err))
        return true;
    if (err->code == ERR_DATA) /* another pipeline created them at the same moment */
        err->code = ERR_TRANSIENT;
    return false;
}

/* A frozen predecessor may hold the row's lock, so it is evicted before the token is raised; and
 * again after, since it may have connected anew in between. */
static bool take_over(SqlSink *sink, Position *position, Error *err) {
    Arena *arena = &sink->arena;
    const Owner *owner = sink->owner;
    Rows rows;
    if (!db_query(&sink->db, arena,
                  arena_printf(arena, "SELECT token FROM %s WHERE uid = $1", sink->pipelines),
                  PARAMS(param_text(owner->uid)), &rows, err))
        return false;
    if (rows_int(&rows, 0, 0) > owner->token)
        return fenced(sink, err);
    const char *raise =
        arena_printf(arena,
                     "INSERT INTO %s AS old VALUES ($1, $2, $3, 0) ON CONFLICT (uid)"
                     " DO UPDATE SET token = excluded.token WHERE old.token <= excluded.token "
                     "RETURNING position",
                     sink->pipelines);
    if (!sink->dialect->evict(sink, err) ||
        !db_query(
            &sink->db, arena, raise,
            PARAMS(param_text(owner->uid), param_text(owner->pipeline), param_int(owner->token)),
            &rows, err))
        return false;
    *position = (Position)rows_int(&rows, 0, 0);
    return (rows.count == 1 || fenced(sink, err)) && sink->dialect->evict(sink, err) &&
           sink->dialect->enlist(sink, &sink->db, err) && sql_check_token(sink, &sink->db, err);
}

static bool read_copies(SqlSink *sink, Rows *rows, Error *err) {
    return db_query(&sink->db, &sink->arena,
                    arena_printf(&sink->arena,
                                 "SELECT table_name, generation, staging FROM %s WHERE uid = $1",
                                 sink->copies),
                    PARAMS(param_text(sink->owner->uid)), rows, err);
}

static bool drop_staging(SqlSink *sink, const char *sql_name, Error *err) {
    return db_exec(&sink->db, arena_printf(&sink->arena, "DROP TABLE IF EXISTS %s", sql_name),
                   NO_PARAMS, err);
}

bool sql_attach(Sink *base, Position *position, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    bool found;
    Rows copies;
    /* What inspect saw may be older than a predecessor's last commit. */
    Findings repeated = {.arena = &sink->scratch};
    if (!open_books(sink, true, &found, err) || !take_over(sink, position, err) ||
        !sink->dialect->inspect(sink, &repeated, err) || !read_copies(sink, &copies, err))
        return false;
    for (size_t row = 0; row < copies.count; row++) {
        Target *target = NULL;
        for (size_t i = 0; i < sink->table_count && target == NULL; i++)
            if (text_equal(sink->tables[i].mirror.sql_name, rows_text(&copies, row, 0)))
                target = sink->tables[i].target;
        if (target != NULL)
            target->published_generation = (uint32_t)rows_int(&copies, row, 1);
        else if (!drop_staging(sink, rows_text(&copies, row, 2), err))
            return false;
    }
    return sink->dialect->prepare(sink, err);
}

bool sql_release(Sink *base, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    bool found;
    Rows copies;
    if (!open_books(sink, false, &found, err))
        return false;
    if (!found)
        return true;
    if (!sink->dialect->evict(sink, err) || !read_copies(sink, &copies, err))
        return false;
    for (size_t row = 0; row < copies.count; row++)
        if (!drop_staging(sink, rows_text(&copies, row, 2), err))
            return false;
    const char *books[] = {sink->copies, sink->pipelines};
    for (size_t i = 0; i < COUNT_OF(books); i++)
        if (!db_exec(&sink->db,
                     arena_printf(&sink->arena, "DELETE FROM %s WHERE uid = $1", books[i]),
                     PARAMS(param_text(sink->owner->uid)), err))
            return false;
    return true;
}

bool sql_begin(SqlSink *sink, Error *err) {
    return atomic_exchange(&sink->in_transaction, true) ||
           db_exec(&sink->db, sink->dialect->begin_sql, NO_PARAMS, err);
}

bool sql_commit(Sink *base, Position position, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    arena_reset(&sink->scratch);
    const char *sql = arena_printf(
        &sink->scratch, "UPDATE %s SET position = $3 WHERE uid = $1 AND token = $2 RETURNING 1",
        sink->pipelines);
    Rows rows;
    bool committed = sql_begin(sink, err) &&
                     db_query(&sink->db, &sink->scratch, sql,
                              PARAMS(param_text(sink->owner->uid), param_int(sink->owner->token),
                                     param_int((int64_t)position)),
                              &rows, err) &&
                     (rows.count == 1 || fenced(sink, err)) && db_commit(&sink->db, err);
    atomic_store(&sink->in_transaction, false);
    return committed;
}
