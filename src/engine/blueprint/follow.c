/* A trigger's pass: whether its feed can bring the sinks up to date, or its table has to be copied.
 */
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "engine/blueprint/pass.h"

enum { PAGES_PER_PASS = 16, TRIM_MS = 1000, TRIM_BEHIND_MS = 10000, SAMPLE_ROWS = 1000 };

typedef struct {
    Pass *pass;
    json_t *former, *detail; /* the cursor's, and the next one's */
    FeedState state;
    Window window;
    const char *why_changed; /* the table differs in a way that the feed does not show */
    bool is_first;
    bool is_locked; /* see lock_first */
} Try;

static bool subscribe(Pass *pass, Error *err) {
    const Feed *feed = &pass->flow->feed;
    db_rollback(pass->writer);
    return db_commit(pass->reader, err) && lease_pin(pass->job->lease, pass->home, err) &&
           track_register(pass->track, pass->home, feed, pass->job->version, false, err) &&
           (!feed->facts.exists ||
            track_attach(pass->track, pass->links, feed, &pass->events, err));
}

/* In PostgreSQL a copy needs its table locked before the snapshot. In SQLite, an action removes
 * only rows that have been read if no other could write since the snapshot. */
static bool lock_first(Try *try, Error *err) {
    Pass *pass = try->pass;
    Flow *flow = pass->flow;
    try->is_locked = pass->wants_lock && flow->is_built;
    return (!try->is_locked || pass->reader->kind != DB_SQLITE || pass_begin(pass, err)) &&
           feed_begin(pass->reader, try->is_locked ? &flow->feed : NULL, pass->lock_sql, err);
}

/* Takes the snapshot, and makes sure that the feed is attached and ours. */
static bool look_at_source(Try *try, Error *err) {
    Pass *pass = try->pass;
    Flow *flow = pass->flow;
    const char *stamp;
    if (!lock_first(try, err) ||
        !catalog_stamp(pass->reader, &pass->arena, track_label(pass->track), &stamp, err))
        return false;

    if (flow->stamp == NULL || !text_equal(flow->stamp, stamp) ||
        (flow->is_built && !flow_is_current(pass))) {
        flow_clear(flow);
        db_rollback(pass->writer);
        try->is_locked = false;
        if (!feed_describe(pass->reader, &flow->arena, pass->track->head, track_realm(pass->track),
                           &flow->feed, err))
            return false;
        flow->stamp = arena_strdup(&flow->arena, stamp);
        flow->table = &flow->feed.table;
    }
    pass->is_waiting = !flow->feed.facts.exists;
    if (pass->is_waiting) {
        if (!pass->errand.subscription.exists && !subscribe(pass, err))
            return false;
        error_set(err, ERR_CONFIG, "waiting for the table %s, which does not exist",
                  track_label(pass->track));
        return error_hint(err, "Create it, or correct its name. Case matters in PostgreSQL.");
    }
    if (!feed_look(pass->reader, &pass->arena, &flow->feed, &try->state, err))
        return false;
    return (try->state.is_attached && !track_is_yet_to_skip(&pass->errand.subscription.cursor) &&
            text_equal(pass->errand.subscription.feed,
                       track_feed_id(&pass->arena, pass->track, &flow->feed))) ||
           (subscribe(pass, err) && pass_start_over(err));
}

static bool differs(const Try *try, const char *member) {
    return !json_equal(json_object_get(try->former, member), json_object_get(try->detail, member));
}

