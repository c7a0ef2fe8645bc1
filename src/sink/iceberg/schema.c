/* Iceberg's schemas: made from a source's table, altered to follow it, and matched with it. */
#include "base/text.h"
#include "sink/iceberg/iceberg.h"

enum { MAX_PRECISION = 38 };

const char *const ice_own_names[] = {"_zb_op", "_zb_lsn", "_zb_deleted", "_zb_synced_at", NULL};
static const PqField OWN_FIELDS[] = {{.kind = TYPE_TEXT},
                                     {.kind = TYPE_DECIMAL, .precision = MAX_PRECISION},
                                     {.kind = TYPE_INT32},
                                     {.kind = TYPE_TIMESTAMPTZ}};

static const char *const TYPE_NAMES[TYPE_TEXT + 1] = {
    [TYPE_BOOL] = "boolean",  [TYPE_INT32] = "int",           [TYPE_INT64] = "long",
    [TYPE_FLOAT32] = "float", [TYPE_FLOAT64] = "double",      [TYPE_DATE] = "date",
    [TYPE_TIME] = "time",     [TYPE_TIMESTAMP] = "timestamp", [TYPE_TIMESTAMPTZ] = "timestamptz",
    [TYPE_UUID] = "uuid",     [TYPE_BYTES] = "binary",        [TYPE_TEXT] = "string",
};

static bool is_decimal(int64_t precision, int64_t scale) {
    return precision > 0 && precision <= MAX_PRECISION && scale >= 0 && scale <= precision;
}

/* Some readers lack Iceberg's time, and others drop its fraction. */
PqField ice_field_of(const Column *column) {
    PqField field = {column->name, .kind = column->kind, .is_required = column->is_key};
    if (column->kind == TYPE_DECIMAL && is_decimal(column->precision, column->scale)) {
        field.precision = column->precision;
        field.scale = column->scale;
    } else if (column->kind == TYPE_DECIMAL || column->kind == TYPE_TIME ||
               column->kind > TYPE_TEXT) {
        field.kind = TYPE_TEXT;
    } else if (column->kind == TYPE_INT16) {
        field.kind = TYPE_INT32;
    }
    return field;
}

static json_t *type_to_json(const PqField *field) {
    return field->kind == TYPE_DECIMAL
               ? json_sprintf("decimal(%d, %d)", field->precision, field->scale)
               : json_string(TYPE_NAMES[field->kind]);
}

/* One of a type that is not known here has TYPE_OTHER. */
static PqField field_from_json(const json_t *json) {
    PqField field = {field_text(json, "name"), (int)field_int(json, "id"), TYPE_OTHER,
                     .is_required = field_is(json, "required")};
    const char *type = field_text(json, "type"), *digits = text_after(type, "decimal(");
    for (TypeKind kind = 0; kind <= TYPE_TEXT; kind++)
        if (TYPE_NAMES[kind] != NULL && text_equal(TYPE_NAMES[kind], type))
            field.kind = kind;
    if (digits == NULL)
        return field;
    char *end;
    long precision = strtol(digits, &end, 10), scale = *end == ',' ? strtol(end + 1, NULL, 10) : -1;
    if (is_decimal(precision, scale))
        field = (PqField){field.name,     field.id,   TYPE_DECIMAL,
                          (int)precision, (int)scale, field.is_required};
    return field;
}

static bool is_same_type(const PqField *a, const PqField *b) {
    return a->kind == b->kind && a->precision == b->precision && a->scale == b->scale;
}

static bool is_promotion(const PqField *from, const PqField *to) {
    return (from->kind == TYPE_INT32 && to->kind == TYPE_INT64) ||
           (from->kind == TYPE_FLOAT32 && to->kind == TYPE_FLOAT64) ||
           (from->kind == TYPE_DECIMAL && to->kind == TYPE_DECIMAL && from->scale == to->scale &&
            from->precision < to->precision);
}

static json_t *fields_of(const json_t *schema) {
    return json_object_get(schema, "fields");
}

static json_t *find_field(const json_t *schema, const char *name) {
    size_t i;
    json_t *field;
    json_array_foreach(fields_of(schema), i, field)
        if (text_equal(field_text(field, "name"), name))
            return field;
    return NULL;
}

static json_int_t highest_id(const IceTable *table, const json_t *schema) {
    json_int_t highest = field_int(table->metadata, "last-column-id");
    size_t i;
    json_t *field;
    json_array_foreach(fields_of(schema), i, field)
        highest = field_int(field, "id") > highest ? field_int(field, "id") : highest;
    return highest;
}

