#include "engine/pass.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "store/letters.h"

enum { PAGES_PER_PASS = 8, MAX_TRIES = 8, TRIM_MS = 1000 };

/* One try of a pass. */
typedef struct {
    Pass *pass;
    Subscription subscription; /* as the store has it */
    Cursor cursor;             /* the true one */
    json_t *former, *detail;   /* the cursor's, and the next one's */
    FeedState state;
    Window window;
    const char *why_changed; /* the table differs in a way that the feed does not show */
    Request *requests;
    size_t request_count;
    int64_t last_letter;
    bool is_first, is_asked_for;
    bool is_locked;  /* the snapshot is good for a copy */
    bool keeps_flow; /* though it has failed */
} Try;

static const char *table_of(const Pass *pass) {
    return config_text(&pass->track->trigger->config, "table");
}

static bool start_over(Error *err) {
    return error_set(err, ERR_OUTDATED, "its tables keep changing");
}

bool pass_begin(Pass *pass, Error *err) {
    pass->trail = 0;
    return links_begin(pass->links, pass->writer, pass->lock_sql, err);
}

static bool fence(Pass *pass, const Cursor *stored, const Cursor *next, Error *err) {
    const Job *job = pass->job;
    return deliver_set_trail(pass, 0, err) && lease_pin(job->lease, pass->home, err) &&
           (track_is_local(pass->track) ||
            remote_move_cursor(pass->writer, pass->track, job->uid, job->lease->token, stored, next,
                               err));
}

bool pass_commit_without_cursor(Pass *pass, Error *err) {
    return fence(pass, NULL, NULL, err) && links_commit(pass->links, pass->writer, err);
}

/* A frozen predecessor may hold locks on the rows that we are about to write. */
static bool take_over(Pass *pass, Error *err) {
    const Job *job = pass->job;
    Db *ends[] = {pass->home, pass->reader, pass->writer};
    if (!lease_pin(job->lease, pass->home, err))
        return false;
    for (size_t i = 0; job->lease->token > 1 && i < COUNT_OF(ends); i++)
        if (ends[i]->kind == DB_POSTGRES && !pg_evict_owner(&ends[i]->pg, job->uid, err))
            return false;
    pass->memory->has_taken_over =
        track_is_local(pass->track) ||
        remote_take_over(pass->writer, pass->track, job->uid, job->lease->token, err);
    return pass->memory->has_taken_over;
}

static bool connect_ends(Pass *pass, Error *err) {
    const Track *track = pass->track;
    if (links_are_worn(pass->links)) {
        pass->forget_flows(pass->context);
        links_close(pass->links);
    }
    pass->home = links_get(pass->links, &track->store->address, LINK_WRITER, err);
    pass->reader = pass->home ? links_get(pass->links, track->from, LINK_READER, err) : NULL;
    pass->writer = pass->reader ? links_get(pass->links, track->to, LINK_WRITER, err) : NULL;
    return pass->writer != NULL && (pass->memory->has_taken_over || take_over(pass, err));
}

static bool subscribe(Pass *pass, Error *err) {
    const Feed *feed = &pass->flow->feed;
    return db_commit(pass->reader, err) && lease_pin(pass->job->lease, pass->home, err) &&
           track_register(pass->track, pass->home, feed, pass->job->version, false, err) &&
           (!feed->facts.exists ||
            track_attach(pass->track, pass->links, feed, &pass->events, err));
}

