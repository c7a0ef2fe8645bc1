#include "plan/shape.h"

#include "base/json.h"
#include "base/text.h"

static json_t *key_numbers(const Table *table) {
    json_t *key = json_array();
    for (size_t i = 0; i < table->key_count; i++)
        json_array_append_new(key, json_integer(table->columns[table->key[i]].number));
    return key;
}

const char *shape_of(Arena *arena, const Table *table) {
    json_t *columns = json_array();
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        json_array_append_new(columns,
                              json_pack("{si ss ss si ss*}", "number", column->number, "name",
                                        column->name, "type", column->sql_type, "kind",
                                        column->kind, "native_type", column->native_type));
    }
    return json_finish(arena, json_pack("{ss sI ss ss sb so so}", "id", table->id, "recipe",
                                        (json_int_t)table->recipe, "schema", table->schema, "name",
                                        table->name, "in_default_schema", table->in_default_schema,
                                        "key", key_numbers(table), "columns", columns));
}

const char *shape_freshen(Arena *arena, const char *shape) {
    json_t *json = json_loads(shape, 0, NULL);
    json_object_del(json, "is_stale");
    return json_finish(arena, json);
}

static bool is_of(const json_t *shape, const Table *table) {
    return text_equal(field_text(shape, "id"), table->id) &&
           field_count(shape, "recipe") == table->recipe;
}

bool shape_is_of(const char *shape, const Table *table) {
    json_t *json = json_loads(shape, 0, NULL);
    bool same = text_equal(field_text(json, "id"), table->id);
    json_decref(json);
    return same;
}

/* The numbers of a table that was created anew mean nothing, so there names have to do. */
static const json_t *find_former(const json_t *shape, const Table *table, const Column *column) {
    bool by_number = is_of(shape, table);
    size_t i;
    json_t *former;
    json_array_foreach(json_object_get(shape, "columns"), i, former)
        if (by_number ? field_int(former, "number") == column->number
                      : text_equal(field_text(former, "name"), column->name))
            return former;
    return NULL;
}

static bool has_same_key(const json_t *shape, const Table *table) {
    const json_t *key = json_object_get(shape, "key");
    bool same = json_array_size(key) == table->key_count;
    for (size_t i = 0; same && i < table->key_count; i++)
        same = json_integer_value(json_array_get(key, i)) ==
               field_int(find_former(shape, table, &table->columns[table->key[i]]), "number");
    return same;
}

static void take_names(Arena *arena, const json_t *shape, Table *table) {
    table->schema = arena_strdup(arena, field_text(shape, "schema"));
    table->name = arena_strdup(arena, field_text(shape, "name"));
    table->label = arena_printf(arena, "%s.%s", table->schema, table->name);
    table->in_default_schema = json_is_true(json_object_get(shape, "in_default_schema"));
}

static void note_column(Arena *arena, Reshape *reshape, const char *name, const char *fate) {
    if (reshape->what == NULL)
        reshape->what = arena_printf(arena, "the column \"%s\" was %s", name, fate);
}

static void compare_columns(Arena *arena, const json_t *shape, const Table *table,
                            Reshape *reshape) {
    reshape->former_names = ARENA_NEW(arena, const char *, table->column_count);
    reshape->retyped = ARENA_NEW(arena, bool, table->column_count);
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        const json_t *former = find_former(shape, table, column);
        if (former == NULL) {
            note_column(arena, reshape, column->name, "added");
            continue;
        }
        reshape->former_names[i] = arena_strdup(arena, field_text(former, "name"));
        reshape->retyped[i] = !text_equal(field_text(former, "type"), column->sql_type) ||
                              !text_equal(field_text(former, "native_type"),
                                          column->native_type ? column->native_type : "");
        if (!text_equal(reshape->former_names[i], column->name))
            note_column(arena, reshape, reshape->former_names[i], "renamed");
        if (reshape->retyped[i])
            note_column(arena, reshape, column->name, "given another type");
    }
    size_t n;
    json_t *former;
    json_array_foreach(json_object_get(shape, "columns"), n, former) {
        const char *name = field_text(former, "name");
        bool kept = false;
        for (size_t i = 0; i < table->column_count; i++)
            kept |= reshape->former_names[i] != NULL && text_equal(reshape->former_names[i], name);
        if (kept)
            continue;
        ARENA_PUSH(arena, reshape->dropped, reshape->dropped_count, arena_strdup(arena, name));
        note_column(arena, reshape, name, "dropped");
    }
}

