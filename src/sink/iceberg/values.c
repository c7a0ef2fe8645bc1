/* Values in Iceberg's forms. */
#include "base/clock.h"
#include "data/calendar.h"
#include "data/decimal.h"
#include "sink/iceberg/iceberg.h"

enum { MAX_KEY_BYTES = 24 };

typedef enum { FITS, CLAMPED, NO_VALUE } Fit;

bool ice_may_not_fit(const Column *column) {
    TypeKind kind = ice_field_of(column).kind;
    return kind >= TYPE_DATE && kind <= TYPE_DECIMAL;
}

/* Where Iceberg has no such value, it gets the nearest that SQL's readers know. */
static Fit fit_moment(TypeKind kind, int64_t *value) {
    int64_t given = *value;
    if (kind == TYPE_DATE && (given == INT32_MIN || given > INT32_MAX - CALENDAR_UNIX_DAYS))
        *value = given < 0 ? calendar_days(1, 1, 1) : calendar_days(9999, 12, 31);
    else if (given == INT64_MIN || given > INT64_MAX - CALENDAR_UNIX_US)
        *value = given < 0 ? calendar_days(1, 1, 1) * CALENDAR_DAY_US
                           : calendar_days(10000, 1, 1) * CALENDAR_DAY_US - 1;
    return *value == given ? FITS : CLAMPED;
}

static int64_t epoch_of(TypeKind kind) {
    return kind == TYPE_DATE                                    ? CALENDAR_UNIX_DAYS
           : kind == TYPE_TIMESTAMP || kind == TYPE_TIMESTAMPTZ ? CALENDAR_UNIX_US
                                                                : 0;
}

static inline Fit cell_of(const PqField *field, const Value *value, PqCell *cell) {
    if (field->kind > TYPE_DECIMAL) {
        cell->bytes = value_bytes(TYPE_TEXT, value);
    } else if (field->kind == TYPE_DECIMAL) {
        Int256 scaled;
        if (!decimal_to_scaled(value_bytes(TYPE_DECIMAL, value), field->precision, field->scale,
                               &scaled))
            return NO_VALUE;
        memcpy(&cell->scaled, &scaled, sizeof cell->scaled);
    } else if (field->kind >= TYPE_DATE) {
        cell->integer = value->integer;
        Fit fit = fit_moment(field->kind, &cell->integer);
        cell->integer += epoch_of(field->kind);
        return fit;
    } else if (field->kind == TYPE_FLOAT32) {
        cell->real = (float)value->real;
    } else {
        cell->integer = value->integer;
    }
    return FITS;
}

Value ice_value_of(Arena *arena, const PqField *field, const PqCell *cell) {
    if (field->kind > TYPE_DECIMAL)
        return value_of_bytes(arena, cell->bytes);
    if (field->kind == TYPE_FLOAT32 || field->kind == TYPE_FLOAT64)
        return value_of_real(cell->real);
    if (field->kind != TYPE_DECIMAL)
        return (Value){.integer =
                           (int64_t)((uint64_t)cell->integer - (uint64_t)epoch_of(field->kind))};
    Int256 scaled;
    char text[DECIMAL_TEXT_BYTES];
    memset(&scaled, cell->scaled < 0 ? 0xff : 0, sizeof scaled);
    memcpy(&scaled, &cell->scaled, sizeof cell->scaled);
    return value_of_bytes(arena, decimal_from_scaled(scaled, field->scale, text));
}

static Fit fit_of(const PqField *field, Image image, size_t column) {
    PqCell cell;
    return image_state(image, column) != CELL_PRESENT ? NO_VALUE
           : field->kind > TYPE_DECIMAL               ? FITS
                                        : cell_of(field, image_value(image, column), &cell);
}

bool ice_key_fits(const IceTable *table, Image image) {
    for (size_t i = 0; table->target->table->key_count > 0 && i < table->key_count; i++)
        if (fit_of(&table->key_fields[i], image, (size_t)table->key_feeds[i]) != FITS)
            return false;
    return true;
}

bool ice_check_rows(const IceTable *table, const Batch *batch, size_t first, Error *err) {
    for (size_t i = 0; i < table->field_count; i++) {
        const PqField *field = &table->fields[i];
        size_t column = (size_t)table->feeds[i];
        bool is_key = table->feeds[i] >= 0 && batch->table->columns[column].is_key;
        for (size_t row = first;
             table->feeds[i] >= 0 && (is_key || field->is_required) && row < batch->row_count;
             row++) {
            Fit fit = op_has_new_image(batch->ops[row])
                          ? fit_of(field, batch_new_image(batch, row), column)
                          : FITS;
            if (fit == FITS || (fit == CLAMPED && !is_key) || batch_row_has_gaps(batch, row))
                continue;
            return error_set(err, ERR_DATA, "the %s column \"%s\" of %s cannot hold %s",
                             is_key ? "key" : "required", field->name, table->name,
                             batch->after[column].states[row] == CELL_PRESENT ? "a value" : "NULL");
        }
    }
    return true;
}

