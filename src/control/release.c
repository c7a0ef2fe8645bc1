/* Letting go of the source: delete and pause. */
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "control/control.h"
#include "engine/blueprint/track.h"
#include "engine/stint.h"
#include "plan/source.h"
#include "store/pools.h"

enum { OWNER_PATIENCE_MS = 10000, POLL_MS = 100, LOCK_RETRY_MS = 1000 };

/* The owner sees what the store now says, and lets go. One that is frozen is fenced. */
static bool take_lease(Store *store, Arena *arena, const char *name, const Event *stop,
                       Lease *lease, Error *err) {
    for (int64_t deadline = clock_monotonic_ms() + OWNER_PATIENCE_MS;;) {
        const char *holder;
        if (!event_check_stop(stop, err) ||
            !lease_acquire(store, arena, name, clock_monotonic_ms() > deadline, lease, &holder,
                           err))
            return false;
        if (holder == NULL)
            return true;
        event_wait(stop, NULL, POLL_MS);
    }
}

static bool release_blueprint(Store *store, Arena *arena, const Pipeline *pipeline,
                              const Plan *plan, bool force, const Event *stop, Error *err) {
    Links links = {stop};
    bool released;
    Db *home = links_get(&links, &store->address, LINK_WRITER, err);
    bool going = home != NULL &&
                 (home->kind != DB_POSTGRES || pg_evict_owner(&home->pg, pipeline->uid, 0, err));
    int64_t deadline = clock_monotonic_ms() + OWNER_PATIENCE_MS;
    while (!(released = going && tracks_drop_feeds(store, &links, pipeline->name, err)) && going &&
           err->code == ERR_TRANSIENT && clock_monotonic_ms() < deadline)
        event_wait(stop, NULL, LOCK_RETRY_MS);
    if (!released && force && err->code != ERR_STOPPED) {
        log_warning("%s; a daemon will try again", err->message);
        released = true;
    }
    size_t count;
    const Track *tracks = tracks_of(arena, store, plan, &count);
    for (size_t i = 0; released && i < count; i++) {
        Error left;
        links_close(&links);
        if (tracks[i].to->secret[0] != '\0' &&
            !track_release(&tracks[i], &links, pipeline->uid, &left))
            log_warning("the pipeline's bookkeeping stays in %s: %s", tracks[i].to->shown,
                        left.message);
    }
    links_close(&links);
    return released ||
           error_hint(err,
                      "Try again later, or add --force to leave the feed for a daemon to remove.");
}

static bool release_ends(Store *store, Arena *arena, const Pipeline *pipeline,
                         const Definition *definition, const Lease *lease, bool force,
                         const Event *stop, Error *err) {
    if (pipeline->kind == KIND_BLUEPRINT)
        return release_blueprint(store, arena, pipeline, &definition->plan, force, stop, err);
    Stint *stints;
    size_t count;
    if (!stints_list(arena, &definition->plan, pipeline->uid, store, &stints, &count, err))
        return false;
    for (Stint *stint = stints; stint < stints + count; stint++) {
        stint->lease = lease;
        if (stint_release_source(stint, stop, err))
            continue;
        if (!force || err->code == ERR_STOPPED)
            return error_hint(err, "Try again when the source can be reached. If it is gone for "
                                   "good, add --force.");
        log_warning("%s", err->message);
        log_warning("if the source still exists, %s",
                    source_driver_of(stint->leg->head)->leftovers(arena, stint->title));
    }
    for (size_t i = 0; i < count; i++)
        stint_release_outputs(&stints[i], stop);
    return legs_retire(&definition->plan, pipeline->uid, lease, stop, err) &&
           pools_sweep(lease, true, err);
}

/* With force, a key that is lost only means that neither end can be reached. */
static bool load(Store *store, const Pipeline *pipeline, bool force, Definition *definition,
                 Error *err) {
    if (control_load(store, pipeline, definition, err))
        return true;
    if (force)
        log_warning("%s", err->message);
    return force && definition_build(definition, err);
}

static bool delete_pipeline(Store *store, Arena *arena, const Pipeline *pipeline,
                            const Definition *definition, bool force, const Event *stop,
                            Error *err) {
    Lease lease;
    Error ignored;
    bool held = registry_mark_deleting(store, pipeline->name, true, err) &&
                take_lease(store, arena, pipeline->name, stop, &lease, err);
    bool deleted = held &&
                   release_ends(store, arena, pipeline, definition, &lease, force, stop, err) &&
                   registry_remove(store, pipeline->name, err);
    if (!deleted && !registry_mark_deleting(store, pipeline->name, false, &ignored))
        log_warning("pipeline %s stays marked for deletion", pipeline->name);
    if (held)
        lease_release(&lease);
    return deleted;
}

