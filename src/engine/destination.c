/* Writing to a session's destinations. */
#include "base/fault.h"
#include "base/json.h"
#include "engine/session.h"

static size_t width_of(const Session *session, const Carried *carried) {
    const Destination *to = carried->destination;
    size_t asked = to->is_pool ? 1 : field_count(carried->way->end->use, "parallelism");
    if (asked <= 1 || to->driver->open_lane == NULL ||
        !session_setting_is(session, "error_policy", "fail") ||
        carried->target->table->key_count == 0 || carried->target->keeps_order)
        return 1;
    return asked < LANES_MOST ? asked : LANES_MOST;
}

bool destinations_open_lanes(Session *session, Error *err) {
    EACH_DESTINATION(session, to) {
        size_t *widths = ARENA_NEW(&session->arena, size_t, to->table_count);
        bool is_wide = false;
        for (size_t i = 0; i < to->table_count; i++)
            is_wide |= (widths[i] = to->tables[i].width = width_of(session, &to->tables[i])) > 1;
        if (is_wide &&
            (to->lanes = lanes_open(to->sink, to->targets, widths, to->table_count, err)) == NULL)
            return of_sink(false, err);
    }
    return true;
}

int destination_interval_ms(const Destination *to) {
    const Config *config = &to->node->config;
    return !to->is_pool && option_find(to->driver->base.options, "commit_interval") != NULL
               ? (int)config_duration_ms(config, "commit_interval")
               : to->driver->commit_interval_ms;
}

bool destination_commit(Session *session, Destination *to, Position position, Error *err) {
    if (!refusal_explain(session, to->driver->commit(to->sink, position, err), err))
        return false;
    if (to->lanes != NULL)
        lanes_note_commit(to->lanes);
    to->delivered = to->driver->stores_position ? position : 0;
    to->uncommitted = to->is_unflushed = false;
    return true;
}

bool destination_commit_lazily(Session *session, Destination *to, Position position, Error *err) {
    if (to->driver->commit_lazily == NULL || to->lanes != NULL)
        return destination_commit(session, to, position, err);
    if (!refusal_explain(session, to->driver->commit_lazily(to->sink, position, err), err))
        return false;
    to->delivered = position;
    to->uncommitted = false;
    to->is_unflushed = true;
    return true;
}

bool destinations_flush(Session *session, Error *err) {
    EACH_DESTINATION(session, to)
        if (to->is_unflushed && !fault_has_bug("never_flush") &&
            !destination_commit(session, to, to->delivered, err))
            return false;
    return true;
}

bool destinations_yield_store(Session *session, Error *err) {
    EACH_DESTINATION(session, to) {
        if (!to->holds_store || !to->uncommitted)
            continue;
        fault_point("before_commit");
        if (!destination_commit(session, to, session->reached.position, err))
            return false;
        fault_point("after_commit");
    }
    return true;
}

static bool write_to(Session *session, Destination *to, const Changes *changes, bool is_repair,
                     Error *err) {
    size_t count = changes_row_count(changes), most = session->job->leg->max_records;
    to->uncommitted |= count > 0;
    for (size_t i = 0; is_repair && to->driver->make_way != NULL && i < changes->batch_count; i++)
        if (!of_sink(to->driver->make_way(to->sink, changes->batches[i], err), err))
            return false;
    /* A pool takes the rows of one origin together. */
    if (most == 0 || count <= most || to->is_pool)
        return count == 0 || refusal_write(session, to, changes, is_repair, err);
    for (size_t first = 0; first < count; first += most) {
        changes_take(&to->part, changes, first, count - first < most ? count - first : most);
        if (!refusal_write(session, to, &to->part, is_repair, err))
            return false;
    }
    return true;
}

static bool run_route(Session *session, Batch *batch, Batch **out, uint32_t **starts, Error *err) {
    Carried *carried = &session->tables[batch->table->index];
    if (carried->router == NULL) {
        Routing routing = refusal_routing(session);
        carried->router = router_open(carried->route, &routing);
    }
    for (size_t row = 0; carried_appends(carried) && row < batch->row_count; row++)
        if (batch_row_has_gaps(batch, row))
            target_count_substitution(carried->target, NULL,
                                      "an update was not appended, since its row was deleted "
                                      "before its large values could be read");
    return router_run(carried->router, batch, out, starts, err);
}

bool destinations_write(Session *session, const Changes *changes, bool is_repair, Error *err) {
    if (session->is_plain)
        return write_to(session, session->destinations, changes, is_repair, err);
    if (changes->run_count == 0 || !destinations_yield_store(session, err))
        return changes->run_count == 0;
    Arena *arena = changes->batches[0]->arena;
    Batch **outs = ARENA_NEW(arena, Batch *, session->table_count);
    uint32_t **starts = ARENA_NEW(arena, uint32_t *, session->table_count);
    for (size_t i = 0; i < changes->batch_count; i++) {
        size_t index = changes->batches[i]->table->index;
        if (!run_route(session, changes->batches[i], &outs[index], &starts[index], err))
            return false;
    }
    EACH_DESTINATION(session, to)
        changes_reset(&to->changes, to->table_count);
    for (const Run *run = changes->runs; run < changes->runs + changes->run_count; run++) {
        size_t index = run->batch->table->index, first = run->first_row,
               end = first + run->row_count;
        if (starts[index] != NULL) {
            first = starts[index][first];
            end = starts[index][end];
        }
        changes_add_run(&session->tables[index].destination->changes, outs[index], first,
                        end - first);
    }
    for (int is_last = false; is_last <= true; is_last++)
        EACH_DESTINATION(session, to)
            if (to->holds_store == is_last && !write_to(session, to, &to->changes, is_repair, err))
                return false;
    return true;
}

void destinations_note_deliveries(Session *session) {
    Arena arena = {0};
    json_t *deliveries = json_object();
    EACH_DESTINATION(session, to)
        if (to->delivered != 0)
            json_object_set_new(deliveries, to->key, json_integer((json_int_t)to->delivered));
    buffer_clear(&session->deliveries);
    buffer_add_text(&session->deliveries, json_finish(&arena, deliveries));
    session->state.checkpoint.deliveries = buffer_text(&session->deliveries);
    arena_free(&arena);
}

void destinations_close(Session *session) {
    EACH_DESTINATION(session, to) {
        lanes_close(to->lanes);
        if (to->sink != NULL)
            to->driver->close(to->sink);
        changes_free(&to->changes);
        changes_free(&to->part);
    }
}
