/* How far each of a blueprint's tracks has read its feed, and which feeds there are. These take any
 * connection to the store, so that a cursor can commit with the rows that it stands for. */
#pragma once

#include "store/store.h"

typedef struct {
    int64_t epoch;      /* rises with each copy */
    const char *text;   /* the feed's own; "" before the first run */
    const char *detail; /* JSON: what the text relies on */
    int64_t seal;       /* a hash of the rest, by which an edit shows */
} Cursor;

typedef struct {
    const char *key, *pipeline;
    uint32_t track; /* stands for it in requests and dead letters */
    const char *mode;
    const char *feed; /* an id; "" while the table is missing */
    int64_t feed_limit;
    Cursor cursor;
    bool exists, has_requests;
    const char *lessons; /* JSON: what its stages have learnt from their rows */
} Subscription;

typedef struct {
    const char *id;
    const char *database;      /* an Address's identity, or "" for the store's */
    const char *sealed_secret; /* of another database */
    const char *schema, *name;
} FeedRecord;

Cursor cursor_make(int64_t epoch, const char *text, const char *detail);
bool cursor_is_intact(const Cursor *cursor);

/* What stands for the track of that key. */
uint32_t cursors_track_id(const char *key);
/* Fills in the subscription of that key, if it exists. */
MUST_USE bool cursors_load(Db *db, Arena *arena, Subscription *subscription, Error *err);
/* Stores it, but leaves the cursor of one that exists. Does nothing unless the pipeline is at that
 * version. feed may be NULL. */
MUST_USE bool cursors_subscribe(Db *db, const Subscription *subscription, int version,
                                const FeedRecord *feed, Error *err);
/* Fails with ERR_OUTDATED unless the stored cursor is still the subscription's. */
MUST_USE bool cursors_move(Db *db, const Subscription *subscription, const Cursor *to, Error *err);
MUST_USE bool cursors_put_lessons(Db *db, const char *key, const char *lessons, Error *err);
/* For a subscription into the store's database that has no cursor: takes over one of its feed that
 * is none of the pipeline's present tracks, with its requests and dead letters. */
MUST_USE bool cursors_inherit(Db *db, const Subscription *heir, const uint32_t *tracks,
                              size_t count, Error *err);
/* Removes the pipeline's other subscriptions, with their requests, dead letters and outboxes. */
MUST_USE bool cursors_keep_only(Db *db, const char *pipeline, const uint32_t *tracks, size_t count,
                                Error *err);
/* Those of a feed's subscribers; "" for one that is not intact. Also their highest limit. */
MUST_USE bool cursors_of_feed(Db *db, Arena *arena, const char *feed, const char ***texts,
                              size_t *count, int64_t *limit, Error *err);

/* The feeds to which only that pipeline subscribes, or for "" those to which none does. */
MUST_USE bool feeds_list_unneeded(Db *db, Arena *arena, const char *pipeline, FeedRecord **feeds,
                                  size_t *count, Error *err);
/* Unless it has a subscriber. */
MUST_USE bool feeds_forget(Db *db, const char *id, Error *err);

/* Those of all pipelines, for people. The caller owns the list. */
json_t *cursors_list(Store *store, const char *after, int64_t limit, Error *err);
