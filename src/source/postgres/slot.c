/* The slot, and snapshots. */
#include <stdio.h>

#include "base/clock.h"
#include "base/fault.h"
#include "base/text.h"

#include "source/postgres/postgres.h"
#include "store/secret.h"

enum { MAX_NAME_BYTES = 63, HASH_BYTES = 9, EVICT_LIMIT_MS = 15000 };

const char *pg_slot_name(Arena *arena, const char *pipeline) {
    char *name = arena_printf(arena, "zb_pipeline_%s", pipeline);
    bool altered = strlen(name) > MAX_NAME_BYTES;
    for (char *c = name; *c != '\0'; c++) {
        if ((*c >= 'a' && *c <= 'z') || (*c >= '0' && *c <= '9') || *c == '_')
            continue;
        *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : '_');
        altered = true;
    }
    return altered ? arena_printf(arena, "%.*s_%08x", MAX_NAME_BYTES - HASH_BYTES, name,
                                  (uint32_t)hash64(slice_of(pipeline), 0))
                   : name;
}

Position pg_parse_lsn(const char *text) {
    char *end;
    uint64_t high = strtoull(text, &end, 16);
    return *end == '/' ? high << 32 | strtoull(end + 1, NULL, 16) : 0;
}

ShortText pg_lsn_text(Position position) {
    ShortText lsn;
    snprintf(lsn.text, sizeof lsn.text, "%X/%X", (uint32_t)(position >> 32), (uint32_t)position);
    return lsn;
}

bool pg_read_slot(PgSource *source, PgSlotState *state, Error *err) {
    Arena arena = {0};
    Rows rows = {0};
    *state = (PgSlotState){0};
    bool read =
        pg_read_publication(source, &state->publication, err) &&
        pg_query(&source->pg, &arena,
                 "SELECT slot_name, database = current_database() AND plugin = 'pgoutput',"
                 " wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,"
                 " confirmed_flush_lsn, head - restart_lsn,"
                 " head - coalesce(confirmed_flush_lsn, restart_lsn),"
                 " greatest(pg_size_bytes(current_setting('max_slot_wal_keep_size')), 0)"
                 " FROM (SELECT CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_lsn() END) "
                 "log(head)"
                 " LEFT JOIN pg_replication_slots s ON slot_name = $1",
                 PARAMS(param_text(source->slot)), &rows, err);
    PgOwnership ownership = state->publication.ownership;
    state->exists = !rows_is_null(&rows, 0, 0);
    /* Without a publication of ours, the store's word has to do. */
    state->is_ours =
        rows_bool(&rows, 0, 1) && (ownership == PUBLICATION_OURS ||
                                   (ownership != PUBLICATION_FOREIGN && source->owner->has_run));
    if (state->is_ours)
        state->retention = (Retention){true,
                                       rows_bool(&rows, 0, 2),
                                       pg_parse_lsn(rows_text(&rows, 0, 3)),
                                       rows_int(&rows, 0, 4),
                                       rows_int(&rows, 0, 5),
                                       0};
    state->retention.cap_bytes = rows_int(&rows, 0, 6);
    arena_free(&arena);
    return read;
}

bool pg_retention(Source *base, Retention *retention, Error *err) {
    PgSlotState slot;
    bool read = pg_read_slot(pg_source(base), &slot, err);
    *retention = slot.retention;
    return read;
}

/* Each statement names the slot by the condition too. So an owner that was frozen here cannot harm
 * a slot that its successor has made meanwhile. */
static bool evict_where(PgSource *source, const char *condition, Error *err) {
    const char *sql =
        arena_printf(&source->arena,
                     "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots"
                     " WHERE slot_name = $1 AND active_pid IS NOT NULL AND (%s)",
                     condition);
    for (int64_t deadline = clock_monotonic_ms() + EVICT_LIMIT_MS;;) {
        Rows rows;
        if (!pg_query(&source->pg, &source->arena, sql, PARAMS(param_text(source->slot)), &rows,
                      err))
            return error_wrap(err, "ending the connection that uses the slot %s", source->slot);
        if (rows.count == 0)
            return true;
        if (clock_monotonic_ms() > deadline)
            return error_set(err, ERR_TRANSIENT, "the slot %s is still in use", source->slot);
        event_wait(source->owner->stop, NULL, 25);
    }
}

