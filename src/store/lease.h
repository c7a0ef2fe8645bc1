/* One owner per pipeline. A lease is a row, timed by the store's clock, with a token that rises on
 * each takeover. Its holder also locks a file, so that a process on the same host can tell at once
 * that the holder is dead. */
#pragma once

#include "store/store.h"

enum { LEASE_TTL_MS = 45000 };

/* A process that holds leases. */
typedef struct {
    const char *owner; /* host:pid */
    const char *lock_file;
    int lock_fd;
    const char *expiry_sql; /* for a lease that is renewed now */
} Holder;

typedef struct {
    Store *store;
    const char *pipeline;
    Holder holder;
    bool shares_holder; /* with other leases */
    int64_t token;
    uint32_t leg; /* whose progress it stores; see store/legs.h */
} Lease;

/* Rivals have taken over within ttl_ms of its last renewal. */
MUST_USE bool holder_open(const Store *store, Arena *arena, int ttl_ms, Holder *holder, Error *err);
/* If leases may be left, the free file stays, and lets the next process on this host in at once. */
void holder_close(Holder *holder, bool left_leases);
/* True only if the lock file is on this host, and nobody holds it. */
bool holder_is_dead(const char *owner, const char *lock_file);
/* Ends all the leases of a dead one. */
MUST_USE bool holder_bury(Store *store, const char *lock_file, Error *err);

/* Takes the lease, unless a live owner has it: then *rival names that owner, and is otherwise
 * NULL. With force it is taken even so. */
MUST_USE bool lease_acquire(Store *store, Arena *arena, const char *pipeline, bool force,
                            Lease *lease, const char **rival, Error *err);
/* The same, for a holder of many. */
MUST_USE bool lease_acquire_for(const Holder *holder, Store *store, Arena *arena,
                                const char *pipeline, Lease *lease, const char **rival, Error *err);
/* store_begin, and a renewal that fails with ERR_FENCED if the lease has passed to another. */
MUST_USE bool lease_begin(const Lease *lease, Error *err);
/* To be called just before a step that the lease cannot guard in the same transaction. */
MUST_USE bool lease_check(const Lease *lease, Error *err);
/* On another connection to the store: fails as lease_begin does, and else keeps the lease from
 * passing on until that connection's transaction ends. */
MUST_USE bool lease_pin(const Lease *lease, Db *db, Error *err);
/* Renews the lease and stores the pipeline's status, a JSON object. */
MUST_USE bool lease_report(const Lease *lease, const json_t *status, Error *err);
/* Part of a transaction: stores the status if the lease is still held. */
MUST_USE bool lease_put_status(const Lease *lease, const json_t *status, Error *err);
/* If the store cannot be reached, the lease is left to expire. */
void lease_release(Lease *lease);
/* Those that have not expired, for people. The caller owns the list. */
json_t *leases_list(Store *store, const char *after, int64_t limit, Error *err);
