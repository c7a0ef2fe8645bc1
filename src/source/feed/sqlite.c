/* Reads a SQLite feed. There is one writer, so entries commit in order and without gaps, and a
 * cursor is the number of the last that it has passed. */
#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"
#include "client/scan.h"
#include "source/feed/dialect.h"

enum { MOST_CLEARED_ENTRIES = 20 * FEED_TRIM_ENTRIES }; /* other writers wait meanwhile */

/* The first test can use an index, and the second tells a from A whatever the index does. */
#define IS_ENTRYS_ROW "(t.@ IS f.$ AND t.@ IS f.$ COLLATE BINARY)"

static bool open_window(Db *db, Arena *arena, const Feed *feed, const char *cursor, Window *window,
                        Error *err) {
    Rows rows;
    if (!db_query(
            db, arena,
            arena_printf(arena,
                         "SELECT seq, coalesce((SELECT seq - 1 FROM %s WHERE seq > 0 ORDER BY seq"
                         " LIMIT 1), seq) FROM sqlite_sequence WHERE name = $1",
                         feed->name),
            PARAMS(param_text(feed->name)), &rows, err))
        return false;
    window->after = window->last = rows_int(&rows, 0, 0);
    if (cursor == NULL)
        return true;
    if (!text_to_int(slice_of(cursor), &window->after) || window->after > window->last)
        return feed_refuse_cursor(err);
    return window->after >= rows_int(&rows, 0, 1) ||
           error_set(err, ERR_DIVERGED, "its feed has passed its limit");
}

static const char *format_cursor(Arena *arena, const Window *window) {
    return arena_printf(arena, "%" PRId64, window->after);
}

static const char *page_sql(Arena *arena, const Feed *feed, const Window *window) {
    Buffer twins = {0};
    for (size_t i = 0; i < feed->table.column_count; i++)
        buffer_printf(&twins, "%s, ", feed_twin_name(arena, feed->table.columns[i].name));
    return arena_printf(
        arena,
        "SELECT %sseq, trail, CASE op WHEN 'i' THEN %d WHEN 'u' THEN %d ELSE %d END FROM %s AS f"
        " WHERE seq > %" PRId64 " AND (op <> 'm' OR NOT EXISTS (SELECT 1 FROM %s AS t WHERE %s))"
        " ORDER BY seq",
        buffer_finish(&twins, arena), OP_INSERT, OP_UPDATE, OP_DELETE, feed->name, window->after,
        feed->facts.sql_name, feed_each_key(arena, feed, IS_ENTRYS_ROW, " AND "));
}

static bool read_page(Db *db, Arena *arena, const Feed *feed, Window *window, Batch *batch,
                      Error *err) {
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(db->sqlite.db, page_sql(arena, feed, window), -1, &statement, NULL) !=
        SQLITE_OK)
        return sqlite_fail(&db->sqlite, err);
    int status = SQLITE_ROW, count = (int)feed->table.column_count;
    /* One more entry keeps the halves of an update together. */
    bool is_full = false, has_ended = false;
    while (!has_ended && (status = sqlite3_step(statement)) == SQLITE_ROW) {
        window->after = sqlite3_column_int64(statement, count);
        scan_sqlite_row(statement, batch,
                        batch_add_row(batch, sqlite3_column_int(statement, count + 2),
                                      version_make(0, (Position)window->after, 1),
                                      (uint32_t)sqlite3_column_int64(statement, count + 1)));
        has_ended = is_full;
        is_full =
            batch->row_count >= FEED_PAGE_ENTRIES || batch->arena->used_bytes >= FEED_PAGE_BYTES;
        has_ended |= is_full && batch->ops[batch->row_count - 1] != OP_DELETE;
    }
    if (status == SQLITE_DONE)
        window->after = window->last;
    bool read = status == SQLITE_ROW || status == SQLITE_DONE || sqlite_fail(&db->sqlite, err);
    sqlite3_finalize(statement);
    return read;
}

/* A key that was written again after its delete has been delivered already. */
static const char *survivors_sql(Arena *arena, const Feed *feed, const Window *window) {
    const char *key = feed_each_key(arena, feed, "$", ", ");
    return arena_printf(
        arena,
        "(SELECT t.* FROM (SELECT %s, op, max(seq) FROM %s WHERE op <> 'm' AND seq BETWEEN %" PRId64
        " AND %" PRId64 " GROUP BY %s) AS f JOIN %s AS t ON f.op = 'd' AND %s)",
        key, feed->name, window->first, window->after, key, feed->facts.sql_name,
        feed_each_key(arena, feed, IS_ENTRYS_ROW, " AND "));
}

static const char *superseded_sql(Arena *arena, const Feed *feed) {
    const char *key = feed_each_key(arena, feed, "$", ", ");
    return arena_printf(arena,
                        "SELECT 1 FROM %s WHERE seq > $1 AND op <> 'm'"
                        " AND (%s) IS (SELECT %s FROM %s WHERE seq = $1) LIMIT 1",
                        feed->name, key, key, feed->name);
}

