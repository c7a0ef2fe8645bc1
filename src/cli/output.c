#include <stdio.h>
#include <time.h>

#include "base/buffer.h"
#include "base/json.h"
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

ShortText cli_format_time(int64_t unix_ms) {
    time_t seconds = unix_ms / 1000;
    struct tm utc;
    ShortText time;
    strftime(time.text, sizeof time.text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &utc));
    return time;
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

json_t *cli_publish_json(const Pipeline *pipeline) {
    json_t *rebuilds = pipeline->kind == KIND_WORKSPACE ? json_array() : NULL;
    for (size_t i = 0; i < pipeline->rebuild_count; i++)
        json_array_append_new(rebuilds, json_string(pipeline->rebuilds[i]));
    return json_pack("{ss si sb so*}", "id", pipeline->name, "version", pipeline->version,
                     "changed", pipeline->is_changed, "rebuilds", rebuilds);
}
