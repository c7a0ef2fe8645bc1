#pragma once

#include "base/arena.h"
#include "client/address.h"

bool pg_is_address(const char *text);
/* Fills in what PG* variables, service files and .pgpass say. The secret is a libpq conninfo. */
MUST_USE bool pg_resolve_address(Arena *arena, const char *text, Address *address, Error *err);
/* The same for a guest's, from the text alone; see client/fence.h. */
MUST_USE bool pg_resolve_guest(Arena *arena, const char *text, Address *address, Error *err);
/* Adds the host's addresses that the fence lets through, and the TLS that it demands. */
MUST_USE bool pg_pin_guest(Arena *arena, const char **conninfo, Error *err);
/* To the same server. database may be NULL, for the same. */
Address pg_other_login(Arena *arena, const Address *address, const char *database, const char *user,
                       const char *password);
