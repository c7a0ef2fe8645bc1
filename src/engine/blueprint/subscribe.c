/* Tying cursors to feeds, and removing the feeds that none needs. A cursor is registered before its
 * feed is attached, so a crash leaves no feed that the store does not know of. A feed that a race
 * removes is attached again by the next run, which then copies. */

#include "base/json.h"
#include "base/text.h"
#include "engine/blueprint/track.h"
#include "store/secret.h"

#define YET_TO_SKIP "{\"skips\":true}"

static const char *database_of(const Track *track) {
    return track->from == &track->store->address ? "" : track->from->identity;
}

const char *track_feed_id(Arena *arena, const Track *track, const Feed *feed) {
    const char *database = database_of(track);
    return feed->facts.exists
               ? arena_printf(arena, "%s%s%s", feed->sql_name, database[0] ? "@" : "", database)
               : "";
}

bool track_is_yet_to_skip(const Cursor *cursor) {
    return text_equal(cursor->detail, YET_TO_SKIP) && cursor_is_intact(cursor);
}

bool track_register(const Track *track, Db *home, const Feed *feed, int version,
                    bool is_new_version, Error *err) {
    Arena arena = {0};
    const Config *config = &track->head->config;
    static const char *const modes[] = {[ROLE_TRIGGER] = "",
                                        [ROLE_READER] = "read",
                                        [ROLE_HOOK] = "webhook",
                                        [ROLE_SCHEDULE] = "schedule"};
    bool exists = feed->facts.exists, is_trigger = track_role(track) == ROLE_TRIGGER;
    bool skips = is_new_version && exists && text_equal(config_text(config, "start"), "latest");
    Subscription subscription = {track->key,
                                 track->plan->name,
                                 track->id,
                                 exists ? feed->mode : modes[track_role(track)],
                                 track_feed_id(&arena, track, feed),
                                 is_trigger ? config_size(config, "feed_limit", NULL) : 0,
                                 cursor_make(0, "", skips ? YET_TO_SKIP : "")};
    subscription.cursor.seal += !is_new_version; /* it was deleted, so it is to be refused */
    FeedRecord record = {subscription.feed, database_of(track), "",
                         feed->table.schema ? feed->table.schema : "", feed->name};
    bool registered =
        (!exists || record.database[0] == '\0' ||
         secret_seal(track->store, &arena, track->from->secret, &record.sealed_secret, err)) &&
        cursors_subscribe(home, &subscription, version, exists ? &record : NULL, err);
    arena_free(&arena);
    return registered;
}

json_t *track_describe_source(const Feed *feed, const FeedState *state) {
    uint64_t hash = hash64(slice_of(feed->layout), 0);
    for (size_t i = 0; i < feed->table.column_count; i++) {
        const Column *column = &feed->table.columns[i];
        hash = hash64(slice_of(column->declared ? column->declared : column->sql_type),
                      hash64(slice_of(column->name), hash + (uint64_t)column->key_part));
    }
    /* Until the triggers know of a unique index, a row can be replaced through it unseen. */
    for (size_t i = 0; feed->table.inserts_replace && i < feed->facts.unique_count; i++) {
        const UniqueKey *unique = &feed->facts.uniques[i];
        for (size_t j = 0; j < unique->count; j++)
            hash =
                hash64(slice_of(unique->collations[j]), hash + 2 * unique->columns[j] + (j == 0));
    }
    return json_pack("{ss ss ss sI}", "history", state->history, "storage", state->storage,
                     "layout", feed->layout, "shape", (json_int_t)hash);
}

static bool start_at_head(const Track *track, Links *links, Arena *arena, const Feed *feed,
                          const Subscription *subscription, Db *home, Error *err) {
    Db *reader = links_get(links, track->from, LINK_READER, err);
    FeedState state = {0};
    Window window;
    /* A snapshot from just before the feed was cleared does not find it. */
    for (int tries = 0; !state.is_attached && tries < 2; tries++)
        if (reader == NULL || !feed_begin(reader, NULL, "", err) ||
            !feed_look(reader, arena, feed, &state, err) ||
            (state.is_attached && !feed_open_window(reader, arena, feed, NULL, &window, err)) ||
            !db_commit(reader, err))
            return false;
    if (!state.is_attached)
        return true;
    Cursor cursor = cursor_make(1, feed_cursor(arena, feed, &window),
                                json_finish(arena, track_describe_source(feed, &state)));
    return cursors_move(home, subscription, &cursor, err) || err->code == ERR_OUTDATED;
}

static bool attach(const Track *track, Links *links, Arena *arena, const Feed *feed,
                   Findings *findings, Error *err) {
    Db *home = links_get(links, &track->store->address, LINK_WRITER, err);
    Db *db = home ? links_get(links, track->from, LINK_WRITER, err) : NULL;
    Subscription subscription = {track->key};
    const char **cursors;
    size_t count;
    int64_t limit;
    if (db == NULL || !cursors_load(home, arena, &subscription, err) ||
        !cursors_of_feed(home, arena, track_feed_id(arena, track, feed), &cursors, &count, &limit,
                         err))
        return false;
    if (count == 0)
        return error_set(err, ERR_TRANSIENT, "another version has been published");
    return feed_attach(db, feed, limit, findings, err) &&
           (!track_is_yet_to_skip(&subscription.cursor) ||
            start_at_head(track, links, arena, feed, &subscription, home, err));
}

bool track_attach(const Track *track, Links *links, const Feed *feed, Findings *findings,
                  Error *err) {
    Arena arena = {0};
    bool attached = attach(track, links, &arena, feed, findings, err);
    arena_free(&arena);
    return attached;
}

typedef struct {
    Db *home;
    Arena *arena;
    const char *pipeline;
    const FeedRecord *feed;
} Removal;

static bool is_still_unneeded(void *context, bool *is_unneeded, Error *err) {
    const Removal *removal = context;
    FeedRecord *feeds;
    size_t count;
    if (!feeds_list_unneeded(removal->home, removal->arena, removal->pipeline, &feeds, &count, err))
        return false;
    for (size_t i = 0; i < count; i++)
        *is_unneeded |= text_equal(feeds[i].id, removal->feed->id);
    return true;
}

static bool drop_feed(const Store *store, Removal *removal, const Event *stop, Error *err) {
    const FeedRecord *feed = removal->feed;
    Db other = {0};
    const char *secret;
    bool is_local = feed->database[0] == '\0';
    bool dropped =
        (is_local || (secret_open(store, removal->arena, feed->sealed_secret, &secret, err) &&
                      db_open(&other, db_kind_of(feed->database), secret, stop, err))) &&
        feed_detach(is_local ? removal->home : &other, feed->schema, feed->name, is_still_unneeded,
                    removal, err);
    db_close(&other);
    return dropped && feeds_forget(removal->home, feed->id, err);
}

bool tracks_drop_feeds(const Store *store, Links *links, const char *pipeline, Error *err) {
    Arena arena = {0};
    FeedRecord *feeds;
    size_t count = 0;
    Db *home = links_get(links, &store->address, LINK_WRITER, err);
    bool dropped = home != NULL && feeds_list_unneeded(home, &arena, pipeline, &feeds, &count, err);
    for (size_t i = 0; i < count && db_is_open(home); i++) {
        Error failure;
        if (drop_feed(store, &(Removal){home, &arena, pipeline, &feeds[i]}, links->stop, &failure))
            continue;
        *err = failure;
        dropped = false;
    }
    arena_free(&arena);
    return dropped;
}