static bool drop_where(PgSource *source, const char *condition, bool *dropped, Error *err) {
    Rows rows = {0};
    fault_point("before_slot_drop");
    bool done =
        evict_where(source, condition, err) &&
        pg_query(&source->pg, &source->arena,
                 arena_printf(&source->arena,
                              "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
                              " WHERE slot_name = $1 AND (%s)",
                              condition),
                 PARAMS(param_text(source->slot)), &rows, err);
    *dropped = rows.count > 0;
    return done;
}

bool pg_enlist(PgSource *source, Pg *pg, Error *err) {
    /* A replication connection takes no parameters. */
    return source->owner->token == 0 ||
           pg_exec(pg,
                   arena_printf(&source->arena, "SELECT pg_advisory_lock_shared(%d, %lld)",
                                pg_lock_key(source->owner->uid), (long long)source->owner->token),
                   err);
}

bool pg_evict_predecessors(PgSource *source, Error *err) {
    /* One that used another role may be out of our reach. */
    return (pg_query(
                &source->pg, NULL,
                "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'"
                " AND classid = $1 AND objid < $2 AND objsubid = 2",
                PARAMS(param_int(pg_lock_key(source->owner->uid)), param_int(source->owner->token)),
                NULL, err) ||
            text_equal(source->pg.sqlstate, "42501")) &&
           evict_where(source, "true", err);
}

bool pg_drop_slot(PgSource *source, Error *err) {
    PgSlotState slot;
    bool dropped;
    if (!pg_read_slot(source, &slot, err))
        return false;
    const char *unmoved =
        arena_printf(&source->arena, "coalesce(confirmed_flush_lsn, '0/0') <= '%s'",
                     pg_lsn_text(slot.retention.acknowledged).text);
    return !slot.is_ours ||
           (drop_where(source, unmoved, &dropped, err) &&
            (dropped ||
             error_set(err, ERR_TRANSIENT, "another process is using the slot %s", source->slot)));
}

bool pg_drop_log(Source *base, int64_t limit_bytes, bool *dropped, Error *err) {
    PgSource *source = pg_source(base);
    return drop_where(source,
                      arena_printf(&source->arena,
                                   "wal_status = 'lost' OR restart_lsn IS NULL OR "
                                   "pg_current_wal_lsn() - restart_lsn > %lld",
                                   (long long)limit_bytes),
                      dropped, err);
}

static bool explain_no_free_slot(const Pg *pg, Error *err) {
    if (strcmp(pg->sqlstate, "53400") == 0)
        error_hint(
            err,
            "Drop a slot that is not used, or raise max_replication_slots and restart PostgreSQL.");
    return error_wrap(err, "creating a slot");
}

bool pg_fork_log(Source *base, Position *position, Error *err) {
    PgSource *source = pg_source(base);
    Arena *arena = &source->arena;
    Rows rows;
    source->forked_slot = arena_printf(arena, "zb_verify_%s", secret_random_id(arena, 8));
    /* A temporary slot goes with its connection. */
    if (!pg_query(&source->replication, arena,
                  arena_printf(arena,
                               "SELECT lsn FROM pg_copy_logical_replication_slot('%s', '%s', true)",
                               source->slot, source->forked_slot),
                  NO_PARAMS, &rows, err))
        return explain_no_free_slot(&source->replication, err);
    *position = pg_parse_lsn(rows_text(&rows, 0, 0));
    return true;
}

bool pg_head(Source *base, Position *position, Error *err) {
    /* The server's own figure can lie in log that is not flushed, or past the last record, and
     * then an idle stream never gets there. A message that commits is a place that it does pass. */
    PgSource *source = pg_source(base);
    Arena arena = {0};
    Rows rows = {0};
    bool written = pg_query(&source->pg, &arena,
                            "SET LOCAL synchronous_commit = local;"
                            "SELECT pg_logical_emit_message(true, 'tailrace', '')",
                            NO_PARAMS, &rows, err);
    *position = pg_parse_lsn(rows_text(&rows, 0, 0));
    arena_free(&arena);
    return written;
}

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
        return explain_no_free_slot(&source->replication, err);
    *position = pg_parse_lsn(rows_text(&rows, 0, 1));
    source->snapshot_name = rows_text(&rows, 0, 2);
    if (restart_log)
        source->confirmed = *position;
    return true;
}

void pg_snapshot_done(Source *base) {
    pg_close(&pg_source(base)->replication);
}
