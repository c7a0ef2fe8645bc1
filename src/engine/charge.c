/* A blueprint's state between its runs: when each track is next due, and what to tell of it. */
#include "engine/charge.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "plan/meter.h"

enum {
    FIRST_BACKOFF_MS = 100,
    MAX_BACKOFF_MS = 5000,
    MAX_COSTLY_BACKOFF_MS = 60000,
    ONCE_PATIENCE_MS = 60000,
    MAX_EVENTS = 100
};

static void restore_counts(Post *post, const json_t *tables) {
    size_t i;
    json_t *table;
    json_array_foreach(tables, i, table) {
        if (!text_equal(field_text(table, "cursor"), post->track.key))
            continue;
        post->memory.epoch = field_int(table, "generation");
        post->memory.rows_copied = field_int(table, "rows_copied");
        post->memory.changes = field_int(table, "changes");
        post->memory.refused = field_int(table, "refused");
    }
}

void charge_init_posts(Charge *charge, const Store *store, uint64_t *serial) {
    const Track *tracks = tracks_of(&charge->arena, store, charge->job.plan, &charge->post_count);
    int64_t now_ms = clock_monotonic_ms();
    charge->posts = ARENA_NEW(&charge->arena, Post, charge->post_count);
    charge->events = json_object();
    meter_restore(charge->job.plan, charge->job.last_status);
    for (size_t i = 0; i < charge->post_count; i++) {
        Post *post = &charge->posts[i];
        *post = (Post){tracks[i],         .serial = ++*serial, .due_ms = now_ms,
                       .check_ms = NEVER, .trim_ms = NEVER,    .behind_since_ms = now_ms};
        restore_counts(post, json_object_get(charge->job.last_status, "tables"));
    }
}

void charge_free(Charge *charge) {
    for (size_t i = 0; i < charge->post_count; i++) {
        free(charge->posts[i].failure);
        json_decref(charge->posts[i].standing);
    }
    json_decref(charge->events);
    arena_free(&charge->arena);
    free(charge);
}

int64_t post_next_ms(const Post *post) {
    int64_t next_ms = post->due_ms < post->check_ms ? post->due_ms : post->check_ms;
    next_ms = post->trim_ms < next_ms ? post->trim_ms : next_ms;
    return next_ms > post->not_before_ms ? next_ms : post->not_before_ms;
}

/* Logs those that are not known yet. */
static void add_warnings(const Findings *findings, const json_t *known, json_t *set) {
    for (size_t i = 0; i < findings->count; i++) {
        if (json_object_get(known, findings->items[i].message) == NULL)
            finding_log(&findings->items[i]);
        json_object_set_new(set, findings->items[i].message, json_true());
    }
    while (json_object_size(set) > MAX_EVENTS)
        json_object_del(set, json_object_iter_key(json_object_iter(set)));
}

/* A missing table is not asked for again; the lookout tells when it comes. */
static bool note_failure(const Charge *charge, Post *post, const Pass *pass, const Error *err,
                         int64_t now_ms) {
    bool once = charge->job.once;
    bool is_new = post->failure == NULL || !text_equal(post->failure->message, err->message);
    if (post->failure == NULL)
        post->failure = memory_zeroed(sizeof *post->failure);
    *post->failure = *err;
    bool is_final = post->is_waiting ||
                    (once && (err->code != ERR_TRANSIENT ||
                              now_ms + pass->wait_ms - post->behind_since_ms > ONCE_PATIENCE_MS));
    if (!post->is_waiting)
        meter_add_error(charge->job.plan);
    if (is_new && (post->is_waiting ? !once : err->code == ERR_TRANSIENT))
        log_warning("%s", err->message);
    else if (is_new && !once)
        log_error(err);
    if (is_final)
        return is_new;
    int64_t wait_ms = FIRST_BACKOFF_MS << (post->failures < 10 ? post->failures : 10);
    int64_t most_ms =
        track_role(&post->track) == ROLE_TRIGGER ? MAX_BACKOFF_MS : MAX_COSTLY_BACKOFF_MS;
    wait_ms = wait_ms < most_ms ? wait_ms : most_ms;
    post->not_before_ms = post->due_ms =
        now_ms + (wait_ms > pass->wait_ms ? wait_ms : pass->wait_ms);
    post->failures++;
    return is_new;
}

