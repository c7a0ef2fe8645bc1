#include <ctype.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/grid.h"

void cli_print_json(json_t *json) {
    json_dumpf(json, stdout, JSON_REAL_PRECISION(15) | JSON_INDENT(2));
    printf("\n");
    json_decref(json);
}

void cli_print_line(char *line) {
    text_make_printable(line);
    printf("%s\n", line);
}

void cli_log_diagnostics(json_t *diagnostics) {
    size_t i;
    json_t *item;
    json_array_foreach(diagnostics, i, item) {
        /* A blueprint's messages name their own places. */
        const char *path = json_object_get(item, "resource") ? field_text(item, "path") : "";
        log_info("%s:%d:%d: %s: %s%s%s [%s]", field_text(item, "file"),
                 (int)field_int(item, "line"), (int)field_int(item, "column"),
                 field_text(item, "severity"), path, path[0] ? ": " : "",
                 field_text(item, "message"), field_text(item, "code"));
        if (field_text(item, "hint")[0] != '\0')
            log_info("  hint: %s", field_text(item, "hint"));
    }
    json_decref(diagnostics);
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

const char *cli_table_name(Arena *arena, const json_t *table) {
    const char *to = field_text(table, "to");
    return arena_printf(arena, "%s%s%s", field_text(table, "name"), to[0] ? " to " : "", to);
}

const char *cli_describe_publish(Arena *arena, const Pipeline *pipeline) {
    Buffer text = {0};
    buffer_printf(&text, "%s: version %d is %s", pipeline->name, pipeline->version,
                  pipeline->is_changed ? "published" : "unchanged");
    if (pipeline->is_changed && pipeline->is_edit && pipeline->rebuild_count == 0)
        buffer_add_text(&text, "; it rebuilds no output");
    for (size_t i = 0; i < pipeline->rebuild_count; i++)
        buffer_printf(&text, "%s%s", i == 0 ? "; it rebuilds " : ", ", pipeline->rebuilds[i]);
    return buffer_finish(&text, arena);
}

static const char *cell_of(Arena *arena, const json_t *value) {
    return json_is_string(value)    ? json_string_value(value)
           : json_is_boolean(value) ? (json_is_true(value) ? "yes" : "no")
           : json_is_integer(value) ? arena_printf(arena, "%lld", json_integer_value(value))
           : json_is_real(value)    ? arena_printf(arena, "%.15g", json_real_value(value))
           : json_is_object(value)  ? json_text(arena, value)
                                    : "-";
}

bool cli_print_list(Invocation *call, json_t *list, const char *const *members) {
    if (list == NULL)
        return false;
    if (invocation_has(call, "json")) {
        cli_print_json(list);
        return true;
    }
    Grid grid = {&call->arena};
    while (members[grid.column_count] != NULL)
        grid.column_count++;
    const char **cells = ARENA_NEW(&call->arena, const char *, grid.column_count);
    for (size_t i = 0; i < grid.column_count; i++) {
        char *heading = arena_strdup(&call->arena, members[i]);
        for (char *c = heading; *c != '\0'; c++)
            *c = (char)(*c == '_' ? ' ' : toupper((unsigned char)*c));
        cells[i] = heading;
    }
    grid_add_row(&grid, cells);
    for (size_t row = 0; row < json_array_size(list); row++) {
        for (size_t i = 0; i < grid.column_count; i++)
            cells[i] =
                cell_of(&call->arena, json_object_get(json_array_get(list, row), members[i]));
        grid_add_row(&grid, cells);
    }
    grid_print(&grid);
    json_decref(list);
    return true;
}
