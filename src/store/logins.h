/* The PostgreSQL logins that we make. A guest's SQL runs in a store's database under its reader,
 * which may select from the tables there that are not ours, and can do nothing else. */
#pragma once

#include "store/store.h"

/* Neither text needs quotes. */
MUST_USE bool login_create(Db *db, Arena *arena, const char *name, const char *password,
                           Error *err);
/* For a store whose own login may not make others. */
MUST_USE bool login_add_reader(Store *root, Store *store, Error *err);
/* Makes the reader if need be, and lets it read the tables that there are now. db is any connection
 * to the store, outside a transaction. */
MUST_USE bool login_find_reader(const Store *store, Db *db, Arena *arena, Address *address,
                                Error *err);
