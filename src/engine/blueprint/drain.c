/* Where a pass's rows come from: the feed, the whole table, or the keys that are asked for. */
#include "base/clock.h"
#include "base/fault.h"
#include "base/json.h"
#include "data/relay.h"
#include "data/row_json.h"
#include "engine/blueprint/pass.h"

static bool deliver_survivors(void *context, Batch *batch, Error *err) {
    return deliver_rows(context, ROWS_SURVIVING, batch, err);
}

typedef struct {
    Pass *pass;
    Window *window;
    size_t left_count;
} Pages;

static bool read_page(void *context, Arena *arena, Batch **batch, bool *is_last, Error *err) {
    Pages *pages = context;
    const Feed *feed = &pages->pass->flow->feed;
    arena_reset(arena);
    *batch = batch_new(arena, &feed->table);
    bool read = feed_read(pages->pass->reader, feed, pages->window, *batch, err);
    *is_last = --pages->left_count == 0 || window_is_done(pages->window);
    return read;
}

static bool deliver_page(void *context, Batch *batch, Error *err) {
    fault_point("batch_built");
    return deliver_rows(context, ROWS_CHANGED, batch, err);
}

bool drain_window(Pass *pass, Window *window, size_t most_pages, Error *err) {
    const Feed *feed = &pass->flow->feed;
    /* A refused row and onStart have questions for the reader. */
    bool overlaps = !pass->memory->is_careful && !pass->flow->has_cues;
    bool going =
        window_is_done(window) || relay_batches(read_page, &(Pages){pass, window, most_pages},
                                                overlaps, deliver_page, pass, err);
    return going && (!deliver_is_wanted(pass->flow, ROWS_SURVIVING) ||
                     feed_scan_survivors(pass->reader, feed, window, deliver_survivors, pass, err));
}

/* What has been written so far may commit, if writing it again after a crash does no harm. */
static bool let_others_write(Pass *pass, Error *err) {
    const Flow *flow = pass->flow;
    return !links_should_yield(pass->links, pass->writer) || flow->reader != NULL ||
           flow->has_cues || deliver_appends(flow, ROWS_COPIED) ||
           (pass->change_count > 0 && deliver_appends(flow, ROWS_CHANGED)) ||
           (pass_commit_part(pass, NULL, err) && pass_begin(pass, err) &&
            flow_check(pass, true, err));
}

bool drain_copied(void *context, Batch *batch, Error *err) {
    Pass *pass = context;
    if (!deliver_rows(pass, ROWS_COPIED, batch, err))
        return false;
    atomic_fetch_add(&pass->memory->rows_copied, (int64_t)batch->row_count);
    fault_point("mid_copy");
    return let_others_write(pass, err);
}

bool drain_begin_copy(Pass *pass, Error *err) {
    const Flow *flow = pass->flow;
    atomic_store(&pass->memory->rows_copied, 0);
    for (const Outlet *outlet = flow->outlets; outlet < flow->outlets + flow->outlet_count;
         outlet++)
        if (outlet->takes_copy && outlet->sweeps &&
            !table_sink_begin_copy(outlet->sink, outlet->only_sweeps, err))
            return false;
    return true;
}

bool drain_end_copy(Pass *pass, Error *err) {
    const Flow *flow = pass->flow;
    const bool *needed = deliver_stages(flow, ROWS_COPIED, &pass->arena);
    Turn turn = {&pass->arena, pass->links->stop, ROWS_COPIED, .books = &pass->books};
    for (size_t i = 0; i < flow->graph.count; i++) {
        const OperatorDriver *driver = stage_operator(flow->graph.stages[i]);
        if (needed[i] && driver != NULL && driver->end_copy != NULL &&
            !driver->end_copy(flow->graph.stages[i]->state, &turn, err))
            return false;
    }
    for (const Outlet *outlet = flow->outlets; outlet < flow->outlets + flow->outlet_count;
         outlet++)
        if (outlet->takes_copy && outlet->sweeps && !table_sink_end_copy(outlet->sink, err))
            return error_wrap(err, "node \"%s\": removing stale rows", outlet->stage->node->id);
    return true;
}

