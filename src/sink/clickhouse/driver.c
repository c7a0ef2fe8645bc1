/* Opening, and copies. A copy goes straight into the table under a new generation, so the old rows
 * stay readable until they are replaced or swept. */
#include "base/clock.h"
#include "base/memory.h"
#include "data/calendar.h"
#include "data/keys.h"
#include "sink/clickhouse/clickhouse.h"

/* An insert is a part, so a copy's are large: a whole range, sent as it is read. If that is too
 * slow to keep a request open, they are sent whole, at this size. */
enum { LOAD_BYTES = 2 << 20, SLOW_MS = 3000, COMMIT_INTERVAL_MS = 1000 };

#define FENCE "_zb_generation"

struct Loader {
    ChSink *sink;
    ChConnection connection;
    Arena arena;
    const ChTable *table;
    Buffer body;
    int64_t sent_ms;
};

void ch_close_sink(Sink *base) {
    ChSink *sink = (ChSink *)base;
    for (size_t i = 0; i < sink->table_count; i++) {
        buffer_free(&sink->tables[i].body);
        buffer_free(&sink->tables[i].removals);
    }
    team_close(sink->team);
    for (size_t i = 0; i < sink->helper_count; i++)
        ch_close(&sink->helpers[i]);
    ch_close(&sink->connection);
    arena_free(&sink->scratch);
    arena_free(&sink->arena);
    free(sink);
}

/* Every server handles the years 1900 to 2299. Newer ones print more rightly, and we ask. */
static bool probe_ranges(ChSink *sink, Error *err) {
    Rows rows;
    if (!ch_query(&sink->connection, &sink->scratch,
                  "SELECT toString(toString(fromUnixTimestamp64Micro(-62135596800000000, 'UTC'))"
                  "  = '0001-01-01 00:00:00.000000'"
                  " AND toString(fromUnixTimestamp64Micro(253402300799999999, 'UTC'))"
                  "  = '9999-12-31 23:59:59.999999')",
                  1, &rows, err))
        return false;
    bool wide = rows_bool(&rows, 0, 0);
    sink->dates = (Span){calendar_days(1900, 1, 1), calendar_days(2299, 12, 31)};
    sink->timestamps = (Span){calendar_days(wide ? 1 : 1900, 1, 1) * CALENDAR_DAY_US,
                              calendar_days(wide ? 10000 : 2300, 1, 1) * CALENDAR_DAY_US - 1};
    return true;
}

static Sink *open_sink(const Node *node, const Owner *owner, Error *err) {
    ChSink *sink = memory_zeroed(sizeof *sink);
    sink->base.driver = sink_driver_of(node);
    sink->node = node;
    sink->owner = owner;
    if (ch_open(&sink->connection, node->address.secret, owner, err) && probe_ranges(sink, err))
        return &sink->base;
    ch_close_sink(&sink->base);
    return NULL;
}

static bool reshape_all(ChSink *sink, Error *err) {
    for (size_t i = 0; i < sink->table_count; i++)
        if (!ch_reshape(sink, &sink->tables[i], err))
            return false;
    return true;
}

/* An earlier owner's insert that is still running could land after a sweep of ours. */
static bool attach(Sink *base, Position *position, Error *err) {
    ChSink *sink = (ChSink *)base;
    ChConnection *connection = &sink->connection;
    *position = 0;
    const char *sql =
        arena_printf(&sink->scratch,
                     "KILL QUERY WHERE startsWith(query_id, '%s')"
                     " AND NOT startsWith(query_id, '%s%s') SYNC FORMAT Null",
                     connection->query_prefix, connection->query_prefix, connection->id);
    return !sink->owner->has_run || (ch_exec_if_allowed(connection, sql, err) &&
                                     reshape_all(sink, err) && ch_sort_out_staging(sink, err));
}

static bool rehearse(Sink *base, Error *err) {
    ChSink *sink = (ChSink *)base;
    if (!reshape_all(sink, err))
        return false;
    for (size_t i = 0; i < sink->table_count; i++)
        if (!sink->tables[i].target->exists && !ch_create_table(sink, &sink->tables[i], NULL, err))
            return false;
    return true;
}

static bool release(Sink *base, Error *err) {
    return ch_sort_out_staging((ChSink *)base, err);
}

static bool copy_begin(Sink *base, Target *target, uint32_t *generation, Error *err) {
    ChSink *sink = (ChSink *)base;
    Arena *arena = &sink->scratch;
    ChTable *table = &sink->tables[target->table->index];
    if (!target->exists)
        return ch_claim_new_table(sink, table, *generation, err);
    if (!ch_claim_generation(sink, table, generation, err))
        return false;
    if (!target->needs_rebuild)
        return ch_exec_if_allowed(
            &sink->connection,
            arena_printf(arena, "ALTER TABLE %s DROP CONSTRAINT IF EXISTS " FENCE, table->mirror),
            err);
    if (table->sql_name != table->mirror &&
        !ch_exec(&sink->connection, arena_printf(arena, "DROP TABLE IF EXISTS %s", table->sql_name),
                 err))
        return false;
    ch_aim_at_staging(sink, table, *generation + 1);
    return ch_create_table(sink, table, ch_notice(sink, *generation + 1), err);
}

