/* What a daemon polls: who should run, who does, and which daemons there are. */
#pragma once

#include "store/lease.h"
#include "store/registry.h"

typedef struct {
    /* Of a Pipeline only the names, numbers and flags, the owner and its lock file. */
    Pipeline pipeline;
    int64_t token;
    bool has_requests;
} Listing;

typedef struct {
    const char *owner, *lock_file;
} Peer;

typedef struct {
    Listing *listings;
    size_t listing_count;
    Peer *peers; /* the live daemons */
    size_t peer_count;
} Roster;

MUST_USE bool roster_read(Store *store, Arena *arena, Roster *roster, Error *err);
/* A number that stays the same until the next commit, or 0 if the store cannot tell. */
MUST_USE bool roster_edition(Store *store, Arena *arena, int64_t *edition, Error *err);
/* Renews all of the holder's leases, and with is_daemon its place among the daemons. */
MUST_USE bool roster_renew(Store *store, const Holder *holder, bool is_daemon, Error *err);
/* Gives all of that up. */
MUST_USE bool roster_leave(Store *store, const Holder *holder, Error *err);
MUST_USE bool roster_is_daemon(Store *store, const char *owner, bool *is_daemon, Error *err);
