/* A resource of kind source, checked against its connector. */
#include "base/json.h"
#include "base/suggest.h"
#include "base/text.h"
#include "base/url.h"
#include "client/fence.h"
#include "lang/document.h"
#include "lang/workspace/connector.h"

static const Key NO_KEYS[] = {{0}};

const Tree *connection_get(const Connection *connection, const char *names) {
    for (size_t size; *names != '\0'; names += size + (names[size] == '|')) {
        size = strcspn(names, "|");
        EACH_ITEM(member, connection->config)
            if (slice_is((Slice){names, size}, member->key) && member->kind != TREE_NULL)
                return member;
    }
    return NULL;
}

static const Key *keys_of(const Connector *connector) {
    return connector->keys ? connector->keys : NO_KEYS;
}

static const Connector *find_connector(Loader *loader, const Tree *name) {
    Arena *arena = &loader->arena;
    const Connector *found = NULL;
    const char **names = NULL;
    size_t count = 0;
    for (const Connector *connector = connectors; connector->name != NULL; connector++) {
        found = text_equal(connector->name, tree_text(name)) ? connector : found;
        if (connector->address != NULL)
            ARENA_PUSH(arena, names, count, connector->name);
    }
    if (!tree_is_scalar(name) || (found != NULL && found->address != NULL))
        return found;
    const char *meant = found ? NULL : suggest_nearest(name->text, names, count);
    loader_refuse(loader, name, "dsl.unsupported-connector",
                  "there is no connector \"%.100s\" here, so this cannot be published",
                  tree_shown(name));
    if (meant != NULL)
        findings_hint(&loader->findings, "Did you mean \"%s\"?", meant);
    else
        findings_hint(&loader->findings, "Read from %s. Sync to %s, or push to a webhook.",
                      connector_list(arena, true), connector_list(arena, false));
    return found;
}

static void check_mode(Loader *loader, const Connection *connection) {
    const Tree *mode = tree_get(connection->tree, "mode"), *srs = tree_get(connection->tree, "srs");
    const Connector *connector = connection->connector;
    bool is_known = form_is_choice(SOURCE_MODES, tree_text(mode));
    if (srs != NULL && (mode == NULL || is_known) && !text_equal(tree_text(mode), "cdc"))
        loader_error(loader, srs, "dsl.mode-mismatch", "\"srs\" goes only with mode: cdc");
    if (is_known && connector && connector->modes &&
        !form_is_choice(connector->modes, mode->text)) {
        loader_error(loader, mode, "dsl.unsupported-mode", "%s cannot be read in mode %s",
                     connector->name, tree_shown(mode));
        form_suggest_choice(loader, connector->modes, NULL);
    }
    const Tree *parallelism = tree_get(tree_get(connection->tree, "execution"), "parallelism");
    int64_t count;
    if (tree_to_int(parallelism, &count) && count > 1) {
        loader_advise(loader, parallelism, "dsl.source-read-not-split",
                      "a source's log has one reader, whatever its parallelism");
        findings_hint(&loader->findings, "For the copy, set the pipeline's settings.copy_workers.");
    }
}

static bool is_offset(const char *text) {
    return text[0] == '\0' ||
           (strlen(text) == strlen("+00:00") && strchr("+-", text[0]) != NULL && text[3] == ':' &&
            strspn(text + 1, "0123456789") == 2 && strspn(text + 4, "0123456789") == 2);
}

static void check_known(Loader *loader, const Key *key, const Tree *value) {
    if (value->written != NULL && loader->purpose == WORKSPACE_OFFLINE)
        return;
    if (!form_fits(key->shapes, value)) {
        loader_error(loader, value, "dsl.config-type-mismatch", "\"%s\" must be %s", value->key,
                     form_describe(&loader->arena, key->shapes));
        if (value->kind == TREE_NULL)
            findings_hint(&loader->findings, "Leave it out, or write \"\". Text that starts with # "
                                             "or & needs quotes.");
    } else if (key->choices != NULL && !form_is_choice(key->choices, value->text)) {
        loader_error(loader, value, "dsl.invalid-config-value", "\"%s\" cannot be \"%.100s\"",
                     value->key, tree_shown(value));
        form_suggest_choice(loader, key->choices, value);
    } else if (text_equal(key->name, "timezone") && !is_offset(value->text)) {
        loader_error(loader, value, "dsl.invalid-config-value",
                     "\"timezone\" takes an offset such as -05:00");
    }
}