static void loader_close(Loader *loader) {
    ch_close(&loader->connection);
    buffer_free(&loader->body);
    arena_free(&loader->arena);
    free(loader);
}

static Loader *loader_open(Sink *base, Error *err) {
    Loader *loader = memory_zeroed(sizeof *loader);
    ChSink *sink = loader->sink = (ChSink *)base;
    if (ch_open(&loader->connection, sink->node->address.secret, sink->owner, err))
        return loader;
    loader_close(loader);
    return NULL;
}

static bool loader_flush(Loader *loader, Error *err) {
    bool flushed = loader->table == NULL ||
                   ch_insert(&loader->connection, loader->table->insert_sql, &loader->body, err);
    loader->sent_ms = clock_monotonic_ms();
    return flushed;
}

static bool loader_write(Loader *loader, const Batch *batch, Error *err) {
    ChTable *table = &loader->sink->tables[batch->table->index];
    if (loader->table == NULL)
        loader->sent_ms = clock_monotonic_ms();
    loader->table = table;
    arena_reset(&loader->arena);
    ChRow *rows = arena_alloc(&loader->arena, batch->row_count * sizeof(ChRow));
    /* These ids are below those of streamed rows, which are their versions. */
    Uint128 id = version_make(table->target->state->generation, 0, 0) +
                 atomic_fetch_add(&table->copied_count, batch->row_count);
    for (size_t row = 0; row < batch->row_count; row++) {
        Image image = batch_new_image(batch, row);
        Uint128 hash =
            batch->table->key_count ? 0 : row_hash(batch->table, image, &loader->connection.block);
        rows[row] = (ChRow){image, batch->versions[row], OP_SNAPSHOT, false, hash, id + row};
    }
    if (!ch_add_block(loader->sink, &loader->connection, table, rows, batch->row_count,
                      &loader->body, err))
        return false;
    if (!loader->connection.inserting && loader->body.size_bytes < LOAD_BYTES)
        return true;
    if (clock_monotonic_ms() - loader->sent_ms > SLOW_MS)
        return loader_flush(loader, err);
    bool sent = ch_insert_part(&loader->connection, table->insert_sql, &loader->body, err);
    loader->sent_ms = clock_monotonic_ms();
    return sent;
}

/* What the copy has not replaced was deleted meanwhile, or is left from a copy that was given up. A
 * request of an earlier generation may still be on its way, so first the table is made to refuse
 * it. */
static bool loader_seal(Loader *loader, Target *target, Error *err) {
    Arena *arena = &loader->arena;
    const TableState *state = target->state;
    const ChTable *table = &loader->sink->tables[target->table->index];
    Version lowest = version_make(state->generation, 0, 0);
    if (state->generation == 1 && state->fill == FILL_EMPTY)
        return true;
    const char *fence = arena_printf(
        arena, "ALTER TABLE %s ADD CONSTRAINT IF NOT EXISTS " FENCE " CHECK _zb_lsn >= %s",
        table->sql_name, ch_version_sql(arena, lowest));
    return (target_is_shared(target) || ch_exec_if_allowed(&loader->connection, fence, err)) &&
           ch_sweep(&loader->connection, table, lowest, OP_DELETE, err);
}

const SinkDriver sink_clickhouse = {
    .base = {"clickhouse_sink", ROLE_SINK, "clickhouse[+https]://user:password@host:8123/database",
             sink_naming_options, ch_is_address, ch_resolve_address,
             .resolve_guest = ch_resolve_guest},
    .hashes_rows = true,
    .commit_interval_ms = COMMIT_INTERVAL_MS,
    .open = open_sink,
    .close = ch_close_sink,
    .inspect = ch_inspect,
    .attach = attach,
    .rehearse = rehearse,
    .release = release,
    .copy_begin = copy_begin,
    .loader_open = loader_open,
    .loader_write = loader_write,
    .loader_flush = loader_flush,
    .loader_seal = loader_seal,
    .loader_close = loader_close,
    .copy_publish = ch_copy_publish,
    .write = ch_write,
    .try_write = ch_try_write,
    .commit = ch_commit,
    .open_lane = ch_open_lane,
    .scan = ch_scan,
    .approximate = ch_approximate,
    .highest_version = ch_highest_version,
    .make_way = ch_make_way,
};
