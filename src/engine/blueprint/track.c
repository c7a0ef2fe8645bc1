#include "engine/blueprint/track.h"

#include "base/text.h"
#include "store/logins.h"
#include "store/requests.h"

const Address *track_address_of(const Store *store, const Node *node) {
    return node->address.identity[0] == '\0' ? &store->address : &node->address;
}

Db *track_reader_of(const Store *store, const Node *node, Links *links, Error *err) {
    const Address *address = track_address_of(store, node);
    if (!node->is_guests || address != &store->address || store->kind != DB_POSTGRES ||
        node->driver->role != ROLE_READER)
        return links_get(links, address, LINK_READER, err);
    Arena arena = {0};
    Address login;
    Db *home = links_get(links, address, LINK_WRITER, err);
    Db *db = home != NULL && login_find_reader(store, home, &arena, &login, err)
                 ? links_get(links, &login, LINK_READER, err)
                 : NULL;
    arena_free(&arena);
    return db;
}

uint64_t track_realm(const Track *track) {
    return feed_realm(track->store->id, track->head->address.identity);
}

const bool *track_nodes(Arena *arena, const Track *track) {
    const Plan *plan = track->plan;
    bool *marks = ARENA_NEW(arena, bool, plan->node_count);
    for (size_t i = 0; i < plan->node_count; i++)
        marks[i] = node_is_end(&plan->nodes[i]) &&
                   text_equal(plan->nodes[i].address.identity,
                              track_is_local(track) ? "" : track->to->identity);
    plan_mark_upstream(plan, marks);
    return marks;
}

static bool is_first_of_its_database(const Plan *plan, const Node *sink) {
    for (const Node *other = plan->nodes; other < sink; other++)
        if (node_is_end(other) && text_equal(other->address.identity, sink->address.identity))
            return false;
    return true;
}

static Track with_head(Arena *arena, Track track, const Node *head) {
    bool is_local = track_is_local(&track);
    track.head = head;
    track.from = track_address_of(track.store, head);
    track.key = arena_printf(arena, "%s/%s%s%s", track.plan->name, head->id, is_local ? "" : "@",
                             is_local ? "" : track.to->identity);
    track.id = cursors_track_id(track.key);
    return track;
}

Track *tracks_of(Arena *arena, const Store *store, const Plan *plan, size_t *count) {
    Track *tracks = NULL;
    *count = 0;
    for (const Node *sink = plan->nodes; sink < plan->nodes + plan->node_count; sink++) {
        if (!node_is_end(sink) || !is_first_of_its_database(plan, sink))
            continue;
        Track track = {store, plan, .to = track_address_of(store, sink)};
        const bool *nodes = track_nodes(arena, &track);
        for (size_t i = 0; i < plan->node_count; i++)
            if (nodes[i] && node_is_start(&plan->nodes[i]))
                ARENA_PUSH(arena, tracks, *count, with_head(arena, track, &plan->nodes[i]));
    }
    for (const Node *node = plan->nodes; node < plan->nodes + plan->node_count; node++)
        if (node->driver->role == ROLE_SCHEDULE || node->driver->role == ROLE_HOOK)
            ARENA_PUSH(arena, tracks, *count,
                       with_head(arena, (Track){store, plan, .to = &store->address}, node));
    return tracks;
}

const char *track_label(const Track *track) {
    return track_role(track) == ROLE_TRIGGER ? config_text(&track->head->config, "table")
                                             : track->head->id;
}

bool tracks_request_reads(const Store *store, const Plan *plan, Db *db, Error *err) {
    Arena arena = {0};
    size_t count;
    const Track *tracks = tracks_of(&arena, store, plan, &count);
    bool going = true;
    for (size_t i = 0; going && i < count; i++)
        going = track_role(&tracks[i]) != ROLE_READER ||
                requests_put(db, plan->name, &(Request){tracks[i].id, REQUEST_WHOLE_TABLE}, err);
    arena_free(&arena);
    return going;
}

const char *track_writer_name(Arena *arena, const Store *store, const char *pipeline) {
    return arena_printf(arena, "%s@%s", pipeline, store->id);
}
