#include "lang/blueprint.h"

#include <ctype.h>

#include "base/json.h"
#include "base/text.h"
#include "client/fence.h"
#include "client/pg_address.h"
#include "client/sqlite.h"
#include "engine/drivers.h"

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

static bool resolve_source(Blueprint *blueprint, const char *id, Address *address, Error *err) {
    const Workspace *workspace = blueprint->workspace;
    StoredSource found = {0};
    for (size_t i = 0; workspace != NULL && i < workspace->source_count; i++) {
        const WorkspaceSource *source = &workspace->sources[i];
        if (text_equal(source->id, id))
            found = (StoredSource){id, source->connector, source->address};
    }
    if (found.id == NULL &&
        !author_recall(blueprint->author, &blueprint->definition.arena, id, &found.address, err))
        return false;
    if (found.address.secret == NULL) {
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

static const Driver POSTGRES = {.resolve = pg_resolve_address, .resolve_guest = pg_resolve_guest};

/* A SQLite file is found from the blueprint's folder. */
static bool resolve(Blueprint *blueprint, const char *text, bool is_to_connect, Address *address,
                    Error *err) {
    Arena *arena = &blueprint->definition.arena;
    *address = (Address){"", "", ""};
    const Author *author = blueprint->author;
    Address known;
    if (author_is_id(text))
        return !is_to_connect || resolve_source(blueprint, text, address, err);
    if (!author_recall(author, arena, text, &known, err) ||
        (is_to_connect && !author_expand(author, arena, text, &text, err)))
        return false;
    if (!pg_is_address(text) && !sqlite_is_address(text) &&
        (is_to_connect || text_after(text, "${") == NULL)) {
        error_set(err, ERR_CONFIG, "the connection is no address of PostgreSQL or SQLite");
        return error_hint(err, "Write postgres://user:${PASSWORD}@host/database, or sqlite:PATH.");
    }
    if (!is_to_connect)
        return true;
    if (known.secret != NULL) {
        *address = known;
        return true;
    }
    if (pg_is_address(text))
        return author_resolve(author, arena, &POSTGRES, text, address, err);
    if (author->is_guest)
        return fence_refuse_file("a SQLite file", err);
    const char *path = text_after(text, text_after(text, "sqlite://") ? "sqlite://" : "sqlite:");
    if (path[0] != '\0' && strchr("/~:", path[0]) == NULL)
        text = arena_printf(arena, "sqlite:%s",
                            document_beside(arena, blueprint->document.file, path));
    return sqlite_resolve_address(arena, text, address, err);
}

static void add_error(Blueprint *blueprint, size_t number, const char *option, const Error *err) {
    Findings *findings = &blueprint->findings;
    findings_at(findings, "dsl.illegal-value",
                arena_printf(findings->arena, "/nodes/%zu/config/%s", number, option), "%s",
                err->message);
    findings_hint(findings, "%s", err->hint);
}

/* The node is then not looked at beside its table or file. */
static void refuse(Blueprint *blueprint, json_t *node, size_t number, const char *option,
                   const Error *err) {
    add_error(blueprint, number, option, err);
    json_object_set_new(node, "is_unresolved", json_true());
}

/* The address may hold a password, so it leaves the config. The store's own is dropped here,
 * since each daemon may know the store by another. */
static void take_connection(Blueprint *blueprint, json_t *node, size_t number,
                            const Address *home) {
    json_t *config = json_object_get(node, "config");
    Address address;
    Error err;
    if (!resolve(blueprint, field_text(config, "connection"), home != NULL, &address, &err)) {
        refuse(blueprint, node, number, "connection", &err);
    } else if (home == NULL || !text_equal(address.identity, home->identity)) {
        json_object_set_new(node, "address", json_string(address.shown));
        json_object_set_new(node, "identity", json_string(address.identity));
        json_object_set_new(blueprint->definition.secrets, field_text(node, "id"),
                            json_string(address.secret));
    }
    json_object_del(config, "connection");
}

/* value is text, or an object of texts. */
static void expand_secret(Blueprint *blueprint, json_t *value, size_t number, const char *option) {
    const char *name, *expanded;
    json_t *member;
    Error err;
    json_object_foreach(value, name, member)
        expand_secret(blueprint, member, number, option);
    if (!json_is_string(value))
        return;
    if (author_expand(blueprint->author, &blueprint->definition.arena, json_string_value(value),
                      &expanded, &err))
        json_string_set(value, expanded);
    else
        add_error(blueprint, number, option, &err);
}

/* The present version's node of that id, if the text still has all its secrets as they are masked.
 * Were only some kept, a new url would be sent the old headers. */
static const Node *find_unchanged(Blueprint *blueprint, const Driver *driver, const json_t *node) {
    const Author *author = blueprint->author;
    Arena *arena = &blueprint->definition.arena;
    const Node *same = NULL;
    for (size_t i = 0; author->present != NULL && i < author->present->plan.node_count; i++)
        if (author->present->plan.nodes[i].driver == driver &&
            text_equal(author->present->plan.nodes[i].id, field_text(node, "id")))
            same = &author->present->plan.nodes[i];
    bool has_secrets = false;
    for (const Option *option = driver->options; same != NULL && option->name != NULL; option++) {
        json_t *now = json_object_get(json_object_get(node, "config"), option->name),
               *then = json_object_get(same->config.values, option->name), *value;
        const char *name;
        if (!option->is_secret || (now == NULL && then == NULL))
            continue;
        if (!json_equal(now, then))
            return NULL;
        has_secrets = true;
        const char *text = json_finish(arena, json_pack("[O]", now));
        json_object_foreach((json_t *)author->variables, name, value)
            if (strstr(text, arena_printf(arena, "${%s}", name)) != NULL)
                return NULL;
    }
    return has_secrets ? same : NULL;
}

static void prepare_secrets(Blueprint *blueprint, const Driver *driver, json_t *node,
                            size_t number) {
    json_t *config = json_object_get(node, "config");
    const Node *unchanged = find_unchanged(blueprint, driver, node);
    json_t *kept = unchanged ? json_loads(unchanged->address.secret, 0, NULL) : NULL;
    bool is_guests = kept ? field_is(kept, FENCE_MEMBER) : blueprint->author->is_guest;
    Error err;
    for (const Option *option = driver->options; option->name != NULL; option++) {
        if (option->is_secret && kept != NULL)
            json_object_set(config, option->name, json_object_get(kept, option->name));
        else if (option->is_secret)
            expand_secret(blueprint, json_object_get(config, option->name), number, option->name);
    }
    json_decref(kept);
    if (!is_guests)
        json_object_set_new(blueprint->trusted, field_text(node, "id"), json_true());
    else if (option_find(driver->options, "url") &&
             !fence_foresee(&blueprint->definition.arena, field_text(config, "url"), &err))
        add_error(blueprint, number, "url", &err);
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
static void take_secrets(Definition *definition, const Node *node, bool is_guests) {
    json_t *secrets = json_object();
    for (const Option *option = node->config.options; option && option->name != NULL; option++) {
        json_t *value =
            option->is_secret ? json_object_get(node->config.values, option->name) : NULL;
        if (value == NULL)
            continue;
        json_object_set_new(secrets, option->name, json_deep_copy(value));
        mask(&definition->arena, value, option->name);
    }
    if (json_object_size(secrets) > 0 && is_guests)
        json_object_set_new(secrets, FENCE_MEMBER, json_true());
    /* If two nodes have that id, the other's address borrows what is there. */
    if (json_object_size(secrets) > 0 && json_object_get(definition->secrets, node->id) == NULL)
        json_object_set_new(definition->secrets, node->id,
                            json_string(json_text(&definition->arena, secrets)));
    json_decref(secrets);
}

static void prepare_node(Blueprint *blueprint, json_t *node, size_t number, const Address *home) {
    Arena *arena = &blueprint->definition.arena;
    const Driver *const *driver = engine_nodes;
    const Author *author = blueprint->author;
    json_t *config = json_object_get(node, "config");
    json_object_del(node, "address");
    json_object_del(node, "identity");
    while (*driver != NULL && !text_equal((*driver)->name, field_text(node, "type")))
        driver++;
    if (*driver == NULL)
        return;
    spell_out(config, (*driver)->options);
    for (const Option *option = (*driver)->options; option->name != NULL; option++) {
        const char *text = field_text(config, option->name);
        bool is_table = (*driver)->role != ROLE_OPERATOR && (*driver)->role != ROLE_END &&
                        (text_equal(option->name, "table") || text_equal(option->name, "snapshot"));
        Error err;
        if (is_table ? !author_check_table(author, arena, text, &err)
                     : option->is_path && text[0] != '\0' && author->is_guest &&
                           !fence_refuse_file("a file", &err))
            refuse(blueprint, node, number, option->name, &err);
        else if (option->is_path && text[0] != '\0')
            json_object_set_new(
                config, option->name,
                json_string(document_beside(arena, blueprint->document.file, text)));
    }
    if (home != NULL)
        prepare_secrets(blueprint, *driver, node, number);
    if (option_find((*driver)->options, "connection") &&
        json_is_string(json_object_get(config, "connection")))
        take_connection(blueprint, node, number, home);
}

static void begin(Blueprint *blueprint, const Author *author) {
    *blueprint =
        (Blueprint){.definition.plan.name = "", .author = author, .trusted = json_object()};
    blueprint->findings.arena = &blueprint->definition.arena;
}

static void build(Blueprint *blueprint) {
    const Address *home = blueprint->author->store ? &blueprint->author->store->address : NULL;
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
    author_sign(blueprint->author, definition);
    definition_check(definition, findings);
    for (i = 0; i < definition->plan.node_count; i++) {
        definition->plan.nodes[i].is_broken |=
            json_object_get(json_array_get(nodes, i), "is_unresolved") != NULL;
        take_secrets(definition, &definition->plan.nodes[i],
                     !field_is(blueprint->trusted, definition->plan.nodes[i].id));
    }
}

void blueprint_read(const char *file, const Author *author, const Workspace *workspace,
                    Blueprint *blueprint) {
    begin(blueprint, author);
    blueprint->workspace = workspace;
    document_read(file, author->text, &blueprint->document, &blueprint->findings);
    if (blueprint->document.json != NULL)
        build(blueprint);
}

void blueprint_take(json_t *json, const Author *author, Blueprint *blueprint) {
    begin(blueprint, author);
    blueprint->document = (Document){"", slice_of(""), json};
    build(blueprint);
}

void blueprint_restore_form(json_t *definition) {
    if (!text_equal(field_text(definition, "language"), "blueprint"))
        return;
    json_object_set_new(definition, "version", json_integer(1));
    json_object_update(definition, json_object_get(definition, "settings"));
    json_object_del(definition, "settings");
    json_object_del(definition, "language");
    json_object_del(definition, "is_guests");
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
    json_decref(blueprint->trusted);
    definition_free(&blueprint->definition);
}
