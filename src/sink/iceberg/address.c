#include "sink/iceberg/address.h"

#include <stdlib.h>

#include "base/path.h"
#include "base/text.h"
#include "base/url.h"
#include "client/fence.h"

#define MEMBER(name) offsetof(IceAddress, name)

typedef struct {
    const char *name;
    size_t offset;
    const char *variables[2]; /* from which it comes if it is not given */
    bool is_text;             /* it may have spaces */
} Parameter;

static const Parameter PARAMETERS[] = {
    {"namespace", MEMBER(space), .is_text = true},
    {"warehouse", MEMBER(warehouse), .is_text = true},
    {"prefix", MEMBER(prefix)},
    {"token", MEMBER(token)},
    {"token_url", MEMBER(token_url)},
    {"scope", MEMBER(scope), .is_text = true},
    {"sigv4", MEMBER(sigv4)},
    {"ca_file", MEMBER(ca_file), .is_text = true},
    {"s3_endpoint", MEMBER(s3.endpoint), {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}},
    {"s3_region", MEMBER(s3.region), {"AWS_REGION", "AWS_DEFAULT_REGION"}},
    {"s3_session_token", MEMBER(s3.session_token), {"AWS_SESSION_TOKEN"}},
    {"s3_secret_key", MEMBER(s3.secret_key), {"AWS_SECRET_ACCESS_KEY"}},
    {"s3_access_key", MEMBER(s3.access_key), {"AWS_ACCESS_KEY_ID"}},
};
enum { FIRST_OF_KEY = COUNT_OF(PARAMETERS) - 3 };

static const char **member(IceAddress *address, const Parameter *parameter) {
    return (const char **)(void *)((char *)address + parameter->offset);
}

bool ice_is_address(const char *text) {
    return text_after(text, "iceberg:") || text_after(text, "iceberg+http://") ||
           text_after(text, "iceberg+https://");
}

bool ice_is_one_word(const char *text) {
    for (; *text != '\0'; text++)
        if (*text <= ' ' || *text > '~')
            return false;
    return true;
}

static bool parse_folder(Arena *arena, const char *path, IceAddress *address, Error *err) {
    const char *home = getenv("HOME");
    path += text_after(path, "//") ? strlen("//") : 0;
    if (path[0] == '\0' || strstr(path, "://") != NULL || !text_is_utf8(slice_of(path))) {
        error_set(err, ERR_CONFIG, "the Iceberg address names no local folder");
        return error_hint(err, "Write iceberg:DIR; or for tables on S3, the address of their REST "
                               "catalog, as iceberg+https://host:port?warehouse=NAME");
    }
    if (text_after(path, "~/") != NULL && home != NULL)
        path = arena_printf(arena, "%s%s", home, path + 1);
    char *folder = path_absolute(arena, path);
    for (size_t size = strlen(folder); size > 1 && folder[size - 1] == '/'; size--)
        folder[size - 1] = '\0';
    address->folder = folder;
    return true;
}

static bool take_parameter(IceAddress *address, const UrlParameter *given, Error *err) {
    for (size_t i = 0; i < COUNT_OF(PARAMETERS); i++) {
        if (!text_equal(PARAMETERS[i].name, given->name))
            continue;
        *member(address, &PARAMETERS[i]) = given->value;
        return (PARAMETERS[i].is_text ? text_is_utf8(slice_of(given->value))
                                      : ice_is_one_word(given->value)) ||
               error_set(err, ERR_CONFIG,
                         "the Iceberg address's %s has a character that it cannot have",
                         given->name);
    }
    Buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(PARAMETERS); i++)
        buffer_item(&names, ", ", "%s", PARAMETERS[i].name);
    error_set(err, ERR_CONFIG, "the Iceberg address has a parameter that is not known");
    error_hint(err, "They are %s.", buffer_text(&names));
    buffer_free(&names);
    return false;
}

static bool is_http(const char *url) {
    return url[0] == '\0' ||
           ((text_after(url, "http://") || text_after(url, "https://")) && !strchr(url, '@'));
}