static void report_unknown(Loader *loader, const Connection *connection, const Tree *member) {
    Arena *arena = &loader->arena;
    const char **names = NULL;
    size_t count = 0;
    /* In { }, a password with a comma in it, or with no space before it, makes such a key. */
    if (member->kind == TREE_NULL) {
        loader_advise(loader, connection->config, "dsl.unknown-config-key",
                      "the key at line %d, column %d has no value, and no effect",
                      member->key_at.line, member->key_at.column);
        findings_hint(&loader->findings,
                      "Put a space after each colon, and quotes around text with a comma in it.");
        return;
    }
    for (const Key *key = keys_of(connection->connector); key->name != NULL; key++)
        ARENA_PUSH(arena, names, count,
                   arena_text(arena, (Slice){key->name, strcspn(key->name, "|")}));
    loader_advise(loader, member, "dsl.unknown-config-key", "\"%.100s\" has no effect on %s",
                  member->key, connection->connector->name);
    findings_suggest(&loader->findings, member->key, names, count);
}

static void check_keys(Loader *loader, const Connection *connection) {
    const Connector *connector = connection->connector;
    EACH_ITEM(member, connection->config) {
        const Key *key = keys_of(connector);
        while (key->name != NULL && !form_is_choice(key->name, member->key))
            key++;
        if (key->name != NULL)
            check_known(loader, key, member);
        else if (connector->address != NULL &&
                 !connector_takes_option(loader_driver(connector->reader), member->key) &&
                 !connector_takes_option(loader_driver(connector->writer), member->key))
            report_unknown(loader, connection, member);
    }
}

/* False if one is missing. */
static bool check_required(Loader *loader, const Connection *connection) {
    bool is_complete = true;
    if (tree_field(connection->config, "url")[0] != '\0' && !connection->connector->is_one_table)
        return true;
    for (const Key *key = keys_of(connection->connector); key->name != NULL; key++) {
        if (!key->is_required || tree_text(connection_get(connection, key->name))[0] != '\0')
            continue;
        const char *name = arena_text(&loader->arena, (Slice){key->name, strcspn(key->name, "|")});
        is_complete = false;
        if (loader->purpose == WORKSPACE_OFFLINE)
            continue;
        loader_error(loader, loader_member(loader, connection->config, name), "dsl.config-required",
                     "a %s source needs \"%s\" in its config", connection->connector->name, name);
        findings_hint(&loader->findings, "%s.", key->help);
    }
    return is_complete;
}

static void report_error(Loader *loader, const Tree *at, const Error *err) {
    loader_error(loader, at, "dsl.invalid-config-value", "%s", err->message);
    findings_hint(&loader->findings, "%s", err->hint);
}

static void refuse_file(Loader *loader, const Tree *at, const char *what) {
    Error err;
    fence_refuse_file(what, &err);
    report_error(loader, at, &err);
}

static json_t *take_options(Loader *loader, const Connection *connection, const char *driver_name) {
    json_t *config = loader_keep(loader, json_object());
    EACH_ITEM(member, connection->config) {
        if (member->kind == TREE_NULL ||
            !connector_takes_option(loader_driver(driver_name), member->key))
            continue;
        const Option *option = option_find(loader_driver(driver_name)->options, member->key);
        if (option->is_path && loader->author->is_guest) {
            refuse_file(loader, member, "a file");
            continue;
        }
        json_object_set_new(
            config, option->name,
            option->is_path && tree_is_scalar(member)
                ? json_string(document_beside(&loader->arena, member->file, member->text))
                : tree_option(member, option));
    }
    return config;
}

/* A driver with secret options has an object as its secret. */
static void seal_options(Loader *loader, Connection *connection, const Driver *driver) {
    json_t *secrets = NULL;
    for (const Option *option = driver->options; option->name != NULL; option++) {
        json_t *value = json_object_get(connection->writer_config, option->name);
        if (!option->is_secret || value == NULL)
            continue;
        secrets = secrets ? secrets : json_loads(connection->address.secret, 0, NULL);
        json_object_set(secrets, option->name, value);
        json_object_del(connection->writer_config, option->name);
    }
    if (secrets != NULL)
        connection->address.secret = json_finish(&loader->arena, secrets);
}

static bool has_unresolved(const Tree *config) {
    EACH_ITEM(member, config)
        if (member->is_unresolved)
            return true;
    return false;
}

static const Driver *driver_of(const Connector *connector) {
    return loader_driver(connector->writer ? connector->writer : connector->reader);
}

static void resolve(Loader *loader, Connection *connection, const char *text) {
    const Driver *driver = driver_of(connection->connector);
    const Tree *url = tree_get(connection->config, "url");
    Address *address = &connection->address;
    Error err;
    if (!author_resolve(loader->author, &loader->arena, driver, text, address, &err) ||
        ((!text_is_utf8(slice_of(address->secret)) || !text_is_utf8(slice_of(address->shown))) &&
         !error_set(&err, ERR_CONFIG, "the address is not in UTF-8"))) {
        *address = (Address){"", "", ""};
        report_error(loader, url ? url : connection->config, &err);
    }
}

