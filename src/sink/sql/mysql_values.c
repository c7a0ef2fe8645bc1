/* Values as MySQL's literals, and the substitutes for those that it cannot hold. */
#include <inttypes.h>

#include "base/text.h"
#include "data/calendar.h"
#include "data/decimal.h"
#include "sink/sql/mysql.h"

static Fit clamp(TypeKind kind, const ColumnType *type, int64_t *value) {
    int64_t unit = kind == TYPE_DATE ? 1 : CALENDAR_DAY_US, tick = 1;
    for (int64_t digits = type->length; kind != TYPE_DATE && digits < 6; digits++)
        tick *= 10;
    int64_t lowest = calendar_days(1, 1, 1) * unit, end = calendar_days(10000, 1, 1) * unit;
    if (*value >= lowest && *value < end)
        return FIT_EXACT;
    *value = *value < lowest ? lowest : end - tick;
    return FIT_CHANGED;
}

/* A lax source stores '' for a value that is none of the labels, which a strict session cannot. */
static bool refuses_empty_label(const ColumnType *type) {
    return text_equal(type->word, "enum") && !text_matches(type->text, "enum('',*") &&
           !text_matches(type->text, "*','',*") && !text_matches(type->text, "*','')") &&
           !text_equal(type->text, "enum('')");
}

Fit my_sink_fit_value(const Column *column, const ColumnType *type, Value *value) {
    switch (type->family) {
    case FAMILY_REAL:
        value->real += 0.0;
        return isfinite(value->real) ? FIT_EXACT : FIT_NULL;
    case FAMILY_DECIMAL:
        return decimal_split(value_bytes(column->kind, value)).class == DECIMAL_FINITE ? FIT_EXACT
                                                                                       : FIT_NULL;
    case FAMILY_TEMPORAL:
        return text_equal(type->word, "time") ? FIT_EXACT
                                              : clamp(column->kind, type, &value->integer);
    case FAMILY_LABELS:
        return value->blob->size_bytes == 0 && refuses_empty_label(type) ? FIT_NULL : FIT_EXACT;
    default:
        return FIT_EXACT;
    }
}

bool my_sink_keeps_substitutes(const ColumnType *former, const ColumnType *type) {
    switch (former->family) {
    case FAMILY_REAL:
    case FAMILY_DECIMAL:
        return type->family == former->family;
    case FAMILY_TEMPORAL: /* the last moment of all has as many nines as there are digits */
        return text_equal(type->word, former->word) &&
               (type->length == former->length || !text_equal(type->word, "datetime"));
    default:
        return !refuses_empty_label(former) || refuses_empty_label(type);
    }
}

void my_sink_add_string(Buffer *out, const char *introducer, Slice bytes) {
    const char *at = bytes.data, *end = at + bytes.size_bytes;
    buffer_add_text(out, introducer);
    buffer_add_char(out, '\'');
    for (const char *mark; (mark = memchr(at, '\'', (size_t)(end - at))) != NULL; at = mark + 1) {
        buffer_add(out, at, (size_t)(mark + 1 - at));
        buffer_add_char(out, '\'');
    }
    buffer_add(out, at, (size_t)(end - at));
    buffer_add_char(out, '\'');
}

/* With an exponent it is read as a double. A FLOAT is given the double that equals it, since its
 * own shortest digits could round twice, and would not compare equal to it. */
static void add_real(Buffer *out, double real) {
    buffer_printf(out, "%.16e", real);
}