const Reshape *shape_compare(Arena *arena, const char *shape, const Table *table) {
    json_t *json = json_loads(shape, 0, NULL);
    if (json == NULL)
        return NULL;
    Reshape *reshape = ARENA_NEW(arena, Reshape, 1);
    reshape->is_stale = json_is_true(json_object_get(json, "is_stale"));
    if (!text_equal(field_text(json, "schema"), table->schema) ||
        !text_equal(field_text(json, "name"), table->name)) {
        Table *former = ARENA_NEW(arena, Table, 1);
        take_names(arena, json, former);
        former->schema_is_database = table->schema_is_database;
        former->naming = table->naming;
        reshape->former = former;
        reshape->what = arena_printf(arena, "it was renamed from %s", former->label);
    }
    if (!text_equal(field_text(json, "id"), table->id))
        reshape->what = "it was dropped and created again";
    reshape->is_edit = field_count(json, "recipe") != table->recipe;
    if (reshape->is_edit)
        reshape->what = "its steps have changed";
    compare_columns(arena, json, table, reshape);
    reshape->rekeyed = !has_same_key(json, table);
    if (reshape->what == NULL && reshape->rekeyed)
        reshape->what = "its key is another";
    json_decref(json);
    return reshape->what != NULL ? reshape : NULL;
}

/* For a table that was created anew. A column that it lacks gets a number that none has. */
static void renumber(json_t *shape, const Table *table) {
    size_t i;
    json_t *former;
    json_array_foreach(json_object_get(shape, "columns"), i, former) {
        int index = table_find_column(table, field_text(former, "name"));
        json_object_set_new(former, "number",
                            json_integer(index >= 0 ? table->columns[index].number : -1));
    }
    json_object_set_new(shape, "key", key_numbers(table));
    json_object_set_new(shape, "id", json_string(table->id));
}

static bool impose(Arena *arena, json_t *shape, Table *table, Error *err) {
    if (!has_same_key(shape, table))
        return error_set(err, ERR_CONFIG, "its key is another");
    size_t kept = 0, *moved_to = ARENA_NEW(arena, size_t, table->column_count);
    for (size_t i = 0; i < table->column_count; i++) {
        Column column = table->columns[i];
        const json_t *former = find_former(shape, table, &column);
        if (former == NULL) {
            json_object_set_new(shape, "is_stale", json_true());
            continue;
        }
        if (field_int(former, "kind") != column.kind)
            return error_set(err, ERR_CONFIG, "the column \"%s\" is now %s", column.name,
                             column.sql_type);
        column.name = arena_strdup(arena, field_text(former, "name"));
        moved_to[i] = kept;
        table->columns[kept++] = column;
    }
    table->column_count = kept;
    for (size_t i = 0; i < table->key_count; i++)
        table->key[i] = moved_to[table->key[i]];
    if (!text_equal(field_text(shape, "id"), table->id))
        renumber(shape, table);
    take_names(arena, shape, table);
    return kept > 0 || error_set(err, ERR_CONFIG, "it has none of its columns left");
}

bool shape_impose(Arena *arena, const char **shape, Table *table, Error *err) {
    json_t *json = json_loads(*shape, 0, NULL);
    bool imposed = impose(arena, json, table, err);
    *shape = json_finish(arena, json);
    return imposed;
}
