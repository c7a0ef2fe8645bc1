#include "base/url.h"

#include <ctype.h>

#include "base/text.h"

static bool malformed(Error *err, const char *why) {
    error_set(err, ERR_CONFIG, "the address is malformed: %s", why);
    return error_hint(err, "The form is scheme://user:password@host:port/database. In a password, "
                           "write @ / ? and %% as %%40 %%2F %%3F and %%25.");
}

bool url_decode(Arena *arena, const char *text, const char **decoded, Error *err) {
    char *out = arena_strdup(arena, text);
    *decoded = out;
    for (; *text != '\0'; text++) {
        if (*text != '%') {
            *out++ = *text;
            continue;
        }
        int high = text_hex_digit(text[1]), low = high < 0 ? -1 : text_hex_digit(text[2]);
        if (low < 0 || high + low == 0)
            return malformed(err, "a % is not followed by the code of a character");
        *out++ = (char)(high * 16 + low);
        text += 2;
    }
    *out = '\0';
    return true;
}

/* Ends text at separator, which may be NULL, and returns what follows it. */
static char *cut(char *text, char *separator) {
    if (separator == NULL)
        return text + strlen(text);
    *separator = '\0';
    return separator + 1;
}

static bool parse_host(char *host, Url *url, Error *err) {
    const char *bracket = strchr(host, ']');
    const char *port = cut(host, strchr(bracket ? bracket : host, ':'));
    int64_t number = 0;
    if (*port != '\0' && (!text_to_int(slice_of(port), &number) || number < 1 || number > 65535))
        return malformed(err, "the port is not a number from 1 to 65535");
    if (*host == '\0')
        return malformed(err, "it has no host");
    for (const char *c = host; *c != '\0'; c++)
        if (!isalnum((unsigned char)*c) && strchr(".-_[]:", *c) == NULL)
            return malformed(err, "the host has a character that no host name has");
    url->host = host;
    url->port = (int)number;
    return true;
}

bool url_parse(Arena *arena, const char *text, Url *url, Error *err) {
    *url = (Url){.user = "", .password = ""};
    const char *mark = strstr(text, "://");
    if (mark == NULL)
        return malformed(err, "it has no ://");
    url->scheme = arena_text(arena, (Slice){text, (size_t)(mark - text)});
    char *host = arena_strdup(arena, mark + 3);
    char *query = cut(host, strchr(host, '?'));
    char *path = cut(host, strchr(host, '/'));
    if (strchr(path, '@') != NULL || (strchr(host, '@') == NULL && strchr(query, '@') != NULL))
        return malformed(err, "an @ follows the host");
    if (strchr(host, '@') != NULL) {
        char *user = host;
        host = cut(user, strrchr(user, '@'));
        if (!url_decode(arena, cut(user, strchr(user, ':')), &url->password, err) ||
            !url_decode(arena, user, &url->user, err))
            return false;
    }
    while (*query != '\0') {
        char *name = query;
        query = cut(name, strchr(name, '&'));
        UrlParameter parameter;
        if (!url_decode(arena, cut(name, strchr(name, '=')), &parameter.value, err) ||
            !url_decode(arena, name, &parameter.name, err))
            return false;
        ARENA_PUSH(arena, url->parameters, url->parameter_count, parameter);
    }
    return parse_host(host, url, err) && url_decode(arena, path, &url->path, err);
}

void url_encode(Buffer *out, const char *text) {
    for (; *text != '\0'; text++) {
        if (isalnum((unsigned char)*text) || strchr("-._~", *text) != NULL)
            buffer_add_char(out, *text);
        else
            buffer_printf(out, "%%%02X", (unsigned char)*text);
    }
}
