/* Turns changes into the log's rows. */
#include "base/clock.h"
#include "data/calendar.h"
#include "data/keys.h"
#include "data/row_json.h"
#include "sink/bigquery/bigquery.h"

/* The rows of one batch, on their way to a sender. */
typedef struct {
    BqSink *sink;
    BqWriter *writer;
    BqTable *table;
    const Batch *batch;
    size_t *place;
    int64_t stamp_us;
    bool has_ending; /* in the writer, for these two: */
    Op op;
    Version version;
} Scribe;

void bq_writer_init(BqWriter *writer, BqService *service, size_t width) {
    *writer = (BqWriter){0};
    bq_sender_init(&writer->sender, service, width);
}

void bq_writer_close(BqWriter *writer) {
    bq_sender_close(&writer->sender);
    buffer_free(&writer->row);
    buffer_free(&writer->ending);
}

/* The time, but never the same twice: of a key's rows with one version, the last has to win. */
static int64_t next_stamp(BqSink *sink) {
    int64_t now_us = clock_wall_us(), last_us = atomic_load(&sink->stamp_us), next_us;
    do
        next_us = now_us > last_us ? now_us : last_us + 1;
    while (!atomic_compare_exchange_weak(&sink->stamp_us, &last_us, next_us));
    return next_us;
}

/* A row is {"json":{ and its members. Each of those starts with a comma, so the first's is
 * replaced.
 */
#define ROW_START "{\"json\":"

static void start_row(Buffer *row) {
    buffer_clear(row);
    buffer_add_text(row, ROW_START);
}

static Slice end_row(Buffer *row) {
    row->data[strlen(ROW_START)] = '{';
    return buffer_slice(row);
}

static void add_ending(Buffer *out, Op op, Version version, int64_t stamp_us) {
    buffer_add_text(out, ",\"_zb_lsn\":\"");
    version_format(out, version);
    buffer_add_text(out, "\",\"_zb_op\":\"");
    buffer_add_text(out, op_name(op));
    buffer_add_text(out,
                    op_has_new_image(op) ? "\",\"_zb_deleted\":false" : "\",\"_zb_deleted\":true");
    buffer_add_text(out, ",\"_zb_synced_at\":");
    bq_add_value(out, TYPE_TIMESTAMPTZ, (Value){.integer = stamp_us - CALENDAR_UNIX_US});
    buffer_add_text(out, "}}");
}

/* Each barrier says how far down it reaches, since later views have other scopes. */
static void start_barrier(Buffer *row, const BqTable *table, uint32_t first) {
    start_row(row);
    if (!target_is_shared(table->target))
        return;
    buffer_add_text(row, ",\"_zb_floor\":\"");
    version_format(row, version_make(first, 0, 0));
    buffer_add_text(row, "\"");
}

static bool refuse(const Scribe *scribe, Image image, const char *why, Error *err) {
    const Table *table = scribe->table->table;
    Arena arena = {0};
    error_set(err, ERR_DATA, "the row %.200s of %s %s",
              table->key_count ? json_finish(&arena, key_to_json(table, image)) : "without a key",
              table->label, why);
    arena_free(&arena);
    return false;
}

#define TOO_LARGE "is larger than the 10 MB that BigQuery takes"

static bool put_row(Scribe *scribe, Image image, Op op, Version version, Error *err) {
    BqWriter *writer = scribe->writer;
    const Target *target = scribe->table->target;
    bool may_tie = scribe->has_ending && version == scribe->version &&
                   target->table->key_count > 0 && (op != OP_SNAPSHOT || target->may_repeat_keys);
    if (may_tie)
        scribe->stamp_us = next_stamp(scribe->sink);
    if (may_tie || !scribe->has_ending || op != scribe->op || version != scribe->version) {
        buffer_clear(&writer->ending);
        add_ending(&writer->ending, op, version, scribe->stamp_us);
        scribe->has_ending = true;
        scribe->op = op;
        scribe->version = version;
    }
    buffer_add_slice(&writer->row, buffer_slice(&writer->ending));
    if (writer->row.size_bytes > BQ_MAX_ROW_BYTES)
        return refuse(scribe, image, TOO_LARGE, err);
    bq_sender_add(&writer->sender, scribe->table->name, scribe->place, end_row(&writer->row));
    return true;
}

/* A NULL is left out. A key is never substituted, since rows could merge. */
static bool add_cell(Scribe *scribe, Image image, size_t index, Error *err) {
    if (image_state(image, index) != CELL_PRESENT)
        return true;
    const Column *column = &scribe->table->table->columns[index];
    const BqColumn *own = &scribe->table->columns[index];
    Buffer *row = &scribe->writer->row;
    Value value = *image_value(image, index);
    if (type_is_blob(column->kind) && row->size_bytes + value.blob->size_bytes > BQ_MAX_ROW_BYTES)
        return refuse(scribe, image, TOO_LARGE, err);
    BqFit fit = bq_fit(column, own->type, &value);
    if (fit != BQ_FITS && column->is_key)
        return refuse(scribe, image, "has a key that BigQuery cannot hold", err);
    if (fit != BQ_FITS)
        target_count_substitution(scribe->table->target, column->name,
                                  fit == BQ_CLAMPED
                                      ? "a value outside BigQuery's range became the nearest in it"
                                      : "a value that BigQuery cannot hold became NULL");
    if (fit != BQ_NO_VALUE) {
        buffer_add_slice(row, own->opening);
        bq_add_value(row, column->kind, value);
    }
    return true;
}