static void add_field(json_t *schema, json_int_t id, const char *name, const PqField *type) {
    json_array_append_new(fields_of(schema),
                          json_pack("{sI ss sb so}", "id", id, "name", name, "required", false,
                                    "type", type_to_json(type)));
}

static bool is_identifier(const json_t *schema, const json_t *field) {
    size_t i;
    json_t *id;
    json_array_foreach(json_object_get(schema, "identifier-field-ids"), i, id)
        if (json_integer_value(id) == field_int(field, "id"))
            return true;
    return false;
}

/* Iceberg bars floats from the identifier, which only informs other programs. */
static void set_key(const Table *table, json_t *schema) {
    json_t *ids = json_array(), *field;
    bool has_float = false;
    size_t i;
    json_array_foreach(fields_of(schema), i, field) {
        int at = table_find_column(table, field_text(field, "name"));
        const Column *column = at >= 0 && table->columns[at].is_key ? &table->columns[at] : NULL;
        json_object_set_new(field, "required", json_boolean(column != NULL));
        if (column == NULL)
            continue;
        json_array_append(ids, json_object_get(field, "id"));
        has_float |= column->kind == TYPE_FLOAT32 || column->kind == TYPE_FLOAT64;
    }
    if (has_float)
        json_array_clear(ids);
    json_object_set_new(schema, "identifier-field-ids", ids);
}

json_t *ice_schema_new(const IceTable *table) {
    const Table *source = table->target->table;
    json_t *schema = json_pack("{ss si s[]}", "type", "struct", "schema-id", 0, "fields");
    json_int_t id = 0;
    for (size_t i = 0; i < source->column_count; i++) {
        PqField field = ice_field_of(&source->columns[i]);
        add_field(schema, ++id, field.name, &field);
    }
    for (size_t i = 0; i < COUNT_OF(OWN_FIELDS); i++)
        add_field(schema, ++id, ice_own_names[i], &OWN_FIELDS[i]);
    set_key(source, schema);
    return schema;
}

json_t *ice_schema_alter(const IceTable *table) {
    Arena *arena = &table->sink->scratch;
    Target *target = table->target;
    json_t *schema = json_deep_copy(ice_current_schema(table)), *field;
    Rows names = {json_array_size(fields_of(schema)), 1,
                  ARENA_NEW(arena, Slice, json_array_size(fields_of(schema)))};
    size_t i;
    json_array_foreach(fields_of(schema), i, field)
        names.cells[i] = slice_of(arena_strdup(arena, field_text(field, "name")));
    ColumnSteps steps = target_plan_columns(arena, target, &names, strcmp);
    for (i = 0; i < target->table->column_count; i++)
        if (steps.rename_from[i] != NULL)
            json_object_set_new(find_field(schema, steps.rename_from[i]), "name",
                                json_string(target->table->columns[i].name));
    for (i = 0; i < target->table->column_count; i++) {
        const Column *column = &target->table->columns[i];
        PqField wanted = ice_field_of(column),
                found = field_from_json(field = find_field(schema, column->name));
        if (steps.add[i])
            add_field(schema, highest_id(table, schema) + 1, column->name, &wanted);
        else if (is_promotion(&found, &wanted))
            json_object_set_new(field, "type", type_to_json(&wanted));
        /* Format 2 has no defaults. */
        target->needs_copy |= steps.add[i] && column->fill != NULL;
    }
    json_array_foreach(fields_of(schema), i, field)
        if (table_find_column(target->table, field_text(field, "name")) < 0 &&
            !is_identifier(schema, field))
            json_object_set_new(field, "required", json_false());
    return schema;
}

/* A column of another type is another field. */
json_t *ice_schema_rebuild(const IceTable *table, const json_t *altered) {
    const Target *target = table->target;
    json_t *schema = json_deep_copy(altered);
    bool is_rekeyed = target->reshape->rekeyed;
    size_t key_count = 0;
    for (size_t i = 0; i < target->table->column_count; i++) {
        json_t *field = find_field(schema, target->table->columns[i].name);
        PqField wanted = ice_field_of(&target->table->columns[i]), found = field_from_json(field);
        if (!is_same_type(&found, &wanted)) {
            json_object_set_new(field, "id", json_integer(highest_id(table, schema) + 1));
            json_object_set_new(field, "type", type_to_json(&wanted));
        }
        key_count += is_identifier(schema, field);
    }
    if (is_rekeyed || key_count != json_array_size(json_object_get(schema, "identifier-field-ids")))
        set_key(target->table, schema);
    return schema;
}

