/* Reads a PostgreSQL feed. Entries commit out of the order of their numbers, so a window is what
 * became visible between two snapshots. A row's changes wait for each other's commits, so within a
 * window their numbers are in order. A cursor is "SNAPSHOT", or inside a window "FROM TO AFTER
 * LAST". */
#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"
#include "client/pg_rows.h"
#include "data/keys.h"
#include "source/feed/dialect.h"

enum { PULSES_PER_QUERY = 200 }; /* each takes a lock */
enum { FIRST_ENTRIES = 256, LARGE_FEED_BYTES = 4 << 20 };
enum { SEQ, TRAIL, OLD, NEW, ENTRY_FIELDS };

static bool parse_cursor(Arena *arena, const char *cursor, Window *window) {
    const char *words[4];
    size_t count = 0;
    for (; *cursor != '\0' && count < COUNT_OF(words); cursor += *cursor == ' ') {
        size_t size = strspn(cursor, "0123456789:,");
        words[count++] = arena_text(arena, (Slice){cursor, size});
        cursor += size;
    }
    if (*cursor != '\0' || (count != 1 && count != COUNT_OF(words)))
        return false;
    window->from = words[0];
    window->is_new = count == 1;
    window->to = window->is_new ? words[0] : words[1];
    return window->is_new || (text_to_int(slice_of(words[2]), &window->after) &&
                              text_to_int(slice_of(words[3]), &window->last));
}

static const char *format_cursor(Arena *arena, const Window *window) {
    return window_is_done(window) ? window->to
                                  : arena_printf(arena, "%s %s %" PRId64 " %" PRId64, window->from,
                                                 window->to, window->after, window->last);
}

/* The sums keep the planner from walking the primary key for its ends. */
static const char BOUNDS_SQL[] =
    "SELECT pg_current_snapshot(), pg_snapshot_xmax($2) <= pg_snapshot_xmax(pg_current_snapshot())"
    " AND pg_snapshot_xmin($1) >= (SELECT trail::xid8 FROM %s WHERE seq = 0),"
    " min(seq - 1), max(seq + 0) FROM (SELECT seq FROM %s WHERE xid >= pg_snapshot_xmax($1)"
    " UNION ALL SELECT seq FROM %s WHERE xid = ANY (ARRAY(SELECT pg_snapshot_xip($1)))) unseen"
    " WHERE $3 = 1";

static bool open_window(Db *db, Arena *arena, const Feed *feed, const char *cursor, Window *window,
                        Error *err) {
    Rows rows;
    const char *name = feed->sql_name;
    if (cursor != NULL && !parse_cursor(arena, cursor, window))
        return feed_refuse_cursor(err);
    if (!(cursor
              ? db_query(db, arena, arena_printf(arena, BOUNDS_SQL, name, name, name),
                         PARAMS(param_text(window->from), param_text(window->to),
                                param_int(window->is_new)),
                         &rows, err)
              : db_query(db, arena, "SELECT pg_current_snapshot(), true", NO_PARAMS, &rows, err)))
        return false;
    if (window->is_new) {
        window->to = rows_text(&rows, 0, 0);
        window->after = rows_int(&rows, 0, 2);
        window->last = rows_int(&rows, 0, 3);
    }
    return rows_bool(&rows, 0, 1) || feed_refuse_cursor(err);
}

/* Few are asked for until their size is known. */
static size_t entries_to_ask_for(const Window *window) {
    size_t fitting =
        window->entry_bytes ? FEED_PAGE_BYTES / window->entry_bytes + 1 : FIRST_ENTRIES;
    return fitting < FEED_PAGE_ENTRIES ? fitting : FEED_PAGE_ENTRIES;
}

/* The snapshots have only digits and punctuation. */
static const char PAGE_SQL[] =
    "SELECT seq, trail, old, new FROM %s WHERE seq > %" PRId64 " AND seq <= %" PRId64
    " AND NOT pg_visible_in_snapshot(xid, '%s') AND pg_visible_in_snapshot(xid, '%s')"
    " ORDER BY seq LIMIT %zu";

static void drop_last_but_one(Batch *batch) {
    size_t last = --batch->row_count;
    batch->ops[last - 1] = batch->ops[last];
    for (Vector *vector = batch->after; vector < batch->after + batch->table->column_count;
         vector++) {
        vector->states[last - 1] = vector->states[last];
        if (vector->states[last] == CELL_PRESENT)
            vector->values[last - 1] = vector->values[last];
        vector->states[last] = CELL_UNSENT;
    }
}

