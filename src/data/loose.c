#include "data/loose.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/text.h"

static bool needs_escape(char c) {
    return c == '"' || c == '\\' || (unsigned char)c < ' ';
}

static void add_string(Buffer *out, Slice text) {
    buffer_add_char(out, '"');
    for (size_t i = 0; i < text.size_bytes; i++) {
        if (needs_escape(text.data[i]))
            buffer_printf(out, "\\u%04x", text.data[i]);
        else
            buffer_add_char(out, text.data[i]);
    }
    buffer_add_char(out, '"');
}

static bool is_plain(Slice text) {
    bool escapes = false;
    for (size_t i = 0; i < text.size_bytes; i++)
        escapes |= needs_escape(text.data[i]);
    return !escapes;
}

static Value quote(Arena *arena, Slice text) {
    Blob *blob = blob_new(arena, text.size_bytes + 2);
    blob->data[0] = blob->data[text.size_bytes + 1] = '"';
    memcpy(blob->data + 1, text.data, text.size_bytes);
    return (Value){.blob = blob};
}

Value loose_wrap(Arena *arena, TypeKind kind, Value value) {
    if (kind == TYPE_TEXT && is_plain(value_bytes(kind, &value)))
        return quote(arena, value_bytes(kind, &value));
    Buffer text = {0}, json = {0};
    bool is_real = kind == TYPE_FLOAT32 || kind == TYPE_FLOAT64;
    value_format(&text, kind, value);
    if (kind == TYPE_BOOL)
        buffer_add_text(&json, value.integer ? "true" : "false");
    else if (is_real && isinf(value.real))
        buffer_add_text(&json, value.real > 0 ? "9e999" : "-9e999");
    else if (kind <= TYPE_INT64 || kind == TYPE_BYTES || (is_real && !isnan(value.real)))
        buffer_printf(&json, "%s%s", buffer_text(&text),
                      is_real && !strpbrk(buffer_text(&text), ".e") ? ".0" : "");
    else
        add_string(&json, buffer_slice(&text));
    value = value_of_bytes(arena, buffer_slice(&json));
    buffer_free(&text);
    buffer_free(&json);
    return value;
}

static TypeKind unwrap_string(Arena *arena, Slice json, Value *value) {
    if (json.size_bytes >= 2 && json.data[json.size_bytes - 1] == '"' &&
        memchr(json.data, '\\', json.size_bytes) == NULL) {
        *value = value_of_bytes(arena, (Slice){json.data + 1, json.size_bytes - 2});
        return TYPE_TEXT;
    }
    json_t *string = json_loadb(json.data, json.size_bytes, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (string == NULL)
        return TYPE_JSON;
    *value = value_of_bytes(arena, (Slice){json_string_value(string), json_string_length(string)});
    json_decref(string);
    return TYPE_TEXT;
}

static TypeKind unwrap_number(Arena *arena, Slice json, Value *value) {
    char *text = arena_text(arena, json), *end;
    int64_t integer;
    if (text_to_int(json, &integer)) {
        value->integer = integer;
        return TYPE_INT64;
    }
    double real = strtod(text, &end);
    if (end != text + json.size_bytes)
        return TYPE_JSON;
    if (strpbrk(text, ".eE") == NULL)
        return TYPE_DECIMAL;
    value->real = real;
    return TYPE_FLOAT64;
}

bool loose_unwrap(Arena *arena, Value *value, TypeKind *kind) {
    Slice json = value_bytes(TYPE_JSON, value);
    int first = json.size_bytes > 0 ? (unsigned char)json.data[0] : 0;
    *kind = TYPE_JSON;
    if (first == '"') {
        *kind = unwrap_string(arena, json, value);
    } else if (first == '-' || (first >= '0' && first <= '9')) {
        *kind = unwrap_number(arena, json, value);
    } else if (first == '\\' && value_parse(arena, TYPE_BYTES, json, value)) {
        *kind = TYPE_BYTES;
    } else if (slice_is(json, "true") || slice_is(json, "false")) {
        value->integer = first == 't';
        *kind = TYPE_BOOL;
    }
    return !slice_is(json, "null");
}
