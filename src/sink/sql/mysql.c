/* The MySQL and MariaDB dialect: connections, the books, and fencing.
 *
 * A statement that defines a table cannot share a transaction with a check of the token. But every
 * connection that writes takes a named lock and then checks the token, and a new owner raises the
 * token and then ends the holders of those locks. So none is left to a stale owner. */
#include "sink/sql/mysql.h"

#include <inttypes.h>
#include <mysqld_error.h>
#include <strings.h>

#include "base/hash.h"
#include "client/mysql_address.h"

/* A named lock has one holder, so a pipeline has one for each connection that it may open. */
enum { LOCK_COUNT = 128, EVICTION_SECONDS = 30 };
enum { OLDEST_MYSQL = 80019 }; /* the first in which an INSERT can name its new row */

static bool open_books(SqlSink *sink, bool create, bool *found, Error *err) {
    if (create)
        owner_rehearses(sink->owner, "SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'");
    Rows rows;
    bool listed = my_sink_list_columns(sink, &(SqlTable){.mirror.name = "_zb_tables"}, &rows, err);
    *found = listed && rows.count > 0;
    return listed;
}

static const char *books_sql(Arena *arena, const SqlSink *sink, BooksStatement statement) {
    static const char options[] = "ENGINE = InnoDB ROW_FORMAT = DYNAMIC COLLATE = utf8mb4_bin";
    switch (statement) {
    case BOOKS_CREATE:
        return arena_printf(
            arena,
            "CREATE TABLE IF NOT EXISTS %s (uid VARCHAR(64) PRIMARY KEY, pipeline TEXT NOT NULL,"
            " token BIGINT NOT NULL, position BIGINT NOT NULL) %s;\n"
            "CREATE TABLE IF NOT EXISTS %s (uid VARCHAR(64), table_name VARCHAR(130),"
            " staging TEXT NOT NULL, generation INTEGER NOT NULL, unsettled VARCHAR(8),"
            " PRIMARY KEY (uid, table_name)) %s",
            sink->pipelines, options, sink->copies, options);
    case BOOKS_RAISE_TOKEN:
        return arena_printf(arena,
                            "INSERT INTO %s VALUES ($1, $2, $3, 0) ON DUPLICATE KEY UPDATE token = "
                            "GREATEST(token, $3);"
                            " SELECT position FROM %s WHERE uid = $1 AND token = $3",
                            sink->pipelines, sink->pipelines);
    case BOOKS_PUT_POSITION:
        return arena_printf(arena,
                            "UPDATE %s SET position = $3 WHERE uid = $1 AND token = $2;"
                            " SELECT 1 FROM %s WHERE uid = $1 AND token = $2 FOR UPDATE",
                            sink->pipelines, sink->pipelines);
    default:
        return arena_printf(
            arena,
            "INSERT INTO %s VALUES ($1, $2, $3, 0, NULL) ON DUPLICATE KEY UPDATE staging = $3",
            sink->copies);
    }
}

/* Locks are the whole server's, and the fingerprint names the database. */
static const char *lock_name(Arena *arena, const SqlSink *sink, int number) {
    uint64_t database = hash64(slice_of(sink->base.fingerprint), 0);
    return arena_printf(arena, "'tailrace_%016" PRIx64 "_%d'",
                        hash64(slice_of(sink->owner->uid), database), number);
}

/* A lock is freed once its holder's last statement has ended, one way or the other. */
static bool end_holder(SqlSink *sink, const char *lock, int64_t connection, Error *err) {
    Arena *arena = &sink->scratch;
    My *my = &sink->db->my;
    if (!my_exec(my, arena_printf(arena, "KILL CONNECTION %" PRId64, connection), err) &&
        my->error_number != ER_NO_SUCH_THREAD) {
        if (my->error_number == ER_KILL_DENIED_ERROR)
            error_hint(err,
                       "Another user ran this pipeline before. End that connection: KILL %" PRId64,
                       connection);
        return error_wrap(err, "ending a connection of the pipeline's last owner");
    }
    Rows rows;
    return my_query(my, arena,
                    arena_printf(arena, "SELECT IF(GET_LOCK(%s, %d), RELEASE_LOCK(%s), 0)", lock,
                                 EVICTION_SECONDS, lock),
                    NO_PARAMS, &rows, err) &&
           (rows_bool(&rows, 0, 0) ||
            error_set(err, ERR_TRANSIENT, "the server is still undoing the last owner's work"));
}

static bool evict(SqlSink *sink, Error *err) {
    Arena *arena = &sink->scratch;
    Buffer items = {0};
    for (int i = 0; i < LOCK_COUNT; i++)
        buffer_item(&items, ", ", "NULLIF(IS_USED_LOCK(%s), CONNECTION_ID())",
                    lock_name(arena, sink, i));
    Rows holders;
    if (!db_query(sink->db, arena, arena_printf(arena, "SELECT %s", buffer_finish(&items, arena)),
                  NO_PARAMS, &holders, err))
        return false;
    for (int i = 0; i < LOCK_COUNT; i++)
        if (!rows_is_null(&holders, 0, i) &&
            !end_holder(sink, lock_name(arena, sink, i), rows_int(&holders, 0, i), err))
            return false;
    return true;
}

