/* Who has changed what. Nothing that is written here holds a secret. */
#pragma once

#include "store/store.h"

/* Part of the transaction that makes the change. It is put down to the store's actor. */
MUST_USE bool audit_put(Store *store, const char *action, const char *subject, const char *detail,
                        Error *err);
/* The same, for what is not stored in one transaction here. */
MUST_USE bool audit_add(Store *store, const char *action, const char *subject, const char *detail,
                        Error *err);
/* The latest first, of those whose id is below before. The caller owns the list. */
json_t *audit_list(Store *store, int64_t before, int64_t limit, Error *err);
