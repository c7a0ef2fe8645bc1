#pragma once

#include "client/db.h"

/* Brings the store's tables to this program's version. A newer store is refused untouched. */
MUST_USE bool migrations_apply(Db *db, bool may_create, bool *exists, Error *err);
/* Whether a migration creates a table of this name. */
bool migrations_own_table(const char *name);
