/* The PostgreSQL dialect: connections, the books' place, and fencing. */
#include "sink/sql/postgres.h"

#include "base/text.h"
#include "client/pg_address.h"

static void place(SqlSink *sink, SqlTable *table, const char *prefix) {
    table->schema = table->table->schema_is_database ? sink->default_schema : table->table->schema;
    table->mirror.name = arena_printf(&sink->arena, "%s%s", prefix, table->table->name);
}

static bool open_books(SqlSink *sink, bool create, bool *found, Error *err) {
    Rows rows;
    /* Books that we may write are shared; else they go in a schema of their own if one can be had.
     */
    if (!db_query(
            sink->db, &sink->arena,
            "SELECT (SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
            "  WHERE relname = '_zb_tables' AND has_schema_privilege(n.oid, 'USAGE')"
            "  AND has_table_privilege(c.oid, 'UPDATE') ORDER BY c.oid LIMIT 1),"
            " has_database_privilege(current_database(), 'CREATE')"
            "  AND to_regnamespace('_tailrace') IS NULL,"
            " (SELECT nspname FROM pg_namespace n WHERE has_schema_privilege(oid, 'CREATE')"
            "  AND nspname !~ '^pg_|^information_schema$' AND NOT EXISTS (SELECT FROM pg_class"
            "  WHERE relnamespace = n.oid AND relname = '_zb_tables')"
            "  ORDER BY nspname = '_tailrace' DESC, nspname = current_schema() DESC LIMIT 1),"
            " '_tailrace_' || current_user::regrole::oid",
            NO_PARAMS, &rows, err))
        return false;
    *found = !rows_is_null(&rows, 0, 0);
    bool needs_schema = !*found && (rows_bool(&rows, 0, 1) || rows_is_null(&rows, 0, 2));
    sink->books_schema = *found                   ? rows_text(&rows, 0, 0)
                         : rows_bool(&rows, 0, 1) ? "_tailrace"
                                                  : rows_text(&rows, 0, needs_schema ? 3 : 2);
    return !create || !needs_schema ||
           sql_create_shared(
               sink,
               arena_printf(&sink->arena, "CREATE SCHEMA IF NOT EXISTS %s", sink->books_schema),
               err);
}

static bool evict(SqlSink *sink, Error *err) {
    return pg_evict_owner(&sink->db->pg, sink->owner->uid, 0, err);
}

static bool enlist(SqlSink *sink, Db *db, Error *err) {
    Arena arena = {0};
    bool locked = db_exec(db,
                          arena_printf(&arena, "SELECT pg_advisory_lock_shared(%s)",
                                       pg_owner_lock(&arena, sink->owner->uid, sink->owner->token)),
                          NO_PARAMS, err);
    arena_free(&arena);
    if (!locked)
        return false;
    /* As a replica we fire no triggers and check no foreign keys: the source has done both. Not
     * every role may say so, and inspect has dealt with that. */
    return db_exec(db, "SET session_replication_role = replica", NO_PARAMS, err) ||
           strcmp(db->pg.sqlstate, "42501") == 0;
}

static void free_queue(SqlSink *sink) {
    free(sink->queued);
}

static const char *differs_sql(Arena *arena, const Table *table, ColumnList columns) {
    return arena_printf(arena, "record_image_ne(ROW(%s), ROW(%s))",
                        sql_each(arena, table, columns, "mirror.@", ", "),
                        sql_each(arena, table, columns, "excluded.@", ", "));
}

