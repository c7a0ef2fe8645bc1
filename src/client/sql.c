#include "client/sql.h"

static const char *quoted(Arena *arena, char mark, char escape, const char *text) {
    Buffer out = {0};
    buffer_add_char(&out, mark);
    for (; *text != '\0'; text++) {
        if (*text == mark || *text == escape)
            buffer_add_char(&out, escape);
        buffer_add_char(&out, *text);
    }
    buffer_add_char(&out, mark);
    return buffer_finish(&out, arena);
}

const char *sql_name(Arena *arena, const char *name) {
    return quoted(arena, '"', '"', name);
}

const char *sql_literal(Arena *arena, const char *text) {
    return quoted(arena, '\'', '\'', text);
}

const char *sql_qualified(Arena *arena, const char *schema, const char *name) {
    if (schema == NULL)
        return sql_name(arena, name);
    return arena_printf(arena, "%s.%s", sql_name(arena, schema), sql_name(arena, name));
}

const char *sql_backslashed(Arena *arena, char mark, const char *text) {
    return quoted(arena, mark, '\\', text);
}
