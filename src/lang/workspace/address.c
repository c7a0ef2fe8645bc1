/* From a connector's config to an address. Any part may be a secret, so none is quoted. */
#include "base/text.h"
#include "base/url.h"
#include "lang/document.h"
#include "lang/workspace/connector.h"

static const char *encoded(Arena *arena, const char *text) {
    Buffer out = {0};
    url_encode(&out, text);
    return buffer_finish(&out, arena);
}

/* Of a URL, as they are written there; "" where it has none. */
typedef struct {
    const char *scheme, *user, *password, *server, *database, *query;
} Parts;

static const char *cut(char *text, char *separator) {
    if (separator == NULL)
        return text + strlen(text);
    *separator = '\0';
    return separator + 1;
}

static Parts split_url(Arena *arena, const char *url) {
    char *scheme = arena_strdup(arena, url), *server = strstr(scheme, "://");
    Parts parts = {scheme, "", ""};
    *server = '\0';
    server += strlen("://");
    parts.query = cut(server, strchr(server, '?'));
    parts.database = cut(server, strchr(server, '/'));
    parts.server = server;
    if (strchr(server, '@') != NULL) {
        parts.server = cut(server, strrchr(server, '@'));
        parts.password = cut(server, strchr(server, ':'));
        parts.user = server;
    }
    return parts;
}

static const char *server_of(Arena *arena, const Connection *connection) {
    const char *host = tree_field(connection->config, "host");
    const char *port = encoded(arena, tree_field(connection->config, "port"));
    const char *colon = strchr(host, ':');
    if (host[0] == '/' || strpbrk(host, "/@?#%") != NULL)
        host = encoded(arena, host);
    else if (host[0] != '[' && colon != NULL && strchr(colon + 1, ':') != NULL)
        host = arena_printf(arena, "[%s]", host);
    return arena_printf(arena, "%s%s%s", host, port[0] ? ":" : "", port);
}

static void add_to_query(Arena *arena, Parts *parts, const char *parameter) {
    parts->query =
        arena_printf(arena, "%s%s%s", parts->query, parts->query[0] ? "&" : "", parameter);
}

/* The last of a name counts, so what only asks for TLS goes before what says more. */
static void add_parameter(Loader *loader, const Connection *connection, const Tree *at,
                          const char *given, Parts *parts) {
    Arena *arena = &loader->arena;
    const char *name = arena_text(arena, (Slice){given, strcspn(given, "=")});
    const Parameter *known = connection->connector->parameters;
    while (known->names && !form_is_choice(known->names, given) &&
           !form_is_choice(known->names, name))
        known++;
    if (known->names == NULL)
        loader_advise(loader, at, "dsl.unknown-config-key", "the parameter %.64s has no effect",
                      name);
    else if (known->ours == NULL)
        add_to_query(arena, parts, given);
    else if (known->ours[0] == '+')
        parts->scheme = arena_printf(arena, "%s%s", connection->connector->name, known->ours);
    else if (text_matches(known->ours, "*=REQUIRED") || text_matches(known->ours, "*=require"))
        parts->query =
            arena_printf(arena, "%s%s%s", known->ours, parts->query[0] ? "&" : "", parts->query);
    else if (known->ours[0] != '\0')
        add_to_query(arena, parts,
                     arena_printf(arena, "%s%s", known->ours,
                                  strchr(known->ours, '=') ? "" : given + strlen(name)));
}

static void add_parameters(Loader *loader, const Connection *connection, const Tree *at,
                           const char *list, Parts *parts) {
    for (size_t size; list += strspn(list, "?& "), *list != '\0'; list += size) {
        size = strcspn(list, "&");
        add_parameter(loader, connection, at, arena_text(&loader->arena, (Slice){list, size}),
                      parts);
    }
}

static const char *or_key(Arena *arena, const char *part, const Connection *connection,
                          const char *names) {
    return part[0] ? part : encoded(arena, tree_text(connection_get(connection, names)));
}

