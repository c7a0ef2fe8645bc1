/* Single values in ClickHouse's forms. */
#include "base/text.h"
#include "data/calendar.h"
#include "data/decimal.h"
#include "sink/clickhouse/clickhouse.h"

size_t ch_width_of(const Column *column, const char *type) {
    static const size_t widths[] = {
        [TYPE_BOOL] = 1,    [TYPE_INT16] = 2,       [TYPE_INT32] = 4, [TYPE_INT64] = 8,
        [TYPE_FLOAT32] = 4, [TYPE_FLOAT64] = 8,     [TYPE_DATE] = 4,  [TYPE_TIMESTAMP] = 8,
        [TYPE_UUID] = 16,   [TYPE_TIMESTAMPTZ] = 8, [TYPE_OTHER] = 0,
    };
    if (column->kind != TYPE_DECIMAL || text_equal(type, "String"))
        return widths[column->kind];
    return column->precision <= 9    ? 4
           : column->precision <= 18 ? 8
           : column->precision <= 38 ? 16
                                     : 32;
}

static Fit clamp(int64_t *value, Span span) {
    int64_t given = *value;
    *value = given < span.lowest ? span.lowest : given > span.highest ? span.highest : given;
    return *value == given ? FITS : CLAMPED;
}

/* The server takes binary values unchecked, so the checks are here. */
Fit ch_put_fixed(const ChSink *sink, const Column *column, const Value *value, char *out,
                 size_t width) {
    union {
        Int256 wide;
        int64_t integer;
        float single;
    } bits = {.integer = value->integer};
    Fit fit = FITS;
    if (column->kind == TYPE_FLOAT32) {
        bits.single = (float)value->real;
    } else if (column->kind == TYPE_DATE) {
        fit = clamp(&bits.integer, sink->dates);
        bits.integer += CALENDAR_UNIX_DAYS;
    } else if (column->kind == TYPE_TIMESTAMP || column->kind == TYPE_TIMESTAMPTZ) {
        fit = clamp(&bits.integer, sink->timestamps);
        bits.integer += CALENDAR_UNIX_US;
    } else if (column->kind == TYPE_UUID) {
        Scanner in = scanner_of(value_bytes(TYPE_UUID, value));
        bits.wide.words[0] = scan_be64(&in);
        bits.wide.words[1] = scan_be64(&in);
    } else if (column->kind == TYPE_DECIMAL &&
               !decimal_to_scaled(value_bytes(TYPE_DECIMAL, value), column->precision,
                                  column->scale, &bits.wide)) {
        fit = NO_VALUE;
    }
    if (width == sizeof bits.integer)
        memcpy(out, &bits, sizeof bits.integer); /* inlined */
    else
        memcpy(out, &bits, width);
    return fit;
}

bool ch_may_not_fit(const Column *column, const char *type) {
    return column->kind == TYPE_DATE || column->kind == TYPE_TIMESTAMP ||
           column->kind == TYPE_TIMESTAMPTZ ||
           (column->kind == TYPE_DECIMAL && !text_equal(type, "String"));
}

bool ch_key_fits(const ChSink *sink, const ChTable *table, Image image) {
    for (size_t i = 0; i < table->table->key_count; i++) {
        size_t index = table->table->key[i];
        const Column *column = &table->table->columns[index];
        char bytes[sizeof(Int256)];
        if (ch_may_not_fit(column, table->types[index]) &&
            ch_put_fixed(sink, column, image_value(image, index), bytes, sizeof(int64_t)) != FITS)
            return false;
    }
    return true;
}

/* By its bytes, since the server reads some text otherwise than PostgreSQL wrote it. */
const char *ch_value_sql(ChSink *sink, const ChTable *table, size_t index, const Value *value) {
    const Column *column = &table->table->columns[index];
    const char *type = table->types[index];
    size_t width = ch_width_of(column, type);
    Buffer bytes = {0}, sql = {0};
    Fit fit = FITS;
    if (width > 0)
        fit = ch_put_fixed(sink, column, value, buffer_extend(&bytes, width), width);
    else if (type_is_blob(column->kind))
        buffer_add_slice(&bytes, value_bytes(column->kind, value));
    else
        value_format(&bytes, column->kind, *value);
    if (fit != FITS)
        target_count_substitution(table->target, column->name,
                                  "its default is outside what ClickHouse holds");
    bool is_date = column->kind == TYPE_DATE; /* which reinterpret cannot make */
    buffer_add_text(&sql, is_date     ? "addDays(toDate32('1970-01-01'), reinterpretAsInt32(unhex('"
                          : width > 0 ? "reinterpret(unhex('"
                                      : "unhex('");
    buffer_add_hex(&sql, buffer_slice(&bytes));
    buffer_add_text(&sql, is_date ? "')))" : "')");
    if (width > 0 && !is_date)
        buffer_printf(&sql, ", %s)", ch_literal(&sink->scratch, type));
    buffer_free(&bytes);
    const char *text = buffer_finish(&sql, &sink->scratch);
    return fit == NO_VALUE ? "NULL" : text;
}

static bool approximate_value(const void *context, const Column *column, Value *value) {
    const ChSink *sink = context;
    if (column->kind == TYPE_DECIMAL)
        return value->blob->data[0] != 'N';
    clamp(&value->integer, column->kind == TYPE_DATE ? sink->dates : sink->timestamps);
    return true;
}

void ch_approximate(const Sink *base, Batch *batch) {
    const ChSink *sink = (const ChSink *)base;
    for (size_t i = 0; i < batch->table->column_count; i++) {
        const Column *column = &batch->table->columns[i];
        if (!column->is_key && ch_may_not_fit(column, sink->tables[batch->table->index].types[i]))
            batch_map_column(batch, i, approximate_value, sink);
    }
}
