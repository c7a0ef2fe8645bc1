#include "base/clock.h"
#include "base/log.h"
#include "control/control.h"
#include "plan/sink.h"
#include "plan/source.h"

enum { OWNER_PATIENCE_MS = 10000, POLL_MS = 100 };

/* The owner sees that the pipeline is being deleted, and lets go. One that is frozen is fenced. */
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

static bool release_ends(Store *store, Arena *arena, const Pipeline *pipeline,
                         const Definition *definition, const Lease *lease, bool force,
                         const Event *stop, Error *err) {
    PipelineState state;
    if (!state_load(store, arena, pipeline->name, &state, err))
        return false;
    Owner owner = {pipeline->name, pipeline->uid, lease->token, state_has_run(&state), 0, stop};
    const Node *node = plan_node(&definition->plan, ROLE_SOURCE);
    if (!release_source(node, &owner, err)) {
        if (!force || err->code == ERR_STOPPED)
            return error_hint(err, "Try again when the source can be reached. If it is gone for "
                                   "good, add --force.");
        log_warning("%s", err->message);
        log_warning("%s", source_driver_of(node)->leftovers(arena, pipeline->name));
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