/* The other keys fill in what a url leaves out. */
const char *address_of_server(Loader *loader, const Connection *connection) {
    Arena *arena = &loader->arena;
    const Tree *url = tree_get(connection->config, "url");
    const char *text = tree_text(url);
    text = text_after(text, "jdbc:") ? text + strlen("jdbc:") : text;
    if (url != NULL && !loader_driver(connection->connector->writer)->claims(text)) {
        loader_error(loader, url, "dsl.invalid-config-value", "this is no address of %s",
                     connection->connector->name);
        findings_hint(&loader->findings, "Write it as %s",
                      loader_driver(connection->connector->writer)->address_form);
        return NULL;
    }
    Parts parts =
        url ? split_url(arena, text) : (Parts){connection->connector->name, "", "", "", "", ""};
    /* A password that is not encoded; the driver says so. */
    if (strchr(parts.database, '@') != NULL || (!parts.user[0] && strchr(parts.query, '@')))
        return text;
    parts.user = or_key(arena, parts.user, connection, "user|username");
    parts.password = or_key(arena, parts.password, connection, "password");
    parts.database = or_key(arena, parts.database, connection, "database");
    parts.server = parts.server[0] ? parts.server : server_of(arena, connection);
    const Tree *more = connection_get(connection, "extParams|addtionalString|additionalString");
    if (more != NULL && !more->is_unresolved)
        add_parameters(loader, connection, more, tree_text(more), &parts);
    EACH_ITEM(member, connection->config)
        if (form_is_choice("ssl|sslmode", member->key) && tree_is_scalar(member))
            add_parameter(loader, connection, member,
                          arena_printf(arena, "%s=%s", member->key, encoded(arena, member->text)),
                          &parts);
    return arena_printf(arena, "%s://%s%s%s%s%s/%s%s%s", parts.scheme, parts.user,
                        parts.password[0] ? ":" : "", parts.password,
                        parts.user[0] || parts.password[0] ? "@" : "", parts.server, parts.database,
                        parts.query[0] ? "?" : "", parts.query);
}

/* NAME:PATH, or any other url that the driver knows. */
const char *address_of_path(Loader *loader, const Connection *connection) {
    Arena *arena = &loader->arena;
    const char *name = connection->connector->name;
    const Driver *driver = loader_driver(connection->connector->writer);
    const Tree *given = connection_get(connection, "url|path");
    const char *path = tree_text(given),
               *rest = text_after(path, arena_printf(arena, "%s://", name));
    rest = rest ? rest : text_after(path, arena_printf(arena, "%s:", name));
    if (given != NULL && rest == NULL && text_equal(given->key, "url")) {
        if (driver->claims(path))
            return path;
        loader_error(loader, given, "dsl.invalid-config-value", "this is no address of %s", name);
        findings_hint(&loader->findings, "Write it as %s", driver->address_form);
        return NULL;
    }
    path = rest ? rest : path;
    if (path[0] != '~' && path[0] != ':')
        path = document_beside(arena, connection->tree->file, path);
    return arena_printf(arena, "%s:%s", name, path);
}

const char *address_of_files(Loader *loader, const Connection *connection) {
    const Tree *protocol = tree_get(connection->config, "protocol");
    if (form_is_choice("ftp|sftp|smb|s3fs|oss", tree_text(protocol))) {
        loader_refuse(loader, protocol, "dsl.unsupported-connector",
                      "files cannot be read over %s here", tree_shown(protocol));
        findings_hint(&loader->findings, "Mount or fetch them, and write protocol: local.");
        return NULL;
    }
    return document_beside(&loader->arena, connection->tree->file,
                           tree_text(connection_get(connection, "filePathString|path")));
}

const char *address_of_webhook(Loader *loader, const Connection *connection) {
    const Tree *url = tree_get(connection->config, "url");
    if (url == NULL || url->is_unresolved ||
        loader_driver(connection->connector->writer)->claims(tree_text(url)))
        return tree_text(url);
    loader_error(loader, url, "dsl.invalid-config-value",
                 "\"url\" takes an http:// or https:// address, without spaces");
    return NULL;
}

const char *address_of_stdout(Loader *loader, const Connection *connection) {
    (void)loader, (void)connection;
    return "-";
}
