#include "data/row_json.h"

#include <sodium.h>

#include "base/text.h"
#include "data/loose.h"

/* A key must be read back as it was, so there a loose value stays JSON. */
static void format_cell(Buffer *text, const Column *column, Value value, bool is_key) {
    Arena arena = {0};
    TypeKind kind = column->kind;
    Value plain = value;
    if (column->is_loose && !is_key && loose_unwrap(&arena, &plain, &kind) && kind == TYPE_TEXT)
        value = plain;
    value_format(text, column->kind, value);
    arena_free(&arena);
}

static void add_cell(json_t *object, const Column *column, Image image, size_t index, bool is_key) {
    if (image_state(image, index) == CELL_NULL)
        json_object_set_new(object, column->name, json_null());
    if (image_state(image, index) != CELL_PRESENT)
        return;
    Buffer text = {0};
    format_cell(&text, column, *image_value(image, index), is_key);
    /* A destination may hold any bytes. */
    if (!text_is_utf8(buffer_slice(&text)))
        text_make_printable((char *)buffer_text(&text));
    json_object_set_new(object, column->name, json_stringn(buffer_text(&text), text.size_bytes));
    buffer_free(&text);
}

json_t *row_to_json(const Table *table, Image image) {
    json_t *object = json_object();
    for (size_t i = 0; i < table->column_count; i++)
        add_cell(object, &table->columns[i], image, i, false);
    return object;
}

json_t *key_to_json(const Table *table, Image image) {
    if (table->key_count == 0)
        return row_to_json(table, image);
    json_t *object = json_object();
    for (size_t i = 0; i < table->key_count; i++)
        add_cell(object, &table->columns[table->key[i]], image, table->key[i], true);
    return object;
}

bool key_from_json(Batch *batch, size_t row, const char *text) {
    const Table *table = batch->table;
    json_t *object = json_loads(text, JSON_ALLOW_NUL, NULL);
    bool valid = json_object_size(object) == table->key_count;
    void *member = json_object_iter(object);
    for (size_t i = 0; valid && i < table->key_count; i++) {
        const json_t *cell = json_object_iter_value(member);
        Slice part = {json_string_value(cell), json_string_length(cell)};
        Value value;
        valid = part.data != NULL &&
                value_parse(batch->arena, table->columns[table->key[i]].kind, part, &value);
        if (valid)
            vector_set(&batch->after[table->key[i]], row, value);
        member = json_object_iter_next(object, member);
    }
    json_decref(object);
    return valid;
}

/* Whether a cell's text, read as text, would give another value. */
static bool needs_bytes(Arena *arena, const Column *column, Value value, const json_t *cell) {
    if (column->kind < TYPE_TEXT)
        return false;
    Value read = value_of_bytes(arena, (Slice){json_string_value(cell), json_string_length(cell)});
    read = column->is_loose ? loose_wrap(arena, TYPE_TEXT, read) : read;
    return !slice_equal(value_bytes(TYPE_TEXT, &read), value_bytes(TYPE_TEXT, &value));
}

json_t *row_to_exact_json(const Table *table, Image image) {
    json_t *object = row_to_json(table, image);
    Arena arena = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        json_t *cell = json_object_get(object, column->name);
        if (cell == NULL)
            json_object_set_new(object, column->name, json_false());
        if (!json_is_string(cell) || !needs_bytes(&arena, column, *image_value(image, i), cell))
            continue;
        Buffer bytes = {0};
        value_format(&bytes, TYPE_BYTES, *image_value(image, i));
        json_object_set_new(object, column->name,
                            json_pack("[Os]", cell, buffer_finish(&bytes, &arena)));
    }
    arena_free(&arena);
    return object;
}

json_t *row_show_exact(const char *text) {
    json_t *object = json_loads(text, JSON_ALLOW_NUL, NULL), *cell;
    const char *name;
    void *next;
    json_object_foreach_safe(object, next, name, cell) {
        if (json_is_array(cell))
            json_object_set(object, name, json_array_get(cell, 0));
        else if (json_is_false(cell))
            json_object_del(object, name);
    }
    return object;
}

