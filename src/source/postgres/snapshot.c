/* The snapshot that a copy's connections share, and what may stand in its way. */
#include "base/clock.h"
#include "base/text.h"
#include "source/postgres/postgres.h"
#include "store/secret.h"

/* Narrows a list of transactions, or with NULL starts it, to those that are open. */
static bool find_open(PgSource *source, Arena *arena, const char **transactions, Error *err) {
    Rows rows = {0};
    bool read =
        pg_query(&source->pg, arena,
                 "SELECT string_agg(transactionid::text, ',') FROM pg_locks"
                 " WHERE locktype = 'transactionid' AND granted"
                 " AND coalesce(transactionid::text = ANY (string_to_array($1, ',')), true)",
                 PARAMS(param_text(*transactions)), &rows, err);
    *transactions = rows_text(&rows, 0, 0);
    return read;
}

static bool find_blockers(PgSource *source, Arena *arena, Error *err) {
    enum { PATIENCE_MS = 500, POLL_MS = 10 };
    const char *open = source->blockers;
    if (open[0] != '\0' && !find_open(source, arena, &open, err))
        return false;
    if (open[0] == '\0') {
        int64_t deadline = clock_monotonic_ms() + PATIENCE_MS;
        open = NULL;
        do {
            if (!find_open(source, arena, &open, err))
                return false;
        } while (open[0] != '\0' && clock_monotonic_ms() < deadline &&
                 !event_wait(source->owner->stop, NULL, POLL_MS));
    }
    text_copy(source->blockers, sizeof source->blockers, open);
    return true;
}

bool pg_snapshot_obstacle(Source *base, const char **why, bool *is_lasting, Error *err) {
    PgSource *source = pg_source(base);
    Arena arena = {0};
    Rows full = {0};
    bool read = pg_query(&source->pg, &arena,
                         "SELECT count(*) >= current_setting('max_replication_slots')::int FROM "
                         "pg_replication_slots",
                         NO_PARAMS, &full, err) &&
                find_blockers(source, &arena, err);
    *is_lasting = rows_bool(&full, 0, 0);
    *why = *is_lasting                   ? "a free replication slot in the source"
           : source->blockers[0] != '\0' ? "open transactions in the source to end"
                                         : NULL;
    arena_free(&arena);
    return read;
}

/* Any role may export one, on a standby too. */
static bool export_snapshot(PgSource *source, Error *err) {
    Rows rows;
    pg_close(&source->replication);
    if (!pg_source_connect(source, &source->replication, PG_ORDINARY, err) ||
        !pg_query(&source->replication, &source->arena,
                  "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
                  "SELECT pg_export_snapshot(), " PG_NOW_MS,
                  NO_PARAMS, &rows, err))
        return false;
    source->snapshot_name = rows_text(&rows, 0, 0);
    source->snapshot_ms = rows_int(&rows, 0, 1);
    return true;
}

bool pg_snapshot(Source *base, const Table *const *tables, size_t table_count, bool restart_log,
                 Position *position, Error *err) {
    (void)tables, (void)table_count;
    PgSource *source = pg_source(base);
    Arena *arena = &source->arena;
    if (source->owner->has_no_tail) {
        *position = 1;
        return export_snapshot(source, err);
    }
    /* Only creating a slot gives a snapshot with an exact position. */
    const char *slot =
        restart_log ? source->slot
                    : arena_printf(arena, "zb_copy_%s TEMPORARY", secret_random_id(arena, 8));
    const char *options = source->version < 150000 ? "EXPORT_SNAPSHOT"
                          : source->version < 170000 || !restart_log
                              ? "(SNAPSHOT 'export')"
                              : "(SNAPSHOT 'export', FAILOVER)";
    const char *sql =
        arena_printf(arena, "CREATE_REPLICATION_SLOT %s LOGICAL pgoutput %s", slot, options);
    if (owner_rehearses(source->owner,
                        arena_printf(arena, "-- On a replication connection: %s", sql)))
        return true;
    Rows rows;
    /* The time is read first, so that no later change bears an earlier one. */
    if ((restart_log && !pg_drop_slot(source, err)) ||
        !pg_query(&source->pg, arena, "SELECT " PG_NOW_MS, NO_PARAMS, &rows, err))
        return false;
    source->snapshot_ms = rows_int(&rows, 0, 0);
    if (!pg_query(&source->replication, arena, sql, NO_PARAMS, &rows, err))
        return pg_slot_creation_failed(&source->replication, err);
    *position = pg_parse_lsn(rows_text(&rows, 0, 1));
    source->snapshot_name = rows_text(&rows, 0, 2);
    if (restart_log)
        source->confirmed = *position;
    return true;
}

void pg_snapshot_done(Source *base) {
    pg_close(&pg_source(base)->replication);
}
