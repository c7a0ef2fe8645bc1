/* Types, and single values in BigQuery's forms. */
#include <sodium.h>

#include "base/text.h"
#include "data/calendar.h"
#include "data/decimal.h"
#include "data/row_json.h"
#include "sink/bigquery/bigquery.h"

/* The digits of NUMERIC before and after the point, and of BIGNUMERIC on either side. */
enum { NUMERIC_WHOLE = 29, NUMERIC_SCALE = 9, BIG_DIGITS = 38 };

#define FIRST_DAY INT64_C(-730119) /* 0001-01-01 */
#define LAST_DAY INT64_C(2921939)  /* 9999-12-31 */

/* As SQL has them, and as a table's description does. */
static const char *const TYPE_NAMES[][2] = {
    [BQ_BOOL] = {"BOOL", "BOOLEAN"},
    [BQ_INT64] = {"INT64", "INTEGER"},
    [BQ_FLOAT64] = {"FLOAT64", "FLOAT"},
    [BQ_NUMERIC] = {"NUMERIC", "DECIMAL"},
    [BQ_BIGNUMERIC] = {"BIGNUMERIC", "BIGDECIMAL"},
    [BQ_DATE] = {"DATE", "DATE"},
    [BQ_TIME] = {"TIME", "TIME"},
    [BQ_DATETIME] = {"DATETIME", "DATETIME"},
    [BQ_TIMESTAMP] = {"TIMESTAMP", "TIMESTAMP"},
    [BQ_BYTES] = {"BYTES", "BYTES"},
    [BQ_STRING] = {"STRING", "STRING"},
};

/* JSON stays text, since BigQuery's own type would round numbers and drop repeated keys. */
BqType bq_type_of(const Column *column) {
    static const BqType TYPES[] = {
        [TYPE_BOOL] = BQ_BOOL,          [TYPE_INT16] = BQ_INT64,
        [TYPE_INT32] = BQ_INT64,        [TYPE_INT64] = BQ_INT64,
        [TYPE_FLOAT32] = BQ_FLOAT64,    [TYPE_FLOAT64] = BQ_FLOAT64,
        [TYPE_DATE] = BQ_DATE,          [TYPE_TIME] = BQ_TIME,
        [TYPE_TIMESTAMP] = BQ_DATETIME, [TYPE_TIMESTAMPTZ] = BQ_TIMESTAMP,
    };
    int whole = column->precision - column->scale;
    if (!type_is_blob(column->kind))
        return TYPES[column->kind];
    if (column->kind != TYPE_DECIMAL || column->precision == 0 || column->scale < 0 || whole < 0)
        return column->kind == TYPE_BYTES ? BQ_BYTES : BQ_STRING;
    if (whole <= NUMERIC_WHOLE && column->scale <= NUMERIC_SCALE)
        return BQ_NUMERIC;
    return whole <= BIG_DIGITS && column->scale <= BIG_DIGITS ? BQ_BIGNUMERIC : BQ_STRING;
}

const char *bq_type_name(BqType type) {
    return TYPE_NAMES[type][0];
}

static bool is_decimal(BqType type) {
    return type == BQ_NUMERIC || type == BQ_BIGNUMERIC;
}

/* A field with a scale of its own rounds to it without a word. */
bool bq_field_holds(const json_t *field, BqType type, int scale) {
    const char *name = field_text(field, "type");
    int64_t kept_scale;
    if (!text_to_int(slice_of(field_text(field, "scale")), &kept_scale))
        kept_scale = json_object_get(field, "precision") ? 0 : scale;
    return (strcasecmp(name, TYPE_NAMES[type][0]) == 0 ||
            strcasecmp(name, TYPE_NAMES[type][1]) == 0) &&
           !text_equal(field_text(field, "mode"), "REPEATED") &&
           (!is_decimal(type) || kept_scale >= scale);
}

const char *bq_type_lacks(BqType type) {
    if (type == BQ_DATE || type == BQ_DATETIME || type == BQ_TIMESTAMP)
        return "infinity, or a year outside 1 to 9999";
    return is_decimal(type) ? "NaN" : type == BQ_TIME ? "24:00:00" : NULL;
}

static BqFit clamp(int64_t *value, int64_t lowest, int64_t highest) {
    if (*value >= lowest && *value <= highest)
        return BQ_FITS;
    *value = *value < lowest ? lowest : highest;
    return BQ_CLAMPED;
}

BqFit bq_fit(const Column *column, BqType type, Value *value) {
    Int256 scaled;
    switch (type) {
    case BQ_DATE:
        return clamp(&value->integer, FIRST_DAY, LAST_DAY);
    case BQ_TIME:
        return clamp(&value->integer, 0, CALENDAR_DAY_US - 1);
    case BQ_DATETIME:
    case BQ_TIMESTAMP:
        return clamp(&value->integer, FIRST_DAY * CALENDAR_DAY_US,
                     (LAST_DAY + 1) * CALENDAR_DAY_US - 1);
    case BQ_NUMERIC:
    case BQ_BIGNUMERIC:
        return decimal_to_scaled(value_bytes(TYPE_DECIMAL, value), column->precision, column->scale,
                                 &scaled)
                   ? BQ_FITS
                   : BQ_NO_VALUE;
    default:
        return BQ_FITS;
    }
}

