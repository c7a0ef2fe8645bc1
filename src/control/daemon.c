/* Holds leases, and keeps what runs here in step with the registry. One thread does all of this,
 * and never waits for a pipeline. */
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "control/duty.h"
#include "control/share.h"

enum {
    MIN_POLL_MS = 200,
    MAX_POLL_MS = 800,
    POLL_REST = 600, /* the pause after reading the roster, as a multiple of what that took */
    CLAIM_MS = 200,  /* leases are taken for so long, and then all else gets its turn */
    REPORT_MS = 1000,
    MIN_REPORT_MS = 100,
    LEAVING_TICK_MS = 50,
};

typedef struct {
    const ServeOptions *options;
    Arena arena, scratch;
    Holder holder;
    Event news;
    Workplace place;
    Duty **duties; /* in order of name */
    size_t duty_count;
    json_t *standing_by; /* a set of names, of which that has been said */
    int64_t renew_ms, poll_ms, reported_ms;
    int64_t poll_pause_ms;
    int64_t settled_edition; /* of the last roster, if that left nothing to wait for; else 0 */
    bool has_news;           /* since the last report */
    bool was_woken;          /* from the last rest, by news */
    bool is_cut_off;
    size_t rounds; /* with once */
    Error failure; /* with once: the last */
} Daemon;

static bool is_member(const Daemon *daemon) {
    return daemon->options->names == NULL;
}

