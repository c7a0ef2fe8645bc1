/* ClickHouse's Native format. A block is its counts of columns and rows, and then each column's
 * name, type and values. A Nullable column has a byte per row first, and a value even for NULL. */
#include "base/clock.h"
#include "sink/clickhouse/clickhouse.h"

/* Small blocks come from many tables, and the more of them fit in memory, the fewer inserts. */
enum { FAST_LEVEL = -10, SMALL_BLOCK_LEVEL = 1, SMALL_BLOCK_BYTES = 64 << 10 };

static void add_string(Buffer *out, Slice text) {
    buffer_add_leb128(out, text.size_bytes);
    buffer_add_slice(out, text);
}

static void add_header(Buffer *out, const char *name, const char *type) {
    add_string(out, slice_of(name));
    add_string(out, slice_of(type));
}

static void add_u64(Buffer *out, uint64_t value) {
    buffer_add(out, &value, sizeof value);
}

static bool cannot_hold(const ChTable *table, size_t index, const ChRow *row, Error *err) {
    const Column *column = &table->table->columns[index];
    Buffer text = {0};
    if (image_state(row->image, index) == CELL_PRESENT)
        value_format(&text, column->kind, *image_value(row->image, index));
    error_set(err, ERR_DATA, "the %scolumn \"%s\" of %s is %s, which cannot hold %s",
              column->is_key ? "key " : "", column->name, table->name, table->types[index],
              text.size_bytes ? buffer_text(&text) : "NULL");
    buffer_free(&text);
    if (column->is_key)
        return error_hint(err,
                          "A key is never substituted, since rows could merge. Leave %s out "
                          "with --exclude.",
                          table->table->label);
    return error_hint(err, "Make that column Nullable.");
}

static void add_text_value(Buffer *out, TypeKind kind, const Value *value) {
    if (type_is_blob(kind)) {
        add_string(out, value_bytes(kind, value));
        return;
    }
    size_t start = out->size_bytes; /* what is left is short enough for a length of one byte */
    buffer_add_char(out, 0);
    value_format(out, kind, *value);
    out->data[start] = (char)(out->size_bytes - start - 1);
}

/* The usual case, with nothing to convert or check: every row is there, and its value is too. */
static bool add_plain_values(Buffer *out, const Column *column, size_t index, size_t width,
                             const ChRow *rows, size_t count) {
    bool is_text = width == 0 && type_is_blob(column->kind);
    if (!is_text && column->kind > TYPE_INT64 && column->kind != TYPE_FLOAT64)
        return false;
    size_t start = out->size_bytes;
    char *at = is_text ? NULL : buffer_reserve(out, count * width + sizeof(Value));
    for (size_t i = 0; i < count; i++) {
        if (rows[i].deleted || image_state(rows[i].image, index) != CELL_PRESENT) {
            out->size_bytes = start;
            return false;
        }
        const Value *value = image_value(rows[i].image, index);
        if (is_text)
            add_string(out, (Slice){value->blob->data, value->blob->size_bytes});
        else
            memcpy(at + i * width, value, sizeof *value); /* the next one overwrites the excess */
    }
    out->size_bytes += count * width;
    return true;
}