static bool check_parts(const IceAddress *address, Error *err) {
    const S3Access *s3 = &address->s3;
    if (!ice_is_one_word(address->url) || !is_http(s3->endpoint) || !is_http(address->token_url)) {
        error_set(err, ERR_CONFIG, "the Iceberg address has a URL that is malformed");
        return error_hint(err, "s3_endpoint and token_url start with https:// or http://, and hold "
                               "no password. No URL has a space.");
    }
    if ((s3->access_key[0] == '\0') != (s3->secret_key[0] == '\0')) {
        error_set(err, ERR_CONFIG, "the Iceberg address has half of a key for S3");
        return error_hint(err,
                          "Give both s3_access_key and s3_secret_key, or set AWS_ACCESS_KEY_ID "
                          "and AWS_SECRET_ACCESS_KEY.");
    }
    return true;
}

bool ice_parse_address(Arena *arena, const char *text, IceAddress *address, Error *err) {
    *address = (IceAddress){.is_guests = fence_unmark(&text)};
    for (size_t i = 0; i < COUNT_OF(PARAMETERS); i++)
        *member(address, &PARAMETERS[i]) = "";
    if (text_after(text, "iceberg:") != NULL)
        return address->is_guests ? fence_refuse_file("a folder", err)
                                  : parse_folder(arena, text_after(text, "iceberg:"), address, err);
    Url url;
    if (!url_parse(arena, text_after(text, "iceberg+"), &url, err))
        return false;
    /* The path may go on to the prefix, as in /catalog/v1/lake. */
    char *path = arena_printf(arena, "/%s/", url.path), *version = strstr(path, "/v1/");
    for (size_t size = strlen(path); size > 0 && path[size - 1] == '/'; size--)
        path[size - 1] = '\0';
    if (version != NULL) {
        address->prefix = version + strlen("/v1/");
        *version = '\0';
    }
    address->url = arena_printf(arena, "%s://%s%s%s", url.scheme, url.host,
                                url.port ? arena_printf(arena, ":%d", url.port) : "", path);
    address->client_id = url.user;
    address->client_secret = url.password;
    for (size_t i = 0; i < url.parameter_count; i++)
        if (!take_parameter(address, &url.parameters[i], err))
            return false;
    if (address->is_guests && address->ca_file[0] != '\0')
        return fence_refuse_file("ca_file", err);
    address->space = address->space[0] ? address->space : "default";
    address->ca_file = address->ca_file[0] ? path_absolute(arena, address->ca_file) : "";
    return check_parts(address, err);
}

/* A key's parts all come from the address, or all from the environment. */
static const char *complete(Arena *arena, const char *text, IceAddress *address) {
    Buffer out = {0};
    char separator = '?';
    buffer_add(&out, text, strcspn(text, "?"));
    for (size_t i = 0; i < COUNT_OF(PARAMETERS); i++) {
        const char *value = *member(address, &PARAMETERS[i]);
        for (size_t j = 0; j < 2 && (i < FIRST_OF_KEY || address->s3.access_key[0] == '\0'); j++) {
            const char *variable = PARAMETERS[i].variables[j],
                       *set = variable && !address->is_guests ? getenv(variable) : NULL;
            value = value[0] == '\0' && set != NULL ? set : value;
        }
        if (value[0] == '\0')
            continue;
        buffer_printf(&out, "%c%s=", separator, PARAMETERS[i].name);
        url_encode(&out, value);
        separator = '&';
    }
    return buffer_finish(&out, arena);
}

bool ice_resolve_address(Arena *arena, const char *text, Address *address, Error *err) {
    IceAddress parsed;
    if (!ice_parse_address(arena, text, &parsed, err))
        return false;
    if (parsed.folder != NULL) {
        address->secret = address->shown = address->identity =
            arena_printf(arena, "iceberg:%s", parsed.folder);
        return true;
    }
    address->secret = complete(arena, text, &parsed);
    Buffer place = {0};
    buffer_printf(&place, "%s%s%s?namespace=", parsed.url, parsed.prefix[0] ? "/v1/" : "",
                  parsed.prefix);
    url_encode(&place, parsed.space);
    buffer_add_text(&place, parsed.warehouse[0] ? "&warehouse=" : "");
    url_encode(&place, parsed.warehouse);
    address->shown = arena_printf(arena, "iceberg+%s", buffer_finish(&place, arena));
    address->identity = arena_printf(arena, "iceberg%s", strstr(address->shown, "://"));
    return ice_parse_address(arena, address->secret, &parsed, err);
}

/* The secret starts as the text does, and so keeps the mark. */
bool ice_resolve_guest(Arena *arena, const char *text, Address *address, Error *err) {
    return ice_resolve_address(arena, fence_mark(arena, text), address, err);
}