static const Tree *named_connection(const Connection *connection) {
    const Connector *connector = connection->connector;
    return connector && connector->address && connector->keys && !connector->is_one_table
               ? tree_get(connection->config, "connection")
               : NULL;
}

/* An address that is not recalled must be a whole one, which a webhook's host is not. */
static void recall(Loader *loader, Connection *connection, const Tree *name) {
    const Tree *rival = connection_get(
        connection, "url|host|path|user|username|password|database|serviceAccount|headers|secret");
    const char *text = tree_text(name);
    Address address;
    Error err;
    if (rival != NULL) {
        loader_error(loader, rival, "dsl.invalid-config-value",
                     "\"%s\" does not go with \"connection\"", rival->key);
        findings_hint(&loader->findings,
                      "To give another address or credential, leave \"connection\" out.");
    } else if (loader->purpose == WORKSPACE_OFFLINE || name->is_unresolved) {
        return;
    } else if (!author_recall(loader->author, &loader->arena, text, &address, &err)) {
        report_error(loader, name, &err);
    } else if (!driver_of(connection->connector)->claims(address.secret ? address.shown : text) ||
               (address.secret == NULL && connection->connector->is_for_push)) {
        loader_error(loader, name, "dsl.missing-reference", "this is no saved connection of %s",
                     connection->connector->name);
        findings_hint(&loader->findings, "See tailrace connection list.");
    } else if (address.secret != NULL) {
        connection->address = address;
        connection->is_recalled = true;
    } else {
        resolve(loader, connection, text);
    }
}

static void connect_drivers(Loader *loader, Connection *connection, size_t known_errors) {
    const Connector *connector = connection->connector;
    const Driver *reader = loader_driver(connector->reader);
    const Driver *writer = loader_driver(connector->writer);
    if (loader->author->is_guest && connector->is_one_table) {
        refuse_file(loader, tree_get(connection->tree, "connector"), "a CSV file");
        return;
    }
    const char *text = named_connection(connection) ? NULL : connector->address(loader, connection);
    bool is_complete = text != NULL && check_required(loader, connection);
    if (connector->is_one_table)
        json_object_set_new(connection->reader_config, "path",
                            json_string(is_complete ? text : "/"));
    if (reader != NULL && loader->error_count == known_errors)
        loader_check_config(loader, reader, connection->reader_config, connection->config,
                            "dsl.invalid-config-value");
    if (writer != NULL && loader->error_count == known_errors)
        loader_check_config(loader, writer, connection->writer_config, connection->config,
                            "dsl.invalid-config-value");
    if (is_complete && loader->purpose != WORKSPACE_OFFLINE &&
        loader->error_count == known_errors && !has_unresolved(connection->config))
        resolve(loader, connection, text);
    if (writer != NULL)
        seal_options(loader, connection, writer);
}

/* In MySQL that is the address's database. */
static const char *own_schema_of(Arena *arena, const Connection *connection) {
    const Connector *connector = connection->connector;
    Url url;
    Error err;
    if (connection->schema[0] != '\0' || connector == NULL || connector->is_one_table)
        return connection->schema;
    if (connector->default_schema != NULL)
        return connector->default_schema;
    const char *text = connection->address.shown[0] ? connection->address.shown
                                                    : tree_field(connection->config, "url");
    return url_parse(arena, text, &url, &err) && url.path[0]
               ? url.path
               : tree_field(connection->config, "database");
}

Connection *connection_read(Loader *loader, const Tree *tree) {
    Connection *connection = ARENA_NEW(&loader->arena, Connection, 1);
    const Tree *config = tree_get(tree, "config");
    const Connector *connector = find_connector(loader, tree_get(tree, "connector"));
    *connection = (Connection){
        tree, tree_is(config, TREE_MAP) ? config : loader_absent(loader, tree, "config"), connector,
        connector && connector->default_schema ? tree_field(config, "schema") : "",
        .address = {"", "", ""}};
    if (named_connection(connection) != NULL)
        recall(loader, connection, named_connection(connection));
    connection->own_schema = own_schema_of(&loader->arena, connection);
    connection->reader_config =
        take_options(loader, connection, connector ? connector->reader : NULL);
    connection->writer_config =
        take_options(loader, connection, connector ? connector->writer : NULL);
    check_mode(loader, connection);
    size_t known_errors = loader->error_count;
    connection_read_tables(loader, connection);
    if (connector != NULL)
        check_keys(loader, connection);
    if (connector != NULL && connector->address != NULL)
        connect_drivers(loader, connection, known_errors);
    return connection;
}