/* Takes the snapshot, and makes sure that the feed is attached and ours. */
static bool look_at_source(Try *try, Error *err) {
    Pass *pass = try->pass;
    Flow *flow = pass->flow;
    const char *stamp;
    try->is_locked = pass->wants_lock && flow->is_built;
    if (!feed_begin(pass->reader, try->is_locked ? &flow->feed : NULL, pass->lock_sql, err) ||
        !catalog_stamp(pass->reader, &pass->arena, table_of(pass), &stamp, err))
        return false;

    if (flow->stamp == NULL || !text_equal(flow->stamp, stamp) ||
        (flow->is_built && flow->formulas_hash != pass->formulas_hash)) {
        flow_clear(flow);
        try->is_locked = false;
        if (!feed_describe(pass->reader, &flow->arena, pass->track->trigger,
                           track_realm(pass->track), &flow->feed, err))
            return false;
        flow->stamp = arena_strdup(&flow->arena, stamp);
    }
    pass->is_waiting = !flow->feed.facts.exists;
    if (pass->is_waiting) {
        if (!try->subscription.exists && !subscribe(pass, err))
            return false;
        error_set(err, ERR_CONFIG, "waiting for the table %s, which does not exist",
                  table_of(pass));
        return error_hint(err, "Create it, or correct its name. Case matters in PostgreSQL.");
    }
    if (!feed_look(pass->reader, &pass->arena, &flow->feed, &try->state, err))
        return false;
    return (try->state.is_attached && !track_is_yet_to_skip(&try->subscription.cursor) &&
            text_equal(try->subscription.feed,
                       track_feed_id(&pass->arena, pass->track, &flow->feed))) ||
           (subscribe(pass, err) && start_over(err));
}

static bool differs(const Try *try, const char *member) {
    return !json_equal(json_object_get(try->former, member), json_object_get(try->detail, member));
}

/* Finds out whether the feed alone can bring the sinks up to date, and opens its window if so. */
static bool judge_continuity(Try *try, Error *err) {
    Pass *pass = try->pass;
    const Feed *feed = &pass->flow->feed;
    bool is_intact = cursor_is_intact(&try->cursor), is_same;
    try->former = json_loads(try->cursor.detail, 0, NULL);
    try->detail = track_describe_source(feed, &try->state);
    try->is_first = is_intact && try->cursor.text[0] == '\0';
    if (!is_intact)
        pass->why_lost = "its cursor was refused";
    else if (!try->is_first && differs(try, "history"))
        pass->why_lost = "it was made anew, or its feed was broken or passed its limit";
    if (try->is_first || pass->why_lost != NULL)
        return true;
    if (!feed_open_window(pass->reader, &pass->arena, feed, try->cursor.text, &try->window, err) ||
        !feed_rows_are_same(pass->reader, feed, field_text(try->former, "storage"),
                            try->state.storage, &is_same, err))
        return false;
    try->window.layout = field_text(try->former, "layout");
    try->why_changed = differs(try, "shape") ? "its columns have changed"
                       : !is_same ? "it was truncated or rewritten, or a partition has come or gone"
                       : try->is_asked_for ? "that was asked for"
                                           : NULL;
    return true;
}

static void choose_rows(Try *try, Outlet *outlet, json_t *bases) {
    const Pass *pass = try->pass;
    const TableSinkFacts *facts = table_sink_facts(outlet->sink);
    const json_t *former = json_object_get(json_object_get(try->former, "sinks"), facts->claim);

    bool skips_old = !try->is_asked_for &&
                     text_equal(config_text(&pass->track->trigger->config, "start"), "latest");
    bool is_outdated =
        former != NULL && (json_integer_value(former) != outlet->basis || try->why_changed);
    bool is_lost = try->is_first || pass->why_lost != NULL;
    outlet->only_sweeps = !is_lost && skips_old;
    outlet->takes_copy =
        is_lost || (former == NULL ? !skips_old || (try->why_changed && !facts->appends)
                                   : is_outdated && !facts->appends);
    outlet->takes_changes = !outlet->takes_copy || outlet->only_sweeps;
    json_object_set_new(bases, facts->claim, json_integer(outlet->basis));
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
    const char *table = table_of(pass);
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
               letters_clear(pass->home, pass->track->plan->name, pass->track->id, err) &&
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
    if (!try->is_asked_for && try->request_count > 0 &&
        !drain_requests(pass, try->requests, try->request_count, err))
        return false;
    return !deliver_is_wanted(pass->flow, ROWS_COPIED) || drain_table(pass, err);
}