const SqlDialect sql_dialect_postgres = {
    .kind = DB_POSTGRES,
    .max_name_bytes = 63,
    .applies_sets = true,
    .compare_names = strcmp,
    .place = place,
    .inspect = pg_sink_inspect,
    .open_books = open_books,
    .evict = evict,
    .enlist = enlist,
    .prepare = pg_sink_prepare,
    .create = pg_sink_create,
    .load = pg_sink_load,
    .load_end = pg_sink_load_end,
    .seal = pg_sink_seal,
    .apply = pg_sink_apply,
    .drain = pg_sink_drain,
    .run_together = pg_sink_run_together,
    .rename = pg_sink_rename,
    .recover = pg_sink_recover,
    .list_columns = pg_sink_list_columns,
    .move = pg_sink_move,
    .add_column = pg_sink_add_column,
    .adapt_columns = pg_sink_adapt_columns,
    .rebuild = pg_sink_rebuild,
    .scan = pg_sink_scan,
    .span_sql = pg_sink_span_sql,
    .between_sql = pg_sink_between_sql,
    .scan_sql = "SET search_path = pg_catalog",
    /* As PG_PLAN_FREELY("off"), but with no query to plan for each transaction. */
    .begin_sql = "BEGIN; SET CONSTRAINTS ALL DEFERRED; SET LOCAL enable_seqscan = off;"
                 " SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off",
    .differs_sql = differs_sql,
    .overriding = "OVERRIDING SYSTEM VALUE ",
    .close = free_queue,
    SQL_COMMON_HOOKS,
};

static bool find_default_schema(SqlSink *sink, Error *err) {
    Rows rows;
    if (!db_query(sink->db, &sink->arena, "SELECT coalesce(current_schema(), 'public')", NO_PARAMS,
                  &rows, err))
        return false;
    sink->default_schema = rows_text(&rows, 0, 0);
    return true;
}

static Sink *open_sink(const Node *node, const Owner *owner, Error *err) {
    SqlSink *sink = sql_open(&sql_dialect_postgres, node, owner);
    bool is_open = db_open(sink->db, DB_POSTGRES, node->address.secret, owner->stop, err);
    if (is_open)
        pg_keep_plans(&sink->db->pg); /* the same questions are asked about each table */
    if (is_open && db_exec(sink->db, "SET plan_cache_mode = force_generic_plan", NO_PARAMS, err) &&
        find_default_schema(sink, err) &&
        pg_fingerprint(&sink->db->pg, &sink->arena, &sink->base.fingerprint, err))
        return &sink->base;
    sql_close(&sink->base);
    return NULL;
}

static bool prepare_lazy_commit(SqlSink *sink, Error *err) {
    const char *sql =
        arena_printf(&sink->scratch,
                     "PREPARE put_position(int8) AS WITH put AS (UPDATE %s SET position = $1"
                     " WHERE uid = %s AND token = %lld RETURNING 1)"
                     " SELECT 1 / count(*), set_config('synchronous_commit', 'off', true) FROM put",
                     sink->pipelines, sql_literal(&sink->scratch, sink->owner->uid),
                     (long long)sink->owner->token);
    sink->has_lazy_commit = db_exec(sink->db, sql, NO_PARAMS, err);
    return sink->has_lazy_commit;
}

/* In one exchange: with a stale token the division fails, and the server skips the COMMIT. */
static bool commit_lazily(Sink *base, Position position, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    arena_reset(&sink->scratch);
    if (!sql_begin(sink, err) || (!sink->has_lazy_commit && !prepare_lazy_commit(sink, err)))
        return false;
    atomic_store(&sink->in_transaction, false);
    if (db_exec(
            sink->db,
            arena_printf(&sink->scratch, "EXECUTE put_position(%lld); COMMIT", (long long)position),
            NO_PARAMS, err))
        return true;
    Error cause;
    if (text_equal(sink->db->pg.sqlstate, "22012") &&
        !(db_exec(sink->db, "ROLLBACK", NO_PARAMS, &cause) &&
          sql_check_token(sink, sink->db, &cause)))
        *err = cause;
    return false;
}

const SinkDriver sink_postgres = {
    .base = {"postgres_sink", ROLE_SINK, "postgres://user:password@host:5432/database",
             sink_naming_options, pg_is_address, pg_resolve_address,
             .resolve_guest = pg_resolve_guest},
    .open = open_sink,
    .open_lane = sql_open_lane,
    .commit_lazily = commit_lazily,
    .approximate = pg_sink_approximate,
    SQL_SINK_METHODS,
};