/* Catalogs differ in how they spell types, and order the identifier. */
bool ice_schema_equal(const json_t *a, const json_t *b) {
    bool is_equal = json_array_size(fields_of(a)) == json_array_size(fields_of(b));
    for (size_t i = 0; is_equal && i < json_array_size(fields_of(a)); i++) {
        const json_t *first = json_array_get(fields_of(a), i),
                     *second = json_array_get(fields_of(b), i);
        PqField x = field_from_json(first), y = field_from_json(second);
        is_equal = x.id == y.id && text_equal(x.name, y.name) && is_same_type(&x, &y) &&
                   x.is_required == y.is_required &&
                   is_identifier(a, first) == is_identifier(b, second);
    }
    return is_equal;
}

int64_t ice_add_schema_updates(const IceTable *table, const json_t *schema, json_t *updates) {
    json_int_t next_id = 0, known_id = -1;
    size_t i;
    json_t *known;
    json_array_foreach(json_object_get(table->metadata, "schemas"), i, known) {
        json_int_t id = field_int(known, "schema-id");
        next_id = id >= next_id ? id + 1 : next_id;
        known_id = ice_schema_equal(known, schema) ? id : known_id;
    }
    if (known_id < 0) {
        json_t *numbered = json_deep_copy(schema);
        json_object_set_new(numbered, "schema-id", json_integer(next_id));
        json_array_append_new(updates,
                              json_pack("{ss so sI}", "action", "add-schema", "schema", numbered,
                                        "last-column-id", highest_id(table, schema)));
    }
    json_array_append_new(
        updates, json_pack("{ss sI}", "action", "set-current-schema", "schema-id", known_id));
    return known_id < 0 ? next_id : known_id;
}

/* Our own columns are fed if they are there. */
static const char *bind_field(IceTable *table, const json_t *json, size_t index) {
    Arena *arena = &table->sink->arena;
    const Table *source = table->target->table;
    PqField *field = &table->fields[index];
    *field = field_from_json(json);
    int feed = table_find_column(source, field->name);
    feed = feed < 0 ? FEED_NOTHING : feed;
    for (int i = 0; i < (int)COUNT_OF(OWN_FIELDS); i++)
        if (text_equal(field->name, ice_own_names[i]) && is_same_type(field, &OWN_FIELDS[i]))
            feed = FEED_OP - i;
    table->feeds[index] = feed;
    if (field->kind == TYPE_OTHER)
        return arena_printf(arena,
                            "its column \"%s\" is nested, or of a type that cannot be written here",
                            field->name);
    if (feed == FEED_NOTHING && field->is_required)
        return arena_printf(arena, "its column \"%s\" is required, and the source lacks it",
                            field->name);
    PqField wanted = feed >= 0 ? ice_field_of(&source->columns[feed]) : *field;
    if (is_same_type(field, &wanted))
        return NULL;
    json_t *type = type_to_json(&wanted);
    const char *why = arena_printf(arena, "its column \"%s\" is %s, not %s", field->name,
                                   field_text(json, "type"), json_string_value(type));
    json_decref(type);
    return why;
}

const char *ice_bind(IceTable *table, json_t *schema) {
    Arena *arena = &table->sink->arena;
    const Table *source = table->target->table;
    json_decref(table->schema);
    table->schema = schema;
    table->field_count = json_array_size(fields_of(schema));
    table->fields = ARENA_NEW(arena, PqField, table->field_count);
    table->feeds = ARENA_NEW(arena, int, table->field_count);
    table->key_fields = ARENA_NEW(arena, PqField, table->field_count);
    table->key_feeds = ARENA_NEW(arena, int, table->field_count);
    table->key_count = 0;
    for (size_t i = 0; i < table->field_count; i++) {
        const char *why = bind_field(table, json_array_get(fields_of(schema), i), i);
        if (why != NULL)
            return why;
        const Column *column = table->feeds[i] >= 0 ? &source->columns[table->feeds[i]] : NULL;
        if (column == NULL || (source->key_count > 0 ? !column->is_key : column->is_derived))
            continue;
        table->key_fields[table->key_count] = table->fields[i];
        table->key_feeds[table->key_count++] = table->feeds[i];
    }
    for (size_t i = 0; i < source->column_count; i++)
        if (find_field(schema, source->columns[i].name) == NULL)
            return arena_printf(arena, "it lacks the column \"%s\"", source->columns[i].name);
    return NULL;
}