/* Finds out whether the feed alone can bring the sinks up to date, and opens its window if so. */
static bool judge_continuity(Try *try, Error *err) {
    Pass *pass = try->pass;
    const Feed *feed = &pass->flow->feed;
    bool is_intact = cursor_is_intact(&pass->errand.cursor), is_same;
    try->former = json_loads(pass->errand.cursor.detail, 0, NULL);
    try->detail = track_describe_source(feed, &try->state);
    try->is_first = is_intact && pass->errand.cursor.text[0] == '\0';
    if (!is_intact)
        pass->why_lost = "its cursor was refused";
    else if (!try->is_first && differs(try, "history"))
        pass->why_lost = "it was made anew, or its feed was broken or passed its limit";
    if (try->is_first || pass->why_lost != NULL)
        return true;
    if (!feed_open_window(pass->reader, &pass->arena, feed, pass->errand.cursor.text, &try->window,
                          err) ||
        !feed_rows_are_same(pass->reader, feed, field_text(try->former, "storage"),
                            try->state.storage, &is_same, err))
        return false;
    try->window.layout = field_text(try->former, "layout");
    try->why_changed = differs(try, "shape") ? "its columns have changed"
                       : !is_same ? "it was truncated or rewritten, or a partition has come or gone"
                       : pass->errand.is_asked_for ? "that was asked for"
                                                   : NULL;
    return true;
}

static void choose_rows(Try *try, Outlet *outlet, json_t *bases) {
    const Pass *pass = try->pass;
    const json_t *former = json_object_get(json_object_get(try->former, "sinks"), outlet->claim);

    bool skips_old = !pass->errand.is_asked_for &&
                     text_equal(config_text(&pass->track->head->config, "start"), "latest");
    bool is_outdated =
        former != NULL && (json_integer_value(former) != outlet->basis || try->why_changed);
    bool is_lost = try->is_first || pass->why_lost != NULL;
    outlet->only_sweeps = !is_lost && skips_old;
    outlet->takes_copy =
        is_lost || (former == NULL ? !skips_old || (try->why_changed && !outlet->appends)
                                   : is_outdated && !outlet->appends);
    outlet->takes_copy &= outlet->sweeps || !outlet->only_sweeps;
    outlet->takes_changes = !outlet->takes_copy || outlet->only_sweeps;
    json_object_set_new(bases, outlet->claim, json_integer(outlet->basis));
}

static void choose_for_sinks(Try *try) {
    Flow *flow = try->pass->flow;
    json_t *bases = json_object();
    for (size_t i = 0; i < flow->outlet_count; i++)
        choose_rows(try, &flow->outlets[i], bases);
    json_object_set_new(try->detail, "sinks", bases);
}

static void tell_why_copied(const Try *try) {
    Pass *pass = try->pass;
    const char *table = track_label(pass->track);
    if (pass->why_lost != NULL)
        findings_add(&pass->events, FINDING_WARNING, "copied %s again%s: %s", table,
                     deliver_appends(pass->flow, ROWS_COPIED)
                         ? ", so sinks that append may have rows twice"
                         : "",
                     pass->why_lost);
    else if (try->why_changed != NULL)
        log_info("wound back %s, since %s", table, try->why_changed);
    if (deliver_is_wanted(pass->flow, ROWS_COPIED))
        log_info("copied %s rows of %s",
                 text_count((uint64_t)atomic_load(&pass->memory->rows_copied)).text, table);
}

/* A copy, or a change to what the cursor relies on, holds as of this snapshot. So the sinks that
 * take changes are first brought to it, however far that is. */
static bool write_rows(Try *try, bool settles, Error *err) {
    Pass *pass = try->pass;
    const Feed *feed = &pass->flow->feed;
    Window *window = &try->window;
    if (!deliver_is_wanted(pass->flow, ROWS_CHANGED))
        return feed_open_window(pass->reader, &pass->arena, feed, NULL, window, err) &&
               (pass->flow->empties_source ||
                letters_clear(pass->home, pass->track->plan->name, pass->track->id, err)) &&
               drain_table(pass, err);
    if (!drain_window(pass, window, settles ? SIZE_MAX : PAGES_PER_PASS, err))
        return false;
    if (settles && !window->is_new) {
        const char *layout = window->layout;
        if (!feed_open_window(pass->reader, &pass->arena, feed,
                              feed_cursor(&pass->arena, feed, window), window, err))
            return false;
        window->layout = layout;
        if (!drain_window(pass, window, SIZE_MAX, err))
            return false;
    }
    if (!pass->errand.is_asked_for && pass->errand.request_count > 0 && !drain_requests(pass, err))
        return false;
    return !deliver_is_wanted(pass->flow, ROWS_COPIED) || drain_table(pass, err);
}

