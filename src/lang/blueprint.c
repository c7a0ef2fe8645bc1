#include "lang/blueprint.h"

#include <ctype.h>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "client/pg_address.h"
#include "client/sqlite.h"
#include "engine/drivers.h"
#include "lang/variables.h"
#include "store/sources.h"

static const Option NODE_OPTIONS[] = {
    {"id", OPTION_TEXT, "ID", NULL, "The name by which wires refer to the node",
     .is_required = true},
    {"type", OPTION_TEXT, "TYPE", NULL, "What kind of node it is, such as TableTrigger",
     .is_required = true},
    {"config", OPTION_OBJECT, NULL, NULL, "Its settings"},
    {"description", OPTION_TEXT, "TEXT", NULL, "Free text"},
    {0},
};

static const Option EDGE_OPTIONS[] = {
    {"from", OPTION_TEXT, "NODE.PORT", NULL, "Where the wire starts, such as NODE.rows",
     .is_required = true},
    {"to", OPTION_TEXT, "NODE.PORT", NULL, "Where the wire ends, such as NODE.in",
     .is_required = true},
    {0},
};

const Option blueprint_options[] = {
    {"version", OPTION_INT, "N", "1", "The version of the file's format", 1, INT32_MAX},
    {"name", OPTION_TEXT, "ID", NULL, "The pipeline's id", .is_required = true},
    {"description", OPTION_TEXT, "TEXT", NULL, "Free text"},
    {"error_policy", OPTION_CHOICE, "fail|skip|dead_letter", "fail",
     "What to do about a row that fails"},
    {"nodes", OPTION_RECORDS, NULL, NULL, "A list of nodes, each with id, type and config",
     .is_required = true, .members = NODE_OPTIONS},
    {"edges", OPTION_RECORDS, NULL, NULL, "A list of wires, each with from and to",
     .is_required = true, .members = EDGE_OPTIONS},
    {"$schema", OPTION_TEXT, "URL", NULL, "For editors"},
    {0},
};

static void check_heading(const json_t *file, Findings *findings) {
    Error err;
    const char *name = field_text(file, "name");
    config_check(&(Config){blueprint_options, file}, "", findings);
    if (field_number(file, "version") > 1) {
        findings_at(findings, "dsl.unsupported-version", "/version",
                    "there is only version 1 of this format");
        findings_hint(findings, "Write 1. The pipeline's own versions are counted by publish.");
    }
    if (name[0] != '\0' && !definition_check_name(name, &err))
        findings_at(findings, "dsl.illegal-value", "/name", "%s", err.message);
}

/* A lone name stands for a list of one, and in a list of columns for an object with that name. */
static void spell_out(json_t *config, const Option *options) {
    for (const Option *option = options; option->name != NULL; option++) {
        json_t *value = json_object_get(config, option->name), *item;
        size_t i;
        if (option->kind == OPTION_LIST && json_is_string(value))
            json_object_set_new(config, option->name, json_pack("[O]", value));
        if (option->kind == OPTION_SIZE && json_is_integer(value))
            json_object_set_new(config, option->name,
                                json_sprintf("%lld", json_integer_value(value)));
        json_array_foreach(value, i, item)
            if (option->kind == OPTION_RECORDS && json_is_string(item))
                json_array_set_new(value, i, json_pack("{sO}", option->members[0].name, item));
    }
}

static const char *beside_file(Blueprint *blueprint, const char *path) {
    Arena *arena = &blueprint->definition.arena;
    return path[0] == '/'
               ? path
               : arena_printf(arena, "%s/%s",
                              path_folder(arena, path_absolute(arena, blueprint->document.file)),
                              path);
}

static bool resolve_source(Blueprint *blueprint, const char *id, Address *address, Error *err) {
    const Workspace *workspace = blueprint->workspace;
    StoredSource found = {0};
    for (size_t i = 0; workspace != NULL && i < workspace->source_count; i++) {
        const WorkspaceSource *source = &workspace->sources[i];
        if (text_equal(source->id, id))
            found = (StoredSource){id, source->connector, source->address};
    }
    if (found.id == NULL && blueprint->store != NULL && blueprint->store->id != NULL &&
        !sources_find(blueprint->store, &blueprint->definition.arena, id, &found, err))
        return false;
    if (found.id == NULL) {
        error_set(err, ERR_CONFIG, "there is no source %s", id);
        return error_hint(err, "Publish its workspace too, or write an address: "
                               "postgres://user:${PASSWORD}@host/database, or sqlite:PATH.");
    }
    if (!pg_is_address(found.address.identity) && !sqlite_is_address(found.address.identity))
        return error_set(err, ERR_CONFIG, "the source %s is no valid one of PostgreSQL or SQLite",
                         id);
    *address = found.address;
    return true;
}

