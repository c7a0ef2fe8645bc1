#include "data/array.h"

#include <stdlib.h>

#include "base/text.h"

/* As format_type spells them, without a modifier. */
static const struct {
    const char *name;
    TypeKind kind;
} ELEMENTS[] = {
    {"text", TYPE_TEXT},
    {"integer", TYPE_INT32},
    {"bigint", TYPE_INT64},
    {"character varying", TYPE_TEXT},
    {"numeric", TYPE_DECIMAL},
    {"uuid", TYPE_UUID},
    {"smallint", TYPE_INT16},
    {"boolean", TYPE_BOOL},
    {"real", TYPE_FLOAT32},
    {"double precision", TYPE_FLOAT64},
    {"jsonb", TYPE_JSONB},
    {"json", TYPE_JSON},
    {"date", TYPE_DATE},
    {"time without time zone", TYPE_TIME},
    {"timestamp without time zone", TYPE_TIMESTAMP},
    {"timestamp with time zone", TYPE_TIMESTAMPTZ},
    {"bytea", TYPE_BYTES},
    {"character", TYPE_TEXT},
    {"bpchar", TYPE_TEXT},
    {"name", TYPE_TEXT},
};

static bool is_array_of(const char *type, const char *name) {
    for (;; type++, name++) {
        if (*type == '(')
            type += strspn(type, "(0123456789,-)");
        if (*name == '\0' || *type != *name)
            return *name == '\0' && text_equal(type, "[]");
    }
}

bool array_element_kind(const Column *column, TypeKind *kind) {
    const char *type = column->sql_type;
    size_t size = column->kind == TYPE_OTHER && type != NULL ? strlen(type) : 0;
    if (size < 3 || !text_equal(type + size - 2, "[]"))
        return false;
    size_t i = 0;
    while (i < COUNT_OF(ELEMENTS) && !is_array_of(type, ELEMENTS[i].name))
        i++;
    *kind = i < COUNT_OF(ELEMENTS) ? ELEMENTS[i].kind : TYPE_OTHER;
    return true;
}

Column array_element_column(Arena *arena, const Column *array) {
    Column element = {.name = array->name,
                      .number = array->number,
                      .sql_type =
                          arena_text(arena, (Slice){array->sql_type, strlen(array->sql_type) - 2}),
                      .comparable = ""};
    array_element_kind(array, &element.kind);
    const char *modifier = strchr(element.sql_type, '(');
    if (element.kind == TYPE_DECIMAL && modifier != NULL) {
        char *rest;
        element.precision = (int)strtol(modifier + 1, &rest, 10);
        element.scale = *rest == ',' ? (int)strtol(rest + 1, NULL, 10) : 0;
    }
    return element;
}

ArrayReader array_reader_of(const Column *column, Slice text) {
    ArrayReader reader = {scanner_of(text), text_equal(column->sql_type, "box[]") ? ';' : ','};
    if (scan_if(&reader.in, '['))
        while (!reader.in.failed && scan_u8(&reader.in) != '=') {
        }
    return reader;
}

static ArrayToken read_quoted(ArrayReader *reader, Slice *element) {
    Scanner *in = &reader->in;
    const char *run = in->at;
    reader->unescaped.size_bytes = 0;
    bool has_escapes = false;
    for (; in->at < in->end && *in->at != '"'; in->at++) {
        if (*in->at != '\\' || scanner_left(in) < 2)
            continue;
        buffer_add(&reader->unescaped, run, (size_t)(in->at - run));
        run = ++in->at;
        has_escapes = true;
    }
    *element = (Slice){run, (size_t)(in->at - run)};
    if (has_escapes) {
        buffer_add_slice(&reader->unescaped, *element);
        *element = buffer_slice(&reader->unescaped);
    }
    return scan_if(in, '"') ? ARRAY_ELEMENT : ARRAY_MALFORMED;
}

ArrayToken array_next(ArrayReader *reader, Slice *element) {
    Scanner *in = &reader->in;
    if (reader->has_begun && reader->depth == 0)
        return scanner_done(in) ? ARRAY_END : ARRAY_MALFORMED;
    if (reader->has_begun)
        scan_if(in, reader->delimiter);
    if (scan_if(in, '{')) {
        reader->has_begun = true;
        reader->depth++;
        return ARRAY_OPEN;
    }
    if (!reader->has_begun)
        return ARRAY_MALFORMED;
    if (scan_if(in, '}')) {
        reader->depth--;
        return ARRAY_CLOSE;
    }
    if (scan_if(in, '"'))
        return read_quoted(reader, element);
    const char *start = in->at;
    while (in->at < in->end && *in->at != reader->delimiter && *in->at != '}')
        in->at++;
    *element = (Slice){start, (size_t)(in->at - start)};
    return element->size_bytes == 0     ? ARRAY_MALFORMED
           : slice_is(*element, "NULL") ? ARRAY_NULL
                                        : ARRAY_ELEMENT;
}

void array_reader_free(ArrayReader *reader) {
    buffer_free(&reader->unescaped);
}
