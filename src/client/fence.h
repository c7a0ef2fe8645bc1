/* Where a guest's connections may go. A guest is whoever gives an address over the API, and is not
 * trusted with the daemon's files, environment or network. Such an address's secret bears a mark,
 * so that every process which connects to it, then or later, judges the host as it connects. */
#pragma once

#include <sys/socket.h>

#include "base/arena.h"

/* IPv4 is held as ::ffff:a.b.c.d. */
typedef struct {
    uint8_t bytes[16];
    int bits;
} Network;

typedef enum { REACH_NONE, REACH_BY_TLS, REACH_ANYHOW } Reach;

/* An address, or one with /bits. Fails with ERR_USAGE. */
MUST_USE bool network_parse(const char *text, Network *network, Error *err);
Reach fence_judge(const Network *host, const Network *allowed, size_t allowed_count);

/* For the whole process, before it starts a thread. */
MUST_USE bool fence_allow(const char *text, Error *err);
Reach fence_reach(const struct sockaddr *address);

/* Those of a host's addresses that may be connected to. */
typedef struct {
    const char **items; /* numeric */
    size_t count;
    bool needs_tls;
} Passage;

/* Fails if there is none. */
MUST_USE bool fence_look_up(Arena *arena, const char *host, Passage *passage, Error *err);
/* Refuses early what would be refused at a connect. text is any address, and a host that cannot be
 * found yet passes unless the scheme is one without TLS. */
MUST_USE bool fence_foresee(Arena *arena, const char *text, Error *err);
/* These fill err, and return false. */
bool fence_refuse(Reach reach, Error *err);
bool fence_refuse_file(const char *what, Error *err);

/* No library takes a secret with its mark on. One that is a JSON object has FENCE_MEMBER instead.
 */
const char *fence_mark(Arena *arena, const char *secret);
/* Takes the mark off, and says whether there was one. */
bool fence_unmark(const char **secret);
#define FENCE_MEMBER "is_guests"
