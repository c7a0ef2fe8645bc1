/* Pulls a backlog through the SQL interface. It gives the stream's own messages, but in full
 * packets, where the replication protocol makes a system call for each.
 *
 * They are consumed from a temporary copy of the slot, so the slot itself never passes the
 * checkpoint. */
#pragma once

#include "source/postgres/postgres.h"

/* The most log that one answer covers. The server builds all of it before it sends any. */
enum { PG_PULL_BYTES = 128 << 20 };

typedef struct {
    Pg pg;
    Arena arena;
    const char *slot, *options;
    Position position;       /* all before it has been given */
    int64_t clock_offset_us; /* ours minus the server's, which counts from 2000 */
    bool is_asking, is_copying;
    int64_t span_bytes; /* these two are of the answer */
    size_t row_count;
    char *packet; /* holds the last message */
} PgPull;

typedef enum {
    PULL_DRY,
    PULL_MESSAGE,
    PULL_REACHED, /* an answer is complete, and position has moved */
    PULL_OVER,    /* the rest is better streamed, from position */
} PgPullEvent;

typedef struct {
    PgPullEvent event;
    Position change_position;
    Slice message; /* good until the next call */
} PgPulled;

/* Starts at source->confirmed. Leaves pull->pg.conn NULL if pulling would not pay, or cannot be
 * done. */
MUST_USE bool pg_pull_open(PgPull *pull, PgSource *source, bool binary, Error *err);
MUST_USE bool pg_pull_next(PgPull *pull, PgPulled *pulled, Error *err);
/* Does nothing to a zeroed or closed one. */
void pg_pull_close(PgPull *pull);