/* A copy into SQLite commits in parts. If it is cut short and its cause is then undone, as by a
 * rollback, it has still to be made again. So the cursor first stops vouching for those sinks. */
static bool withdraw_bases(Try *try, Error *err) {
    Pass *pass = try->pass;
    json_t *bases = json_object_get(try->former, "sinks");
    bool vouches = false;
    for (size_t i = 0; i < pass->flow->outlet_count; i++) {
        const Outlet *outlet = &pass->flow->outlets[i];
        if (outlet->takes_copy && !outlet->appends && field_int(bases, outlet->claim) != 0)
            vouches |= json_object_set_new(bases, outlet->claim, json_integer(0)) == 0;
    }
    if (!vouches)
        return true;
    Cursor next = cursor_make(pass->errand.cursor.epoch, pass->errand.cursor.text,
                              json_text(&pass->arena, try->former));
    pass->keeps_flow = pass_begin(pass, err) && pass_commit_part(pass, &next, err);
    return pass->keeps_flow && pass_start_over(err);
}

/* A row that fails teaches nothing, and must not keep the others from it. */
static bool run_sample(Pass *pass, const bool *needed, Batch *batch, size_t first_row, size_t count,
                       Error *err) {
    const Graph *graph = &pass->flow->graph;
    Arena arena = {0};
    View *views = ARENA_NEW(&arena, View, graph->count);
    views[0] = view_of(&arena, batch, first_row, count);
    bool has_run =
        graph_run(graph, needed, &(Turn){&arena, pass->links->stop, ROWS_COPIED}, views, err);
    arena_free(&arena);
    if (has_run || err->code != ERR_DATA)
        return has_run;
    return count == 1 || text_equal(pass_policy(pass), "fail") ||
           (run_sample(pass, needed, batch, first_row, count / 2, err) &&
            run_sample(pass, needed, batch, first_row + count / 2, count - count / 2, err));
}

static bool take_sample(void *context, Batch *batch, Error *err) {
    Pass *pass = context;
    const Graph *graph = &pass->flow->graph;
    bool *needed = ARENA_NEW(batch->arena, bool, graph->count);
    for (size_t i = graph->count; i-- > 1;) {
        const OperatorDriver *driver = stage_operator(graph->stages[i]);
        needed[i] |= driver != NULL && driver->learns;
        needed[graph->stages[i]->parent->index] |= needed[i];
    }
    return run_sample(pass, needed, batch, 0, batch->row_count, err);
}

/* So that a sink's table is made with the columns that are going to come. */
static bool learn_from_sample(Pass *pass, Error *err) {
    const Flow *flow = pass->flow;
    bool is_untaught = false;
    for (size_t i = 1; i < flow->graph.count; i++) {
        const OperatorDriver *driver = stage_operator(flow->graph.stages[i]);
        is_untaught |= driver != NULL && driver->learns &&
                       json_object_size(flow->graph.stages[i]->lesson) == 0;
    }
    return !is_untaught ||
           feed_scan(pass->reader, &flow->feed, NULL, SAMPLE_ROWS, take_sample, pass, err);
}

static bool build(Pass *pass, Error *err) {
    return flow_compile(pass, err) && learn_from_sample(pass, err) && pass_begin(pass, err) &&
           flow_open(pass, err) && pass_commit_part(pass, NULL, err);
}

