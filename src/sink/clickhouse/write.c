/* Changes. They gather in one insert per table, which a commit sends, or a full buffer. */
#include "base/fault.h"
#include "data/keys.h"
#include "sink/clickhouse/clickhouse.h"

enum { MAX_PENDING_BYTES = 8 << 20, REMOVALS_PER_QUERY = 1000, TABLES_PER_HELPER = 4 };

const char *ch_version_sql(Arena *arena, Version version) {
    Buffer digits = {0};
    version_format(&digits, version);
    return arena_printf(arena, "toUInt128('%s')", buffer_finish(&digits, arena));
}

bool ch_sweep(ChConnection *connection, const ChTable *table, Version version, Op op, Error *err) {
    uint32_t first = target_is_shared(table->target) ? table->target->state->first_generation : 0;
    Arena arena = {0};
    const char *key = ch_key_sql(&arena, table->table), *mark = ch_version_sql(&arena, version);
    const char *sql =
        arena_printf(&arena,
                     "INSERT INTO %s (%s, _zb_op, _zb_lsn, _zb_deleted, _zb_synced_at)"
                     " SELECT %s, '%s', %s, 1, now64(6) FROM %s FINAL"
                     " WHERE _zb_lsn >= %s AND _zb_lsn < %s AND _zb_deleted = 0",
                     table->sql_name, key, key, op_name(op), mark, table->sql_name,
                     ch_version_sql(&arena, version_make(first, 0, 0)), mark);
    bool swept = ch_exec(connection, sql, err) || error_wrap(err, "emptying %s", table->name);
    arena_free(&arena);
    return swept;
}

static int compare_removals(const void *a, const void *b) {
    const Removal *x = a, *y = b;
    return x->hash != y->hash ? (x->hash > y->hash) - (x->hash < y->hash)
                              : (x->version > y->version) - (x->version < y->version);
}

/* A keyless table's key is the row's hash and an id that rises with its arrival. Of equal rows the
 * oldest is always the one removed. So the nth removal of a hash here takes the nth row that is
 * either live or was removed by one of these, and a replay makes the same choices. */
static bool find_removed(ChConnection *connection, Arena *arena, const ChTable *table,
                         Removal *removals, size_t count, ChRow *tombstones, size_t *found,
                         Error *err) {
    const char *first = ch_version_sql(arena, removals[0].version);
    const char *last = ch_version_sql(arena, removals[count - 1].version);
    qsort(removals, count, sizeof *removals, compare_removals);
    Buffer hashes = {0};
    size_t most_copies = 1;
    for (size_t i = 0, copies = 0; i < count; i++) {
        copies = i > 0 && removals[i].hash == removals[i - 1].hash ? copies + 1 : 1;
        most_copies = copies > most_copies ? copies : most_copies;
        if (copies == 1)
            buffer_item(&hashes, ", ", "%s", ch_version_sql(arena, removals[i].hash));
    }
    const char *sql = arena_printf(
        arena,
        "SELECT formatRowNoNewline('RowBinary', _zb_row_hash, _zb_row_id) FROM %s FINAL"
        " WHERE _zb_row_hash IN (%s) AND (_zb_deleted = 0 OR _zb_lsn BETWEEN %s AND %s)"
        " ORDER BY _zb_row_hash, _zb_row_id LIMIT %zu BY _zb_row_hash",
        table->sql_name, buffer_finish(&hashes, arena), first, last, most_copies);
    Rows rows;
    if (!ch_query(connection, arena, sql, 1, &rows, err))
        return false;
    *found = 0;
    for (size_t row = 0, next = 0; row < rows.count; row++) {
        ChRow tombstone = {.op = OP_DELETE, .deleted = true};
        Scanner in = scanner_of(rows_cell(&rows, row, 0));
        scan_into(&in, &tombstone.hash, sizeof tombstone.hash);
        scan_into(&in, &tombstone.id, sizeof tombstone.id);
        if (!scanner_done(&in))
            return error_set(err, ERR_DATA, "ClickHouse sent a malformed answer");
        while (next < count && removals[next].hash < tombstone.hash)
            next++;
        if (next == count || removals[next].hash != tombstone.hash)
            continue;
        tombstone.version = removals[next++].version;
        tombstones[(*found)++] = tombstone;
    }
    return true;
}

