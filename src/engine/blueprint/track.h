/* A blueprint runs as tracks. Each takes one trigger's rows to the sinks in one database, and has a
 * cursor that commits with them there, so that no transaction has to span databases. A reader
 * has tracks in the same way. A schedule has one of its own, and so has a webhook, for its outbox.
 */
#pragma once

#include "engine/blueprint/links.h"
#include "engine/graph.h"
#include "source/feed/feed.h"
#include "store/cursors.h"

typedef struct {
    const Store *store;
    const Plan *plan;
    const Node *head;         /* the trigger, reader, schedule or webhook */
    const Address *from, *to; /* the store's own, if it is that database */
    const char *key;
    uint32_t id;
} Track;

Track *tracks_of(Arena *arena, const Store *store, const Plan *plan, size_t *count);
const Address *track_address_of(const Store *store, const Node *node);
/* The connection on which a node at the start of a blueprint reads. */
Db *track_reader_of(const Store *store, const Node *node, Links *links, Error *err);
uint64_t track_realm(const Track *track);
/* By node: whether it is on the track. */
const bool *track_nodes(Arena *arena, const Track *track);
/* Tells the pipeline from those of other stores, in a book of writers. */
const char *track_writer_name(Arena *arena, const Store *store, const char *pipeline);

/* For people: a trigger's table, or else the node's id. */
const char *track_label(const Track *track);
/* Has each of the plan's readers run again. db is any connection to the store. */
MUST_USE bool tracks_request_reads(const Store *store, const Plan *plan, Db *db, Error *err);

static inline Role track_role(const Track *track) {
    return track->head->driver->role;
}

static inline bool track_is_local(const Track *track) {
    return track->to == &track->store->address;
}

/* subscribe.c. home is any connection to the store. */
const char *track_feed_id(Arena *arena, const Track *track, const Feed *feed);
/* Gives the track a cursor, unless it has one, and ties that to the feed. Only a new version may
 * lack one, and it is the moment from which "start": "latest" counts, if the table exists. */
MUST_USE bool track_register(const Track *track, Db *home, const Feed *feed, int version,
                             bool is_new_version, Error *err);
/* After that: attaches the feed, and starts a cursor that is to skip the existing rows. */
MUST_USE bool track_attach(const Track *track, Links *links, const Feed *feed, Findings *findings,
                           Error *err);
/* Whether that is still to do. */
bool track_is_yet_to_skip(const Cursor *cursor);
/* What a cursor relies on, less its sinks. The caller owns the object. */
json_t *track_describe_source(const Feed *feed, const FeedState *state);
/* Removes the feeds to which only that pipeline subscribes, or for "" those to which none does.
 * It goes on after a failure, and gives the last. */
MUST_USE bool tracks_drop_feeds(const Store *store, Links *links, const char *pipeline, Error *err);

/* remote.c: a track into another database keeps its true cursor there. The store's follows. */
/* Makes the books, and shuts out owners with lower tokens. */
MUST_USE bool remote_take_over(Db *db, const Track *track, const char *uid, int64_t token,
                               Error *err);
/* Changes the store's cursor to the true one, or to one that is not intact if they disagree. */
MUST_USE bool remote_load_cursor(Db *db, Arena *arena, const Track *track, const char *uid,
                                 Cursor *cursor, Error *err);
/* Part of the transaction that writes the rows. to may be NULL, just to check the token. */
MUST_USE bool remote_move_cursor(Db *db, const Track *track, const char *uid, int64_t token,
                                 const Cursor *stored, const Cursor *to, Error *err);
/* Removes the pipeline from the books of the track's database, whichever that is. */
MUST_USE bool track_release(const Track *track, Links *links, const char *uid, Error *err);
