/* Messages that commit with a cursor, and are sent afterwards. These take any connection to the
 * store.  */
#pragma once

#include "client/db.h"

typedef struct {
    const char *id, *body;
    bool is_whole; /* it is a request by itself, and no item of a list */
    int64_t number;
} Message;

typedef struct {
    Db *db;
    const char *pipeline;
    uint32_t track;
} Outbox;

Outbox outbox_of(Arena *arena, Db *db, const char *pipeline, const char *node_id);
/* Gives them their numbers. */
MUST_USE bool outbox_add(const Outbox *outbox, Arena *arena, const Message *messages, size_t count,
                         Error *err);
/* The oldest, up to about so many bytes. */
MUST_USE bool outbox_read(const Outbox *outbox, Arena *arena, size_t most, size_t most_bytes,
                          Message **messages, size_t *count, Error *err);
MUST_USE bool outbox_remove_through(const Outbox *outbox, int64_t number, Error *err);
MUST_USE bool outbox_count(const Outbox *outbox, Arena *arena, int64_t *count, Error *err);
