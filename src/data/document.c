#include "data/document.h"

#include "data/array.h"
#include "data/calendar.h"
#include "data/row_json.h"

static void add_moment(Buffer *out, TypeKind kind, int64_t moment) {
    size_t start = out->size_bytes;
    buffer_add_char(out, '"');
    calendar_format(out, kind, moment);
    char *space =
        kind >= TYPE_TIMESTAMP ? memchr(out->data + start, ' ', out->size_bytes - start) : NULL;
    if (space != NULL)
        *space = 'T';
    buffer_add_char(out, '"');
}

/* NaN and the infinities are strings. */
static void add_number(Buffer *out, Slice text) {
    int last = text.size_bytes > 0 ? text.data[text.size_bytes - 1] : 0;
    if (last >= '0' && last <= '9')
        buffer_add_slice(out, text);
    else
        row_json_add_string(out, text);
}

static void add_element(Buffer *out, TypeKind kind, Slice text) {
    int64_t moment;
    if (kind == TYPE_BOOL)
        buffer_add_text(out, slice_is(text, "t") ? "true" : "false");
    else if (kind <= TYPE_FLOAT64 || kind == TYPE_DECIMAL)
        add_number(out, text);
    else if (kind == TYPE_JSON || kind == TYPE_JSONB)
        buffer_add_slice(out, text);
    else if (kind <= TYPE_TIMESTAMPTZ && calendar_parse(kind, text, &moment))
        add_moment(out, kind, moment);
    else
        row_json_add_string(out, text);
}

/* Adds nothing if it is no array. */
static bool add_array(Buffer *out, const Column *column, Slice text) {
    TypeKind kind;
    if (!array_element_kind(column, &kind))
        return false;
    size_t start = out->size_bytes;
    ArrayReader reader = array_reader_of(column, text);
    ArrayToken token;
    Slice element;
    for (bool is_first = true; (token = array_next(&reader, &element)) < ARRAY_END;
         is_first = token == ARRAY_OPEN) {
        if (!is_first && token != ARRAY_CLOSE)
            buffer_add_char(out, ',');
        if (token == ARRAY_ELEMENT)
            add_element(out, kind, element);
        else
            buffer_add_text(out, token == ARRAY_OPEN ? "[" : token == ARRAY_CLOSE ? "]" : "null");
    }
    array_reader_free(&reader);
    if (token != ARRAY_END)
        out->size_bytes = start;
    return token == ARRAY_END;
}

static void add_quoted(Buffer *out, TypeKind kind, Value value) {
    buffer_add_text(out, kind == TYPE_BYTES ? "\"\\" : "\"");
    value_format(out, kind, value);
    buffer_add_char(out, '"');
}

void document_add_value(Buffer *out, const Column *column, Value value) {
    TypeKind kind = column->kind;
    switch (kind) {
    case TYPE_BOOL:
        buffer_add_text(out, value.integer ? "true" : "false");
        break;
    case TYPE_INT16:
    case TYPE_INT32:
    case TYPE_INT64:
        buffer_add_int(out, value.integer);
        break;
    case TYPE_FLOAT32:
    case TYPE_FLOAT64:
        if (isfinite(value.real))
            value_format(out, kind, value);
        else
            add_quoted(out, kind, value);
        break;
    case TYPE_DATE:
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        add_moment(out, kind, value.integer);
        break;
    case TYPE_DECIMAL:
        add_number(out, value_bytes(kind, &value));
        break;
    case TYPE_UUID:
    case TYPE_BYTES:
        add_quoted(out, kind, value);
        break;
    case TYPE_JSON:
    case TYPE_JSONB:
        if (column->is_loose && value.blob->size_bytes > 0 && value.blob->data[0] == '\\')
            row_json_add_string(out, value_bytes(kind, &value));
        else
            buffer_add_slice(out, value_bytes(kind, &value));
        break;
    case TYPE_TEXT:
    case TYPE_OTHER:
        if (kind == TYPE_TEXT || !add_array(out, column, value_bytes(kind, &value)))
            row_json_add_string(out, value_bytes(kind, &value));
    }
}