static bool remove_keyless(const ChSink *sink, ChConnection *connection, ChTable *table,
                           Removal *removals, size_t count, Error *err) {
    Arena arena = {0};
    ChRow *tombstones = ARENA_NEW(&arena, ChRow, count);
    size_t found = 0;
    bool removed =
        find_removed(connection, &arena, table, removals, count, tombstones, &found, err) &&
        ch_add_block(sink, connection, table, tombstones, found, &table->body, err) &&
        ch_insert(connection, table->insert_sql, &table->body, err);
    if (removed)
        target_count_missing(table->target, count - found);
    arena_free(&arena);
    return removed;
}

static bool flush_table(const ChSink *sink, ChConnection *connection, ChTable *table, Error *err) {
    bool flushed = ch_insert(connection, table->insert_sql, &table->body, err);
    Removal *removals = (Removal *)(void *)table->removals.data;
    size_t count = table->removals.size_bytes / sizeof(Removal);
    for (size_t done = 0; flushed && done < count; done += REMOVALS_PER_QUERY)
        flushed = remove_keyless(
            sink, connection, table, removals + done,
            count - done < REMOVALS_PER_QUERY ? count - done : REMOVALS_PER_QUERY, err);
    buffer_free(&table->removals);
    return flushed || error_wrap(err, "writing to %s", table->name);
}

typedef struct {
    ChSink *sink;
    atomic_size_t next_table, sent_count;
    atomic_bool has_failed;
    Error *err; /* for the first that fails */
} Flush;

static void flush_some(void *context, size_t part) {
    Flush *flush = context;
    ChSink *sink = flush->sink;
    ChConnection *connection = part == 0 ? &sink->connection : &sink->helpers[part - 1];
    Error err;
    for (size_t i; !flush->has_failed && (i = flush->next_table++) < sink->table_count;) {
        if (sink->tables[i].body.size_bytes > 0 && flush->sent_count++ > 0)
            fault_point("between_tables");
        if (!flush_table(sink, connection, &sink->tables[i], &err) &&
            !atomic_exchange(&flush->has_failed, true))
            *flush->err = err;
    }
}

/* An insert takes some milliseconds however small it is, so many go side by side. */
static bool flush_all(ChSink *sink, Error *err) {
    size_t waiting_count = 0;
    for (size_t i = 0; i < sink->table_count; i++)
        waiting_count += sink->tables[i].body.size_bytes > 0;
    size_t helper_count = waiting_count / TABLES_PER_HELPER;
    helper_count = helper_count < CH_MOST_HELPERS ? helper_count : CH_MOST_HELPERS;
    while (sink->helper_count < helper_count)
        if (!ch_open(&sink->helpers[sink->helper_count++], sink->node->address.secret, sink->owner,
                     err))
            return false;
    sink->pending_bytes = 0;
    Flush flush = {sink, .err = err};
    team_run(&sink->team, "inserter", helper_count + 1, flush_some, &flush);
    return !flush.has_failed;
}

/* Gives the rows that one change comes to: none, one or two. */
static size_t rows_of_change(ChSink *sink, ChTable *table, const Batch *batch, size_t row,
                             ChRow *out) {
    Op op = batch->ops[row];
    Version version = batch->versions[row];
    bool keyless = table->table->key_count == 0, moves = batch_row_moves(batch, row);
    Buffer *scratch = &sink->connection.block;
    size_t count = 0;
    if (op == OP_DELETE || moves) {
        Image old = batch_old_image(batch, row);
        Removal removal = {keyless ? row_hash(table->table, old, scratch) : 0, version};
        if (keyless)
            buffer_add(&table->removals, &removal, sizeof removal);
        else if (ch_key_fits(sink, table, old))
            out[count++] = (ChRow){old, version, OP_DELETE, true, 0, 0};
    }
    /* A row with gaps must not replace a whole one, and a later change deals with its key. */
    if (op != OP_DELETE && !batch_row_has_gaps(batch, row)) {
        Image image = batch_new_image(batch, row);
        out[count++] = (ChRow){image,
                               version,
                               moves && !keyless ? OP_INSERT : op,
                               false,
                               keyless ? row_hash(table->table, image, scratch) : 0,
                               version};
    }
    return count;
}