bool control_delete(Store *store, const char *name, bool force, const Event *stop, Error *err) {
    Arena arena = {0};
    Pipeline pipeline;
    Definition definition = {0};
    bool deleted = registry_get(store, &arena, name, &pipeline, err) &&
                   load(store, &pipeline, force, &definition, err) &&
                   delete_pipeline(store, &arena, &pipeline, &definition, force, stop, err);
    definition_free(&definition);
    arena_free(&arena);
    return deleted;
}

/* The tables are marked first, so that no crash leaves them live without their log. */
static bool give_up_log(Arena *arena, const Stint *stint, const Event *stop, Error *err) {
    PipelineState state;
    if (!state_load(stint->store, arena, stint->plan->name, stint->number, &state, err))
        return false;
    for (size_t i = 0; i < state.table_count; i++)
        if (state.tables[i].phase != PHASE_REMOVED)
            state.tables[i].phase = PHASE_PENDING;
    state.checkpoint.spool_count = 0;
    return state_save(stint->lease, &state, err) &&
           (stint_release_source(stint, stop, err) ||
            error_hint(err, "The pipeline is paused, but still has its slot. Run this again when "
                            "the source can be reached."));
}

static bool await_paused(Store *store, Arena *arena, const char *name, const Event *stop,
                         Error *err) {
    for (int64_t deadline = clock_monotonic_ms() + OWNER_PATIENCE_MS;
         clock_monotonic_ms() < deadline; event_wait(stop, NULL, POLL_MS)) {
        Pipeline pipeline;
        if (!event_check_stop(stop, err) || !registry_get(store, arena, name, &pipeline, err))
            return false;
        json_t *status = control_status(&pipeline);
        bool is_paused = text_equal(field_text(status, "state"), "paused");
        json_decref(status);
        if (is_paused)
            return true;
    }
    return error_set(err, ERR_CONFIG,
                     "pipeline %s is marked as paused, but its owner has not stopped yet", name);
}

static void warn_of_kept_slot(const Stint *stint, const Event *stop) {
    const Node *node = stint->leg->head;
    const SourceDriver *driver = source_driver_of(node);
    Owner owner = stint_owner(stint, stop);
    owner.has_run = true;
    Error ignored;
    Retention retention = {0};
    Source *source = driver->open(node, &owner, &ignored);
    if (source == NULL || !driver->retention(source, &retention, &ignored) ||
        retention.cap_bytes == 0)
        log_warning("unless the source has a max_slot_wal_keep_size, the slot keeps log without "
                    "limit while no replicate waits on this pipeline");
    if (source != NULL)
        driver->close(source);
}

static bool pause_pipeline(Store *store, Arena *arena, const Pipeline *pipeline, const Plan *plan,
                           bool keep_slot, const Event *stop, Error *err) {
    Stint *stints;
    size_t count;
    /* A slot that is gone is not kept. */
    if (!registry_enable(store, pipeline->name, false,
                         keep_slot && (pipeline->enabled || pipeline->keeps_slot), err) ||
        !stints_list(arena, plan, pipeline->uid, store, &stints, &count, err))
        return false;
    for (size_t i = 0; keep_slot && i < count; i++)
        if (leg_has_slot(stints[i].leg))
            warn_of_kept_slot(&stints[i], stop);
    if (keep_slot)
        return await_paused(store, arena, pipeline->name, stop, err);
    Lease lease;
    if (!take_lease(store, arena, pipeline->name, stop, &lease, err))
        return false;
    bool released = stints_list(arena, plan, pipeline->uid, store, &stints, &count, err) &&
                    legs_retire(plan, pipeline->uid, &lease, stop, err);
    for (size_t i = 0; released && i < count; i++) {
        stints[i].lease = &lease;
        lease.leg = stints[i].number;
        released = !leg_has_slot(stints[i].leg) || give_up_log(arena, &stints[i], stop, err);
    }
    lease_release(&lease);
    return released;
}

bool control_pause(Store *store, const char *name, bool keep_slot, const Event *stop, Error *err) {
    Arena arena = {0};
    Pipeline pipeline;
    Definition definition = {0};
    bool paused = registry_get(store, &arena, name, &pipeline, err) &&
                  (pipeline.kind == KIND_BLUEPRINT
                       ? registry_enable(store, name, false, true, err) &&
                             await_paused(store, &arena, name, stop, err)
                       : control_load(store, &pipeline, &definition, err) &&
                             pause_pipeline(store, &arena, &pipeline, &definition.plan, keep_slot,
                                            stop, err));
    definition_free(&definition);
    arena_free(&arena);
    return paused;
}
