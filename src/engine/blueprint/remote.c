/* The books of a database that is not the store's. */
#include "engine/blueprint/track.h"
#include "sink/sql/table_sink.h"
#include "store/memos.h"
#include "store/migrations.h"

/* A row has the cursor, and the seal of the store's cursor as that run found it. */
static const char BOOKS_SQL[] =
    "CREATE TABLE IF NOT EXISTS _zb_writers (" WRITERS_COLUMNS ");"
    "CREATE TABLE IF NOT EXISTS _zb_memos (" MEMOS_COLUMNS ");"
    "CREATE TABLE IF NOT EXISTS _zb_cursors (uid TEXT, key TEXT, token BIGINT NOT NULL, epoch "
    "BIGINT,"
    " cursor TEXT, detail TEXT, former_seal BIGINT, PRIMARY KEY (uid, key))";

static bool has_books(Db *db, Arena *arena, bool *has, Error *err) {
    const char *stamp = "";
    bool asked = catalog_stamp(db, arena, "_zb_cursors", &stamp, err);
    *has = stamp[0] != '\0';
    return asked;
}

static bool check_held(const Track *track, Arena *arena, bool asked, const Rows *held, Error *err) {
    arena_free(arena);
    return asked && (held->count == 1 || error_fenced(err, track->plan->name));
}

bool remote_take_over(Db *db, const Track *track, const char *uid, int64_t token, Error *err) {
    Arena arena = {0};
    Rows held;
    bool has;
    bool asked =
        (db->kind != DB_SQLITE || sqlite_use_wal(&db->sqlite, err)) &&
        has_books(db, &arena, &has, err) &&
        (has ||
         db_exec(db,
                 arena_printf(&arena, "%s%s",
                              db->kind == DB_SQLITE
                                  ? ""
                                  : "SELECT pg_advisory_xact_lock(hashtext('_zb_cursors'), 0);",
                              BOOKS_SQL),
                 NO_PARAMS, err)) &&
        db_query(
            db, &arena,
            "INSERT INTO _zb_cursors AS old (uid, key, token) VALUES ($1, $2, $3)"
            " ON CONFLICT (uid, key) DO UPDATE SET token = $3 WHERE old.token <= $3 RETURNING 1",
            PARAMS(param_text(uid), param_text(track->key), param_int(token)), &held, err);
    return check_held(track, &arena, asked, &held, err);
}

bool remote_load_cursor(Db *db, Arena *arena, const Track *track, const char *uid, Cursor *cursor,
                        Error *err) {
    Rows rows;
    if (!db_query(db, arena,
                  "SELECT epoch, cursor, detail, former_seal FROM _zb_cursors"
                  " WHERE uid = $1 AND key = $2 AND cursor IS NOT NULL",
                  PARAMS(param_text(uid), param_text(track->key)), &rows, err))
        return false;
    if (rows.count == 0)
        return true;
    Cursor own = cursor_make(rows_int(&rows, 0, 0), rows_text(&rows, 0, 1), rows_text(&rows, 0, 2));
    bool agree =
        cursor->seal == own.seal ? cursor_is_intact(cursor) : cursor->seal == rows_int(&rows, 0, 3);
    *cursor = own;
    cursor->seal += !agree;
    return true;
}

bool remote_move_cursor(Db *db, const Track *track, const char *uid, int64_t token,
                        const Cursor *stored, const Cursor *to, Error *err) {
    Arena arena = {0};
    Rows held;
    Param owner = param_text(uid), key = param_text(track->key);
    bool asked =
        to ? db_query(
                 db, &arena,
                 "UPDATE _zb_cursors SET epoch = $4, cursor = $5, detail = $6, former_seal = $7"
                 " WHERE uid = $1 AND key = $2 AND token = $3 RETURNING 1",
                 PARAMS(owner, key, param_int(token), param_int(to->epoch), param_text(to->text),
                        param_text(to->detail), param_int(stored->seal)),
                 &held, err)
           : db_query(db, &arena,
                      "UPDATE _zb_cursors SET token = $3 WHERE uid = $1 AND key = $2 AND token = "
                      "$3 RETURNING 1",
                      PARAMS(owner, key, param_int(token)), &held, err);
    return check_held(track, &arena, asked, &held, err);
}

bool track_release(const Track *track, Links *links, const char *uid, Error *err) {
    Arena arena = {0};
    bool is_local = track_is_local(track), has = true;
    Db *db = links_get(links, track->to, LINK_WRITER, err);
    Books books = {db, is_local, track->plan->name,
                   track_writer_name(&arena, track->store, track->plan->name)};
    bool released =
        db != NULL && (db->kind != DB_POSTGRES || pg_evict_owner(&db->pg, uid, 0, err)) &&
        (is_local || has_books(db, &arena, &has, err)) &&
        (!has || (db_begin(db, err) && table_sinks_release(db, is_local, books.writer, err) &&
                  memos_release(&books, err) &&
                  (is_local || db_exec(db, "DELETE FROM _zb_cursors WHERE uid = $1",
                                       PARAMS(param_text(uid)), err)) &&
                  db_commit(db, err)));
    arena_free(&arena);
    return released;
}