static bool add_entry(RecordReader *reader, const Slice *fields, int64_t number, Batch *batch) {
    const Table *table = batch->table;
    Slice old = fields[OLD], new = fields[NEW];
    Version version = version_make(0, (Position)number, 1);
    int64_t given = 0;
    uint32_t trail = fields[TRAIL].data && text_to_int(fields[TRAIL], &given) ? (uint32_t)given : 0;
    if (old.data != NULL && !record_read(reader, old, table->key_count > 0, batch,
                                         batch_add_row(batch, OP_DELETE, version, trail)))
        return false;
    if (new.data == NULL)
        return true;
    size_t row = batch_add_row(batch, old.data ? OP_UPDATE : OP_INSERT, version, trail);
    if (!record_read(reader, new, false, batch, row))
        return false;
    if (old.data != NULL && (table->key_count ? key_equal(table, batch_new_image(batch, row - 1),
                                                          batch_new_image(batch, row))
                                              : slice_equal(old, new)))
        drop_last_but_one(batch);
    return true;
}

/* What does not fit is passed over, and asked for again. */
static bool read_page(Db *db, Arena *arena, const Feed *feed, Window *window, Batch *batch,
                      Error *err) {
    RecordReader *reader = record_reader_new(arena, feed, window->layout);
    size_t most = entries_to_ask_for(window), count = 0, size_bytes = 0;
    PgRows rows;
    Slice fields[ENTRY_FIELDS];
    bool done = false, is_known = true;
    bool going = pg_rows_start(&rows, &db->pg, arena,
                               arena_printf(arena, PAGE_SQL, feed->sql_name, window->after,
                                            window->last, window->from, window->to, most),
                               err);
    while (going && (going = pg_rows_next(&rows, fields, ENTRY_FIELDS, &done, err)) && !done) {
        if (size_bytes >= FEED_PAGE_BYTES || !is_known)
            continue;
        Scanner number = scanner_of(fields[SEQ]);
        window->after = (int64_t)scan_be64(&number);
        size_bytes += rows.message.size_bytes;
        count++;
        is_known = add_entry(reader, fields, window->after, batch);
    }
    pg_rows_release(&rows);
    if (count < most && size_bytes < FEED_PAGE_BYTES)
        window->after = window->last;
    window->entry_bytes = count ? size_bytes / count : 0;
    return going &&
           (is_known ||
            error_set(err, ERR_DIVERGED, "its feed holds changes from before its columns changed"));
}

static const char *survivors_sql(Arena *arena, const Feed *feed, const Window *window) {
    const char *table = feed->facts.sql_name;
    const char *entries = arena_printf(
        arena,
        "%s WHERE seq BETWEEN %" PRId64 " AND %" PRId64 " AND old IS NOT NULL"
        " AND NOT pg_visible_in_snapshot(xid, '%s') AND pg_visible_in_snapshot(xid, '%s')",
        feed->sql_name, window->first, window->after, window->from, window->to);
    if (feed->table.key_count == 0)
        return arena_printf(arena, "%s AS t WHERE textin(record_out(t.*)) IN (SELECT old FROM %s)",
                            feed->facts.from, entries);
    const char *old_key = feed_each_key(arena, feed, "(old).@", ", ");
    return arena_printf(
        arena,
        "%s AS t WHERE (%s) IN (SELECT %s FROM (SELECT old::%s, new::%s FROM %s OFFSET 0)"
        " entry(old, new) WHERE (%s) IS DISTINCT FROM (%s))",
        feed->facts.from, feed_each_key(arena, feed, "t.@", ", "), old_key, table, table, entries,
        old_key, feed_each_key(arena, feed, "(new).@", ", "));
}

static const char *superseded_sql(Arena *arena, const Feed *feed) {
    return arena_printf(
        arena,
        "SELECT FROM %s WHERE seq > $1 AND old = (SELECT new FROM %s WHERE seq = $1) LIMIT 1",
        feed->sql_name, feed->sql_name);
}

/* A new partition has brought rows if any is as old as its attachment. */
static bool brought_rows(Db *db, Arena *arena, const char *word, bool *brought, Error *err) {
    Rows partition, rows = {0};
    bool asked =
        word[0] == 'e' ||
        (db_query(db, arena, "SELECT inhrelid::regclass, xmin FROM pg_inherits WHERE inhrelid = $1",
                  PARAMS(param_int(strtoll(word, NULL, 10))), &partition, err) &&
         db_query(db, arena,
                  arena_printf(arena,
                               "SELECT FROM ONLY %s WHERE age(xmin) >= age('%s'::xid) LIMIT 1",
                               rows_text(&partition, 0, 0), rows_text(&partition, 0, 1)),
                  NO_PARAMS, &rows, err));
    *brought = rows.count > 0;
    return asked;
}

