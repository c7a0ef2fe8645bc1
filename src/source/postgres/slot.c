/* The publication and the slot. The publication's comment holds the pipeline's uid, which tells
 * whose they both are. It is committed before the slot is made and dropped after it, because
 * decoding reads the catalog as it stood at each change. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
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

static const char *ownership_mark(PgSource *source) {
    return arena_printf(&source->arena, "Tailrace pipeline %s", source->owner->uid);
}

bool pg_read_slot(PgSource *source, PgSlotState *state, Error *err) {
    Rows rows;
    if (!pg_query(&source->pg, &source->arena,
                  "SELECT p.oid, obj_description(p.oid, 'pg_publication') = $2, s.slot_name,"
                  " s.database = current_database() AND s.plugin = 'pgoutput',"
                  " s.wal_status = 'lost', s.confirmed_flush_lsn"
                  " FROM (SELECT $1::name) AS wanted(name)"
                  " LEFT JOIN pg_publication p ON p.pubname = name"
                  " LEFT JOIN pg_replication_slots s ON s.slot_name = name",
                  PARAMS(param_text(source->slot), param_text(ownership_mark(source))), &rows, err))
        return false;
    *state = (PgSlotState){
        .publication = rows_is_null(&rows, 0, 0) ? PUBLICATION_MISSING
                       : rows_bool(&rows, 0, 1)  ? PUBLICATION_OURS
                                                 : PUBLICATION_FOREIGN,
        .slot_exists = !rows_is_null(&rows, 0, 2),
        .slot_is_lost = rows_bool(&rows, 0, 4),
        .confirmed = pg_parse_lsn(rows_text(&rows, 0, 5)),
    };
    /* If someone has dropped our publication, the store's word has to do. */
    state->slot_is_ours = rows_bool(&rows, 0, 3) &&
                          (state->publication == PUBLICATION_OURS ||
                           (state->publication == PUBLICATION_MISSING && source->owner->has_run));
    return true;
}

/* We hold the lease, so whoever uses the slot is a predecessor, dead or frozen. */
static bool evict_reader(PgSource *source, Error *err) {
    for (int64_t deadline = clock_monotonic_ms() + EVICT_LIMIT_MS;;) {
        Rows rows;
        if (!pg_query(&source->pg, &source->arena,
                      "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots"
                      " WHERE slot_name = $1 AND active_pid IS NOT NULL",
                      PARAMS(param_text(source->slot)), &rows, err))
            return error_wrap(err, "ending the connection that uses the slot %s", source->slot);
        if (rows.count == 0)
            return true;
        if (clock_monotonic_ms() > deadline)
            return error_set(err, ERR_TRANSIENT, "the slot %s is still in use", source->slot);
        event_wait(source->owner->stop, NULL, 25);
    }
}

static bool drop_slot(PgSource *source, Error *err) {
    fault_point("before_slot_drop");
    return evict_reader(source, err) &&
           pg_query(&source->pg, NULL,
                    "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
                    " WHERE slot_name = $1",
                    PARAMS(param_text(source->slot)), NULL, err);
}

static bool create_publication(PgSource *source, Error *err) {
    /* From 18 on, a generated column that is in the replica identity must be published. */
    const char *sql = arena_printf(
        &source->arena,
        "CREATE PUBLICATION %s WITH (publish_via_partition_root = true%s);"
        "COMMENT ON PUBLICATION %s IS %s",
        source->slot, source->version >= 180000 ? ", publish_generated_columns = stored" : "",
        source->slot, sql_literal(&source->arena, ownership_mark(source)));
    return pg_exec(&source->pg, sql, err);
}

/* One table at a time, so that we never hold one table's lock while we wait for another's. */
static bool publish_tables(PgSource *source, const Survey *survey, Error *err) {
    Arena *arena = &source->arena;
    Buffer list = {0};
    for (size_t i = 0; i < survey->table_count; i++)
        buffer_item(&list, ",", "%u", pg_table(&survey->tables[i])->oid);
    Rows steps;
    if (!pg_query(&source->pg, arena,
                  "SELECT format('ALTER PUBLICATION %I %s TABLE ONLY %s', $1::name,"
                  " CASE WHEN wanted IS NULL THEN 'DROP' ELSE 'ADD' END,"
                  " coalesce(wanted, prrelid)::regclass)"
                  " FROM (SELECT prrelid FROM pg_publication_rel JOIN pg_publication p"
                  "  ON p.oid = prpubid WHERE pubname = $1::name) published"
                  " FULL JOIN unnest(string_to_array($2, ',')::oid[]) wanted ON wanted = prrelid"
                  " WHERE wanted IS NULL OR prrelid IS NULL ORDER BY wanted NULLS FIRST",
                  PARAMS(param_text(source->slot), param_text(buffer_finish(&list, arena))), &steps,
                  err))
        return false;
    for (size_t i = 0; i < steps.count; i++)
        if (!pg_exec(&source->pg, rows_text(&steps, i, 0), err))
            return error_wrap(err, "%s", rows_text(&steps, i, 0));
    return true;
}

