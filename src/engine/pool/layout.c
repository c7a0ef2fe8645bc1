#include "engine/pool/layout.h"

#include "base/json.h"
#include "data/table_json.h"
#include "engine/pool/levels.h"

static json_t *link_to_json(Link link) {
    json_t *list = json_array();
    for (size_t i = 0; i < link.count; i++)
        json_array_append_new(list, json_integer((json_int_t)link.columns[i]));
    return list;
}

const char *layout_text(Arena *arena, const Layout *layout) {
    json_t *links = json_array();
    for (size_t i = 0; i < layout->link_count; i++)
        json_array_append_new(links, link_to_json(layout->links[i]));
    return json_finish(
        arena, json_pack("{so sI sI ss ss ss sb so so so}", "table", table_to_json(layout->table),
                         "recipe", (json_int_t)layout->table->recipe, "own_count",
                         (json_int_t)layout->own_count, "level", layout->level, "group",
                         layout->group, "mark", layout->mark, "is_root", layout->is_root, "origin",
                         link_to_json(layout_origin(layout)), "up", link_to_json(layout->up),
                         "links", links));
}

static Link link_from_json(Arena *arena, const Table *table, const json_t *list, bool *is_sound) {
    Link link = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        ARENA_PUSH(arena, link.columns, link.count,
                   (size_t)json_integer_value(json_array_get(list, i)));
        *is_sound &= link.columns[i] < table->column_count;
    }
    return link;
}

Layout *layout_read(Arena *arena, const char *text) {
    json_t *json = json_loads(text, 0, NULL), *item;
    Layout *layout = ARENA_NEW(arena, Layout, 1);
    Table *table = table_from_json(arena, json_object_get(json, "table"));
    table->recipe = field_count(json, "recipe");
    *layout = (Layout){table,
                       field_count(json, "own_count"),
                       arena_strdup(arena, field_text(json, "level")),
                       arena_strdup(arena, field_text(json, "group")),
                       arena_strdup(arena, field_text(json, "mark")),
                       field_is(json, "is_root")};
    bool is_sound = table->label != NULL && layout->own_count <= table->column_count;
    Link origin = link_from_json(arena, table, json_object_get(json, "origin"), &is_sound);
    layout->up = link_from_json(arena, table, json_object_get(json, "up"), &is_sound);
    size_t i;
    json_array_foreach(json_object_get(json, "links"), i, item)
        ARENA_PUSH(arena, layout->links, layout->link_count,
                   link_from_json(arena, table, item, &is_sound));
    json_decref(json);
    if (is_sound)
        table_set_key(table, origin.columns, origin.count);
    return is_sound ? layout : NULL;
}

int layout_find_link(const Layout *layout, Link link) {
    for (size_t i = 0; i <= layout->link_count; i++)
        if (links_are_equal(link, i == SHELF_ORIGIN ? layout_origin(layout) : layout->links[i - 1]))
            return (int)i;
    return -1;
}

void layout_add_link(Arena *arena, Layout *layout, Link link) {
    if (layout_find_link(layout, link) < 0)
        ARENA_PUSH(arena, layout->links, layout->link_count, link);
}

Shelf layout_shelf(const Layout *layout, const char *name) {
    int up = layout_find_link(layout, layout->up);
    return (Shelf){name, layout->link_count, up < 0 ? SHELF_ORIGIN : (size_t)up};
}
