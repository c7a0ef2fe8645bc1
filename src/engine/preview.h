/* Looking at a blueprint or a workspace's pipeline beside its tables, without changing anything.
 * The store may be one that does not exist yet. */
#pragma once

#include "engine/blueprint/links.h"
#include "plan/plan.h"
#include "store/store.h"

/* Adds what is wrong with its nodes. Without a store, only what the definition shows. */
void preview_check(const Plan *plan, const Store *store, Links *links, Findings *findings);
/* A list with each node's first rows, which the caller owns; or NULL. */
json_t *preview_rows(const Plan *plan, const Store *store, size_t row_count, const Event *stop,
                     Error *err);
