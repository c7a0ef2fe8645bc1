/* Reads a table back, in the RowBinary format: each row's values one after another, with a byte
 * before each that may be NULL. */
#include "data/calendar.h"
#include "data/decimal.h"
#include "sink/clickhouse/clickhouse.h"

typedef struct {
    const ChTable *table;
    size_t *widths; /* by column */
    BatchVisitor *visit;
    void *context;
    Arena arena;
    Batch *batch;
    Buffer unread;
    size_t awaited_bytes; /* a row that is cut off is not tried again for less */
    Error problem;
} Scan;

static int64_t signed_integer(Slice bytes) {
    uint64_t bits = 0;
    if (bytes.size_bytes == sizeof bits)
        memcpy(&bits, bytes.data, sizeof bits); /* inlined */
    else
        memcpy(&bits, bytes.data, bytes.size_bytes);
    unsigned unused = 64 - 8 * (unsigned)bytes.size_bytes;
    return (int64_t)(bits << unused) >> unused;
}

static Value read_decimal(Arena *arena, Slice bytes, int scale) {
    Int256 scaled;
    char text[DECIMAL_TEXT_BYTES];
    memset(&scaled, bytes.data[bytes.size_bytes - 1] & 0x80 ? 0xff : 0, sizeof scaled);
    memcpy(&scaled, bytes.data, bytes.size_bytes);
    return value_of_bytes(arena, decimal_from_scaled(scaled, scale, text));
}

static Value read_fixed(Arena *arena, const Column *column, Slice bytes) {
    if (column->kind == TYPE_DECIMAL)
        return read_decimal(arena, bytes, column->scale);
    if (column->kind == TYPE_UUID) {
        Scanner in = scanner_of(bytes);
        uint64_t halves[2];
        halves[0] = scan_be64(&in);
        halves[1] = scan_be64(&in);
        return value_of_bytes(arena, (Slice){(const char *)halves, sizeof halves});
    }
    Value value = {.integer = signed_integer(bytes)};
    float single;
    switch (column->kind) {
    case TYPE_FLOAT32:
        memcpy(&single, bytes.data, sizeof single);
        return value_of_real(single);
    case TYPE_FLOAT64:
        return value_of_real(value.real);
    case TYPE_DATE:
        return (Value){.integer = value.integer - CALENDAR_UNIX_DAYS};
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return (Value){.integer = (int64_t)((uint64_t)value.integer - CALENDAR_UNIX_US)};
    default:
        return value;
    }
}

static CellState read_cell(Scan *scan, Scanner *in, size_t index, Value *value) {
    const Column *column = &scan->table->table->columns[index];
    size_t width = scan->widths[index];
    if (scan->table->nullable[index] && scan_u8(in) != 0)
        return CELL_NULL;
    Slice bytes = width > 0 ? scan_bytes(in, width) : ch_scan_string(in);
    if (in->failed)
        return CELL_UNSENT;
    if (width == 0 && !type_is_blob(column->kind))
        return value_parse(&scan->arena, column->kind, bytes, value) ? CELL_PRESENT : CELL_UNSENT;
    *value =
        width > 0 ? read_fixed(&scan->arena, column, bytes) : value_of_bytes(&scan->arena, bytes);
    return CELL_PRESENT;
}

static bool pass_on(Scan *scan) {
    bool visited =
        scan->batch->row_count == 0 || scan->visit(scan->context, scan->batch, &scan->problem);
    scan->batch = batch_for_bulk(&scan->arena, scan->table->table, BATCH_BULK_ROWS);
    return visited;
}

static bool read_rows(Scan *scan) {
    Scanner in = scanner_of(buffer_slice(&scan->unread));
    size_t left_bytes = scanner_left(&in);
    while (left_bytes > 0 && !in.failed) {
        Batch *batch = scan->batch;
        size_t row = batch_add_row(batch, OP_SNAPSHOT, 0, 0);
        for (size_t i = 0; i < batch->table->column_count; i++)
            batch->after[i].states[row] = read_cell(scan, &in, i, &batch->after[i].values[row]);
        if (in.failed)
            batch->row_count--;
        else
            left_bytes = scanner_left(&in);
        if (batch_is_full(batch) && !pass_on(scan))
            return false;
    }
    if (left_bytes > 0)
        memmove(scan->unread.data, in.end - left_bytes, left_bytes);
    scan->unread.size_bytes = left_bytes;
    scan->awaited_bytes = 2 * left_bytes;
    return true;
}

static bool receive(void *context, Slice data) {
    Scan *scan = context;
    buffer_add_slice(&scan->unread, data);
    return scan->unread.size_bytes < scan->awaited_bytes || read_rows(scan);
}

bool ch_scan(Sink *base, const Target *target, BatchVisitor *visit, void *context, Error *err) {
    ChSink *sink = (ChSink *)base;
    Arena *arena = &sink->scratch;
    const Table *table = target->table;
    Scan scan = {&sink->tables[table->index], ARENA_NEW(arena, size_t, table->column_count), visit,
                 context, .awaited_bytes = 0};
    Buffer names = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        scan.widths[i] = ch_width_of(&table->columns[i], scan.table->types[i]);
        buffer_item(&names, ", ", "%s", ch_name(arena, table->columns[i].name));
    }
    scan.batch = batch_for_bulk(&scan.arena, table, BATCH_BULK_ROWS);
    bool read =
        ch_stream(&sink->connection,
                  arena_printf(arena,
                               "SELECT %s FROM %s FINAL WHERE _zb_deleted = 0 FORMAT RowBinary",
                               buffer_finish(&names, arena), scan.table->mirror),
                  receive, &scan, err) &&
        read_rows(&scan) && pass_on(&scan) &&
        (scan.unread.size_bytes == 0 || error_set(err, ERR_TRANSIENT, "the answer was broken off"));
    if (scan.problem.code != ERR_NONE)
        *err = scan.problem;
    buffer_free(&scan.unread);
    arena_free(&scan.arena);
    ChNotice notice;
    if (!read || !ch_read_notice(sink, scan.table, &notice, err))
        return false;
    scan.table->target->was_joined = notice.is_later;
    return true;
}

bool ch_highest_version(Sink *base, const Target *target, Version *version, Error *err) {
    ChSink *sink = (ChSink *)base;
    Rows rows = {0};
    if (target->exists &&
        !ch_query(&sink->connection, &sink->scratch,
                  arena_printf(&sink->scratch,
                               "SELECT formatRowNoNewline('RowBinary', max(_zb_lsn)) FROM %s",
                               sink->tables[target->table->index].mirror),
                  1, &rows, err))
        return false;
    Scanner in = scanner_of(rows.count > 0 ? rows_cell(&rows, 0, 0) : slice_of(""));
    scan_into(&in, version, sizeof *version);
    return true;
}
