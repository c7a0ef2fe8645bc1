/* Addresses of the form scheme://user:password@host:port/path?name=value. */
#pragma once

#include "base/buffer.h"

typedef struct {
    const char *name, *value;
} UrlParameter;

/* Every part is percent-decoded, and "" where it is absent. */
typedef struct {
    const char *scheme, *user, *password;
    const char *host; /* an IPv6 address keeps its brackets */
    int port;         /* 0 if absent */
    const char *path; /* without the first slash */
    UrlParameter *parameters;
    size_t parameter_count;
} Url;

/* No error quotes the address, since it may hold a password. */
MUST_USE bool url_parse(Arena *arena, const char *text, Url *url, Error *err);
void url_encode(Buffer *out, const char *text);
/* Refuses %00. */
MUST_USE bool url_decode(Arena *arena, const char *text, const char **decoded, Error *err);
