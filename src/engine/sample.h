/* Runs a workspace's pipeline on a few rows, with its pools in a scratch store. It changes nothing
 * else, and opens no output. */
#pragma once

#include "plan/plan.h"
#include "store/store.h"

/* Adds what is wrong with it, given its sources' tables. store may be one that does not exist yet.
 * Gives a list with each node's first rows, which the caller owns. */
json_t *sample_workspace(const Plan *plan, const Store *store, size_t row_count, const Event *stop,
                         Findings *findings);