static bool add_column(const ChSink *sink, Buffer *out, const ChTable *table, size_t index,
                       const ChRow *rows, size_t count, Error *err) {
    const Column *column = &table->table->columns[index];
    const char *type = table->types[index];
    bool nullable = table->nullable[index];
    add_string(out, slice_of(column->name));
    buffer_add_leb128(out, strlen(type) + (nullable ? strlen("Nullable()") : 0));
    buffer_printf(out, nullable ? "Nullable(%s)" : "%s", type);
    size_t nulls = out->size_bytes, width = ch_width_of(column, type);
    if (nullable)
        memset(buffer_extend(out, count), 0, count);
    if (add_plain_values(out, column, index, width, rows, count))
        return true;

    for (size_t i = 0; i < count; i++) {
        Image image = rows[i].image;
        bool wanted = image.columns != NULL && (!rows[i].deleted || column->is_key);
        bool present = wanted && image_state(image, index) == CELL_PRESENT;
        Fit fit = FITS;
        if (!present)
            memset(buffer_extend(out, width ? width : 1), 0, width ? width : 1);
        else if (width == 0)
            add_text_value(out, column->kind, image_value(image, index));
        else
            fit = ch_put_fixed(sink, column, image_value(image, index), buffer_extend(out, width),
                               width);
        bool is_null = !present || fit == NO_VALUE;
        if ((fit != FITS && column->is_key) || (is_null && wanted && !nullable))
            return cannot_hold(table, index, &rows[i], err);
        if (is_null && nullable)
            out->data[nulls + i] = 1;
        if (fit != FITS)
            target_count_substitution(table->target, column->name,
                                      fit == CLAMPED ? "a value outside ClickHouse's range became "
                                                       "the nearest one inside it"
                                                     : "NaN became NULL");
    }
    return true;
}

/* LowCardinality: a version, flags, a dictionary, and an index into it for each row. */
static void add_ops(Buffer *out, const ChRow *rows, size_t count) {
    enum { BYTE_INDEXES_WITH_DICTIONARY = 3 << 9 };
    add_header(out, "_zb_op", "LowCardinality(String)");
    add_u64(out, 1);
    add_u64(out, BYTE_INDEXES_WITH_DICTIONARY);
    add_u64(out, OP_TRUNCATE + 2);
    add_string(out, slice_of("")); /* the type's default comes first */
    for (Op op = 0; op <= OP_TRUNCATE; op++)
        add_string(out, slice_of(op_name(op)));
    add_u64(out, count);
    for (size_t i = 0; i < count; i++)
        buffer_add_char(out, (char)(rows[i].op + 1));
}

static void add_wide(Buffer *out, const char *name, const ChRow *rows, size_t count,
                     size_t offset) {
    add_header(out, name, "UInt128");
    for (size_t i = 0; i < count; i++)
        buffer_add(out, (const char *)&rows[i] + offset, sizeof(Uint128));
}

static void add_own_columns(Buffer *out, bool keyless, const ChRow *rows, size_t count) {
    add_ops(out, rows, count);
    add_wide(out, "_zb_lsn", rows, count, offsetof(ChRow, version));
    add_header(out, "_zb_deleted", "UInt8");
    for (size_t i = 0; i < count; i++)
        buffer_add_char(out, (char)rows[i].deleted);
    add_header(out, "_zb_synced_at", "DateTime64(6, 'UTC')");
    int64_t now = clock_wall_us();
    for (size_t i = 0; i < count; i++)
        add_u64(out, (uint64_t)now);
    if (keyless) {
        add_wide(out, "_zb_row_hash", rows, count, offsetof(ChRow, hash));
        add_wide(out, "_zb_row_id", rows, count, offsetof(ChRow, id));
    }
}

bool ch_add_block(const ChSink *sink, ChConnection *connection, const ChTable *table,
                  const ChRow *rows, size_t count, Buffer *body, Error *err) {
    if (count == 0)
        return true;
    Buffer *block = &connection->block;
    bool keyless = table->table->key_count == 0;
    buffer_clear(block);
    buffer_add_leb128(block, table->table->column_count + (keyless ? 6 : 4));
    buffer_add_leb128(block, count);
    for (size_t i = 0; i < table->table->column_count; i++)
        if (!add_column(sink, block, table, i, rows, count, err))
            return false;
    add_own_columns(block, keyless, rows, count);

    size_t room = ZSTD_compressBound(block->size_bytes);
    size_t size_bytes = ZSTD_compressCCtx(
        connection->compressor, buffer_reserve(body, room), room, block->data, block->size_bytes,
        block->size_bytes < SMALL_BLOCK_BYTES ? SMALL_BLOCK_LEVEL : FAST_LEVEL);
    if (ZSTD_isError(size_bytes))
        return error_set(err, ERR_TRANSIENT, "zstd: %s", ZSTD_getErrorName(size_bytes));
    body->size_bytes += size_bytes;
    return true;
}
