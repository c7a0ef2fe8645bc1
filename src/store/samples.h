/* The last hour of each pipeline's lag and count of rows, in a ring. */
#pragma once

#include "store/store.h"

enum { SAMPLE_MS = 5000, SAMPLE_SLOTS = 720 };

/* Part of a transaction: takes one from the status that it has just stored. */
MUST_USE bool samples_put(Store *store, const char *pipeline, const json_t *status, Error *err);
/* Oldest first, each with at_ms, lag_seconds and rows_per_second. There are none for a time when no
 * status was stored, as while a blueprint is idle. The caller owns the list. */
json_t *samples_list(Store *store, const char *pipeline, int64_t last_ms, Error *err);
