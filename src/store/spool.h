/* Where a table's changes wait while it is being copied: numbered entries, compressed. */
#pragma once

#include "store/lease.h"
#include "store/secret.h"

/* With a key the entry is sealed too: it has the source's own values, which steps may hide. */
MUST_USE bool spool_put(const Lease *lease, int64_t number, Slice entry, BulkKey *key, Error *err);
/* key is used only for one that is sealed. */
MUST_USE bool spool_get(const Lease *lease, Arena *arena, int64_t number, BulkKey *key,
                        Slice *entry, Error *err);