/* A request for a copy stays if the formulas have changed since it was read. */
static bool record(Try *try, const Cursor *next, Error *err) {
    Pass *pass = try->pass;
    Formulas *formulas;
    uint64_t hash = pass->formulas_hash;
    bool is_served = try->is_asked_for || deliver_is_wanted(pass->flow, ROWS_CHANGED);
    return cursors_move(pass->home, &try->subscription, next, err) &&
           (!try->is_asked_for || graph_load_formulas(pass->home, &pass->arena, pass->track->plan,
                                                      &formulas, &hash, err)) &&
           (!is_served || hash != pass->formulas_hash ||
            requests_remove(pass->home, pass->track->plan->name, try->requests,
                            try->is_asked_for ? 1 : try->request_count, try->last_letter, err));
}

static bool commit(Try *try, Error *err) {
    Pass *pass = try->pass;
    Cursor next =
        cursor_make(pass->epoch, feed_cursor(&pass->arena, &pass->flow->feed, &try->window),
                    json_text(&pass->arena, try->detail));
    bool is_local = track_is_local(pass->track);
    fault_point("before_commit");
    if (!fence(pass, &try->subscription.cursor, &next, err) ||
        (is_local && !record(try, &next, err)))
        return false;
    if (!links_commit(pass->links, pass->writer, err)) {
        pass->commit_was_refused = err->code == ERR_DATA && pass->writer->kind == DB_POSTGRES;
        return false;
    }
    fault_point("after_commit");
    tell_why_copied(try);
    pass->has_moved = true;
    pass->has_copied = atomic_load(&pass->memory->is_copying);
    pass->why_lost = NULL;
    pass->memory->is_trimmed = false;
    atomic_fetch_add(&pass->memory->changes, pass->change_count);
    atomic_fetch_add(&pass->memory->refused, pass->refused_count);
    return is_local || (db_begin(pass->home, err) && lease_pin(pass->job->lease, pass->home, err) &&
                        record(try, &next, err) && db_commit(pass->home, err));
}

/* A copy into SQLite commits in parts. If it is cut short and its cause is then undone, as by a
 * rollback, it has still to be made again. So the cursor first stops vouching for those sinks. */
static bool withdraw_bases(Try *try, Error *err) {
    Pass *pass = try->pass;
    json_t *bases = json_object_get(try->former, "sinks");
    bool vouches = false;
    for (size_t i = 0; i < pass->flow->outlet_count; i++) {
        const Outlet *outlet = &pass->flow->outlets[i];
        const TableSinkFacts *facts = table_sink_facts(outlet->sink);
        if (outlet->takes_copy && !facts->appends && field_int(bases, facts->claim) != 0)
            vouches |= json_object_set_new(bases, facts->claim, json_integer(0)) == 0;
    }
    if (!vouches)
        return true;
    Cursor next =
        cursor_make(try->cursor.epoch, try->cursor.text, json_text(&pass->arena, try->former));
    try->keeps_flow = pass_begin(pass, err) && fence(pass, &try->subscription.cursor, &next, err) &&
                      (!track_is_local(pass->track) ||
                       cursors_move(pass->home, &try->subscription, &next, err)) &&
                      links_commit(pass->links, pass->writer, err);
    return try->keeps_flow && start_over(err);
}

static bool deliver(Try *try, Error *err) {
    Pass *pass = try->pass;
    TrackMemory *memory = pass->memory;
    bool has_work = try->is_first || pass->why_lost || try->why_changed || try->request_count > 0 ||
                    !window_is_done(&try->window) || differs(try, "storage") ||
                    try->cursor.seal != try->subscription.cursor.seal;
    if (!has_work && memory->is_checked)
        return true;
    if (!pass->flow->is_built && !flow_build(pass, err))
        return false;
    choose_for_sinks(try);
    if (!has_work && !differs(try, "sinks"))
        return flow_check(pass, false, err);
    bool copies = deliver_is_wanted(pass->flow, ROWS_COPIED);
    if (copies && pass->reader->kind == DB_POSTGRES && !try->is_locked) {
        pass->wants_lock = try->keeps_flow = true;
        return start_over(err);
    }
    if (pass->writer->kind == DB_SQLITE && pass->why_lost == NULL && !withdraw_bases(try, err))
        return false;
    pass->epoch = try->cursor.epoch + (copies || try->why_changed != NULL);
    pass->change_count = pass->refused_count = 0;
    atomic_store(&memory->is_copying, copies);
    if (copies)
        event_set(pass->job->news);
    return pass_begin(pass, err) && flow_check(pass, true, err) &&
           write_rows(try, copies || try->why_changed || try->request_count > 0, err) &&
           commit(try, err);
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
                             try->request_count == 0;
    pass->has_more = !window_is_done(window) || !window->is_new || try->request_count > 0;
    memory->is_checked = true;
    memory->is_careful = false;
    atomic_store(&memory->epoch, pass->epoch);
}

