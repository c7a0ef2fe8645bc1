/* Where a table's changes wait while it is being copied: numbered entries, compressed. */
#pragma once

#include "store/lease.h"

MUST_USE bool spool_put(const Lease *lease, int64_t number, Slice entry, Error *err);
MUST_USE bool spool_get(const Lease *lease, Arena *arena, int64_t number, Slice *entry, Error *err);
