#include "engine/track.h"

#include "base/text.h"

const Address *track_address_of(const Store *store, const Node *node) {
    return node->address.identity[0] == '\0' ? &store->address : &node->address;
}

uint64_t track_realm(const Track *track) {
    return feed_realm(track->store->id, track->trigger->address.identity);
}

const bool *track_nodes(Arena *arena, const Track *track) {
    const Plan *plan = track->plan;
    bool *marks = ARENA_NEW(arena, bool, plan->node_count);
    for (size_t i = 0; i < plan->node_count; i++)
        marks[i] = plan->nodes[i].driver->role == ROLE_TABLE &&
                   text_equal(plan->nodes[i].address.identity,
                              track_is_local(track) ? "" : track->to->identity);
    plan_mark_upstream(plan, marks);
    return marks;
}

static bool is_first_of_its_database(const Plan *plan, const Node *sink) {
    for (const Node *other = plan->nodes; other < sink; other++)
        if (other->driver->role == ROLE_TABLE &&
            text_equal(other->address.identity, sink->address.identity))
            return false;
    return true;
}

Track *tracks_of(Arena *arena, const Store *store, const Plan *plan, size_t *count) {
    Track *tracks = NULL;
    *count = 0;
    for (const Node *sink = plan->nodes; sink < plan->nodes + plan->node_count; sink++) {
        if (sink->driver->role != ROLE_TABLE || !is_first_of_its_database(plan, sink))
            continue;
        Track track = {store, plan, .to = track_address_of(store, sink)};
        const bool *nodes = track_nodes(arena, &track);
        for (size_t i = 0; i < plan->node_count; i++) {
            if (!nodes[i] || plan->nodes[i].driver->role != ROLE_TRIGGER)
                continue;
            bool is_local = track_is_local(&track);
            track.trigger = &plan->nodes[i];
            track.from = track_address_of(store, track.trigger);
            track.key = arena_printf(arena, "%s/%s%s%s", plan->name, track.trigger->id,
                                     is_local ? "" : "@", is_local ? "" : track.to->identity);
            track.id = (uint32_t)hash64(slice_of(track.key), 0) & INT32_MAX;
            ARENA_PUSH(arena, tracks, *count, track);
        }
    }
    return tracks;
}

const char *track_writer_name(Arena *arena, const Store *store, const char *pipeline) {
    return arena_printf(arena, "%s@%s", pipeline, store->id);
}
