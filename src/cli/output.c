#include <stdio.h>

#include "base/buffer.h"
#include "cli/command.h"

void cli_print_json(json_t *json) {
    json_dumpf(json, stdout, JSON_REAL_PRECISION(15) | JSON_INDENT(2));
    printf("\n");
    json_decref(json);
}

const char *cli_format_key(Arena *arena, json_t *key) {
    Buffer names = {0}, values = {0};
    const char *name;
    json_t *value;
    json_object_foreach(key, name, value) {
        buffer_printf(&values, "%s%s", names.size_bytes > 0 ? ", " : "",
                      json_is_string(value) ? json_string_value(value) : "NULL");
        buffer_item(&names, ", ", "%s", name);
    }
    return arena_printf(arena, "(%s) = (%s)", buffer_finish(&names, arena),
                        buffer_finish(&values, arena));
}