static bool read_log_id(PgSource *source, const char **log_id, Error *err) {
    Rows rows = {0};
    bool known =
        pg_query(&source->replication, &source->arena, "IDENTIFY_SYSTEM", NO_PARAMS, &rows, err);
    *log_id = rows_text(&rows, 0, 0);
    return known;
}

static const char *find_gap(const PgSlotState *slot, Position checkpoint, bool same_log) {
    if (!same_log)
        return "the source is another server than before";
    if (slot->publication == PUBLICATION_MISSING)
        return "the publication was dropped";
    if (!slot->slot_exists)
        return "the slot was dropped";
    if (slot->slot_is_lost)
        return "the source has removed log that the slot needed";
    /* The server would start from there without a word. */
    if (slot->confirmed == 0 || slot->confirmed > checkpoint)
        return "the slot has been moved past the checkpoint";
    return NULL;
}

bool pg_read_log(Source *base, const Survey *survey, Position checkpoint, const char *log_id,
                 LogState *log, Error *err) {
    PgSource *source = pg_source(base);
    PgSlotState slot;
    Rows published;
    if (!evict_reader(source, err) || !pg_read_slot(source, &slot, err) ||
        !read_log_id(source, &log->id, err) ||
        !pg_query(&source->pg, &source->arena,
                  "SELECT prrelid FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid"
                  " WHERE pubname = $1::name",
                  PARAMS(param_text(source->slot)), &published, err))
        return false;
    log->gap = find_gap(&slot, checkpoint, text_equal(log_id, log->id));
    for (size_t i = 0; i < survey->table_count; i++)
        for (size_t row = 0; row < published.count; row++)
            log->carries[i] |= rows_int(&published, row, 0) == pg_table(&survey->tables[i])->oid;
    return true;
}

bool pg_attach(Source *base, const Survey *survey, Error *err) {
    PgSource *source = pg_source(base);
    PgSlotState slot;
    if (!pg_read_slot(source, &slot, err))
        return false;
    if (slot.publication == PUBLICATION_MISSING &&
        (!drop_slot(source, err) || !create_publication(source, err)))
        return false;
    return publish_tables(source, survey, err);
}

bool pg_release(Source *base, Error *err) {
    PgSource *source = pg_source(base);
    PgSlotState slot;
    return pg_read_slot(source, &slot, err) && (!slot.slot_is_ours || drop_slot(source, err)) &&
           (slot.publication != PUBLICATION_OURS ||
            pg_exec(&source->pg, arena_printf(&source->arena, "DROP PUBLICATION %s", source->slot),
                    err));
}

const char *pg_leftovers(Arena *arena, const char *pipeline) {
    const char *slot = pg_slot_name(arena, pipeline);
    return arena_printf(arena,
                        "if the source still exists, its slot keeps log for ever; run there: "
                        "SELECT pg_drop_replication_slot('%s'); DROP PUBLICATION %s",
                        slot, slot);
}

bool pg_head(Source *base, Position *position, Error *err) {
    /* The server's own figure can lie in log that is not flushed, or past the last record, and
     * then an idle stream never gets there. A message that commits is a place that it does pass. */
    PgSource *source = pg_source(base);
    Rows rows;
    if (!pg_query(&source->pg, &source->arena,
                  "SET LOCAL synchronous_commit = local;"
                  "SELECT pg_logical_emit_message(true, 'tailrace', '')",
                  NO_PARAMS, &rows, err))
        return false;
    *position = pg_parse_lsn(rows_text(&rows, 0, 0));
    return true;
}

static bool tell_of_open_transactions(PgSource *source, Error *err) {
    Rows rows;
    if (!pg_query(&source->pg, &source->arena,
                  "SELECT count(*), min(pid) FROM pg_stat_activity WHERE backend_xid IS NOT NULL"
                  " AND coalesce(xact_start < now() - interval '2 s', false)",
                  NO_PARAMS, &rows, err))
        return false;
    if (rows_int(&rows, 0, 0) > 0)
        log_info(
            "waiting for %s open transactions in the source to end, such as that of process %s",
            rows_text(&rows, 0, 0), rows_text(&rows, 0, 1));
    return true;
}

bool pg_snapshot(Source *base, bool restart_log, Position *position, Error *err) {
    PgSource *source = pg_source(base);
    Arena *arena = &source->arena;
    /* Only creating a slot gives a snapshot with an exact position. A temporary one goes with its
     * connection. */
    const char *slot =
        restart_log ? source->slot
                    : arena_printf(arena, "zb_copy_%s TEMPORARY", secret_random_id(arena, 8));
    const char *sql =
        arena_printf(arena, "CREATE_REPLICATION_SLOT %s LOGICAL pgoutput %s", slot,
                     source->version >= 150000 ? "(SNAPSHOT 'export')" : "EXPORT_SNAPSHOT");
    Rows rows;
    if ((restart_log && !drop_slot(source, err)) || !tell_of_open_transactions(source, err) ||
        !pg_query(&source->replication, arena, sql, NO_PARAMS, &rows, err))
        return error_wrap(err, "creating a slot");
    *position = pg_parse_lsn(rows_text(&rows, 0, 1));
    source->snapshot_name = rows_text(&rows, 0, 2);
    return true;
}

void pg_snapshot_done(Source *base) {
    pg_close(&pg_source(base)->replication);
}