/* Where the duty of that name is, or would go. */
static size_t place_of(const Daemon *daemon, const char *name) {
    size_t low = 0, high = daemon->duty_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(daemon->duties[middle]->pipeline.name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static Duty *find_duty(const Daemon *daemon, const char *name) {
    size_t i = place_of(daemon, name);
    return i < daemon->duty_count && text_equal(daemon->duties[i]->pipeline.name, name)
               ? daemon->duties[i]
               : NULL;
}

static bool take(Daemon *daemon, const char *name, const char **rival, Error *err) {
    Duty *duty;
    if (!duty_take(&daemon->place, name, &duty, rival, &daemon->scratch, err))
        return false;
    if (duty == NULL)
        return true;
    size_t i = place_of(daemon, name);
    daemon->duties = memory_resize(daemon->duties, (daemon->duty_count + 1) * sizeof(Duty *));
    memmove(&daemon->duties[i + 1], &daemon->duties[i],
            (daemon->duty_count++ - i) * sizeof(Duty *));
    daemon->duties[i] = duty;
    daemon->has_news = true;
    return true;
}

static bool is_ours(const Daemon *daemon, const Pipeline *pipeline) {
    return pipeline->owner != NULL && text_equal(pipeline->lock_file, daemon->holder.lock_file);
}

static bool bury_if_dead(Daemon *daemon, json_t *seen, const char *owner, const char *lock_file,
                         bool *buried, Error *err) {
    if (owner == NULL || json_object_get(seen, lock_file) != NULL)
        return true;
    json_object_set_new(seen, lock_file, json_true());
    if (!holder_is_dead(owner, lock_file))
        return true;
    *buried = true;
    return holder_bury(daemon->place.store, lock_file, err);
}

static bool read_roster(Daemon *daemon, Roster *roster, Error *err) {
    if (!roster_read(daemon->place.store, &daemon->scratch, roster, err))
        return false;
    json_t *seen = json_pack("{sb}", daemon->holder.lock_file, true);
    bool going = true, buried = false;
    for (size_t i = 0; going && i < roster->peer_count; i++)
        going = bury_if_dead(daemon, seen, roster->peers[i].owner, roster->peers[i].lock_file,
                             &buried, err);
    for (size_t i = 0; going && i < roster->listing_count; i++) {
        const Pipeline *pipeline = &roster->listings[i].pipeline;
        going = bury_if_dead(daemon, seen, pipeline->owner, pipeline->lock_file, &buried, err);
    }
    json_decref(seen);
    return going && (!buried || roster_read(daemon->place.store, &daemon->scratch, roster, err));
}

/* One that has changed is let go, and then taken up as it is now. */
static void review(Daemon *daemon, const Listing *listing) {
    const Pipeline *now = &listing->pipeline;
    Duty *duty = find_duty(daemon, now->name);
    if (duty == NULL && is_ours(daemon, now))
        lease_release(
            &(Lease){daemon->place.store, now->name, daemon->holder, true, listing->token});
    if (duty == NULL)
        return;
    const Pipeline *then = &duty->pipeline;
    duty->is_listed = true;
    if (!is_ours(daemon, now) || listing->token != duty->lease.token)
        duty_stop(duty, true);
    else if (control_want(now) != duty->want || now->version != then->version ||
             now->revision != then->revision)
        duty_stop(duty, false);
    else if (listing->has_requests && duty->charge != NULL && !daemon->options->once)
        charge_wake(duty->charge);
}

static void review_all(Daemon *daemon, const Roster *roster) {
    for (size_t i = 0; i < daemon->duty_count; i++)
        daemon->duties[i]->is_listed = false;
    for (size_t i = 0; i < roster->listing_count; i++)
        review(daemon, &roster->listings[i]);
    for (size_t i = 0; i < daemon->duty_count; i++) {
        if (daemon->duties[i]->is_listed)
            continue;
        duty_stop(daemon->duties[i], true);
        crew_tidy(daemon->place.crew);
    }
}

static bool is_named(const Daemon *daemon, const char *name) {
    for (size_t i = 0; i < daemon->options->name_count; i++)
        if (text_equal(daemon->options->names[i], name))
            return true;
    return false;
}

static void say_why_not_run(Daemon *daemon, const Pipeline *pipeline) {
    if (json_object_get(daemon->standing_by, pipeline->name) != NULL || pipeline->deleting)
        return;
    json_object_set_new(daemon->standing_by, pipeline->name, json_true());
    if (pipeline->enabled)
        log_info("standing by, since %s is running %s", pipeline->owner, pipeline->name);
    else
        log_info("paused; waiting for tailrace resume %s", pipeline->name);
}

/* Gives up pipelines over our share, but none in the middle of a copy; or takes free ones up to it.
 */
static bool even_out(Daemon *daemon, const Roster *roster, Error *err) {
    size_t share = is_member(daemon) ? share_of(roster, daemon->holder.lock_file) : SIZE_MAX,
           held = 0, named = 0;
    for (size_t i = 0; i < daemon->duty_count; i++)
        held += !daemon->duties[i]->is_leaving;
    for (size_t i = daemon->duty_count; i-- > 0 && held > share;) {
        if (daemon->duties[i]->is_leaving || duty_is_copying(daemon->duties[i]))
            continue;
        duty_stop(daemon->duties[i], false);
        held--;
    }
    int64_t until_ms = clock_monotonic_ms() + CLAIM_MS;
    for (size_t i = 0; i < roster->listing_count && daemon->duty_count < share; i++) {
        const Pipeline *pipeline = &roster->listings[i].pipeline;
        const char *rival;
        if (!is_member(daemon) && !is_named(daemon, pipeline->name))
            continue;
        named++;
        bool is_free =
            share_includes(pipeline) && (pipeline->owner == NULL || is_ours(daemon, pipeline));
        if (find_duty(daemon, pipeline->name) != NULL || (!is_free && is_member(daemon)))
            continue;
        if (!is_free)
            say_why_not_run(daemon, pipeline);
        else if (clock_monotonic_ms() > until_ms)
            daemon->poll_ms = 0;
        else if (!take(daemon, pipeline->name, &rival, err) && err->code != ERR_FENCED)
            return false;
    }
    return is_member(daemon) || named > 0 ||
           error_set(err, ERR_STOPPED, "its pipelines have been deleted");
}

static bool renew(Daemon *daemon, Error *err) {
    int64_t now_ms = clock_monotonic_ms();
    if (now_ms < daemon->renew_ms)
        return true;
    if (!roster_renew(daemon->place.store, &daemon->holder, is_member(daemon), err))
        return false;
    daemon->renew_ms = now_ms + daemon->options->lease_ttl_ms / 5;
    return true;
}

/* Whether only a commit can give it something to do. Another owner may die without one. */
static bool is_settled(const Daemon *daemon, const Roster *roster) {
    for (size_t i = 0; i < roster->listing_count; i++) {
        const Listing *listing = &roster->listings[i];
        if (listing->has_requests ||
            (share_includes(&listing->pipeline) && !is_ours(daemon, &listing->pipeline)))
            return false;
    }
    return roster->peer_count <= 1;
}

static bool follow_roster(Daemon *daemon, int64_t edition, Error *err) {
    int64_t start_ms = clock_monotonic_ms();
    Roster roster;
    if (!read_roster(daemon, &roster, err))
        return false;
    int64_t rest_ms = (clock_monotonic_ms() - start_ms) * POLL_REST;
    int64_t most_ms = daemon->options->lease_ttl_ms / 8 < MAX_POLL_MS
                          ? daemon->options->lease_ttl_ms / 8
                          : MAX_POLL_MS;
    daemon->poll_pause_ms = rest_ms < MIN_POLL_MS ? MIN_POLL_MS
                            : rest_ms > most_ms   ? most_ms
                                                  : rest_ms;
    daemon->poll_ms = start_ms + daemon->poll_pause_ms;
    daemon->settled_edition = is_settled(daemon, &roster) ? edition : 0;
    crew_expect(daemon->place.crew, roster.listing_count);
    review_all(daemon, &roster);
    return daemon->options->once || even_out(daemon, &roster, err);
}

static bool poll_registry(Daemon *daemon, Error *err) {
    int64_t start_ms = clock_monotonic_ms(), edition;
    if (crew_take_announcement(daemon->place.crew) || daemon->poll_ms == 0)
        daemon->settled_edition = 0;
    else if (start_ms < daemon->poll_ms)
        return true;
    daemon->poll_ms = start_ms + MAX_POLL_MS;
    if (!roster_edition(daemon->place.store, &daemon->scratch, &edition, err))
        return false;
    if (edition != 0 && edition == daemon->settled_edition)
        daemon->poll_ms = start_ms + daemon->poll_pause_ms;
    else if (!follow_roster(daemon, edition, err))
        return false;
    if (daemon->options->on_poll != NULL)
        daemon->options->on_poll(daemon->options->context, daemon->place.store);
    return true;
}

static bool report(Daemon *daemon, Error *err) {
    Store *store = daemon->place.store;
    bool has_any = false, going = true;
    daemon->reported_ms = clock_monotonic_ms();
    daemon->has_news = false;
    for (size_t i = 0; i < daemon->duty_count; i++) {
        duty_gather_status(daemon->duties[i]);
        has_any |= daemon->duties[i]->unreported != NULL;
    }
    if (!has_any || !store_begin(store, err))
        return !has_any;
    for (size_t i = 0; going && i < daemon->duty_count; i++) {
        const Duty *duty = daemon->duties[i];
        going = duty->unreported == NULL || lease_put_status(&duty->lease, duty->unreported, err);
    }
    if (!store_end(store, going, err))
        return false;
    for (size_t i = 0; i < daemon->duty_count; i++) {
        json_decref(daemon->duties[i]->unreported);
        daemon->duties[i]->unreported = NULL;
    }
    return true;
}

static int64_t report_due_ms(const Daemon *daemon) {
    return daemon->reported_ms + (daemon->has_news ? MIN_REPORT_MS : REPORT_MS);
}

static void note_end(Daemon *daemon, const Duty *duty) {
    if (!daemon->options->once || duty->failure.code == ERR_NONE)
        return;
    if (daemon->failure.code != ERR_NONE)
        log_error(&daemon->failure);
    daemon->failure = duty->failure;
    error_wrap(&daemon->failure, "%s", duty->pipeline.name);
}

/* Ends those that have left. On the way out, their leases are released together afterwards. */
static void tend(Daemon *daemon, bool is_leaving) {
    Error ignored;
    bool *has_left = ARENA_NEW(&daemon->scratch, bool, daemon->duty_count), any = false;
    for (size_t i = 0; i < daemon->duty_count; i++)
        any |= has_left[i] = duty_tend(daemon->duties[i], daemon->was_woken);
    if (!any)
        return;
    bool is_reachable = !daemon->is_cut_off && report(daemon, &ignored);
    size_t kept = 0;
    for (size_t i = 0; i < daemon->duty_count; i++) {
        if (!has_left[i]) {
            daemon->duties[kept++] = daemon->duties[i];
            continue;
        }
        note_end(daemon, daemon->duties[i]);
        duty_end(daemon->duties[i], is_reachable && !is_leaving);
    }
    daemon->duty_count = kept;
    daemon->poll_ms = 0;
}

/* Pipelines go on while the store is away; they cannot commit, and say so. */
static bool keep_house(Daemon *daemon, Error *err) {
    bool is_well = renew(daemon, err) && poll_registry(daemon, err) &&
                   (clock_monotonic_ms() < report_due_ms(daemon) || report(daemon, err));
    if (!is_well && err->code == ERR_STOPPED)
        return false;
    if (!is_well && !daemon->is_cut_off)
        log_warning("%s; trying again", err->message);
    if (is_well && daemon->is_cut_off)
        log_info("the store answers again");
    daemon->is_cut_off = !is_well;
    return true;
}

static void rest(Daemon *daemon) {
    int64_t due_ms = daemon->renew_ms < daemon->poll_ms ? daemon->renew_ms : daemon->poll_ms;
    int64_t wait_ms =
        (report_due_ms(daemon) < due_ms ? report_due_ms(daemon) : due_ms) - clock_monotonic_ms();
    if (daemon->is_cut_off) {
        event_wait(daemon->options->stop, NULL, MIN_POLL_MS);
        daemon->poll_ms = daemon->renew_ms = 0;
    } else {
        event_wait(&daemon->news, daemon->options->stop, wait_ms > 0 ? (int)wait_ms : 0);
    }
    daemon->was_woken = event_is_set(&daemon->news);
    daemon->has_news |= daemon->was_woken;
    if (daemon->was_woken)
        event_clear(&daemon->news);
    arena_reset(&daemon->scratch);
}

static bool take_all_named(Daemon *daemon, Error *err) {
    for (size_t i = 0; i < daemon->options->name_count; i++) {
        const char *name = daemon->options->names[i], *rival = NULL;
        if (!renew(daemon, err) || !take(daemon, name, &rival, err))
            return false;
        if (rival != NULL)
            return control_refuse_owned(name, rival, err);
        if (!control_refuse_paused(&find_duty(daemon, name)->pipeline, err))
            return false;
    }
    return true;
}

/* What one track has written may be another's to read, so they go round again while any moves, up
 * to the length of the longest chain that they could form. */
static bool is_all_delivered(Daemon *daemon) {
    size_t track_count = 0;
    bool has_moved = false;
    for (size_t i = 0; i < daemon->duty_count; i++) {
        const Duty *duty = daemon->duties[i];
        if (duty->charge != NULL ? !charge_has_ended(duty->charge)
                                 : duty->runner != NULL && !runner_has_ended(duty->runner))
            return false;
    }
    for (size_t i = 0; i < daemon->duty_count; i++) {
        Charge *charge = daemon->duties[i]->charge;
        has_moved |= charge != NULL && charge_take_progress(charge);
        track_count += charge ? charge_track_count(charge) : 0;
    }
    if (!has_moved || ++daemon->rounds >= track_count)
        return true;
    for (size_t i = 0; i < daemon->duty_count; i++)
        if (daemon->duties[i]->charge != NULL)
            charge_wake(daemon->duties[i]->charge);
    return false;
}

/* Then a run in the foreground has nothing left to do. */
static bool have_all_failed(const Daemon *daemon) {
    size_t count = 0;
    for (size_t i = 0; i < daemon->duty_count; i++)
        count += daemon->duties[i]->has_failed;
    return !is_member(daemon) && count == daemon->options->name_count && count > 0;
}

static bool serve(Daemon *daemon, Error *err) {
    bool once = daemon->options->once;
    if (once && !take_all_named(daemon, err))
        return false;
    while (event_check_stop(daemon->options->stop, err) && keep_house(daemon, err)) {
        if (once && is_all_delivered(daemon))
            return true;
        if (!once)
            tend(daemon, false);
        if (have_all_failed(daemon))
            return error_set(err, ERR_CONFIG, "no pipeline is left running");
        rest(daemon);
    }
    if (once)
        return error_wrap(err, "not all was delivered");
    log_info("%s", err->message);
    return true;
}

static void leave(Daemon *daemon) {
    Error ignored;
    Store *store = daemon->place.store;
    store_disconnect(store, NULL);
    for (size_t i = 0; i < daemon->duty_count; i++)
        duty_stop(daemon->duties[i], false);
    for (tend(daemon, true); daemon->duty_count > 0; tend(daemon, true)) {
        event_wait(&daemon->news, NULL, LEAVING_TICK_MS);
        event_clear(&daemon->news);
    }
    holder_close(&daemon->holder, !roster_leave(store, &daemon->holder, &ignored));
    crew_stop(daemon->place.crew);
}

bool control_serve(Store *store, const ServeOptions *options, Error *err) {
    Daemon daemon = {options, .standing_by = json_object()};
    Store *own = store_clone(store, options->lease_ttl_ms / 2);
    own->stop = options->stop;
    store_disconnect(store, store->stop);
    event_init(&daemon.news);
    bool served = holder_open(store, &daemon.arena, options->lease_ttl_ms, &daemon.holder, err);
    if (served) {
        Crew *crew = crew_start(own, options->worker_count, options->once, &daemon.news);
        daemon.place = (Workplace){own, &daemon.holder, crew, &daemon.news, options->once};
        served = serve(&daemon, err);
        leave(&daemon);
    }
    if (served && daemon.failure.code != ERR_NONE) {
        *err = daemon.failure;
        served = false;
    }
    event_destroy(&daemon.news);
    store_close(own);
    json_decref(daemon.standing_by);
    free(daemon.duties);
    arena_free(&daemon.scratch);
    arena_free(&daemon.arena);
    return served;
}
