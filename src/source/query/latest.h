#pragma once

#include "base/arena.h"

#define LATEST_RANK "_zb_latest" /* a column that the result may have in addition */

/* Rewrites each "FROM … [WHERE …] LATEST ON time PARTITION BY columns" to standard SQL, and drops a
 * final semicolon. Fails with ERR_CONFIG. */
MUST_USE bool latest_rewrite(Arena *arena, const char *sql, const char **rewritten, Error *err);