static bool run_try(Try *try, Error *err) {
    Pass *pass = try->pass;
    const Track *track = pass->track;
    Formulas *formulas;
    if (!connect_ends(pass, err) ||
        !cursors_load(pass->home, &pass->arena, &try->subscription, err) ||
        (try->subscription.has_requests &&
         !requests_of_table(pass->home, &pass->arena, track->plan->name, track->id, &try->requests,
                            &try->request_count, &try->last_letter, err)) ||
        !graph_load_formulas(pass->home, &pass->arena, track->plan, &formulas, &pass->formulas_hash,
                             err))
        return false;
    try->is_asked_for =
        try->request_count > 0 && text_equal(try->requests[0].key, REQUEST_WHOLE_TABLE);
    try->cursor = try->subscription.cursor;
    if ((!track_is_local(track) && !remote_load_cursor(pass->writer, &pass->arena, track,
                                                       pass->job->uid, &try->cursor, err)) ||
        !look_at_source(try, err) || !judge_continuity(try, err))
        return false;
    pass->epoch = try->cursor.epoch;
    if (!deliver(try, err))
        return false;
    note_progress(try);
    return true;
}

/* Whether another try may do better. */
static bool learn(Pass *pass, const Error *err) {
    if (err->code == ERR_DIVERGED)
        pass->why_lost = arena_strdup(&pass->arena, err->message);
    if (err->code == ERR_CONFIG && !pass->is_waiting && !track_is_local(pass->track))
        pass->memory->has_taken_over = false; /* its books may be gone */
    if (pass->commit_was_refused && !pass->checks_at_once) {
        pass->checks_at_once = pass->memory->is_careful = true;
        return true;
    }
    if (err->code != ERR_DATA || pass->memory->is_careful)
        return err->code == ERR_DIVERGED || err->code == ERR_OUTDATED || err->code == ERR_SCHEMA;
    pass->memory->is_careful = true;
    return true;
}

/* A feed that cannot be trimmed now is trimmed after its next entry. */
static void trim(Pass *pass) {
    TrackMemory *memory = pass->memory;
    const Feed *feed = &pass->flow->feed;
    bool is_last = pass->job->once && pass->has_reached_goal, has_more = false;
    if (memory->is_trimmed || (!is_last && clock_monotonic_ms() < memory->trim_due_ms))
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
    memory->trim_due_ms = clock_monotonic_ms() + (has_more ? 0 : TRIM_MS);
    links_roll_back(pass->links);
}

bool pass_run(Pass *pass, Error *err) {
    pass->standing.arena = pass->events.arena = &pass->arena;
    pass->lock_sql = arena_printf(&pass->arena, "SELECT pg_advisory_xact_lock_shared(%s)",
                                  pg_owner_lock(&pass->arena, pass->job->uid));
    for (int tries = 1;; tries++) {
        Try try = {pass, .subscription.key = pass->track->key};
        bool succeeded = run_try(&try, err);
        json_decref(try.former);
        json_decref(try.detail);
        links_roll_back(pass->links);
        atomic_store(&pass->memory->is_copying, false);
        if (succeeded) {
            trim(pass);
            return true;
        }
        if (!try.keeps_flow)
            flow_clear(pass->flow);
        if (!learn(pass, err))
            return false;
        if (tries == MAX_TRIES) {
            err->code = ERR_TRANSIENT;
            return false;
        }
    }
}
