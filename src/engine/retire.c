/* Letting go of what a leg has made outside the store. */
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "engine/drivers.h"
#include "engine/stint.h"
#include "plan/source.h"
#include "store/requests.h"
#include "store/secret.h"

bool stint_describe(Arena *arena, const Stint *stint, LegRecord *record, Error *err) {
    const Node *node = stint->leg->head;
    if (!stint->plan->is_workspace || !leg_has_slot(stint->leg))
        return true;
    record->node =
        json_finish(arena, json_pack("{ss ss ss ss sO*}", "id", node->id, "type",
                                     node->driver->name, "address", node->address.shown, "identity",
                                     node->address.identity, "config", node->config.values));
    return secret_seal(stint->store, arena, node->address.secret, &record->sealed_secret, err);
}

static bool owner_of(const Stint *stint, Arena *arena, const Event *stop, Owner *owner,
                     Error *err) {
    PipelineState state;
    *owner = stint_owner(stint, stop);
    if (!state_load(stint->store, arena, stint->plan->name, stint->number, &state, err))
        return false;
    owner->has_run = state_has_run(&state);
    return true;
}

bool stint_release_source(const Stint *stint, const Event *stop, Error *err) {
    const Node *node = stint->leg->head;
    if (!leg_has_slot(stint->leg))
        return true;
    if (node->address.secret[0] == '\0')
        return error_set(err, ERR_CONFIG, "without them the source cannot be reached");
    const SourceDriver *driver = source_driver_of(node);
    Arena arena = {0};
    Owner owner;
    Source *source =
        owner_of(stint, &arena, stop, &owner, err) ? driver->open(node, &owner, err) : NULL;
    bool released = source != NULL && driver->release(source, err);
    if (source != NULL)
        driver->close(source);
    arena_free(&arena);
    return released || error_wrap(err, "the source %s", node->address.shown);
}

static bool release_terminus(const Terminus *terminus, Error *err) {
    const SinkDriver *driver = sink_driver_of(&terminus->node);
    if (driver->release == NULL || terminus->node.address.secret[0] == '\0')
        return true;
    Sink *sink = driver->open(&terminus->node, &terminus->owner, err);
    bool released = sink != NULL && driver->release(sink, err);
    if (sink != NULL)
        driver->close(sink);
    return released;
}

void stint_release_outputs(const Stint *stint, const Event *stop) {
    Arena arena = {0};
    json_t *seen = json_object();
    Owner owner;
    Error err;
    bool is_known = owner_of(stint, &arena, stop, &owner, &err);
    for (const Way *way = stint->leg->ways;
         is_known && way < stint->leg->ways + stint->leg->way_count; way++) {
        if (!node_is_output(way->end))
            continue;
        Terminus terminus = stint_terminus(&arena, stint, way->end, &owner);
        if (!field_is(seen, terminus.key) && !release_terminus(&terminus, &err))
            log_warning("the pipeline's bookkeeping stays in the destination: %s", err.message);
        json_object_set_new(seen, terminus.key, json_true());
    }
    json_decref(seen);
    arena_free(&arena);
}

bool leg_request_copies(Store *store, Arena *arena, const char *pipeline, uint32_t number,
                        Error *err) {
    PipelineState state;
    Request *requests = NULL;
    size_t count = 0;
    if (!state_load(store, arena, pipeline, number, &state, err))
        return false;
    for (size_t i = 0; i < state.table_count; i++)
        if (state.tables[i].phase != PHASE_REMOVED)
            ARENA_PUSH(arena, requests, count,
                       ((Request){state.tables[i].id, REQUEST_WHOLE_TABLE}));
    return requests_add(store, pipeline, requests, count, err);
}

bool leg_drop_tables(const Lease *lease, uint32_t number, Error *err) {
    Arena arena = {0};
    Lease own = *lease;
    PipelineState state = {0};
    own.leg = number;
    bool going = state_load(lease->store, &arena, lease->pipeline, number, &state, err),
         has_any = false;
    for (size_t i = 0; going && i < state.table_count; i++) {
        has_any |= state.tables[i].phase != PHASE_REMOVED;
        state.tables[i].phase = PHASE_REMOVED;
    }
    state.checkpoint.spool_count = 0;
    going = going && (!has_any || state_save(&own, &state, err));
    arena_free(&arena);
    return going;
}

static bool release_former(Arena *arena, const Plan *plan, const char *uid, const Lease *lease,
                           const LegRecord *record, const Event *stop) {
    json_t *json = json_loads(record->node, 0, NULL);
    const Driver *const *driver = engine_steps;
    while (*driver != NULL && !text_equal((*driver)->name, field_text(json, "type")))
        driver++;
    Error err;
    Node node = {field_text(json, "id"),
                 *driver,
                 {"", field_text(json, "address"), field_text(json, "identity")},
                 {*driver ? (*driver)->options : NULL, json_object_get(json, "config")}};
    Stint stint = stint_of(arena, plan, uid, &(Leg){&node}, record->number, lease->store);
    stint.lease = lease;
    bool released = *driver == NULL || (secret_open(lease->store, arena, record->sealed_secret,
                                                    &node.address.secret, &err) &&
                                        stint_release_source(&stint, stop, &err));
    if (!released)
        log_warning("%s; it is no longer read, so %s", err.message,
                    source_driver_of(&node)->leftovers(arena, stint.title));
    json_decref(json);
    return released;
}

bool legs_retire(const Plan *plan, const char *uid, const Lease *lease, const Event *stop,
                 Error *err) {
    Arena arena = {0};
    size_t leg_count, count = 0;
    const Leg *legs = legs_of(&arena, plan, &leg_count);
    LegRecord *records = NULL;
    bool going = legs_list(lease->store, &arena, plan->name, &records, &count, err);
    for (size_t i = 0; going && i < count; i++) {
        bool is_kept = false;
        for (size_t j = 0; j < leg_count; j++)
            is_kept |= text_equal(legs[j].name, records[i].name);
        going = is_kept || leg_drop_tables(lease, records[i].number, err);
        if (going && !is_kept && records[i].node[0] != '\0' &&
            release_former(&arena, plan, uid, lease, &records[i], stop))
            going = legs_put(lease, &(LegRecord){records[i].number, records[i].name, "", ""}, err);
    }
    arena_free(&arena);
    return going;
}