/* One statement, which passes over a feed that another is trimming. The header's mark rises only
 * when all below it is gone, since the next search starts there. */
static const char TRIM_SQL[] =
    "WITH passed AS (SELECT unnest(string_to_array($1, ' '))::pg_snapshot AS snapshot),"
    " header AS (SELECT trail::xid8 AS mark FROM %s WHERE seq = 0 FOR UPDATE SKIP LOCKED),"
    " gone AS (DELETE FROM %s WHERE ctid = ANY (ARRAY(SELECT ctid FROM %s"
    "  WHERE xid >= (SELECT mark FROM header)"
    "  AND xid < (SELECT pg_snapshot_xmax(snapshot) FROM passed ORDER BY 1 LIMIT 1)"
    "  AND xid <> ALL (ARRAY(SELECT pg_snapshot_xip(snapshot) FROM passed)) LIMIT %d)) RETURNING "
    "1),"
    " marked AS (UPDATE %s SET trail = greatest(mark, (SELECT pg_snapshot_xmin(snapshot) FROM "
    "passed"
    "  ORDER BY 1 LIMIT 1))::text FROM header WHERE seq = 0"
    "  AND (SELECT count(*) FROM gone) BETWEEN 1 AND %d - 1)"
    " SELECT count(*) FROM gone";

/* Deleting an entry costs more than reading it. So a large feed is truncated instead, if all of it
 * has been passed and nobody is using it. An older snapshot then finds no header, and looks again.
 */
static const char CLEAR_SQL[] =
    "DECLARE passed pg_snapshot[] := string_to_array(%s, ' '); header record; BEGIN"
    " LOCK %s NOWAIT;"
    " IF NOT EXISTS (SELECT FROM %s WHERE xid >="
    "  (SELECT pg_snapshot_xmax(unnest(passed)) ORDER BY 1 LIMIT 1))"
    " AND NOT EXISTS (SELECT FROM %s WHERE xid ="
    "  ANY (ARRAY(SELECT pg_snapshot_xip(unnest(passed))))) THEN"
    "  SELECT * INTO STRICT header FROM %s WHERE seq = 0; TRUNCATE %s;"
    "  INSERT INTO %s VALUES (0, NULL, greatest(header.trail::xid8,"
    "   (SELECT pg_snapshot_xmin(unnest(passed)) ORDER BY 1 LIMIT 1))::text, header.old, "
    "header.new);"
    " END IF; EXCEPTION WHEN lock_not_available OR insufficient_privilege THEN END";

/* A feed that is being written to is not worth a lock. */
static bool clear_if_large(Db *db, Arena *arena, const char *name, const char *snapshots,
                           Error *err) {
    Rows large;
    return db_query(
               db, arena,
               arena_printf(arena,
                            "SELECT WHERE pg_relation_size($1) > %d AND NOT EXISTS (SELECT FROM %s"
                            " WHERE xid >= (SELECT pg_snapshot_xmax(unnest(string_to_array($2, ' "
                            "'))::pg_snapshot)"
                            " ORDER BY 1 LIMIT 1))",
                            LARGE_FEED_BYTES, name),
               PARAMS(param_text(name), param_text(snapshots)), &large, err) &&
           (large.count == 0 ||
            db_exec(
                db,
                arena_printf(
                    arena, "DO %s",
                    sql_literal(arena, arena_printf(arena, CLEAR_SQL, sql_literal(arena, snapshots),
                                                    name, name, name, name, name, name))),
                NO_PARAMS, err));
}

static bool trim(Db *db, Arena *arena, const Feed *feed, const char *const *cursors, size_t count,
                 bool *has_more, Error *err) {
    Buffer snapshots = {0};
    for (size_t i = 0; i < count; i++)
        buffer_item(&snapshots, " ", "%.*s", (int)strcspn(cursors[i], " "), cursors[i]);
    const char *name = feed->sql_name, *passed = buffer_finish(&snapshots, arena);
    Rows gone = {0};
    bool trimmed = clear_if_large(db, arena, name, passed, err) &&
                   db_query(db, arena,
                            arena_printf(arena, TRIM_SQL, name, name, name, FEED_TRIM_ENTRIES, name,
                                         FEED_TRIM_ENTRIES),
                            PARAMS(param_text(passed)), &gone, err);
    *has_more = rows_int(&gone, 0, 0) == FEED_TRIM_ENTRIES;
    return trimmed;
}

