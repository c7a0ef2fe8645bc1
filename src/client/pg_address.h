#pragma once

#include "base/arena.h"
#include "client/address.h"

bool pg_is_address(const char *text);
/* Fills in what PG* variables, service files and .pgpass say. The secret is a libpq conninfo. */
MUST_USE bool pg_resolve_address(Arena *arena, const char *text, Address *address, Error *err);