bool post_note_pass(Charge *charge, Post *post, const Pass *pass, const Error *err) {
    int64_t now_ms = clock_monotonic_ms();
    bool was_failing = post->failure != NULL;
    if (pass->has_built) {
        json_t *standing = json_object();
        add_warnings(&pass->standing, post->standing, standing);
        charge->has_news |= !json_equal(standing, post->standing);
        json_decref(post->standing);
        post->standing = standing;
    }
    if (err == NULL || pass->has_moved)
        add_warnings(&pass->events, NULL, charge->events);
    charge->has_moved |= pass->has_moved;
    /* It may have left a request or a message for them. */
    for (Post *other = charge->posts; pass->has_moved && track_role(&post->track) != ROLE_HOOK &&
                                      other < charge->posts + charge->post_count;
         other++)
        if (other != post && other->due_ms == NEVER &&
            (track_role(&other->track) == ROLE_READER || track_role(&other->track) == ROLE_HOOK))
            other->due_ms = now_ms;
    charge->has_news |= pass->has_moved || post->behind_since_ms != 0 || was_failing;
    post->is_waiting = pass->is_waiting && err != NULL && err->code == ERR_CONFIG;
    charge->is_stopping |= err != NULL && err->code == ERR_FENCED;
    if (err != NULL && post->behind_since_ms == 0)
        post->behind_since_ms = now_ms;
    if (err != NULL && err->code == ERR_STOPPED)
        post->due_ms = now_ms;
    if (err != NULL)
        return err->code == ERR_STOPPED || note_failure(charge, post, pass, err, now_ms);
    if (was_failing)
        log_info("going on with %s", track_label(&post->track));
    free(post->failure);
    post->failure = NULL;
    post->failures = 0;
    if (!pass->has_more)
        post->behind_since_ms = 0;
    else if (post->behind_since_ms == 0)
        post->behind_since_ms = now_ms;
    if (charge->job.once ? !pass->has_reached_goal : pass->has_more)
        post->due_ms = now_ms;
    if (!charge->job.once && pass->wait_ms > 0)
        post->check_ms =
            now_ms + pass->wait_ms < post->check_ms ? now_ms + pass->wait_ms : post->check_ms;
    if (!charge->job.once && !post->memory.is_trimmed)
        post->trim_ms = post->memory.trim_due_ms;
    return was_failing || pass->has_copied;
}

size_t charge_track_count(const Charge *charge) {
    return charge->post_count;
}

bool charge_is_copying(const Charge *charge) {
    for (size_t i = 0; i < charge->post_count; i++)
        if (atomic_load(&charge->posts[i].memory.is_copying))
            return true;
    return false;
}

static const char *state_of(const Post *post) {
    Role role = track_role(&post->track);
    if (atomic_load(&post->memory.is_copying))
        return "copying";
    if (post->failure != NULL)
        return post->is_waiting || post->failure->code == ERR_TRANSIENT ? "retrying" : "failed";
    if (role == ROLE_HOOK)
        return post->behind_since_ms != 0 ? "streaming" : "completed";
    if (atomic_load(&post->memory.epoch) == 0)
        return "new";
    return role == ROLE_TRIGGER ? "streaming" : role == ROLE_SCHEDULE ? "idle" : "completed";
}

static void list_warnings(json_t *list, json_t *set) {
    const char *warning;
    json_t *ignored;
    json_object_foreach(set, warning, ignored)
        json_array_append_new(list, json_string(warning));
}

json_t *charge_status(const Charge *charge) {
    static const char *const worst_first[] = {"failed",    "retrying", "copying",  "new",
                                              "streaming", "idle",     "completed"};
    size_t worst = COUNT_OF(worst_first) - 1;
    const Error *failure = NULL;
    int64_t now_ms = clock_monotonic_ms(), lag_ms = 0;
    json_t *tables = json_array(), *warnings = json_array();
    for (const Post *post = charge->posts; post < charge->posts + charge->post_count; post++) {
        const TrackMemory *memory = &post->memory;
        const char *state = state_of(post);
        for (size_t i = 0; i < worst; i++) {
            if (!text_equal(state, worst_first[i]))
                continue;
            worst = i;
            failure = post->failure;
        }
        if (post->behind_since_ms != 0 && !post->is_waiting &&
            now_ms - post->behind_since_ms > lag_ms)
            lag_ms = now_ms - post->behind_since_ms;
        list_warnings(warnings, post->standing);
        if (track_role(&post->track) == ROLE_SCHEDULE)
            continue;
        json_array_append_new(
            tables,
            json_pack("{ss ss ss sI si sI si sI sI}", "name", track_label(&post->track), "cursor",
                      post->track.key, "state", state, "rows_copied",
                      (json_int_t)memory->rows_copied, "rows_estimated", 0, "changes",
                      (json_int_t)memory->changes, "substitutions", 0, "refused",
                      (json_int_t)memory->refused, "generation", (json_int_t)memory->epoch));
    }
    list_warnings(warnings, charge->events);
    json_t *status = json_pack(
        "{ss sf ss? ss? so so}", "state", worst_first[worst], "lag_seconds", (double)lag_ms / 1000,
        "last_error", failure ? failure->message : NULL, "hint",
        failure && failure->hint[0] ? failure->hint : NULL, "warnings", warnings, "tables", tables);
    meter_describe(charge->job.plan, status);
    return status;
}
