/* One owner per pipeline. A lease is a row, timed by the store's clock, with a token that rises on
 * each takeover. Its holder also locks a file, so that a process on the same host can tell at once
 * that the holder is dead. */
#pragma once

#include "store/store.h"

enum { LEASE_TTL_MS = 45000 };

typedef struct {
    Store *store;
    const char *pipeline;
    const char *owner; /* host:pid */
    const char *lock_file;
    int lock_fd;
    int64_t token;
    const char *renew_sql;
} Lease;

/* Takes the lease, unless a live owner has it: then *holder names that owner, and is otherwise
 * NULL. With force it is taken even so. */
MUST_USE bool lease_acquire(Store *store, Arena *arena, const char *pipeline, bool force,
                            Lease *lease, const char **holder, Error *err);
/* store_begin, and a renewal that fails with ERR_FENCED if the lease has passed to another. */
MUST_USE bool lease_begin(const Lease *lease, Error *err);
/* To be called just before a step that the lease cannot guard in the same transaction. */
MUST_USE bool lease_check(const Lease *lease, Error *err);
/* Renews the lease and stores the pipeline's status, a JSON object. */
MUST_USE bool lease_report(const Lease *lease, const char *status, Error *err);
/* If the store cannot be reached, the lease is left to expire. */
void lease_release(Lease *lease);
/* True only if the lock file is on this host, and nobody holds it. */
bool lease_holder_is_dead(const char *owner, const char *lock_file);
