/* Iceberg's REST catalog. */
#include "base/clock.h"
#include "base/url.h"
#include "sink/iceberg/catalog.h"

enum { RENEW_EARLY_SECONDS = 60, MAX_PAGES = 10000 };

#define CHECK_ADDRESS                                                                              \
    "Check that the address is that of an Iceberg REST catalog, and that its warehouse, prefix "   \
    "or bucket exists."

typedef struct {
    long status;
    json_t *body; /* may be NULL */
} Answer;

static const char *encoded(Arena *arena, const char *text) {
    Buffer out = {0};
    url_encode(&out, text);
    return buffer_finish(&out, arena);
}

static bool send_raw(Catalog *catalog, const char *url, const char *type, const char *body,
                     Answer *answer, Error *err) {
    Arena *arena = &catalog->scratch;
    const IceAddress *address = catalog->address;
    const char *headers[5];
    size_t count = 0;
    Slice bytes = body ? slice_of(body) : (Slice){0};
    if (body != NULL)
        headers[count++] = arena_printf(arena, "Content-Type: %s", type);
    if (ice_borrows_key(address))
        headers[count++] = "X-Iceberg-Access-Delegation: vended-credentials";
    if (address->sigv4[0] != '\0')
        s3_add_headers(arena, &address->s3, bytes, headers, &count);
    else if (catalog->token.size_bytes > 0)
        headers[count++] =
            arena_printf(arena, "Authorization: Bearer %s", buffer_text(&catalog->token));
    HttpReply reply;
    if (!http_send(catalog->http, body ? "POST" : "GET", url, bytes, headers, count, &reply, err))
        return error_wrap(err, "the catalog");
    *answer = (Answer){reply.status,
                       json_loadb(reply.body.data, reply.body.size_bytes, JSON_ALLOW_NUL, NULL)};
    return true;
}

static bool may_pass(long status) {
    return status >= 500 || status == 429 || status == 408;
}

static bool login_failed(long status, Error *err) {
    error_set(err, may_pass(status) ? ERR_TRANSIENT : ERR_CONFIG,
              "the catalog refused the login (HTTP %ld)", status);
    return error_hint(err, "Check the address's token=, its CLIENT_ID:SECRET@ and token_url=, or "
                           "its sigv4= and the key for S3.");
}

static bool renew_token(Catalog *catalog, Error *err) {
    Arena *arena = &catalog->scratch;
    const IceAddress *address = catalog->address;
    const char *form =
        arena_printf(arena, "grant_type=client_credentials&client_id=%s&client_secret=%s&scope=%s",
                     encoded(arena, address->client_id), encoded(arena, address->client_secret),
                     encoded(arena, address->scope[0] ? address->scope : "catalog"));
    const char *url = address->token_url[0]
                          ? address->token_url
                          : arena_printf(arena, "%s/v1/oauth/tokens", address->url);
    Answer answer;
    buffer_clear(&catalog->token);
    if (!send_raw(catalog, url, "application/x-www-form-urlencoded", form, &answer, err))
        return false;
    const char *token = field_text(answer.body, "access_token");
    int64_t seconds = field_int(answer.body, "expires_in");
    if (answer.status == 200 && ice_is_one_word(token))
        buffer_add_text(&catalog->token, token);
    catalog->token_due_ms = seconds > 0 && seconds < INT32_MAX
                                ? clock_monotonic_ms() + 1000 * (seconds - RENEW_EARLY_SECONDS)
                                : INT64_MAX;
    json_decref(answer.body);
    return catalog->token.size_bytes > 0 || login_failed(answer.status, err);
}

/* Releases the body. */
static bool send_request(Catalog *catalog, const char *url, json_t *body, Answer *answer,
                         Error *err) {
    const char *text = body ? json_finish(&catalog->scratch, body) : NULL;
    bool logs_in = catalog->address->client_id[0] != '\0';
    for (int tries = 1;; tries++) {
        if ((logs_in && (tries > 1 || clock_monotonic_ms() >= catalog->token_due_ms) &&
             !renew_token(catalog, err)) ||
            !send_raw(catalog, url, "application/json", text, answer, err))
            return false;
        if (answer->status != 401 && answer->status != 419)
            return true;
        json_decref(answer->body);
        if (!logs_in || tries > 1)
            return login_failed(answer->status, err);
    }
}

static bool quotes_secret(const Catalog *catalog, const char *text) {
    const IceAddress *address = catalog->address;
    const char *secrets[] = {
        catalog->token.size_bytes ? buffer_text((Buffer *)&catalog->token) : "",
        address->client_secret, address->s3.secret_key, address->s3.session_token};
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        if (secrets[i][0] != '\0' && strstr(text, secrets[i]) != NULL)
            return true;
    return false;
}

