#include "lang/schema.h"

#include "engine/drivers.h"
#include "lang/blueprint.h"
#include "lang/workspace/connector.h"

typedef struct {
    Arena arena;
    json_t *definitions;
} Maker;

static json_t *refer(const char *name) {
    return json_pack("{s s+}", "$ref", "#/definitions/", name);
}

static json_t *new_object(bool is_closed) {
    return json_pack("{ss s{} s[] sb}", "type", "object", "properties", "required",
                     "additionalProperties", !is_closed);
}

static void add_property(json_t *object, const char *name, const char *help, bool is_required,
                         json_t *schema) {
    if (help != NULL)
        json_object_set_new(schema, "description", json_string(help));
    json_object_set_new(json_object_get(object, "properties"), name, schema);
    if (is_required)
        json_array_append_new(json_object_get(object, "required"), json_string(name));
}

/* Adds that an object whose key has that value must fit the schema. */
static void add_case(json_t *object, const char *key, const char *value, json_t *schema) {
    json_t *choice = json_object_get(json_object_get(object, "properties"), key);
    if (json_object_get(object, "allOf") == NULL)
        json_object_set_new(object, "allOf", json_array());
    json_array_append_new(
        json_object_get(choice, json_object_get(choice, "enum") ? "enum" : "examples"),
        json_string(value));
    json_array_append_new(json_object_get(object, "allOf"),
                          json_pack("{s{s{s{ss}} s[s]} so}", "if", "properties", key, "const",
                                    value, "required", key, "then", schema));
}

/* An object whose key says which form it has. */
static json_t *new_switch(const char *key) {
    json_t *object = new_object(false);
    add_property(object, key, NULL, true, json_pack("{s[]}", "enum"));
    return object;
}

static json_t *of_choices(Maker *maker, const char *choices) {
    size_t count;
    const char **list = form_list_choices(&maker->arena, choices, &count);
    json_t *values = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(values, json_string(list[i]));
    return json_pack("{so}", "enum", values);
}

static json_t *of_range(int64_t lowest, int64_t highest) {
    return json_pack("{ss sI sI}", "type", "integer", "minimum", (json_int_t)lowest, "maximum",
                     (json_int_t)highest);
}

static json_t *of_scalar(void) {
    return json_pack("{s[sss]}", "type", "string", "number", "boolean");
}

static json_t *of_variable(void) {
    return json_pack("{ss ss}", "type", "string", "pattern", "\\$\\{");
}

static void add_options(Maker *maker, json_t *object, const Option *options, bool is_yaml);

static json_t *of_options(Maker *maker, const Option *options) {
    json_t *object = new_object(true);
    add_options(maker, object, options, false);
    return object;
}

static json_t *of_option(Maker *maker, const Option *option, bool is_yaml) {
    switch (option->kind) {
    case OPTION_SWITCH:
        return json_pack("{ss}", "type", "boolean");
    case OPTION_CHOICE:
        return of_choices(maker, option->form);
    case OPTION_INT:
        return of_range(option->lowest, option->highest);
    case OPTION_LIST:
        return json_pack("{s[ss] s{ss} si}", "type", "array", "string", "items", "type", "string",
                         "minItems", 1);
    case OPTION_SIZE:
        return json_pack("{s[ss]}", "type", "string", "integer");
    case OPTION_OBJECT:
        return json_pack("{ss}", "type", "object");
    case OPTION_RECORDS:
        return json_pack("{ss s{s[{ss}o]} si}", "type", "array", "items", "anyOf", "type", "string",
                         option->members ? of_options(maker, option->members) : json_false(),
                         "minItems", 1);
    case OPTION_ANY:
        return json_object();
    default:
        return is_yaml ? of_scalar() : json_pack("{ss}", "type", "string");
    }
}

static void add_options(Maker *maker, json_t *object, const Option *options, bool is_yaml) {
    for (; options->name != NULL; options++) {
        json_t *schema = of_option(maker, options, is_yaml);
        add_property(object, options->name, options->help, options->is_required,
                     is_yaml ? json_pack("{s[oo]}", "anyOf", schema, of_variable()) : schema);
    }
}

json_t *schema_of_options(const Option *options) {
    Maker maker = {0};
    json_t *schema = of_options(&maker, options);
    arena_free(&maker.arena);
    return schema;
}

static json_t *of_blueprints(Maker *maker) {
    json_t *file = of_options(maker, blueprint_options);
    json_t *properties = json_object_get(file, "properties");
    json_t *node = of_options(maker, option_find(blueprint_options, "nodes")->members);
    json_object_set_new(json_object_get(json_object_get(node, "properties"), "type"), "enum",
                        json_array());
    for (const Driver *const *driver = engine_nodes; *driver != NULL; driver++)
        add_case(
            node, "type", (*driver)->name,
            json_pack("{s{so}}", "properties", "config", of_options(maker, (*driver)->options)));
    json_object_set_new(json_object_get(properties, "nodes"), "items", node);
    json_object_set_new(json_object_get(properties, "edges"), "items",
                        of_options(maker, option_find(blueprint_options, "edges")->members));
    json_object_set_new(file, "title", json_string("A Tailrace blueprint"));
    return file;
}

static json_t *of_form(Maker *maker, const Form *form);