static bool deliver(Try *try, Error *err) {
    Pass *pass = try->pass;
    const Errand *errand = &pass->errand;
    Flow *flow = pass->flow;
    bool has_work = try->is_first || pass->why_lost || try->why_changed ||
                    errand->request_count > 0 || !window_is_done(&try->window) ||
                    differs(try, "storage") ||
                    errand->cursor.seal != errand->subscription.cursor.seal;
    if (!has_work && pass->memory->is_checked)
        return true;
    if (!flow->is_built && !build(pass, err))
        return false;
    choose_for_sinks(try);
    if (!has_work && !differs(try, "sinks"))
        return flow_check(pass, false, err);
    bool copies = deliver_is_wanted(flow, ROWS_COPIED), is_sqlite = pass->reader->kind == DB_SQLITE;
    if (!try->is_locked && (is_sqlite ? flow->has_cues : copies)) {
        pass->wants_lock = pass->keeps_flow = true;
        return pass_start_over(err);
    }
    if (!flow_check_outboxes(pass, err) ||
        (pass->writer->kind == DB_SQLITE && pass->why_lost == NULL && !flow->has_cues &&
         !withdraw_bases(try, err)))
        return false;
    pass->epoch += copies || try->why_changed != NULL;
    atomic_store(&pass->memory->is_copying, copies);
    if (copies)
        event_set(pass->job->news);
    if (!((is_sqlite && try->is_locked) || pass_begin(pass, err)) || !flow_check(pass, true, err) ||
        !write_rows(try, copies || try->why_changed || errand->request_count > 0 || flow->has_cues,
                    err) ||
        (pass->has_started && !cues_fire(pass, CUE_DONE, err)))
        return false;
    Cursor next = cursor_make(pass->epoch, feed_cursor(&pass->arena, &flow->feed, &try->window),
                              json_text(&pass->arena, try->detail));
    if (!pass_commit(pass, &next, errand->is_asked_for || deliver_is_wanted(flow, ROWS_CHANGED),
                     err))
        return false;
    tell_why_copied(try);
    pass->why_lost = NULL;
    pass->memory->is_trimmed = false;
    return true;
}

static void note_progress(Try *try) {
    Pass *pass = try->pass;
    TrackMemory *memory = pass->memory;
    const Window *window = &try->window;
    if (window->is_new && !memory->has_goal) {
        memory->has_goal = true;
        memory->goal = window->last;
    }
    pass->has_reached_goal = memory->has_goal &&
                             (window_is_done(window) || window->after >= memory->goal) &&
                             pass->errand.request_count == 0;
    pass->has_more = !window_is_done(window) || !window->is_new || pass->errand.request_count > 0;
    memory->is_checked = true;
}

bool follow_feed(Pass *pass, Error *err) {
    Try try = {pass};
    bool succeeded = look_at_source(&try, err) && judge_continuity(&try, err) && deliver(&try, err);
    if (succeeded)
        note_progress(&try);
    json_decref(try.former);
    json_decref(try.detail);
    return succeeded;
}

/* A backlog is delivered first, for a while, since a feed that has all been passed goes at a
 * stroke. */
static bool is_time_to_trim(const Pass *pass) {
    TrackMemory *memory = pass->memory;
    int64_t now_ms = clock_monotonic_ms();
    if (pass->has_more && memory->backlog_since_ms == 0)
        memory->backlog_since_ms = now_ms;
    return now_ms >= memory->trim_due_ms &&
           (!pass->has_more || now_ms - memory->backlog_since_ms >= TRIM_BEHIND_MS);
}

/* A feed that cannot be trimmed now is trimmed after its next entry. */
void follow_trim(Pass *pass) {
    TrackMemory *memory = pass->memory;
    const Feed *feed = &pass->flow->feed;
    bool is_last = pass->job->once && pass->has_reached_goal, has_more = false;
    memory->is_trimmed |= track_role(pass->track) != ROLE_TRIGGER;
    if (memory->is_trimmed || (!is_last && !is_time_to_trim(pass)))
        return;
    Error ignored;
    const char **cursors;
    size_t count;
    int64_t limit;
    Db *db = links_get(pass->links, pass->track->from, LINK_WRITER, &ignored);
    bool going =
        db != NULL && lease_pin(pass->job->lease, pass->home, &ignored) &&
        cursors_of_feed(pass->home, &pass->arena, track_feed_id(&pass->arena, pass->track, feed),
                        &cursors, &count, &limit, &ignored);
    do
        going = going && feed_trim(db, feed, cursors, count, &has_more, &ignored);
    while (going && has_more && is_last);
    memory->is_trimmed = !going || !has_more;
    memory->backlog_since_ms = memory->is_trimmed ? 0 : memory->backlog_since_ms;
    memory->trim_due_ms = clock_monotonic_ms() + (has_more ? 0 : TRIM_MS);
    links_roll_back(pass->links);
}
