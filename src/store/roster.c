#include "store/roster.h"

bool roster_read(Store *store, Arena *arena, Roster *roster, Error *err) {
    Rows rows, peers;
    if (!store_query(
            store, arena,
            arena_printf(arena,
                         "SELECT name, uid, version, revision, kind, enabled, deleting, keeps_slot,"
                         " owner, lock_file, token, name IN (SELECT pipeline FROM x_requests)"
                         " FROM x_blueprints LEFT JOIN x_re_leases"
                         " ON key = name AND expires_at_ms > (SELECT %s)",
                         store->now_ms),
            NO_PARAMS, &rows, err) ||
        !store_query(store, arena,
                     arena_printf(arena,
                                  "SELECT owner, lock_file FROM x_daemons WHERE expires_at_ms > %s",
                                  store->now_ms),
                     NO_PARAMS, &peers, err))
        return false;
    *roster = (Roster){ARENA_NEW(arena, Listing, rows.count), rows.count,
                       ARENA_NEW(arena, Peer, peers.count), peers.count};
    for (size_t i = 0; i < rows.count; i++)
        roster->listings[i] = (Listing){
            .pipeline = {.name = rows_text(&rows, i, 0),
                         .uid = rows_text(&rows, i, 1),
                         .version = (int)rows_int(&rows, i, 2),
                         .revision = rows_int(&rows, i, 3),
                         .kind = registry_kind(rows_text(&rows, i, 4)),
                         .enabled = rows_bool(&rows, i, 5),
                         .deleting = rows_bool(&rows, i, 6),
                         .keeps_slot = rows_bool(&rows, i, 7),
                         .owner = rows_cell(&rows, i, 8).data,
                         .lock_file = rows_text(&rows, i, 9)},
            .token = rows_int(&rows, i, 10),
            .has_requests = rows_bool(&rows, i, 11),
        };
    for (size_t i = 0; i < peers.count; i++)
        roster->peers[i] = (Peer){rows_text(&peers, i, 0), rows_text(&peers, i, 1)};
    return true;
}

bool roster_edition(Store *store, Arena *arena, int64_t *edition, Error *err) {
    *edition = 0;
    if (store->kind != DB_SQLITE)
        return true;
    Rows rows = {0};
    if (!store_borrow(store, err))
        return false;
    bool asked = db_query(&store->db, arena,
                          "SELECT data_version + total_changes() FROM pragma_data_version",
                          NO_PARAMS, &rows, err);
    /* Each connection counts for itself. */
    *edition = ((int64_t)store->connection_count << 32) + rows_int(&rows, 0, 0);
    return store_give_back(store, asked, err);
}

static bool renew(Store *store, Arena *arena, const Holder *holder, bool is_daemon, Error *err) {
    Param file = param_text(holder->lock_file);
    const char *join =
        arena_printf(arena,
                     "INSERT INTO x_daemons VALUES ($1, $2, %s) ON CONFLICT (lock_file)"
                     " DO UPDATE SET expires_at_ms = excluded.expires_at_ms",
                     holder->expiry_sql);
    const char *forget = arena_printf(
        arena, "DELETE FROM x_daemons WHERE expires_at_ms < %s - 3600000", store->now_ms);
    const char *extend = arena_printf(
        arena, "UPDATE x_re_leases SET expires_at_ms = (SELECT %s) WHERE lock_file = $1",
        holder->expiry_sql);
    /* Each commits by itself, so that no lock is held while this process might be frozen. */
    return store_query(store, NULL, extend, PARAMS(file), NULL, err) &&
           (!is_daemon ||
            (store_query(store, NULL, join, PARAMS(file, param_text(holder->owner)), NULL, err) &&
             store_query(store, NULL, forget, NO_PARAMS, NULL, err)));
}

bool roster_renew(Store *store, const Holder *holder, bool is_daemon, Error *err) {
    Arena arena = {0};
    bool renewed = renew(store, &arena, holder, is_daemon, err);
    arena_free(&arena);
    return renewed;
}

bool roster_leave(Store *store, const Holder *holder, Error *err) {
    Params file = PARAMS(param_text(holder->lock_file));
    Db *db = &store->db;
    return store_begin(store, err) &&
           store_end(store,
                     db_exec(db, "DELETE FROM x_daemons WHERE lock_file = $1", file, err) &&
                         db_exec(db, "DELETE FROM x_re_leases WHERE lock_file = $1", file, err) &&
                         store_announce(store, err),
                     err);
}

bool roster_is_daemon(Store *store, const char *owner, bool *is_daemon, Error *err) {
    Arena arena = {0};
    Rows rows = {0};
    bool asked = store_query(store, &arena, "SELECT 1 FROM x_daemons WHERE owner = $1",
                             PARAMS(param_text(owner)), &rows, err);
    *is_daemon = rows.count > 0;
    arena_free(&arena);
    return asked;
}