void my_sink_add_literal(Buffer *out, const Column *column, const ColumnType *type, Value value) {
    TypeKind kind = column->kind;
    if (kind <= TYPE_INT64) {
        buffer_add_int(out, value.integer);
    } else if (kind <= TYPE_FLOAT64) {
        add_real(out, kind == TYPE_FLOAT32 ? (double)(float)value.real : value.real);
    } else if (kind <= TYPE_TIMESTAMPTZ || kind == TYPE_UUID) {
        buffer_add_char(out, '\'');
        value_format(out, kind == TYPE_TIMESTAMPTZ ? TYPE_TIMESTAMP : kind, value);
        buffer_add_char(out, '\'');
    } else if (kind == TYPE_DECIMAL && type->family <= FAMILY_DECIMAL) {
        buffer_add_slice(out, value_bytes(kind, &value));
    } else if (type->family == FAMILY_JSON) {
        my_sink_add_json(out, value_bytes(kind, &value));
    } else {
        my_sink_add_string(out, kind == TYPE_BYTES ? "_binary" : "", value_bytes(kind, &value));
    }
}

size_t my_sink_count_characters(Slice text) {
    size_t count = 0;
    for (size_t i = 0; i < text.size_bytes; i++)
        count += ((uint8_t)text.data[i] & 0xc0) != 0x80;
    return count;
}

/* Even a strict server cuts trailing spaces off a string that is too long. */
static bool is_too_long(const Column *column, const ColumnType *type, Value value) {
    return type->family == FAMILY_CHARS && value.blob->size_bytes > type->length &&
           my_sink_count_characters(value_bytes(column->kind, &value)) > (size_t)type->length;
}

static double real_bound(const ColumnType *type) {
    return pow(10, (double)(type->length - type->scale)) - pow(10, (double)-type->scale);
}

bool my_sink_is_past_bound(const ColumnType *type, Value value) {
    if (type->family != FAMILY_REAL || type->length == 0 || type->bytes != sizeof(float))
        return false;
    float stored = fabsf((float)value.real);
    return stored > real_bound(type) && stored == (float)real_bound(type);
}

static bool add_null(Buffer *out, const Column *column, const ColumnType *type, Error *err) {
    if (!type->replaces_null) {
        buffer_add_text(out, "NULL");
        return true;
    }
    return error_set(err, ERR_DATA,
                     "\"%s\" is NULL, for which the server would store a value of its own, as the "
                     "column is %s",
                     column->name,
                     type->family == FAMILY_TEMPORAL ? "TIMESTAMP NOT NULL" : "AUTO_INCREMENT");
}

bool my_sink_add_cell(Buffer *out, const SqlTable *table, Image image, size_t index, Error *err) {
    const Column *column = &table->table->columns[index];
    const ColumnType *type = &my_sink_table(table)->types[index];
    if (image_state(image, index) != CELL_PRESENT)
        return add_null(out, column, type, err);
    Value value = *image_value(image, index);
    Fit fit = my_sink_fit_value(column, type, &value);
    if (fit != FIT_EXACT && column->is_key)
        return error_set(err, ERR_DATA, "the key column \"%s\" has a value that a %s cannot hold",
                         column->name, type->word);
    if (is_too_long(column, type, value))
        return error_set(err, ERR_DATA, "a value of \"%s\" is longer than %" PRId64 " characters",
                         column->name, type->length);
    if (fit != FIT_EXACT)
        target_count_substitution(table->target, column->name,
                                  fit == FIT_NULL ? "a value that MySQL cannot hold became NULL"
                                                  : "a value was clamped to the years 1 to 9999");
    if (fit == FIT_NULL)
        return add_null(out, column, type, err);
    if (my_sink_is_past_bound(type, value))
        add_real(out, copysign(real_bound(type), value.real));
    else
        my_sink_add_literal(out, column, type, value);
    return true;
}

/* A key that would need a substitute was refused, so it must be found missing as it is. */
static bool approximate_value(const void *type, const Column *column, Value *value) {
    Value stored = *value;
    Fit fit = my_sink_fit_value(column, type, &stored);
    if (fit == FIT_EXACT || !column->is_key)
        *value = stored;
    return fit != FIT_NULL || column->is_key;
}

void my_sink_approximate(const Sink *base, Batch *batch) {
    const MyTable *table = my_sink_table(&((const SqlSink *)base)->tables[batch->table->index]);
    for (size_t i = 0; i < batch->table->column_count; i++)
        batch_map_column(batch, i, approximate_value, &table->types[i]);
}
