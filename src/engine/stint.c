#include "engine/stint.h"

#include <inttypes.h>

#include "base/text.h"
#include "store/pools.h"

extern const SinkDriver sink_postgres, sink_sqlite;

static const char *derive_uid(Arena *arena, const char *uid, const char *part) {
    return arena_printf(arena, "%s%08" PRIx32, uid_kin(arena, uid),
                        (uint32_t)hash64(slice_of(part), hash64(slice_of(uid), 0)));
}

Stint stint_of(Arena *arena, const Plan *plan, const char *uid, const Leg *leg, uint32_t number,
               Store *store) {
    const char *title = number == 0 ? plan->name : arena_printf(arena, "%s@%u", plan->name, number);
    return (Stint){plan, leg, number, title, number == 0 ? uid : derive_uid(arena, uid, title),
                   store};
}

bool stints_list(Arena *arena, const Plan *plan, const char *uid, Store *store, Stint **stints,
                 size_t *count, Error *err) {
    size_t leg_count, record_count;
    const Leg *legs = legs_of(arena, plan, &leg_count);
    LegRecord *records;
    *stints = NULL;
    *count = 0;
    if (!legs_list(store, arena, plan->name, &records, &record_count, err))
        return false;
    if (!plan->is_workspace && record_count == 0)
        ARENA_PUSH(arena, records, record_count, ((LegRecord){0, legs->name}));
    for (const Leg *leg = legs; leg < legs + leg_count; leg++)
        for (size_t i = 0; i < record_count; i++)
            if (text_equal(records[i].name, leg->name))
                ARENA_PUSH(arena, *stints, *count,
                           stint_of(arena, plan, uid, leg, records[i].number, store));
    return true;
}

bool stint_is_used(const Stint *stint, bool *is_used, Error *err) {
    Store *store = stint->store;
    Arena arena = {0};
    PoolRecord *records;
    size_t count = 1;
    bool is_known = !node_is_output(stint->leg->head) ||
                    (store_borrow(store, err) &&
                     store_give_back(store,
                                     pools_list(&store->db, &arena, stint->plan->name,
                                                stint->leg->head->id, &records, &count, err),
                                     err));
    *is_used = count > 0;
    arena_free(&arena);
    return is_known;
}

Owner stint_owner(const Stint *stint, const Event *stop) {
    return (Owner){stint->title, stint->uid, stint->lease ? stint->lease->token : 0, .stop = stop,
                   .has_no_tail = stint->leg->has_no_tail || stint->is_sample};
}

Terminus stint_terminus(Arena *arena, const Stint *stint, const Node *output,
                        const Owner *source_owner) {
    Terminus terminus = {.node = *output, .owner = *source_owner};
    Node *node = &terminus.node;
    if (node_is_view(output)) {
        node->driver = stint->store->kind == DB_SQLITE ? &sink_sqlite.base : &sink_postgres.base;
        node->address = stint->store->address;
        node->config.options = node->driver->options;
    }
    bool is_shared = stint->plan->is_workspace && !sink_driver_of(node)->keeps_history;
    node->prefix_is_in_namings = is_shared;
    terminus.key = node_is_view(output) ? "views"
                   : is_shared || !stint->plan->is_workspace
                       ? node->address.identity
                       : arena_printf(arena, "%s %s", node->address.identity, node->id);
    terminus.owner.pipeline = stint->plan->name;
    if (stint->plan->is_workspace)
        terminus.owner.uid = derive_uid(arena, stint->uid, terminus.key);
    return terminus;
}
