#include "data/table_json.h"

#include "base/json.h"

static json_t *texts_to_json(const char **texts, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_string(texts[i]));
    return list;
}

static json_t *column_to_json(const Column *column) {
    return json_pack("{ss si si si ss* ss* ss* ss* si si sb sb sb}", "name", column->name, "kind",
                     column->kind, "precision", column->precision, "scale", column->scale,
                     "sql_type", column->sql_type, "comparable", column->comparable, "declared",
                     column->declared, "native_type", column->native_type, "identity",
                     column->identity, "key_part", column->blurs_key ? 0 : column->key_part,
                     "is_key", column->is_key, "is_loose", column->is_loose, "is_optional",
                     column->is_optional);
}

json_t *table_to_json(const Table *table) {
    json_t *columns = json_array(), *types = json_array(), *keys = json_array();
    for (size_t i = 0; i < table->column_count; i++)
        json_array_append_new(columns, column_to_json(&table->columns[i]));
    for (size_t i = 0; i < table->user_type_count; i++) {
        const UserType *type = &table->user_types[i];
        json_array_append_new(
            types, json_pack("{ss* ss* ss* ss* so so}", "id", type->id, "schema", type->schema,
                             "sql_name", type->sql_name, "create_sql", type->create_sql,
                             "label_ids", texts_to_json(type->label_ids, type->label_count),
                             "labels", texts_to_json(type->labels, type->label_count)));
    }
    for (size_t i = 0; i < table->unique_key_count; i++)
        json_array_append_new(
            keys, texts_to_json(table->unique_keys[i].names, table->unique_keys[i].count));
    return json_pack("{ss ss ss ss sb sb si so so so}", "schema", table->schema, "name",
                     table->name, "label", table->label, "src", table->src, "in_default_schema",
                     table->in_default_schema, "schema_is_database", table->schema_is_database,
                     "identity_count", (int)table->identity_count, "columns", columns, "user_types",
                     types, "unique_keys", keys);
}

/* NULL if it is absent. */
static const char *copy_field(Arena *arena, const json_t *object, const char *name) {
    return json_is_string(json_object_get(object, name))
               ? arena_strdup(arena, field_text(object, name))
               : NULL;
}

static const char **copy_texts(Arena *arena, const json_t *list) {
    const char **texts = ARENA_NEW(arena, const char *, json_array_size(list));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        texts[i] = arena_strdup(arena, text ? text : "");
    }
    return texts;
}

static Column column_from_json(Arena *arena, const json_t *json) {
    return (Column){.name = arena_strdup(arena, field_text(json, "name")),
                    .kind = (TypeKind)field_int(json, "kind"),
                    .precision = (int)field_int(json, "precision"),
                    .scale = (int)field_int(json, "scale"),
                    .sql_type = copy_field(arena, json, "sql_type"),
                    .comparable = copy_field(arena, json, "comparable"),
                    .declared = copy_field(arena, json, "declared"),
                    .native_type = copy_field(arena, json, "native_type"),
                    .identity = (int)field_int(json, "identity"),
                    .key_part = (int)field_int(json, "key_part"),
                    .is_key = field_is(json, "is_key"),
                    .is_loose = field_is(json, "is_loose"),
                    .is_optional = field_is(json, "is_optional")};
}

Table *table_from_json(Arena *arena, const json_t *json) {
    Table *table = ARENA_NEW(arena, Table, 1);
    *table = (Table){.schema = copy_field(arena, json, "schema"),
                     .name = copy_field(arena, json, "name"),
                     .label = copy_field(arena, json, "label"),
                     .src = copy_field(arena, json, "src"),
                     .in_default_schema = field_is(json, "in_default_schema"),
                     .schema_is_database = field_is(json, "schema_is_database"),
                     .identity_count = field_count(json, "identity_count")};
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(json, "columns"), i, item)
        table_add_column(arena, table, column_from_json(arena, item));
    json_array_foreach(json_object_get(json, "user_types"), i, item) {
        const json_t *labels = json_object_get(item, "labels");
        UserType type = {copy_field(arena, item, "id"),
                         copy_field(arena, item, "schema"),
                         copy_field(arena, item, "sql_name"),
                         copy_field(arena, item, "create_sql"),
                         copy_texts(arena, json_object_get(item, "label_ids")),
                         copy_texts(arena, labels),
                         json_array_size(labels)};
        ARENA_PUSH(arena, table->user_types, table->user_type_count, type);
    }
    json_array_foreach(json_object_get(json, "unique_keys"), i, item)
        ARENA_PUSH(arena, table->unique_keys, table->unique_key_count,
                   ((ColumnNames){copy_texts(arena, item), json_array_size(item)}));
    return table;
}