/* Rows before a truncate are written all the same. An insert of them that was given up on may still
 * land, and only their tombstones can hide it. */
static bool truncate_table(ChSink *sink, ChTable *table, Version version, Error *err) {
    if (!flush_table(sink, &sink->connection, table, err))
        return false;
    fault_point("before_truncate");
    bool swept = ch_sweep(&sink->connection, table, version, OP_TRUNCATE, err);
    fault_point("after_truncate");
    return swept;
}

static bool write_batch(ChSink *sink, const Batch *batch, Error *err) {
    ChTable *table = &sink->tables[batch->table->index];
    ChRow *rows = arena_alloc(&sink->scratch, 2 * batch->row_count * sizeof(ChRow));
    for (size_t row = 0; row < batch->row_count; row++) {
        size_t count = 0, held_bytes = table->body.size_bytes + table->removals.size_bytes;
        for (; row < batch->row_count && batch->ops[row] != OP_TRUNCATE; row++)
            count += rows_of_change(sink, table, batch, row, rows + count);
        if (!ch_add_block(sink, &sink->connection, table, rows, count, &table->body, err))
            return false;
        sink->pending_bytes += table->body.size_bytes + table->removals.size_bytes - held_bytes;

        if (row < batch->row_count && !truncate_table(sink, table, batch->versions[row], err))
            return false;
    }
    return true;
}

bool ch_write(Sink *base, const Changes *changes, Error *err) {
    ChSink *sink = (ChSink *)base;
    for (size_t i = 0; i < changes->batch_count; i++) {
        arena_reset(&sink->scratch);
        if (!write_batch(sink, changes->batches[i], err))
            return false;
    }
    return sink->pending_bytes < MAX_PENDING_BYTES || flush_all(sink, err);
}

/* A refusal shows only when the rows are sent. */
bool ch_try_write(Sink *base, const Changes *changes, Error *err) {
    ChSink *sink = (ChSink *)base;
    if (!flush_all(sink, err))
        return false;
    if (ch_write(base, changes, err) && flush_all(sink, err))
        return true;
    for (size_t i = 0; i < sink->table_count; i++) {
        buffer_free(&sink->tables[i].body);
        buffer_free(&sink->tables[i].removals);
    }
    return false;
}

static bool delete_above(ChSink *sink, const ChTable *table, Version version, Buffer *keys,
                         Error *err) {
    Arena *arena = &sink->scratch;
    return keys->size_bytes == 0 ||
           ch_exec(&sink->connection,
                   arena_printf(arena,
                                "ALTER TABLE %s DELETE WHERE _zb_lsn >= %s AND (%s) IN (%s) "
                                "SETTINGS mutations_sync = 2",
                                table->sql_name, ch_version_sql(arena, version),
                                ch_key_sql(arena, table->table), buffer_finish(keys, arena)),
                   err);
}

bool ch_make_way(Sink *base, const Batch *batch, Error *err) {
    enum { MAX_LIST_BYTES = 60000 };
    ChSink *sink = (ChSink *)base;
    const ChTable *table = &sink->tables[batch->table->index];
    Version highest, version = batch->versions[0];
    if (!ch_highest_version(base, table->target, &highest, err))
        return false;
    Buffer keys = {0};
    for (size_t row = 0; highest >= version && row < batch->row_count; row++) {
        Image image = batch_new_image(batch, row);
        if (!ch_key_fits(sink, table, image))
            continue;
        for (size_t i = 0; i < batch->table->key_count; i++) {
            size_t column = batch->table->key[i];
            buffer_item(&keys, ", ", "%s%s", i == 0 ? "(" : "",
                        ch_value_sql(sink, table, column, image_value(image, column)));
        }
        buffer_add_char(&keys, ')');
        if (keys.size_bytes > MAX_LIST_BYTES && !delete_above(sink, table, version, &keys, err))
            return false;
    }
    return delete_above(sink, table, version, &keys, err);
}

bool ch_commit(Sink *base, Position position, Error *err) {
    (void)position;
    return flush_all((ChSink *)base, err);
}