/* As feed_scan takes it. */
static const char *order_of_copy(const Flow *flow) {
    const char *order = NULL;
    for (const Outlet *outlet = flow->outlets; outlet < flow->outlets + flow->outlet_count;
         outlet++) {
        const OperatorDriver *driver = stage_operator(outlet->stage);
        const char *time =
            driver && driver->time_column ? driver->time_column(outlet->stage->state) : NULL;
        if (outlet->takes_copy && time != NULL && table_find_column(flow->table, time) >= 0)
            return time;
        if (outlet->takes_copy &&
            (outlet->appends || !table_sink_facts(outlet->sink)->follows_source))
            order = "";
    }
    return order;
}

/* An action needs the snapshot. Else it ends here, since its lock may be in the way of a sweep. */
bool drain_table(Pass *pass, Error *err) {
    const Flow *flow = pass->flow;
    return cues_start(pass, err) && drain_begin_copy(pass, err) &&
           feed_scan(pass->reader, &flow->feed, order_of_copy(flow), 0, drain_copied, pass, err) &&
           (flow->has_cues || db_commit(pass->reader, err)) && drain_end_copy(pass, err);
}

typedef struct {
    Pass *pass;
    json_t *keys; /* a set of those that have not been found */
    Version version;
} Replay;

static bool deliver_requested(void *context, Batch *batch, Error *err) {
    Replay *replay = context;
    Batch *found = batch_new(batch->arena, batch->table);
    for (size_t row = 0; row < batch->row_count; row++) {
        const char *key =
            json_finish(batch->arena, key_to_json(batch->table, batch_new_image(batch, row)));
        if (json_object_del(replay->keys, key) != 0)
            continue;
        size_t added = batch_borrow_row(found, batch, row);
        found->ops[added] = OP_UPDATE;
        found->versions[added] = replay->version;
    }
    return deliver_rows(replay->pass, ROWS_REPLAYED, found, err);
}

/* A row that is gone has been deleted, unless the pipeline empties the table; then its letter has
 * it. */
static bool add_missing(const Replay *replay, const char *key, Batch *batch, Error *err) {
    Pass *pass = replay->pass;
    const char *text;
    if (!pass->flow->empties_source) {
        if (batch->table->key_count > 0 &&
            !key_from_json(batch, batch_add_row(batch, OP_DELETE, replay->version, 0), key))
            batch->row_count--;
        return true;
    }
    if (!letters_row_of(pass->home, &pass->arena, pass->track->plan->name, pass->track->id, key,
                        &text, err))
        return false;
    return text[0] == '\0' ||
           row_from_json(batch, batch_add_row(batch, OP_UPDATE, replay->version, 0), text) ||
           error_set(err, ERR_CONFIG, "the dead letter of %.200s no longer fits the table's types",
                     key);
}

bool drain_requests(Pass *pass, Error *err) {
    const Request *requests = pass->errand.requests;
    size_t count = pass->errand.request_count;
    const Feed *feed = &pass->flow->feed;
    /* A new version, so that a row which is refused again gets a new letter. */
    Replay replay = {pass, json_object(), version_make(0, (Position)clock_wall_us(), 0)};
    for (size_t i = 0; i < count; i++)
        json_object_set_new(replay.keys, requests[i].key, json_true());
    bool going = cues_start(pass, err) &&
                 feed_scan(pass->reader, feed, NULL, 0, deliver_requested, &replay, err);
    Batch *gone = batch_new(&pass->arena, &feed->table);
    for (size_t i = 0; going && i < count; i++)
        going = json_object_get(replay.keys, requests[i].key) == NULL ||
                add_missing(&replay, requests[i].key, gone, err);
    json_decref(replay.keys);
    return going && deliver_rows(pass, ROWS_REPLAYED, gone, err);
}