/* Releases the answer. Returns false. */
static bool refused(const Catalog *catalog, Answer *answer, const char *action, Error *err) {
    const char *why = field_text(json_object_get(answer->body, "error"), "message");
    bool is_garbled = answer->status / 100 == 2;
    error_set(err, may_pass(answer->status) ? ERR_TRANSIENT : ERR_CONFIG,
              "the catalog %s to %s: %.400s (HTTP %ld)",
              may_pass(answer->status) || is_garbled ? "failed" : "refused", action,
              is_garbled                               ? "its answer is malformed"
              : why[0] && !quotes_secret(catalog, why) ? why
                                                       : "it gave no reason",
              answer->status);
    json_decref(answer->body);
    if (answer->status == 403)
        return error_hint(err,
                          "Check the credentials, and that they may read, create and change "
                          "tables in the namespace %s.",
                          catalog->address->space);
    return err->code == ERR_TRANSIENT ? false : error_hint(err, CHECK_ADDRESS);
}

static const char *setting(const Catalog *catalog, const json_t *loaded, const char *name) {
    const json_t *credentials = json_array_get(json_object_get(loaded, "storage-credentials"), 0);
    const json_t *layers[] = {json_object_get(credentials, "config"),
                              json_object_get(loaded, "config"), catalog->defaults};
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        if (field_text(layers[i], name)[0] != '\0' && ice_is_one_word(field_text(layers[i], name)))
            return field_text(layers[i], name);
    return "";
}

S3Access catalog_access(const Catalog *catalog, const json_t *loaded) {
    S3Access access = catalog->address->s3;
    access.endpoint =
        access.endpoint[0] ? access.endpoint : setting(catalog, loaded, "s3.endpoint");
    const char *regions[] = {setting(catalog, loaded, "s3.region"),
                             setting(catalog, loaded, "client.region")};
    for (size_t i = 0; i < COUNT_OF(regions) && access.region[0] == '\0'; i++)
        access.region = regions[i][strspn(regions[i], "abcdefghijklmnopqrstuvwxyz0123456789-")]
                            ? ""
                            : regions[i];
    if (access.access_key[0] != '\0')
        return access;
    access.access_key = setting(catalog, loaded, "s3.access-key-id");
    access.secret_key = setting(catalog, loaded, "s3.secret-access-key");
    access.session_token = setting(catalog, loaded, "s3.session-token");
    return access;
}

/* A namespace's levels are joined by dots in the address, and by this in a URL. */
static json_t *levels_of(Arena *arena, const char *space, const char **in_url) {
    json_t *levels = json_array();
    Buffer joined = {0};
    for (char *rest = arena_strdup(arena, space), *level; (level = strsep(&rest, ".")) != NULL;) {
        json_array_append_new(levels, json_string(level));
        buffer_item(&joined, "%1F", "%s", encoded(arena, level));
    }
    *in_url = buffer_finish(&joined, arena);
    return levels;
}

static bool open_catalog(Catalog *catalog, Error *err) {
    Arena *arena = &catalog->arena;
    const IceAddress *address = catalog->address;
    const char *warehouse = encoded(arena, address->warehouse), *space;
    Answer answer;
    catalog->http = s3_connect(&address->s3, address->sigv4, address, catalog->storage->stop);
    buffer_add_text(&catalog->token, address->token);
    if (!send_request(catalog,
                      arena_printf(arena, "%s/v1/config%s%s", address->url,
                                   warehouse[0] ? "?warehouse=" : "", warehouse),
                      NULL, &answer, err))
        return false;
    if (answer.status != 200 || !json_is_object(answer.body))
        return refused(catalog, &answer, "give its settings", err);
    catalog->defaults = json_object();
    json_object_update(catalog->defaults, json_object_get(answer.body, "defaults"));
    json_object_update(catalog->defaults, json_object_get(answer.body, "overrides"));
    json_decref(answer.body);
    const char *prefix = address->prefix[0] ? address->prefix : setting(catalog, NULL, "prefix");
    catalog->base =
        arena_printf(arena, "%s/v1/%s%snamespaces", address->url, prefix, prefix[0] ? "/" : "");
    json_decref(levels_of(arena, address->space, &space));
    catalog->tables = arena_printf(arena, "%s/%s/tables", catalog->base, space);
    /* A missing table looks the same as a missing warehouse, so that is asked about here. */
    if (!send_request(catalog, catalog->base, NULL, &answer, err))
        return false;
    if (answer.status != 200 && answer.status != 403)
        return refused(catalog, &answer, "list its namespaces", err) ||
               error_hint(err, CHECK_ADDRESS);
    json_decref(answer.body);
    return true;
}

