/* Letting go of the source: delete and pause. */
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "control/control.h"
#include "engine/track.h"
#include "plan/sink.h"
#include "plan/source.h"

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

static bool release_source(const Node *node, const Owner *owner, Error *err) {
    const SourceDriver *driver = source_driver_of(node);
    if (driver->release == NULL)
        return true;
    if (node->address.secret[0] == '\0')
        return error_set(err, ERR_CONFIG, "without them the source cannot be reached");
    Source *source = driver->open(node, owner, err);
    bool released = source != NULL && driver->release(source, err);
    if (source != NULL)
        driver->close(source);
    return released || error_wrap(err, "the source %s", node->address.shown);
}

static void release_sink(const Node *node, const Owner *owner) {
    const SinkDriver *driver = sink_driver_of(node);
    Error err;
    if (driver->release == NULL || node->address.secret[0] == '\0')
        return;
    Sink *sink = driver->open(node, owner, &err);
    if (sink == NULL || !driver->release(sink, &err))
        log_warning("the pipeline's bookkeeping stays in the destination: %s", err.message);
    if (sink != NULL)
        driver->close(sink);
}

static bool release_blueprint(Store *store, Arena *arena, const Pipeline *pipeline,
                              const Plan *plan, bool force, const Event *stop, Error *err) {
    Links links = {stop};
    bool released;
    Db *home = links_get(&links, &store->address, LINK_WRITER, err);
    bool going = home != NULL &&
                 (home->kind != DB_POSTGRES || pg_evict_owner(&home->pg, pipeline->uid, err));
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
    PipelineState state;
    if (!state_load(store, arena, pipeline->name, &state, err))
        return false;
    Owner owner = {pipeline->name, pipeline->uid, lease->token, state_has_run(&state),
                   .stop = stop};
    const Node *node = plan_node(&definition->plan, ROLE_SOURCE);
    if (!release_source(node, &owner, err)) {
        if (!force || err->code == ERR_STOPPED)
            return error_hint(err, "Try again when the source can be reached. If it is gone for "
                                   "good, add --force.");
        log_warning("%s", err->message);
        log_warning("if the source still exists, %s",
                    source_driver_of(node)->leftovers(arena, pipeline->name));
    }
    release_sink(plan_node(&definition->plan, ROLE_SINK), &owner);
    return true;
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
static bool give_up_log(Store *store, Arena *arena, const Pipeline *pipeline, const Node *node,
                        const Lease *lease, const Event *stop, Error *err) {
    PipelineState state;
    if (!state_load(store, arena, pipeline->name, &state, err))
        return false;
    for (size_t i = 0; i < state.table_count; i++)
        if (state.tables[i].phase != PHASE_REMOVED)
            state.tables[i].phase = PHASE_PENDING;
    state.checkpoint.spool_count = 0;
    Owner owner = {pipeline->name, pipeline->uid, lease->token, state_has_run(&state),
                   .stop = stop};
    return state_save(lease, &state, err) &&
           (release_source(node, &owner, err) ||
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

static void warn_of_kept_slot(const Pipeline *pipeline, const Node *node, const Event *stop) {
    const SourceDriver *driver = source_driver_of(node);
    Owner owner = {pipeline->name, pipeline->uid, .has_run = true, .stop = stop};
    Error ignored;
    Retention retention = {0};
    if (driver->retention == NULL)
        return;
    Source *source = driver->open(node, &owner, &ignored);
    if (source == NULL || !driver->retention(source, &retention, &ignored) ||
        retention.cap_bytes == 0)
        log_warning("unless the source has a max_slot_wal_keep_size, the slot keeps log without "
                    "limit while no replicate waits on this pipeline");
    if (source != NULL)
        driver->close(source);
}

static bool pause_pipeline(Store *store, Arena *arena, const Pipeline *pipeline, const Node *node,
                           bool keep_slot, const Event *stop, Error *err) {
    /* A slot that is gone is not kept. */
    if (!registry_enable(store, pipeline->name, false,
                         keep_slot && (pipeline->enabled || pipeline->keeps_slot), err))
        return false;
    if (keep_slot) {
        warn_of_kept_slot(pipeline, node, stop);
        return await_paused(store, arena, pipeline->name, stop, err);
    }
    Lease lease;
    if (!take_lease(store, arena, pipeline->name, stop, &lease, err))
        return false;
    bool released = give_up_log(store, arena, pipeline, node, &lease, stop, err);
    lease_release(&lease);
    return released;
}

bool control_pause(Store *store, const char *name, bool keep_slot, const Event *stop, Error *err) {
    Arena arena = {0};
    Pipeline pipeline;
    Definition definition = {0};
    bool paused =
        registry_get(store, &arena, name, &pipeline, err) &&
        (pipeline.kind == KIND_BLUEPRINT
             ? registry_enable(store, name, false, true, err) &&
                   await_paused(store, &arena, name, stop, err)
             : control_load(store, &pipeline, &definition, err) &&
                   pause_pipeline(store, &arena, &pipeline,
                                  plan_node(&definition.plan, ROLE_SOURCE), keep_slot, stop, err));
    definition_free(&definition);
    arena_free(&arena);
    return paused;
}