static bool set_trail(Db *db, Arena *arena, uint32_t trail, Error *err) {
    (void)arena;
    return trail == 0 || db_exec(db, "SELECT set_config('tailrace.trail', $1, true)",
                                 PARAMS(param_int(trail)), err);
}

static const char PULSES_SQL[] =
    "SELECT concat_ws(' ', " CATALOG_PG_STAMP ", c.relfilenode, sum(hashtext(f.state)),"
    " (SELECT string_agg(xmin::text, ',') FROM pg_trigger WHERE tgrelid = c.oid),"
    " (SELECT sum(relfilenode::bigint) FROM pg_inherits JOIN pg_class p ON p.oid = inhrelid"
    "  WHERE inhparent = c.oid)), string_agg(f.oid::text, ' ')"
    " FROM json_array_elements($1) WITH ORDINALITY wanted(names, place)"
    " LEFT JOIN pg_class c ON c.oid = to_regclass(names->>0)"
    " LEFT JOIN LATERAL (SELECT t.oid, t.oid || ':' || pg_sequence_last_value(s.oid) AS state"
    "  FROM pg_class t JOIN pg_class s ON s.relname = (t.relname || '_n')::name"
    "  AND s.relnamespace = t.relnamespace WHERE t.relnamespace = c.relnamespace"
    "  AND t.relname = ANY (ARRAY[names->>1, names->>2]::name[])) f ON true"
    " GROUP BY place, c.oid, c.relnamespace, c.relname, c.relnatts, c.relfilenode ORDER BY place";

/* A number is drawn before its transaction commits, so the token also has the transactions that are
 * writing to the feed. They are read second: one that has drawn is then either there or done. */
static bool take_some_pulses(Db *db, Arena *arena, uint64_t realm, Pulse *pulses, size_t count,
                             Error *err) {
    json_t *names = json_array();
    for (size_t i = 0; i < count; i++) {
        const char *bare = catalog_bare_name(arena, DB_POSTGRES, pulses[i].name);
        json_array_append_new(names, json_pack("[sss]",
                                               catalog_sql_name(arena, DB_POSTGRES, pulses[i].name),
                                               feed_name(arena, realm, bare, false),
                                               feed_name(arena, realm, bare, true)));
    }
    Rows tables, writers;
    if (!db_query(db, arena, PULSES_SQL, PARAMS(param_text(json_finish(arena, names))), &tables,
                  err) ||
        !db_query(
            db, arena,
            "SELECT relation, virtualtransaction FROM pg_locks WHERE mode = 'RowExclusiveLock'",
            NO_PARAMS, &writers, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        pulses[i].token = hash64(slice_of(rows_text(&tables, i, 0)), 0);
        for (size_t j = 0; j < writers.count; j++)
            if (strstr(rows_text(&tables, i, 1), rows_text(&writers, j, 0)) != NULL)
                pulses[i].token += hash64(slice_of(rows_text(&writers, j, 1)), 0);
    }
    return true;
}

static bool take_pulses(Db *db, Arena *arena, uint64_t realm, Pulse *pulses, size_t count,
                        Error *err) {
    for (size_t i = 0; i < count; i += PULSES_PER_QUERY) {
        size_t left = count - i;
        arena_reset(arena);
        if (!take_some_pulses(db, arena, realm, pulses + i,
                              left < PULSES_PER_QUERY ? left : PULSES_PER_QUERY, err))
            return false;
    }
    return true;
}

const FeedDialect feed_postgres = {
    .attach = pg_feed_attach,
    .detach = pg_feed_detach,
    .look = pg_feed_look,
    .brought_rows = brought_rows,
    .open_window = open_window,
    .read = read_page,
    .cursor = format_cursor,
    .survivors_sql = survivors_sql,
    .superseded_sql = superseded_sql,
    .trim = trim,
    .set_trail = set_trail,
    .take_pulses = take_pulses,
    /* Writers queue behind a lock that we wait for, so we wait only briefly; and if we freeze, the
     * server lets them go on. */
    .turn_sql =
        "SELECT pg_advisory_xact_lock(hashtext('x_feeds'), 0); SET LOCAL lock_timeout = 500;"
        "SET LOCAL idle_in_transaction_session_timeout = 3000",
    .heartbeat_sql = "SELECT pg_current_snapshot()",
};