/* An integer is a string, since a JSON number may be read as a double. */
void bq_add_value(Buffer *out, TypeKind kind, Value value) {
    if (kind > TYPE_BOOL && kind <= TYPE_INT64) {
        buffer_add_char(out, '"');
        buffer_add_int(out, value.integer);
        buffer_add_char(out, '"');
    } else {
        row_json_add_value(out, kind, &value);
    }
}

const char *bq_value_sql(Arena *arena, TypeKind kind, BqType type, Value value) {
    if (type == BQ_BOOL)
        return value.integer ? "TRUE" : "FALSE";
    Buffer text = {0}, sql = {0};
    if (type == BQ_BYTES)
        buffer_add_hex(&text, value_bytes(kind, &value));
    else
        value_format(&text, kind, value);
    buffer_add_text(&sql, type == BQ_BYTES ? "FROM_HEX('" : type == BQ_STRING ? "'" : "CAST('");
    for (size_t i = 0; i < text.size_bytes; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c < 0x20 || c == '\'' || c == '\\')
            buffer_printf(&sql, "\\x%02x", c);
        else
            buffer_add_char(&sql, (char)c);
    }
    if (type == BQ_BYTES || type == BQ_STRING)
        buffer_add_text(&sql, type == BQ_BYTES ? "')" : "'");
    else
        buffer_printf(&sql, "' AS %s)", bq_type_name(type));
    buffer_free(&text);
    return buffer_finish(&sql, arena);
}

bool bq_fill_of(Arena *arena, const Column *column, const BqColumn *own, Value *value, BqFit *fit) {
    *fit = BQ_FITS;
    if (own->fill == NULL)
        return false;
    *fit = value_parse(arena, column->kind, slice_of(own->fill), value)
               ? bq_fit(column, own->type, value)
               : BQ_NO_VALUE;
    return *fit != BQ_NO_VALUE;
}

static bool read_bytes(Arena *arena, Slice text, Value *value) {
    Blob *blob = blob_new(arena, text.size_bytes);
    size_t size_bytes = 0;
    bool is_read =
        sodium_base642bin((uint8_t *)blob->data, text.size_bytes, text.data, text.size_bytes, NULL,
                          &size_bytes, NULL, sodium_base64_VARIANT_ORIGINAL) == 0;
    blob->size_bytes = (uint32_t)size_bytes;
    value->blob = blob;
    return is_read;
}

/* BigQuery drops the zeros at its end. */
static bool read_decimal(Arena *arena, const Column *column, Slice text, Value *value) {
    Int256 scaled;
    char digits[DECIMAL_TEXT_BYTES];
    if (!decimal_to_scaled(text, column->precision, column->scale, &scaled))
        return false;
    *value = value_of_bytes(arena, decimal_from_scaled(scaled, column->scale, digits));
    return true;
}

static bool read_text(Arena *arena, const Column *column, Slice text, Value *value) {
    switch (bq_type_of(column)) {
    case BQ_BOOL:
        value->integer = slice_is(text, "true");
        return value->integer || slice_is(text, "false");
    case BQ_NUMERIC:
    case BQ_BIGNUMERIC:
        return read_decimal(arena, column, text, value);
    case BQ_DATETIME:
        return calendar_parse_iso(text, &value->integer);
    case BQ_TIMESTAMP:
        return text_to_int(text, &value->integer) &&
               !__builtin_sub_overflow(value->integer, CALENDAR_UNIX_US, &value->integer);
    case BQ_BYTES:
        return read_bytes(arena, text, value);
    default:
        return value_parse(arena, column->kind, text, value);
    }
}

CellState bq_read_value(Arena *arena, const Column *column, const json_t *cell, Value *value) {
    if (cell == NULL || json_is_null(cell))
        return CELL_NULL;
    Slice text = {json_string_value(cell), json_string_length(cell)};
    return text.data != NULL && read_text(arena, column, text, value) ? CELL_PRESENT : CELL_UNSENT;
}

const char *bq_version_text(Arena *arena, Version version) {
    Buffer digits = {0};
    version_format(&digits, version);
    return buffer_finish(&digits, arena);
}

bool bq_parse_version(const char *text, Version *version) {
    *version = 0;
    for (const char *c = text; *c != '\0'; c++) {
        unsigned digit = (unsigned)(*c - '0');
        if (digit > 9 || *version > ~(Version)0 / 10 || *version * 10 + digit < digit)
            return false;
        *version = *version * 10 + digit;
    }
    return text[0] != '\0';
}

static bool approximate_value(const void *context, const Column *column, Value *value) {
    return bq_fit(column, ((const BqColumn *)context)->type, value) != BQ_NO_VALUE;
}

void bq_approximate(const Sink *base, Batch *batch) {
    const BqColumn *columns = ((const BqSink *)base)->tables[batch->table->index].columns;
    for (size_t i = 0; i < batch->table->column_count; i++)
        if (!batch->table->columns[i].is_key && bq_type_lacks(columns[i].type) != NULL)
            batch_map_column(batch, i, approximate_value, &columns[i]);
}
