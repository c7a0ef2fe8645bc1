/* The daemon's HTTP server: the console, the API and metrics. Each connection has a thread. */
#pragma once

#include "store/store.h"

typedef struct {
    const char *listen; /* HOST:PORT; an IPv6 address is in brackets. Port 0 takes a free one */
    const char *cert_file, *key_file; /* in PEM; "" for plain HTTP */
    const json_t *hosts; /* a list of further names by which it may be asked; may be NULL */
    bool trusts_proxy; /* every request comes through one, which adds its client to X-Forwarded-For
                        */
    const char *first_secret; /* of the link that makes the first user; NULL if one exists */
} ServerOptions;

typedef struct Server Server;

/* Logs where it is, and any link for the first user. It borrows both arguments, and asks the store
 * nothing, so a failure is about the options. */
Server *server_start(Store *root, const ServerOptions *options, Error *err);
/* Cuts requests short. Does nothing to NULL. */
void server_stop(Server *server);
