#include "store/cursors.h"

#include "base/hash.h"

Cursor cursor_make(int64_t epoch, const char *text, const char *detail) {
    uint64_t seal = hash64(slice_of(detail), hash64(slice_of(text), (uint64_t)epoch));
    return (Cursor){epoch, text, detail, (int64_t)seal};
}

bool cursor_is_intact(const Cursor *cursor) {
    return cursor_make(cursor->epoch, cursor->text, cursor->detail).seal == cursor->seal;
}

#define CURSOR_COLUMNS "epoch, cursor, detail, seal"

static Cursor read_cursor(const Rows *rows, size_t row) {
    return (Cursor){rows_int(rows, row, 0), rows_text(rows, row, 1), rows_text(rows, row, 2),
                    rows_int(rows, row, 3)};
}

uint32_t cursors_track_id(const char *key) {
    return (uint32_t)hash64(slice_of(key), 0) & INT32_MAX;
}

bool cursors_load(Db *db, Arena *arena, Subscription *subscription, Error *err) {
    Rows rows;
    if (!db_query(db, arena,
                  "SELECT " CURSOR_COLUMNS ", mode, feed, feed_limit, EXISTS (SELECT 1"
                  " FROM x_requests r WHERE r.pipeline = c.pipeline AND table_id = track), lessons"
                  " FROM x_re_cursors c WHERE key = $1",
                  PARAMS(param_text(subscription->key)), &rows, err))
        return false;
    subscription->exists = rows.count > 0;
    subscription->cursor = read_cursor(&rows, 0);
    subscription->mode = rows_text(&rows, 0, 4);
    subscription->feed = rows_text(&rows, 0, 5);
    subscription->feed_limit = rows_int(&rows, 0, 6);
    subscription->has_requests = rows_bool(&rows, 0, 7);
    subscription->lessons = rows_text(&rows, 0, 8);
    return true;
}

bool cursors_subscribe(Db *db, const Subscription *subscription, int version,
                       const FeedRecord *feed, Error *err) {
    const Cursor *cursor = &subscription->cursor;
    return db_exec(db,
                   "INSERT INTO x_re_cursors (key, pipeline, track, mode, feed, "
                   "feed_limit, " CURSOR_COLUMNS
                   ") SELECT $1, name, $4, $5, $6, $7, $8, $9, $10, $11"
                   " FROM x_blueprints WHERE name = $2 AND version = $3 ON CONFLICT (key)"
                   " DO UPDATE SET mode = $5, feed = $6, feed_limit = $7",
                   PARAMS(param_text(subscription->key), param_text(subscription->pipeline),
                          param_int(version), param_int(subscription->track),
                          param_text(subscription->mode), param_text(subscription->feed),
                          param_int(subscription->feed_limit), param_int(cursor->epoch),
                          param_text(cursor->text), param_text(cursor->detail),
                          param_int(cursor->seal)),
                   err) &&
           (feed == NULL ||
            db_exec(db,
                    "INSERT INTO x_feeds VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id)"
                    " DO UPDATE SET sealed_secret = $3",
                    PARAMS(param_text(feed->id), param_text(feed->database),
                           param_text(feed->sealed_secret), param_text(feed->schema),
                           param_text(feed->name)),
                    err));
}

bool cursors_move(Db *db, const Subscription *subscription, const Cursor *to, Error *err) {
    Arena arena = {0};
    Rows moved;
    const Cursor *from = &subscription->cursor;
    bool asked =
        db_query(db, &arena,
                 "UPDATE x_re_cursors SET epoch = $2, cursor = $3, detail = $4, seal = $5"
                 " WHERE key = $1 AND seal = $6 AND cursor = $7 AND feed = $8 RETURNING 1",
                 PARAMS(param_text(subscription->key), param_int(to->epoch), param_text(to->text),
                        param_text(to->detail), param_int(to->seal), param_int(from->seal),
                        param_text(from->text), param_text(subscription->feed)),
                 &moved, err);
    arena_free(&arena);
    return asked && (moved.count == 1 || error_set(err, ERR_OUTDATED, "the cursor has changed"));
}

bool cursors_put_lessons(Db *db, const char *key, const char *lessons, Error *err) {
    return db_exec(db, "UPDATE x_re_cursors SET lessons = $2 WHERE key = $1",
                   PARAMS(param_text(key), param_text(lessons)), err);
}

static const char *track_list(Arena *arena, const uint32_t *tracks, size_t count) {
    Buffer list = {0};
    for (size_t i = 0; i < count; i++)
        buffer_item(&list, ", ", "%u", tracks[i]);
    return buffer_finish(&list, arena);
}

