#include "lang/replicate.h"

#include <ctype.h>

#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "client/mysql_address.h"
#include "engine/drivers.h"
#include "lang/masks.h"

enum { MAX_DATABASE_IN_NAME = 24 };

static void add_options(Arena *arena, const Option *more, Option **options, size_t *count) {
    for (; more->name != NULL; more++) {
        bool listed = false;
        for (size_t i = 0; i < *count; i++)
            listed |= text_equal((*options)[i].name, more->name);
        if (!listed)
            ARENA_PUSH(arena, *options, *count, *more);
    }
}

void replicate_list_options(Arena *arena, Option **options, size_t *count) {
    for (const Driver *const *driver = engine_drivers; *driver != NULL; driver++)
        add_options(arena, (*driver)->options, options, count);
    add_options(arena, plan_options, options, count);
    add_options(arena, mask_options, options, count);
}

const Driver *replicate_driver(Arena *arena, Role role, const char *address, Error *err) {
    Buffer forms = {0};
    const Driver *found = NULL;
    for (const Driver *const *driver = engine_drivers; *driver != NULL; driver++) {
        if ((*driver)->role != role)
            continue;
        buffer_item(&forms, "; ", "%s", (*driver)->address_form);
        found = (*driver)->claims(address) ? *driver : found;
    }
    size_t scheme_size = strspn(address, "abcdefghijklmnopqrstuvwxyz0123456789+");
    if (text_after(address + scheme_size, "://") != NULL)
        error_set(err, ERR_CONFIG, "it cannot be a %.*s:// address", (int)scheme_size, address);
    else
        error_set(err, ERR_CONFIG, "the address is of no known kind");
    error_hint(err, "Write it as: %s", buffer_finish(&forms, arena));
    return found;
}

static json_t *pick_values(const Option *options, const json_t *values) {
    json_t *picked = json_object();
    for (; options->name != NULL; options++)
        json_object_set(picked, options->name, json_object_get(values, options->name));
    return picked;
}

static bool resolve(const Author *author, Arena *arena, Role role, const char *text, Node *node,
                    Error *err) {
    if (!author_recall(author, arena, text, &node->address, err))
        return false;
    if (node->address.secret != NULL)
        return (node->driver = replicate_driver(arena, role, node->address.shown, err)) != NULL;
    return author_expand(author, arena, text, &text, err) &&
           (node->driver = replicate_driver(arena, role, text, err)) != NULL &&
           author_resolve(author, arena, node->driver, text, &node->address, err);
}

static bool add_node(const Author *author, Definition *definition, const char *id, Role role,
                     const char *text, const json_t *values, Node *node, Error *err) {
    if (!resolve(author, &definition->arena, role, text, node, err))
        return error_wrap(err, "the %s", id);
    json_t *json = json_pack("{ss ss ss ss so}", "id", id, "type", node->driver->name, "address",
                             node->address.shown, "identity", node->address.identity, "config",
                             pick_values(node->driver->options, values));
    if (json_array_append_new(json_object_get(definition->json, "nodes"), json) == 0 &&
        json_object_set_new(definition->secrets, id, json_string(node->address.secret)) == 0)
        return true;
    return error_set(err, ERR_CONFIG, "the %s's address is not in UTF-8", id);
}

static bool check_options_apply(const Node *source, const Node *sink, const json_t *values,
                                Error *err) {
    for (const Driver *const *driver = engine_drivers; *driver != NULL; driver++)
        for (const Option *option = (*driver)->options; option->name != NULL; option++)
            if (json_object_get(values, option->name) != NULL &&
                option_find(source->driver->options, option->name) == NULL &&
                option_find(sink->driver->options, option->name) == NULL)
                return error_set(err, ERR_USAGE, "the option %s does not apply to this %s",
                                 option->name,
                                 (*driver)->role == ROLE_SOURCE ? "source" : "destination");
    return true;
}

/* The source's database, for people, and a hash of both ends. */
static const char *derive_name(Arena *arena, const Node *source, const Node *sink) {
    const char *identity = source->address.identity;
    char *database = arena_printf(arena, "%.*s", MAX_DATABASE_IN_NAME, strrchr(identity, '/') + 1);
    for (char *c = database; *c != '\0'; c++)
        *c = (char)(isalnum((unsigned char)*c) ? tolower((unsigned char)*c) : '_');
    uint64_t hash = hash64(slice_of(sink->address.identity), hash64(slice_of(identity), 0));
    return arena_printf(arena, "%s_%08x", database, (uint32_t)hash);
}