static bool take_lock(const SqlSink *sink, Db *db, Error *err) {
    Arena arena = {0};
    Rows rows = {0};
    bool going = true;
    for (int i = 0; going && !rows_bool(&rows, 0, 0); i++)
        going = i < LOCK_COUNT
                    ? db_query(db, &arena,
                               arena_printf(&arena, "SELECT GET_LOCK(%s, 0)",
                                            lock_name(&arena, sink, i)),
                               NO_PARAMS, &rows, err)
                    : error_set(err, ERR_TRANSIENT, "the pipeline has too many connections");
    arena_free(&arena);
    return going;
}

/* The source has checked the foreign keys. Strict InnoDB would refuse a table of some hundred
 * strings for the worst row that it could get; not every user may turn that off. */
static bool enlist(SqlSink *sink, Db *db, Error *err) {
    return take_lock(sink, db, err) &&
           my_exec(&db->my,
                   "SET SESSION foreign_key_checks = 0, unique_checks = 1, sql_notes = 1,"
                   " completion_type = 0; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
                   err) &&
           (my_exec(&db->my, "SET SESSION innodb_strict_mode = 0", err) ||
            db->my.error_number == ER_SPECIFIC_ACCESS_DENIED_ERROR);
}

static bool prepare(SqlSink *sink, Error *err) {
    (void)sink, (void)err;
    return true;
}

static void free_queue(SqlSink *sink) {
    free(sink->queued);
    if (sink->detail != NULL)
        arena_free(&((MyServer *)sink->detail)->step_arena);
}

static const SqlDialect dialect = {
    .kind = DB_MYSQL,
    .max_name_bytes = 1024, /* inspect counts characters */
    .applies_sets = true,
    .compare_names = strcasecmp,
    .place = sql_place_without_schema,
    .inspect = my_sink_inspect,
    .open_books = open_books,
    .evict = evict,
    .enlist = enlist,
    .prepare = prepare,
    .create = my_sink_create,
    .load = my_sink_load,
    .seal = my_sink_seal,
    .apply = my_sink_apply,
    .drain = my_sink_drain,
    .recover = my_sink_recover,
    .run_together = my_sink_run_together,
    .fill_sql = my_sink_fill_sql,
    .retire = my_sink_retire,
    .settle = my_sink_settle,
    .discard = my_sink_discard,
    .list_columns = my_sink_list_columns,
    .move = my_sink_move,
    .add_column = my_sink_add_column,
    .adapt_columns = my_sink_adapt_columns,
    .rebuild = my_sink_rebuild,
    .scan = my_sink_scan,
    .span_sql = my_sink_span_sql,
    .between_sql = my_sink_between_sql,
    .books_sql = books_sql,
    .begin_sql = "BEGIN",
    .scan_sql = "",
    .close = free_queue,
};

static bool describe_server(SqlSink *sink, Error *err) {
    MyServer *server = sink->detail = ARENA_NEW(&sink->arena, MyServer, 1);
    Rows facts;
    if (!db_query(sink->db, &sink->arena,
                  "SELECT @@max_allowed_packet, DATABASE(), @@lower_case_table_names", NO_PARAMS,
                  &facts, err))
        return false;
    server->packet_bytes = (size_t)rows_int(&facts, 0, 0);
    sink->compare_tables = rows_int(&facts, 0, 2) == 0 ? strcmp : strcasecmp;
    if (rows_is_null(&facts, 0, 1)) {
        error_set(err, ERR_CONFIG, "the address names no database");
        return error_hint(err, "End it with /DATABASE, which must exist.");
    }
    const My *my = &sink->db->my;
    if (!my->is_mariadb && my->version < OLDEST_MYSQL) {
        error_set(err, ERR_CONFIG, "the server is older than MySQL 8.0.19");
        return error_hint(err, "Upgrade it.");
    }
    /* MariaDB lists the full names of its newer collations elsewhere. */
    return db_query(sink->db, &sink->arena,
                    my->is_mariadb && my->version >= 101001
                        ? "SELECT full_collation_name FROM "
                          "information_schema.collation_character_set_applicability"
                        : "SELECT collation_name FROM information_schema.collations",
                    NO_PARAMS, &server->collations, err);
}

static Sink *open_sink(const Node *node, const Owner *owner, Error *err) {
    SqlSink *sink = sql_open(&dialect, node, owner);
    if (db_open(sink->db, DB_MYSQL, node->address.secret, owner->stop, err) &&
        describe_server(sink, err) &&
        my_fingerprint(&sink->db->my, &sink->arena, &sink->base.fingerprint, err))
        return &sink->base;
    sql_close(&sink->base);
    return NULL;
}

const SinkDriver sink_mysql = {
    .base = {"mysql_sink", ROLE_SINK, "mysql://user:password@host:3306/database",
             sink_naming_options, my_is_address, my_resolve_address,
             .resolve_guest = my_resolve_guest},
    .approximate = my_sink_approximate,
    .open = open_sink,
    .open_lane = sql_open_lane,
    SQL_SINK_METHODS,
};