static json_t *of_shapes(Maker *maker, const Key *key, unsigned shapes) {
    json_t *choices = json_array();
    if (shapes == 0)
        json_array_append_new(choices, json_object());
    if (shapes & (AS_TEXT | AS_NAME | AS_ID))
        json_array_append_new(choices,
                              key->choices ? of_choices(maker, key->choices) : of_scalar());
    if (shapes & AS_ID)
        json_object_set_new(json_array_get(choices, 0), "pattern", json_string("^[^.]+$"));
    if (shapes & AS_SWITCH)
        json_array_append_new(choices,
                              json_pack("{s[bbss]}", "enum", true, false, "true", "false"));
    if (shapes & AS_INT)
        json_array_append_new(choices, of_range(key->lowest, key->highest));
    if (shapes & AS_RECORD)
        json_array_append_new(choices, of_form(maker, key->form));
    if (shapes & AS_MAP)
        json_array_append_new(
            choices, json_pack("{ss so si}", "type", "object", "additionalProperties",
                               of_shapes(maker, key, key->items), "minProperties", key->is_filled));
    if (shapes & AS_LIST)
        json_array_append_new(choices, json_pack("{ss so si}", "type", "array", "items",
                                                 of_shapes(maker, key, key->items), "minItems",
                                                 key->is_filled));
    if (shapes & (AS_SWITCH | AS_INT) || key->choices != NULL)
        json_array_append_new(choices, of_variable());
    return json_pack("{so}", "anyOf", choices);
}

static void add_keys(Maker *maker, json_t *object, const Key *keys) {
    for (; keys != NULL && keys->name != NULL; keys++) {
        json_t *schema = of_shapes(maker, keys, keys->shapes);
        if (!keys->is_required)
            json_array_append_new(json_object_get(schema, "anyOf"),
                                  json_pack("{ss}", "type", "null"));
        add_property(object, keys->name, keys->help, keys->is_required, schema);
    }
}

static json_t *of_record(Maker *maker, const Form *form, const StepType *type) {
    json_t *object = new_object(true);
    for (size_t i = 0; i < FORM_MAX_TABLES; i++)
        add_keys(maker, object, form->keys[i]);
    add_keys(maker, object, type ? type->keys : NULL);
    add_options(maker, object, form_step_options(type), true);
    return object;
}

static json_t *of_form(Maker *maker, const Form *form) {
    if (json_object_get(maker->definitions, form->name) != NULL)
        return refer(form->name);
    json_object_set_new(maker->definitions, form->name, json_true()); /* an embed has embeds */
    json_t *schema = form->has_body ? new_switch("type") : of_record(maker, form, NULL);
    for (const StepType *type = form_step_types; form->has_body && type->name != NULL; type++)
        add_case(schema, "type", type->name, of_record(maker, form, type));
    if (form->reference != NULL)
        schema = json_pack("{ss s{s[s]} so so}", "type", "object", "if", "required", "use", "then",
                           of_form(maker, form->reference), "else", schema);
    json_object_set_new(maker->definitions, form->name, schema);
    return refer(form->name);
}

/* Offline none of its keys is required, and any other passes. */
static json_t *of_config(Maker *maker, const Connector *connector) {
    json_t *config = new_object(false);
    add_options(maker, config, connector_options(&maker->arena, connector), true);
    for (const Key *key = connector->keys; key != NULL && key->name != NULL; key++) {
        size_t count;
        const char **names = form_list_choices(&maker->arena, key->name, &count);
        for (size_t i = 0; i < count; i++)
            add_property(config, names[i], key->help, false, of_shapes(maker, key, key->shapes));
    }
    json_object_del(config, "required");
    json_object_del(config, "type");
    return json_pack("{s{so}}", "properties", "config", config);
}

static json_t *of_resources(Maker *maker) {
    json_t *resource = new_switch("kind");
    for (const Form *const *form = form_kinds; *form != NULL; form++)
        add_case(resource, "kind", (*form)->name, of_form(maker, *form));
    json_t *source = json_object_get(maker->definitions, "source");
    json_object_set_new(json_object_get(json_object_get(source, "properties"), "connector"),
                        "examples", json_array());
    for (const Connector *connector = connectors; connector->name != NULL; connector++)
        if (connector->address != NULL)
            add_case(source, "connector", connector->name, of_config(maker, connector));
    json_object_set_new(resource, "title",
                        json_string("A resource of a " WORKSPACE_VERSION " workspace"));
    return resource;
}

json_t *schema_make(bool of_workspace, bool of_blueprint) {
    Maker maker = {.definitions = json_object()};
    json_t *schema = json_pack("{ss}", "$schema", "http://json-schema.org/draft-07/schema#");
    if (of_workspace && of_blueprint) {
        json_object_set_new(maker.definitions, "workspace", of_resources(&maker));
        json_object_set_new(maker.definitions, "blueprint", of_blueprints(&maker));
        json_object_update_new(schema,
                               json_pack("{s{s[s]} so so}", "if", "required", "nodes", "then",
                                         refer("blueprint"), "else", refer("workspace")));
    } else {
        json_object_update_new(schema, of_workspace ? of_resources(&maker) : of_blueprints(&maker));
    }
    json_object_set_new(schema, "definitions", maker.definitions);
    arena_free(&maker.arena);
    return schema;
}
