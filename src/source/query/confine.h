/* Keeps a guest's query from our own tables. */
#pragma once

#include "client/db.h"

/* Until confine_end, which must follow even a failure. In PostgreSQL that is up to the login, and
 * this only refuses one that may read too much. */
MUST_USE bool confine_begin(Db *db, Arena *arena, const char *sql, Error *err);
void confine_end(Db *db);
