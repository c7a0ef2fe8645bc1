#pragma once

#include "store/roster.h"

/* Whether a daemon would hold its lease. */
bool share_includes(const Pipeline *pipeline);
/* How many pipelines the daemon with that lock file should have. Every daemon works this out for
 * itself from the same roster, and the shares add up to all that no other process is running. Those
 * who have the most keep the odd ones, so as few as possible move. SIZE_MAX if it is not listed. */
size_t share_of(const Roster *roster, const char *lock_file);
