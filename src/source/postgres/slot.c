/* The replication slot, and who may use it. */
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

bool pg_slot_creation_failed(const Pg *pg, Error *err) {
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
        return pg_slot_creation_failed(&source->replication, err);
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