bool cursors_inherit(Db *db, const Subscription *heir, const uint32_t *tracks, size_t count,
                     Error *err) {
    static const char *const moves[] = {
        "UPDATE x_re_cursors SET track = $2, key = $4 WHERE pipeline = $1 AND track = $3",
        "UPDATE x_requests SET table_id = $2 WHERE pipeline = $1 AND table_id = $3",
        "UPDATE x_dead_letters SET table_id = $2 WHERE pipeline = $1 AND table_id = $3"};
    Arena arena = {0};
    Rows former = {0};
    bool going = db_query(
        db, &arena,
        arena_printf(&arena,
                     "SELECT track FROM x_re_cursors WHERE pipeline = $1 AND feed = $2"
                     " AND track NOT IN (%s) AND substr(key, length(pipeline) + 1) NOT LIKE '%%@%%'"
                     " AND NOT EXISTS (SELECT 1 FROM x_re_cursors WHERE key = $3) ORDER BY key",
                     track_list(&arena, tracks, count)),
        PARAMS(param_text(heir->pipeline), param_text(heir->feed), param_text(heir->key)), &former,
        err);
    const Param params[] = {param_text(heir->pipeline), param_int(heir->track),
                            param_int(rows_int(&former, 0, 0)), param_text(heir->key)};
    for (size_t i = 0; going && former.count > 0 && i < COUNT_OF(moves); i++)
        going = db_exec(db, moves[i], (Params){params, i == 0 ? 4 : 3}, err);
    arena_free(&arena);
    return going;
}

bool cursors_keep_only(Db *db, const char *pipeline, const uint32_t *tracks, size_t count,
                       Error *err) {
    static const char *const others[] = {"x_re_cursors WHERE track", "x_requests WHERE table_id",
                                         "x_dead_letters WHERE table_id", "x_outbox WHERE track"};
    Arena arena = {0};
    const char *list = track_list(&arena, tracks, count);
    bool going = true;
    for (size_t i = 0; going && i < COUNT_OF(others); i++)
        going = db_exec(
            db,
            arena_printf(&arena, "DELETE FROM %s NOT IN (%s) AND pipeline = $1", others[i], list),
            PARAMS(param_text(pipeline)), err);
    arena_free(&arena);
    return going;
}

bool cursors_of_feed(Db *db, Arena *arena, const char *feed, const char ***texts, size_t *count,
                     int64_t *limit, Error *err) {
    Rows rows;
    if (!db_query(db, arena,
                  "SELECT " CURSOR_COLUMNS ", feed_limit FROM x_re_cursors WHERE feed = $1",
                  PARAMS(param_text(feed)), &rows, err))
        return false;
    *count = rows.count;
    *texts = ARENA_NEW(arena, const char *, rows.count);
    *limit = 0;
    for (size_t i = 0; i < rows.count; i++) {
        Cursor cursor = read_cursor(&rows, i);
        (*texts)[i] = cursor_is_intact(&cursor) ? cursor.text : "";
        *limit = rows_int(&rows, i, 4) > *limit ? rows_int(&rows, i, 4) : *limit;
    }
    return true;
}

bool feeds_list_unneeded(Db *db, Arena *arena, const char *pipeline, FeedRecord **feeds,
                         size_t *count, Error *err) {
    Rows rows;
    if (!db_query(db, arena,
                  "SELECT id, database, sealed_secret, schema_name, name FROM x_feeds WHERE"
                  " NOT EXISTS (SELECT 1 FROM x_re_cursors WHERE feed = id AND pipeline <> $1) AND"
                  " ($1 = '' OR EXISTS (SELECT 1 FROM x_re_cursors WHERE feed = id))",
                  PARAMS(param_text(pipeline)), &rows, err))
        return false;
    *count = rows.count;
    *feeds = ARENA_NEW(arena, FeedRecord, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        (*feeds)[i] =
            (FeedRecord){rows_text(&rows, i, 0), rows_text(&rows, i, 1), rows_text(&rows, i, 2),
                         rows_text(&rows, i, 3), rows_text(&rows, i, 4)};
    return true;
}

bool feeds_forget(Db *db, const char *id, Error *err) {
    return db_exec(db,
                   "DELETE FROM x_feeds WHERE id = $1"
                   " AND NOT EXISTS (SELECT 1 FROM x_re_cursors WHERE feed = $1)",
                   PARAMS(param_text(id)), err);
}

json_t *cursors_list(Store *store, const char *after, int64_t limit, Error *err) {
    return store_list(store,
                      "SELECT key, pipeline, mode, epoch, cursor FROM x_re_cursors WHERE key > $1 "
                      "ORDER BY key LIMIT $2",
                      PARAMS(param_text(after), param_int(limit)),
                      "key pipeline mode epoch:i cursor", err);
}