static bool list_tables(Catalog *catalog, Arena *arena, Names *names, Error *err) {
    const char *token = "";
    *names = (Names){0};
    for (int page = 0; page == 0 || (token[0] != '\0' && page < MAX_PAGES); page++) {
        Answer answer;
        if (!send_request(
                catalog,
                arena_printf(arena, "%s%s%s", catalog->tables, page ? "?pageToken=" : "", token),
                NULL, &answer, err))
            return false;
        if (answer.status != 200 && answer.status != 404)
            return refused(catalog, &answer, "list its tables", err);
        size_t i;
        json_t *each;
        json_array_foreach(json_object_get(answer.body, "identifiers"), i, each)
            ARENA_PUSH(arena, names->items, names->count,
                       arena_strdup(arena, field_text(each, "name")));
        token = encoded(arena, field_text(answer.body, "next-page-token"));
        json_decref(answer.body);
    }
    return true;
}

static const char *url_of(Catalog *catalog, const char *name) {
    arena_reset(&catalog->scratch);
    return arena_printf(&catalog->scratch, "%s/%s", catalog->tables,
                        encoded(&catalog->scratch, name));
}

static bool load_table(Catalog *catalog, const char *name, json_t **loaded, Error *err) {
    Answer answer;
    *loaded = NULL;
    if (!send_request(catalog, url_of(catalog, name), NULL, &answer, err))
        return false;
    if (answer.status == 200 && json_is_object(json_object_get(answer.body, "metadata")))
        *loaded = answer.body;
    else if (answer.status == 404)
        json_decref(answer.body);
    else
        return refused(catalog, &answer, "load the table", err);
    return true;
}

static bool create(Catalog *catalog, const char *url, json_t *body, const char *action,
                   Error *err) {
    Answer answer;
    if (!send_request(catalog, url, body, &answer, err))
        return false;
    if (answer.status / 100 != 2 && answer.status != 409)
        return refused(catalog, &answer, action, err);
    json_decref(answer.body);
    return true;
}

static bool create_table(Catalog *catalog, const char *name, json_t *schema, json_t *properties,
                         Error *err) {
    Arena *arena = &catalog->scratch;
    const char *space;
    Answer answer;
    json_t *body =
        json_pack("{so}", "namespace", levels_of(arena, catalog->address->space, &space));
    bool going = send_request(catalog, arena_printf(arena, "%s/%s", catalog->base, space), NULL,
                              &answer, err);
    if (going)
        json_decref(answer.body);
    going = going && (answer.status != 404 || create(catalog, catalog->base, json_incref(body),
                                                     "create the namespace", err));
    json_decref(body);
    json_object_set_new(properties, "format-version", json_string("2"));
    return going &&
           create(catalog, catalog->tables,
                  json_pack("{ss sO sO}", "name", name, "schema", schema, "properties", properties),
                  "create the table", err);
}

/* What we write rests on all of these. */
static json_t *requirements_of(const json_t *metadata) {
    json_int_t snapshot = field_int(metadata, "current-snapshot-id");
    return json_pack(
        "[{ss ss} {ss ss so} {ss sI} {ss sI} {ss sI}]", "type", "assert-table-uuid", "uuid",
        field_text(metadata, "table-uuid"), "type", "assert-ref-snapshot-id", "ref", "main",
        "snapshot-id", snapshot > 0 ? json_integer(snapshot) : json_null(), "type",
        "assert-current-schema-id", "current-schema-id",
        (json_int_t)field_int(metadata, "current-schema-id"), "type",
        "assert-last-assigned-field-id", "last-assigned-field-id",
        (json_int_t)field_int(metadata, "last-column-id"), "type", "assert-default-spec-id",
        "default-spec-id", (json_int_t)field_int(metadata, "default-spec-id"));
}

static bool commit(Catalog *catalog, const char *name, const json_t *loaded, json_t *updates,
                   Error *err) {
    const char *url = url_of(catalog, name), *space;
    json_t *body = json_pack(
        "{s{so ss} so sO}", "identifier", "namespace",
        levels_of(&catalog->scratch, catalog->address->space, &space), "name", name, "requirements",
        requirements_of(json_object_get(loaded, "metadata")), "updates", updates);
    Answer answer;
    if (!send_request(catalog, url, body, &answer, err))
        return false;
    if (answer.status / 100 != 2 && answer.status != 409 && answer.status != 404)
        return refused(catalog, &answer, "commit", err);
    json_decref(answer.body);
    return answer.status / 100 == 2 ||
           error_set(err, ERR_OUTDATED, "another writer has changed the table");
}

void catalog_close(Catalog *catalog) {
    http_close(catalog->http);
    json_decref(catalog->defaults);
    buffer_free(&catalog->token);
    arena_free(&catalog->scratch);
    arena_free(&catalog->arena);
}

const CatalogKind catalog_rest = {open_catalog, list_tables, load_table,
                                  create_table, commit,      NULL};