bool row_from_json(Batch *batch, size_t row, const char *text) {
    json_t *values = json_loads(text, JSON_ALLOW_NUL, NULL);
    bool going = values != NULL;
    for (size_t i = 0; going && i < batch->table->column_count; i++) {
        const Column *column = &batch->table->columns[i];
        const json_t *cell = json_object_get(values, column->name);
        bool is_bytes = json_is_array(cell);
        cell = is_bytes ? json_array_get(cell, 1) : cell;
        Value *value = &batch->after[i].values[row];
        batch->after[i].states[row] = json_is_string(cell)  ? CELL_PRESENT
                                      : json_is_false(cell) ? CELL_UNSENT
                                                            : CELL_NULL;
        if (!json_is_string(cell))
            continue;
        going = (!is_bytes || column->kind >= TYPE_TEXT) &&
                value_parse(batch->arena, is_bytes ? TYPE_BYTES : column->kind,
                            (Slice){json_string_value(cell), json_string_length(cell)}, value);
        if (going && column->is_loose && !is_bytes)
            *value = loose_wrap(batch->arena, TYPE_TEXT, *value);
    }
    json_decref(values);
    return going;
}

/* Whether any of eight bytes is a control character, a quote or a backslash. */
static bool needs_escapes(const char *bytes) {
    const uint64_t ones = 0x0101010101010101U;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    uint64_t below =
        (word - ones * 0x20) | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
    return (below & ~word & ones * 0x80) != 0;
}

static void add_escape(Buffer *out, char c) {
    static const char meant[] = "\"\\\b\f\n\r\t", written[] = "\"\\bfnrt";
    const char *found = memchr(meant, c, sizeof meant - 1);
    if (found != NULL) {
        buffer_add(out, (char[]){'\\', written[found - meant]}, 2);
    } else {
        buffer_add_text(out, "\\u00");
        buffer_add_hex(out, (Slice){&c, 1});
    }
}

void row_json_add_string(Buffer *out, Slice text) {
    buffer_add_char(out, '"');
    size_t plain = 0, i = 0;
    while (i + 8 <= text.size_bytes && !needs_escapes(text.data + i))
        i += 8;
    for (; i < text.size_bytes; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c >= 0x20 && c != '"' && c != '\\')
            continue;
        buffer_add(out, text.data + plain, i - plain);
        plain = i + 1;
        add_escape(out, (char)c);
    }
    buffer_add(out, text.data + plain, text.size_bytes - plain);
    buffer_add_char(out, '"');
}

static void add_base64(Buffer *out, Slice bytes) {
    size_t size = sodium_base64_encoded_len(bytes.size_bytes, sodium_base64_VARIANT_ORIGINAL);
    sodium_bin2base64(buffer_reserve(out, size), size, (const uint8_t *)bytes.data,
                      bytes.size_bytes, sodium_base64_VARIANT_ORIGINAL);
    out->size_bytes += size - 1;
}

void row_json_add_value(Buffer *out, TypeKind kind, const Value *value) {
    if (kind == TYPE_BOOL) {
        buffer_add_text(out, value->integer ? "true" : "false");
    } else if (kind >= TYPE_TEXT) {
        row_json_add_string(out, value_bytes(kind, value));
    } else if (kind <= TYPE_INT64 || (kind <= TYPE_FLOAT64 && isfinite(value->real))) {
        bool minus_zero = kind > TYPE_INT64 && value->real == 0 && signbit(value->real);
        value_format(out, kind, *value);
        buffer_add_text(out, minus_zero ? ".0" : ""); /* or readers take it for the integer 0 */
    } else {
        buffer_add_char(out, '"');
        if (kind == TYPE_BYTES)
            add_base64(out, value_bytes(kind, value));
        else
            value_format(out, kind, *value);
        buffer_add_char(out, '"');
    }
}

static void add_value(Buffer *out, const Column *column, const Value *value) {
    if (column->is_loose && value->blob->data[0] != '\\')
        buffer_add(out, value->blob->data, value->blob->size_bytes);
    else
        row_json_add_value(out, column->kind, value);
}

void row_json_add_image(Buffer *out, const Table *table, const Vector *columns, size_t row) {
    char separator = '{';
    for (size_t i = 0; columns != NULL && i < table->column_count; i++) {
        if (columns[i].states[row] == CELL_UNSENT)
            continue;
        buffer_add_char(out, separator);
        separator = ',';
        row_json_add_string(out, slice_of(table->columns[i].name));
        buffer_add_char(out, ':');
        if (columns[i].states[row] == CELL_NULL)
            buffer_add_text(out, "null");
        else
            add_value(out, &table->columns[i], &columns[i].values[row]);
    }
    buffer_add_text(out, separator == '{' ? "null" : "}");
}