/* Where that source has the tables that are named without a schema. */
static const char *default_schema_of(Arena *arena, const Address *source) {
    MyAddress parts;
    Error ignored;
    return my_is_address(source->shown) && my_parse_address(arena, source->secret, &parts, &ignored)
               ? parts.database
               : "public";
}

static bool add_masks(Definition *definition, const Node *source, const json_t *values,
                      Error *err) {
    Arena *arena = &definition->arena;
    json_t *tables = masks_parse(arena, values, default_schema_of(arena, &source->address), err);
    if (tables == NULL)
        return false;
    json_t *edges = json_object_get(definition->json, "edges"), *fields;
    const char *table;
    json_object_foreach(tables, table, fields) {
        const char *id = masks_step_id(arena, table);
        json_array_append_new(json_object_get(definition->json, "nodes"),
                              json_pack("{ss ss s{sO sb}}", "id", id, "type", "map", "config",
                                        "fields", fields, "is_strict", true));
        json_array_append_new(edges,
                              json_pack("{ss ss ss}", "from", "source", "to", id, "tables", table));
        json_array_append_new(edges, json_pack("{ss ss}", "from", id, "to", "destination"));
    }
    json_decref(tables);
    return true;
}

static void write_text(Definition *definition, const Node *from, const Node *to,
                       const json_t *values) {
    Option *options = NULL;
    size_t count = 0;
    replicate_list_options(&definition->arena, &options, &count);
    ARENA_PUSH(&definition->arena, options, count, (Option){0});
    json_t *form = json_pack("{sO ss ss}", "name", json_object_get(definition->json, "name"),
                             "source", from->address.shown, "destination", to->address.shown);
    json_object_update_new(form, pick_values(options, values));
    definition->text = json_pretty(&definition->arena, form);
    json_decref(form);
}

bool replicate_compile(const Author *author, const char *source, const char *destination,
                       const char *name, const json_t *values, Definition *definition, Error *err) {
    *definition = (Definition){
        .json = json_pack("{so s[] s[{ss ss}]}", "settings", pick_values(plan_options, values),
                          "nodes", "edges", "from", "source", "to", "destination"),
        .secrets = json_object(),
    };
    Node from, to;
    if (!add_node(author, definition, "source", ROLE_SOURCE, source, values, &from, err) ||
        !add_node(author, definition, "destination", ROLE_SINK, destination, values, &to, err) ||
        !check_options_apply(&from, &to, values, err) ||
        !add_masks(definition, &from, values, err) ||
        (name != NULL && !definition_check_name(name, err)))
        return false;
    json_object_set_new(definition->json, "name",
                        json_string(name ? name : derive_name(&definition->arena, &from, &to)));
    write_text(definition, &from, &to, values);
    author_sign(author, definition);
    return definition_build(definition, err);
}

const Option *replicate_form(Arena *arena) {
    static const Option ENDS[] = {
        {"name", OPTION_TEXT, "ID", NULL,
         "The pipeline's id (default: derived from both addresses)"},
        {"source", OPTION_TEXT, "ADDRESS", NULL, "An address, or the id of a saved connection",
         .is_required = true},
        {"destination", OPTION_TEXT, "ADDRESS", NULL, "An address, or the id of a saved connection",
         .is_required = true},
        {0},
    };
    Option *options = NULL;
    size_t count = 0;
    add_options(arena, ENDS, &options, &count);
    replicate_list_options(arena, &options, &count);
    ARENA_PUSH(arena, options, count, (Option){0});
    return options;
}

void replicate_read(const Author *author, const json_t *given, Definition *definition,
                    Findings *findings) {
    Error err;
    size_t i;
    json_t *item;
    *definition = (Definition){0};
    config_check(&(Config){replicate_form(findings->arena), given}, "", findings);
    json_array_foreach(json_object_get(given, "set"), i, item)
        if (!json_is_string(item))
            findings_at(findings, "dsl.illegal-value", "/set", "\"set\" takes a list of texts");
    if (findings_have_problem(findings) ||
        replicate_compile(author, field_text(given, "source"), field_text(given, "destination"),
                          json_string_value(json_object_get(given, "name")), given, definition,
                          &err))
        return;
    findings_at(findings, "dsl.illegal-value",
                text_after(err.message, "the source: ")        ? "/source"
                : text_after(err.message, "the destination: ") ? "/destination"
                                                               : "",
                "%s", err.message);
    findings_hint(findings, "%s", err.hint);
}