/* A DELETE with no condition frees whole pages without a look at their rows, and is quick unless it
 * has to wipe them. */
static bool clear(Db *db, Arena *arena, const char *name, int64_t passed, bool *is_cleared,
                  Error *err) {
    Rows header = {0};
    bool going = db_begin(db, err) &&
                 db_query(db, arena,
                          arena_printf(arena,
                                       "SELECT row_id, (SELECT * FROM pragma_secure_delete) FROM %s"
                                       " WHERE seq = 0 AND (SELECT max(seq) FROM %s) <= $1",
                                       name, name),
                          PARAMS(param_int(passed)), &header, err);
    *is_cleared = header.count > 0;
    return going &&
           (!*is_cleared ||
            db_exec(db,
                    arena_printf(arena,
                                 "PRAGMA secure_delete = FAST; DELETE FROM %s;"
                                 "PRAGMA secure_delete = %s;"
                                 "INSERT INTO %s (seq, op, row_id) VALUES (0, 'h', $1)",
                                 name, rows_bool(&header, 0, 1) ? "ON" : "FAST", name),
                    PARAMS(param_int(rows_int(&header, 0, 0))), err)) &&
           db_commit(db, err);
}

static bool trim(Db *db, Arena *arena, const Feed *feed, const char *const *cursors, size_t count,
                 bool *has_more, Error *err) {
    int64_t passed = INT64_MAX, cursor;
    for (size_t i = 0; i < count; i++) {
        if (!text_to_int(slice_of(cursors[i]), &cursor))
            return true;
        passed = cursor < passed ? cursor : passed;
    }
    Rows oldest;
    if (!db_query(db, arena,
                  arena_printf(arena,
                               "SELECT seq FROM %s WHERE seq BETWEEN 1 AND $1 ORDER BY seq LIMIT 1",
                               feed->name),
                  PARAMS(param_int(passed)), &oldest, err))
        return false;
    int64_t last = rows_int(&oldest, 0, 0) + FEED_TRIM_ENTRIES;
    bool is_long = oldest.count > 0 && last < passed, is_cleared = false;
    if (is_long && passed - last < MOST_CLEARED_ENTRIES &&
        !clear(db, arena, feed->name, passed, &is_cleared, err))
        return false;
    *has_more = is_long && !is_cleared;
    return oldest.count == 0 || is_cleared ||
           db_exec(db, arena_printf(arena, "DELETE FROM %s WHERE seq BETWEEN 1 AND $1", feed->name),
                   PARAMS(param_int(*has_more ? last : passed)), err);
}

static bool set_trail(Db *db, Arena *arena, uint32_t trail, Error *err) {
    Rows exists;
    return db_query(db, arena, "SELECT 1 FROM pragma_table_info('" SQLITE_TRAIL "')", NO_PARAMS,
                    &exists, err) &&
           (exists.count == 0 ||
            db_exec(db,
                    "DELETE FROM " SQLITE_TRAIL "; INSERT INTO " SQLITE_TRAIL " SELECT $1 WHERE $1",
                    PARAMS(param_int(trail)), err));
}

/* Any change to the schema concerns every table. */
static bool take_pulses(Db *db, Arena *arena, uint64_t realm, Pulse *pulses, size_t count,
                        Error *err) {
    Rows schema, heads = {0};
    if (!db_query(
            db, arena,
            "SELECT schema_version, EXISTS (SELECT 1 FROM pragma_table_info('sqlite_sequence'))"
            " FROM pragma_schema_version",
            NO_PARAMS, &schema, err) ||
        (rows_bool(&schema, 0, 1) &&
         !db_query(db, arena, "SELECT name, seq FROM sqlite_sequence", NO_PARAMS, &heads, err)))
        return false;
    json_t *by_name = json_object();
    for (size_t i = 0; i < heads.count; i++)
        json_object_set_new(by_name, rows_text(&heads, i, 0), json_integer(rows_int(&heads, i, 1)));
    for (size_t i = 0; i < count; i++) {
        const char *bare = catalog_bare_name(arena, DB_SQLITE, pulses[i].name);
        pulses[i].token = hash64(slice_of(rows_text(&schema, 0, 0)), 0) +
                          field_count(by_name, feed_name(arena, realm, bare, false)) +
                          field_count(by_name, feed_name(arena, realm, bare, true));
    }
    json_decref(by_name);
    return true;
}

const FeedDialect feed_sqlite = {
    .attach = sqlite_feed_attach,
    .detach = sqlite_feed_detach,
    .look = sqlite_feed_look,
    .open_window = open_window,
    .read = read_page,
    .cursor = format_cursor,
    .survivors_sql = survivors_sql,
    .superseded_sql = superseded_sql,
    .trim = trim,
    .set_trail = set_trail,
    .take_pulses = take_pulses,
    .turn_sql = "",
    .heartbeat_sql = "PRAGMA data_version",
};
