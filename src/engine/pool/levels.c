#include "engine/pool/levels.h"

#include <strings.h>

#include "base/json.h"
#include "base/text.h"

ColumnNames names_of_list(Arena *arena, const json_t *list) {
    ColumnNames names = {0};
    for (size_t i = 0; i < json_array_size(list); i++)
        ARENA_PUSH(arena, names.names, names.count, json_string_value(json_array_get(list, i)));
    return names;
}

static void add_level(Arena *arena, const json_t *json, size_t parent, const char *path,
                      Level **levels, size_t *count) {
    static const char *const SHAPES[] = {"", "array", "object", "flat", "inner", "left"};
    Level level = {.parent = parent,
                   .alias = field_text(json, "from"),
                   .path = path,
                   .key = names_of_list(arena, json_object_get(json, "key")),
                   .order = names_of_list(arena, json_object_get(json, "arrayKey"))};
    for (size_t i = 0; i < COUNT_OF(SHAPES); i++)
        level.shape = text_equal(SHAPES[i], field_text(json, "as")) ? (LevelShape)i : level.shape;
    level.name = field_text(json, "path")[0]   ? field_text(json, "path")
                 : field_text(json, "name")[0] ? field_text(json, "name")
                                               : level.alias;
    size_t twin_count = 0, own = *count, i;
    for (i = 0; i < *count; i++)
        twin_count += text_equal((*levels)[i].alias, level.alias);
    level.id = arena_printf(arena, "%zu %s", twin_count, level.alias);
    const char *column;
    json_t *item;
    json_object_foreach(json_object_get(json, "on"), column, item) {
        ARENA_PUSH(arena, level.own.names, level.own.count, column);
        ARENA_PUSH(arena, level.parents.names, level.parents.count, json_string_value(item));
    }
    ARENA_PUSH(arena, *levels, *count, level);
    json_array_foreach(json_object_get(json, "embed"), i, item)
        add_level(arena, item, own, arena_printf(arena, "%s/embed/%zu", path, i), levels, count);
}

Level *levels_of(Arena *arena, const Node *node, size_t *count) {
    const json_t *root = json_object_get(node->config.values, "root");
    Level *levels = NULL;
    *count = 0;
    add_level(arena, root, 0, root ? arena_printf(arena, "%s/config/root", node->path) : node->path,
              &levels, count);
    if (root == NULL)
        levels->key = names_of_list(arena, json_object_get(node->use, "primary_key"));
    /* The pool itself adds that column. */
    size_t kept = 0;
    for (size_t i = 0; root == NULL && i < levels->key.count; i++)
        if (!text_equal(levels->key.names[i], SOURCE_COLUMN))
            levels->key.names[kept++] = levels->key.names[i];
    levels->key.count = root ? levels->key.count : kept;
    return levels;
}

int level_find_column(const Table *table, const char *name) {
    int found = table_find_column(table, name);
    for (size_t i = 0; found < 0 && i < table->column_count; i++)
        if (strcasecmp(table->columns[i].name, name) == 0)
            found = (int)i;
    return found;
}

bool level_link(Arena *arena, const Table *table, ColumnNames names, Link *link) {
    *link = (Link){0};
    for (size_t i = 0; i < names.count; i++) {
        int found = level_find_column(table, names.names[i]);
        if (found < 0)
            return false;
        ARENA_PUSH(arena, link->columns, link->count, (size_t)found);
    }
    return true;
}

bool links_are_equal(Link a, Link b) {
    return a.count == b.count &&
           (a.count == 0 || memcmp(a.columns, b.columns, a.count * sizeof *a.columns) == 0);
}