static void convert_own(int feed, const IceRow *rows, size_t count, PqVector *out) {
    int64_t now_us = clock_wall_us();
    Slice names[OP_TRUNCATE];
    for (Op op = 0; op < OP_TRUNCATE; op++)
        names[op] = slice_of(op_name(op));
    memset(out->present, feed != FEED_NOTHING, count);
    for (size_t row = 0; row < count; row++)
        out->cells[row] = feed == FEED_OP ? (PqCell){.bytes = names[rows[row].op]}
                          : feed == FEED_LSN
                              ? (PqCell){.scaled = (Int128)rows[row].version}
                              : (PqCell){.integer = feed == FEED_SYNCED_AT ? now_us : 0};
}

static Value time_as_text(Arena *arena, Value time) {
    Buffer text = {0};
    value_format(&text, TYPE_TIME, time);
    Value value = value_of_bytes(arena, buffer_slice(&text));
    buffer_free(&text);
    return value;
}

PqRows ice_convert(Arena *arena, const IceTable *table, const IceRow *rows, size_t count,
                   bool only_key) {
    size_t field_count = only_key ? table->key_count : table->field_count;
    PqRows out = pq_rows_new(arena, field_count, count);
    out.count = count;
    for (size_t i = 0; i < field_count; i++) {
        const PqField *field = only_key ? &table->key_fields[i] : &table->fields[i];
        int feed = only_key ? table->key_feeds[i] : table->feeds[i];
        PqVector *vector = &out.columns[i];
        if (feed < 0)
            convert_own(feed, rows, count, vector);
        for (size_t row = 0; feed >= 0 && row < count; row++) {
            if (image_state(rows[row].image, (size_t)feed) != CELL_PRESENT)
                continue;
            Value value = *image_value(rows[row].image, (size_t)feed);
            if (table->target->table->columns[feed].kind == TYPE_TIME)
                value = time_as_text(arena, value);
            Fit fit = cell_of(field, &value, &vector->cells[row]);
            vector->present[row] = fit != NO_VALUE;
            if (fit != FITS && !only_key)
                target_count_substitution(
                    table->target, field->name,
                    fit == CLAMPED ? "a value that Iceberg cannot hold became the nearest one"
                                   : "a value that Iceberg cannot hold became NULL");
        }
    }
    return out;
}

/* Numbers keep their order, so that rising keys are added at the index's end. */
Slice ice_key_of(const IceTable *table, const PqRows *keys, size_t row, Buffer *out) {
    out->size_bytes = 0;
    for (size_t i = 0; i < table->key_count; i++) {
        TypeKind kind = table->key_fields[i].kind;
        const PqCell *cell = &keys->columns[i].cells[row];
        buffer_add_char(out, (char)keys->columns[i].present[row]);
        if (!keys->columns[i].present[row])
            continue;
        if (kind > TYPE_DECIMAL) {
            buffer_add_leb128(out, cell->bytes.size_bytes);
            buffer_add_slice(out, cell->bytes);
            continue;
        }
        if (kind == TYPE_DECIMAL)
            buffer_add_be64(out, (uint64_t)(cell->scaled >> 64));
        bool is_real = kind == TYPE_FLOAT32 || kind == TYPE_FLOAT64;
        buffer_add_be64(out,
                        (uint64_t)(is_real ? value_of_real(cell->real).integer : cell->integer));
    }
    if (out->size_bytes > MAX_KEY_BYTES) {
        Uint128 hash = hash128(buffer_slice(out));
        out->size_bytes = 0;
        buffer_add_char(out, 2);
        buffer_add(out, &hash, sizeof hash);
    }
    return buffer_slice(out);
}

static bool approximate(const void *context, const Column *column, Value *value) {
    PqField field = ice_field_of(column);
    PqCell cell;
    Fit fit = cell_of(&field, value, &cell);
    if (fit != NO_VALUE && !column->is_key)
        *value = ice_value_of((Arena *)context, &field, &cell);
    return fit != NO_VALUE || column->is_key;
}

void ice_approximate(const Sink *base, Batch *batch) {
    (void)base;
    for (size_t i = 0; i < batch->table->column_count; i++)
        if (ice_may_not_fit(&batch->table->columns[i]))
            batch_map_column(batch, i, approximate, batch->arena);
}