static void start_with_identity(Scribe *scribe, Image image, uint64_t id) {
    const Table *table = scribe->table->table;
    Buffer *row = &scribe->writer->row;
    Uint128 hash = table->key_count > 0 ? 0 : row_hash(table, image, row);
    start_row(row);
    if (table->key_count > 0)
        return;
    buffer_add_text(row, ",\"_zb_row_hash\":\"");
    buffer_add_hex(row, (Slice){(const char *)&hash, sizeof hash});
    buffer_add_text(row, "\",\"_zb_row_id\":");
    bq_add_value(row, TYPE_INT64, (Value){.integer = (int64_t)id});
}

static bool put_values(Scribe *scribe, size_t row, Op op, uint64_t id, Error *err) {
    Image image = batch_new_image(scribe->batch, row);
    start_with_identity(scribe, image, id);
    for (size_t i = 0; i < scribe->table->table->column_count; i++)
        if (!add_cell(scribe, image, i, err))
            return false;
    return put_row(scribe, image, op, scribe->batch->versions[row], err);
}

/* A key that BigQuery cannot hold is that of no row there. */
static bool put_delete(Scribe *scribe, size_t row, uint64_t id, Error *err) {
    const Table *table = scribe->table->table;
    Image image = batch_old_image(scribe->batch, row);
    start_with_identity(scribe, image, id);
    for (size_t i = 0; i < table->key_count; i++)
        if (!add_cell(scribe, image, table->key[i], err))
            return true;
    return put_row(scribe, image, OP_DELETE, scribe->batch->versions[row], err);
}

/* With the version, it tells a keyless table's row from a repeat of it. Steps may have made several
 * rows of one change. */
static uint64_t next_id(BqRepeat *repeat, Version version) {
    *repeat = (BqRepeat){version, repeat->version == version ? repeat->count + 1 : 0};
    return repeat->count;
}

static bool put_change(Scribe *scribe, size_t row, Error *err) {
    const Batch *batch = scribe->batch;
    Op op = batch->ops[row];
    uint64_t id = next_id(&scribe->table->repeat, batch->versions[row]);
    if (op == OP_TRUNCATE) {
        start_barrier(&scribe->writer->row, scribe->table, bq_own_scope(scribe->table).first);
        return put_row(scribe, (Image){0}, op, batch->versions[row], err);
    }
    bool moves = batch_row_moves(batch, row);
    if ((op == OP_DELETE || moves) && !put_delete(scribe, row, id, err))
        return false;
    /* A row with gaps must not replace a whole one, and a later change deals with its key. */
    return op == OP_DELETE || batch_row_has_gaps(batch, row) ||
           put_values(scribe, row, moves && batch->table->key_count > 0 ? OP_INSERT : op, id, err);
}

static bool send_if_full(BqWriter *writer, Error *err) {
    return !bq_sender_is_full(&writer->sender) || bq_sender_flush(&writer->sender, err);
}

bool bq_write_copied(BqSink *sink, BqWriter *writer, const Batch *batch, bool is_whole,
                     size_t *place, Error *err) {
    BqTable *table = &sink->tables[batch->table->index];
    Scribe scribe = {sink, writer, table, batch, place, next_stamp(sink)};
    uint64_t first_id = atomic_fetch_add(&table->copied_count, batch->row_count);
    for (size_t row = 0; row < batch->row_count; row++)
        if (!put_values(&scribe, row, OP_SNAPSHOT, first_id + row, err) ||
            (!is_whole && !send_if_full(writer, err)))
            return false;
    return true;
}

bool bq_write_barrier(BqSink *sink, BqClient *client, const BqTable *table, BqScope scope,
                      Error *err) {
    Buffer row = {0};
    start_barrier(&row, table, scope.first);
    add_ending(&row, OP_TRUNCATE, version_make(scope.generation, 0, 0), next_stamp(sink));
    bool is_sent = bq_insert_row(client, table->name, end_row(&row), err);
    buffer_free(&row);
    return is_sent;
}

bool bq_write(Sink *base, const Changes *changes, Error *err) {
    BqSink *sink = (BqSink *)base;
    for (size_t i = 0; i < changes->batch_count; i++) {
        const Batch *batch = changes->batches[i];
        BqTable *table = &sink->tables[batch->table->index];
        Scribe scribe = {sink, &sink->writer, table, batch, &table->place, next_stamp(sink)};
        for (size_t row = 0; row < batch->row_count; row++)
            if (!put_change(&scribe, row, err) || !send_if_full(&sink->writer, err))
                return false;
    }
    return true;
}

/* BigQuery's refusals show only when the rows are sent. Rows that come again must get the ids that
 * they had, and a single one does not come again. */
bool bq_try_write(Sink *base, const Changes *changes, Error *err) {
    BqSink *sink = (BqSink *)base;
    if (!bq_commit(base, 0, err))
        return false;
    Arena arena = {0};
    BqRepeat *before = ARENA_NEW(&arena, BqRepeat, changes->batch_count);
    for (size_t i = 0; i < changes->batch_count; i++)
        before[i] = sink->tables[changes->batches[i]->table->index].repeat;
    bool is_written = bq_write(base, changes, err) && bq_commit(base, 0, err);
    for (size_t i = 0; !is_written && changes_row_count(changes) > 1 && i < changes->batch_count;
         i++)
        sink->tables[changes->batches[i]->table->index].repeat = before[i];
    bq_sender_discard(&sink->writer.sender);
    arena_free(&arena);
    return is_written;
}

bool bq_commit(Sink *base, Position position, Error *err) {
    (void)position;
    return bq_sender_flush(&((BqSink *)base)->writer.sender, err);
}
