#include "sink/bigquery/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/url.h"
#include "client/fence.h"
#include "sink/bigquery/token.h"

#define SCHEME "bigquery://"
#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

enum { MAX_KEY_BYTES = 32 << 10, MAX_SHOWN_PATH_BYTES = 255, MAX_ID_BYTES = 1024 };

bool bq_is_address(const char *text) {
    return text_after(text, SCHEME) != NULL;
}

static const char *copy_field(Arena *arena, const json_t *object, const char *name) {
    return arena_strdup(arena, field_text(object, name));
}

/* A shell does not expand the ~ of key_file=~/x. */
static const char *locate(Arena *arena, const char *folder, const char *path) {
    if (text_after(path, "~/") != NULL && getenv("HOME") != NULL)
        return arena_printf(arena, "%s%s", getenv("HOME"), path + 1);
    return path[0] == '/' || folder[0] == '\0' ? path : arena_printf(arena, "%s/%s", folder, path);
}

static bool is_json(const char *text) {
    return text[strspn(text, " \t\r\n")] == '{';
}

static bool read_key_file(Arena *arena, const char *path, const char **text, Error *err) {
    char *bytes = arena_zeroed(arena, MAX_KEY_BYTES + 1);
    FILE *file = fopen(path, "rbe");
    bool is_read = file != NULL && (fread(bytes, 1, MAX_KEY_BYTES, file) > 0 || !ferror(file));
    const char *why = strerror(errno);
    if (file != NULL)
        fclose(file);
    *text = bytes;
    if (is_read)
        return true;
    /* What is given for a path may be the key itself, in some encoding. */
    bool is_shown = text_is_name(path, MAX_SHOWN_PATH_BYTES) && strchr(path, '{') == NULL;
    error_set(err, ERR_CONFIG, "cannot read the key file%s%s: %s", is_shown ? " " : "",
              is_shown ? path : "", why);
    return error_hint(err, "Name the JSON file of a service account's key.");
}

/* Its token_uri is passed over: whoever wrote the file must not choose where we post. */
static bool take_key(Arena *arena, const char *text, BqAddress *address, Error *err) {
    json_t *key = json_loads(text, 0, NULL);
    bool is_of_account = text_equal(field_text(key, "type"), "service_account");
    address->email = copy_field(arena, key, "client_email");
    address->key_id = copy_field(arena, key, "private_key_id");
    address->private_key = copy_field(arena, key, "private_key");
    if (address->project[0] == '\0')
        address->project = copy_field(arena, key, "project_id");
    const char *why = key == NULL      ? "it is not JSON"
                      : !is_of_account ? "its type is not service_account"
                      : !text_is_name(address->email, MAX_ID_BYTES) ? "it has no client_email"
                      : !bq_key_is_usable(address->private_key)
                          ? "its private_key is no RSA key in PEM form"
                          : NULL;
    json_decref(key);
    if (why == NULL)
        return true;
    error_set(err, ERR_CONFIG, "this is not a service account's key: %s", why);
    return error_hint(err, "Make one with: gcloud iam service-accounts keys create key.json "
                           "--iam-account=EMAIL");
}

static bool is_loopback(const char *host) {
    struct in_addr number;
    return text_equal(host, "localhost") || text_equal(host, "[::1]") ||
           (inet_pton(AF_INET, host, &number) == 1 && ntohl(number.s_addr) >> 24 == 127);
}

static bool take_endpoint(Arena *arena, const UrlParameter *given, const char **taken, Error *err) {
    Url url;
    size_t size = strlen(given->value);
    if (!url_parse(arena, given->value, &url, err) || strpbrk(given->value, "@?# ") != NULL ||
        !(text_equal(url.scheme, "https") ||
          (text_equal(url.scheme, "http") && is_loopback(url.host)))) {
        error_set(err, ERR_CONFIG, "the %s is not an https:// address", given->name);
        return error_hint(err, "Write https://host[:port]. Credentials go there, so plain http:// "
                               "is only for this machine's own address.");
    }
    *taken = arena_text(arena, (Slice){given->value, size - (given->value[size - 1] == '/')});
    return true;
}

static bool take_parameters(Arena *arena, const Url *url, const char *folder, BqAddress *address,
                            const char **key_file, Error *err) {
    for (size_t i = 0; i < url->parameter_count; i++) {
        const UrlParameter *given = &url->parameters[i];
        bool is_endpoint = text_equal(given->name, "endpoint");
        if (address->is_guests && text_matches(given->name, "*_file"))
            return fence_refuse_file("a file", err);
        if (text_equal(given->name, "key_file")) {
            *key_file = given->value;
        } else if (text_equal(given->name, "ca_file")) {
            address->ca_file = path_absolute(arena, locate(arena, folder, given->value));
        } else if (!is_endpoint && !text_equal(given->name, "token_endpoint")) {
            error_set(err, ERR_CONFIG, "the BigQuery address has a parameter that is not known");
            return error_hint(err, "They are key_file, endpoint, token_endpoint and ca_file.");
        } else if (!take_endpoint(arena, given,
                                  is_endpoint ? &address->endpoint : &address->token_url, err)) {
            return false;
        }
    }
    if (address->token_url == NULL)
        address->token_url =
            address->endpoint ? arena_printf(arena, "%s/token", address->endpoint) : BQ_TOKEN_URL;
    if (address->endpoint == NULL)
        address->endpoint = "https://bigquery.googleapis.com";
    return true;
}

