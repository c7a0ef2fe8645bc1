/* The daemon's HTTP server, on a thread of its own. */
#pragma once

#include "base/error.h"

typedef struct Server Server;

/* place is HOST:PORT; an IPv6 address is in brackets. Port 0 takes a free one. Logs where it is. */
Server *server_start(const char *place, Error *err);
/* Does nothing to NULL. */
void server_stop(Server *server);