/* A SQLite file is found from the blueprint's folder. */
static bool resolve(Blueprint *blueprint, const char *text, bool is_to_connect, Address *address,
                    Error *err) {
    Arena *arena = &blueprint->definition.arena;
    *address = (Address){"", "", ""};
    if (text[0] != '\0' && strpbrk(text, ".:/=@$") == NULL)
        return !is_to_connect || resolve_source(blueprint, text, address, err);
    if (is_to_connect && !variables_expand(arena, text, &text, err))
        return false;
    if (!pg_is_address(text) && !sqlite_is_address(text) &&
        (is_to_connect || text_after(text, "${") == NULL)) {
        error_set(err, ERR_CONFIG, "the connection is no address of PostgreSQL or SQLite");
        return error_hint(err, "Write postgres://user:${PASSWORD}@host/database, or sqlite:PATH.");
    }
    if (!is_to_connect)
        return true;
    if (pg_is_address(text))
        return pg_resolve_address(arena, text, address, err);
    const char *path = text_after(text, text_after(text, "sqlite://") ? "sqlite://" : "sqlite:");
    if (path[0] != '\0' && strchr("/~:", path[0]) == NULL)
        text = arena_printf(arena, "sqlite:%s", beside_file(blueprint, path));
    return sqlite_resolve_address(arena, text, address, err);
}

/* The address may hold a password, so it leaves the config. The store's own is dropped here,
 * since each daemon may know the store by another. */
static void take_connection(Blueprint *blueprint, json_t *node, size_t number,
                            const Address *home) {
    json_t *config = json_object_get(node, "config");
    Findings *findings = &blueprint->findings;
    Address address;
    Error err;
    if (!resolve(blueprint, field_text(config, "connection"), home != NULL, &address, &err)) {
        findings_at(findings, "dsl.illegal-value",
                    arena_printf(findings->arena, "/nodes/%zu/config/connection", number), "%s",
                    err.message);
        findings_hint(findings, "%s", err.hint);
        json_object_set_new(node, "is_unresolved", json_true());
    } else if (home == NULL || !text_equal(address.identity, home->identity)) {
        json_object_set_new(node, "address", json_string(address.shown));
        json_object_set_new(node, "identity", json_string(address.identity));
        json_object_set_new(blueprint->definition.secrets, field_text(node, "id"),
                            json_string(address.secret));
    }
    json_object_del(config, "connection");
}

/* value is text, or an object of texts. */
static void expand_secret(Blueprint *blueprint, json_t *value, const char *path) {
    const char *name, *expanded;
    json_t *member;
    Error err;
    json_object_foreach(value, name, member)
        expand_secret(blueprint, member, path);
    if (!json_is_string(value))
        return;
    if (variables_expand(&blueprint->definition.arena, json_string_value(value), &expanded, &err)) {
        json_string_set(value, expanded);
    } else {
        findings_at(&blueprint->findings, "dsl.illegal-value", path, "%s", err.message);
        findings_hint(&blueprint->findings, "%s", err.hint);
    }
}

/* Leaves ${NAME} in its place, so that a definition from the history asks for it. */
static void mask(Arena *arena, json_t *value, const char *name) {
    char *variable = arena_printf(arena, "${%s}", name);
    json_t *member;
    for (char *c = variable + 2; c[1] != '\0'; c++)
        *c = (char)(isalnum((unsigned char)*c) ? toupper((unsigned char)*c) : '_');
    json_string_set(value, variable);
    json_object_foreach(value, name, member)
        mask(arena, member, name);
}