static void take_table_set(Arena *arena, const char *table_set, BqAddress *address) {
    const char *dot = strrchr(table_set, '.');
    if (address->dataset[0] == '\0')
        address->dataset = arena_strdup(arena, dot ? dot + 1 : table_set);
    if (address->project[0] == '\0' && dot != NULL)
        address->project = arena_text(arena, (Slice){table_set, (size_t)(dot - table_set)});
}

static bool is_id(const char *text, const char *characters) {
    size_t size = strlen(text);
    return size > 0 && size <= MAX_ID_BYTES && strspn(text, characters) == size;
}

/* Both go into URLs and SQL as they are. */
static bool check_ids(const BqAddress *address, Error *err) {
    bool has_project =
        is_id(address->project, LOWER_AND_DIGITS "-.:") && address->project[0] != '.';
    if (has_project && is_id(address->dataset, LOWER_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"))
        return true;
    error_set(err, ERR_CONFIG, "the BigQuery address has no valid %s",
              has_project ? "dataset" : "project id");
    return error_hint(err, "Write it as " BQ_ADDRESS_FORM);
}

static bool parse(Arena *arena, const json_t *given, bool is_guests, BqAddress *address,
                  Error *err) {
    const char *project = text_after(field_text(given, "url"), SCHEME);
    if (project == NULL)
        return error_set(err, ERR_CONFIG, "the address is not in UTF-8");
    /* A project's id is no host: in example.com:shop, what follows the colon is not a port. */
    size_t project_size = strcspn(project, "/?");
    const char *folder = field_text(given, "folder"), *key = field_text(given, "key");
    const char *key_file = is_json(key) ? "" : key;
    Url url;
    if (!url_parse(arena, arena_printf(arena, SCHEME "project%s", project + project_size), &url,
                   err))
        return error_hint(err, "Write it as " BQ_ADDRESS_FORM ", with any @ in PATH as %%40.");
    *address = (BqAddress){arena_text(arena, (Slice){project, project_size}), url.path,
                           .is_guests = is_guests};
    take_table_set(arena, field_text(given, "table_set"), address);
    if (!take_parameters(arena, &url, folder, address, &key_file, err))
        return false;
    if (is_guests && !is_json(key)) {
        error_set(err, ERR_CONFIG, "over the API, a key is given as its JSON, and not as a file");
        return error_hint(err, "Save a connection with the key as its credential.");
    }
    if (key_file[0] == '\0' && key[0] == '\0') {
        error_set(err, ERR_CONFIG, "the BigQuery address names no key");
        return error_hint(err, "Add ?key_file=PATH, for the JSON key of a service account.");
    }
    return (key_file[0] == '\0' ||
            read_key_file(arena, locate(arena, folder, key_file), &key, err)) &&
           take_key(arena, key, address, err) && check_ids(address, err);
}

static bool resolve(Arena *arena, const char *text, bool is_guests, Address *address, Error *err) {
    json_t *given = is_json(text) ? json_loads(text, 0, NULL) : json_pack("{ss}", "url", text);
    BqAddress parts;
    bool is_parsed = parse(arena, given, is_guests, &parts, err);
    json_decref(given);
    if (!is_parsed)
        return false;
    json_t *secret = json_pack("{ss ss ss ss ss* ss ss ss}", "project", parts.project, "dataset",
                               parts.dataset, "endpoint", parts.endpoint, "token_url",
                               parts.token_url, "ca_file", parts.ca_file, "email", parts.email,
                               "key_id", parts.key_id, "private_key", parts.private_key);
    if (secret == NULL)
        return error_set(err, ERR_CONFIG, "the address is not in UTF-8");
    if (is_guests)
        json_object_set_new(secret, FENCE_MEMBER, json_true());
    address->secret = json_finish(arena, secret);
    address->shown = address->identity =
        arena_printf(arena, SCHEME "%s/%s", parts.project, parts.dataset);
    return true;
}

bool bq_resolve_address(Arena *arena, const char *text, Address *address, Error *err) {
    return resolve(arena, text, false, address, err);
}

bool bq_resolve_guest(Arena *arena, const char *text, Address *address, Error *err) {
    return resolve(arena, text, true, address, err);
}

bool bq_read_secret(Arena *arena, const char *secret, BqAddress *address, Error *err) {
    json_t *json = json_loads(secret, 0, NULL);
    *address = (BqAddress){
        copy_field(arena, json, "project"),
        copy_field(arena, json, "dataset"),
        copy_field(arena, json, "endpoint"),
        copy_field(arena, json, "token_url"),
        json_object_get(json, "ca_file") ? copy_field(arena, json, "ca_file") : NULL,
        copy_field(arena, json, "email"),
        copy_field(arena, json, "key_id"),
        copy_field(arena, json, "private_key"),
        field_is(json, FENCE_MEMBER),
    };
    json_decref(json);
    return check_ids(address, err);
}