/* Once they have been checked. */
static void take_secrets(Definition *definition, const Node *node) {
    json_t *secrets = json_object();
    for (const Option *option = node->config.options; option && option->name != NULL; option++) {
        json_t *value =
            option->is_secret ? json_object_get(node->config.values, option->name) : NULL;
        if (value == NULL)
            continue;
        json_object_set_new(secrets, option->name, json_deep_copy(value));
        mask(&definition->arena, value, option->name);
    }
    if (json_object_size(secrets) > 0)
        json_object_set_new(definition->secrets, node->id,
                            json_string(json_text(&definition->arena, secrets)));
    json_decref(secrets);
}

static void prepare_node(Blueprint *blueprint, json_t *node, size_t number, const Address *home) {
    const Driver *const *driver = engine_nodes;
    json_t *config = json_object_get(node, "config");
    json_object_del(node, "address");
    json_object_del(node, "identity");
    while (*driver != NULL && !text_equal((*driver)->name, field_text(node, "type")))
        driver++;
    if (*driver == NULL)
        return;
    spell_out(config, (*driver)->options);
    for (const Option *option = (*driver)->options; option->name != NULL; option++) {
        const char *path = field_text(config, option->name);
        if (option->is_path && path[0] != '\0')
            json_object_set_new(config, option->name, json_string(beside_file(blueprint, path)));
        if (option->is_secret && home != NULL)
            expand_secret(blueprint, json_object_get(config, option->name),
                          arena_printf(&blueprint->definition.arena, "/nodes/%zu/config/%s", number,
                                       option->name));
    }
    if (option_find((*driver)->options, "connection") &&
        json_is_string(json_object_get(config, "connection")))
        take_connection(blueprint, node, number, home);
}

static void begin(Blueprint *blueprint) {
    *blueprint = (Blueprint){.definition.plan.name = ""};
    blueprint->findings.arena = &blueprint->definition.arena;
}

static void build(Blueprint *blueprint, const Address *home) {
    Definition *definition = &blueprint->definition;
    Findings *findings = &blueprint->findings;
    json_t *given = blueprint->document.json, *node;
    check_heading(given, findings);
    if (!json_is_object(given))
        return;
    definition->secrets = json_object();
    definition->json =
        json_pack("{ss ss sO* s{sO*} sO* sO*}", "name", field_text(given, "name"), "language",
                  "blueprint", "description", json_object_get(given, "description"), "settings",
                  "error_policy", json_object_get(given, "error_policy"), "nodes",
                  json_object_get(given, "nodes"), "edges", json_object_get(given, "edges"));
    size_t i;
    json_t *nodes = json_object_get(given, "nodes");
    json_array_foreach(nodes, i, node)
        if (i < PLAN_MAX_NODES)
            prepare_node(blueprint, node, i, home);
    definition_check(definition, findings);
    for (i = 0; i < definition->plan.node_count; i++) {
        definition->plan.nodes[i].is_broken |=
            json_object_get(json_array_get(nodes, i), "is_unresolved") != NULL;
        take_secrets(definition, &definition->plan.nodes[i]);
    }
}

void blueprint_read(const char *file, Store *store, const Workspace *workspace,
                    Blueprint *blueprint) {
    begin(blueprint);
    blueprint->store = store;
    blueprint->workspace = workspace;
    document_read(file, &blueprint->document, &blueprint->findings);
    if (blueprint->document.json != NULL)
        build(blueprint, store ? &store->address : NULL);
}

void blueprint_take(json_t *json, const Address *home, Blueprint *blueprint) {
    begin(blueprint);
    blueprint->document = (Document){"", slice_of(""), json};
    build(blueprint, home);
}

void blueprint_restore_form(json_t *definition) {
    if (!text_equal(field_text(definition, "language"), "blueprint"))
        return;
    json_object_set_new(definition, "version", json_integer(1));
    json_object_update(definition, json_object_get(definition, "settings"));
    json_object_del(definition, "settings");
    json_object_del(definition, "language");
    size_t i;
    json_t *node;
    json_array_foreach(json_object_get(definition, "nodes"), i, node) {
        if (field_text(node, "identity")[0] != '\0')
            json_object_set(json_object_get(node, "config"), "connection",
                            json_object_get(node, "address"));
        json_object_del(node, "address");
        json_object_del(node, "identity");
    }
}

void blueprint_free(Blueprint *blueprint) {
    json_decref(blueprint->document.json);
    definition_free(&blueprint->definition);
}
