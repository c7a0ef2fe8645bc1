#include "engine/blueprint/crew.h"

#include <time.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/thread.h"
#include "engine/charge.h"
#include "plan/meter.h"

enum {
    HOOK_WORKERS = 4,
    FLOWS_PER_WORKER = 8,
    BUILDS_PER_CONNECTION = 500, /* each leaves prepared statements behind */
    IDLE_CONNECTION_MS = 30000,
    TIDY_MS = 60000,
    CHECK_MS_PER_CHARGE = 1000,
    MIN_CHECK_MS = 3000,
    MAX_CHECK_MS = 600000,
    MIN_PATIENCE_MS = 10,
    PATIENCE_MS_PER_PIPELINE = 5,
};

struct Worker {
    Crew *crew;
    Lane lane;
    Thread thread;
    Event abort;
    Links links;
    struct {
        uint64_t serial, used;
        Flow flow;
    } flows[FLOWS_PER_WORKER];
    uint64_t pass_count, build_count;
    int64_t used_ms;
    int64_t busy_since_ms; /* NEVER while it is idle */
};

struct Crew {
    Store *store;
    bool once;
    Event *news;
    pthread_mutex_t lock;
    pthread_cond_t has_work[LANE_COUNT];
    bool is_stopping;
    atomic_bool is_announced;
    atomic_size_t expected_count;
    int64_t tidy_ms;
    Worker *workers;
    size_t worker_count;
    bool has_hook_workers;
    Charge **charges;
    size_t charge_count;
    uint64_t serial;
    Lookout **lookouts; /* the store's first */
    size_t lookout_count;
    uint64_t announcements; /* their topic */
};

static void forget_flows(void *context) {
    Worker *worker = context;
    for (size_t i = 0; i < FLOWS_PER_WORKER; i++)
        flow_clear(&worker->flows[i].flow);
    worker->build_count = 0;
}

static void disconnect(Worker *worker) {
    forget_flows(worker);
    links_close(&worker->links);
}

static Flow *flow_for(Worker *worker, const Post *post) {
    size_t chosen = 0;
    for (size_t i = 0; i < FLOWS_PER_WORKER && worker->flows[chosen].serial != post->serial; i++)
        if (worker->flows[i].serial == post->serial ||
            worker->flows[i].used < worker->flows[chosen].used)
            chosen = i;
    if (worker->flows[chosen].serial != post->serial)
        flow_clear(&worker->flows[chosen].flow);
    worker->flows[chosen].serial = post->serial;
    worker->flows[chosen].used = ++worker->pass_count;
    return &worker->flows[chosen].flow;
}

/* However many blueprints there are, about one a second is checked. */
static int64_t next_check_ms(const Crew *crew, const Post *post, int64_t now_ms) {
    int64_t period_ms = (int64_t)crew->charge_count * CHECK_MS_PER_CHARGE;
    period_ms = period_ms < MIN_CHECK_MS   ? MIN_CHECK_MS
                : period_ms > MAX_CHECK_MS ? MAX_CHECK_MS
                                           : period_ms;
    uint64_t spread = hash64(slice_of(post->track.key), (uint64_t)now_ms) % (uint64_t)period_ms;
    return crew->once ? NEVER : now_ms + period_ms / 2 + (int64_t)spread;
}

/* Called with the lock, which it leaves for the length of the pass. */
static void run_post(Worker *worker, Charge *charge, Post *post, int64_t now_ms) {
    Crew *crew = worker->crew;
    if (post->check_ms <= now_ms || post->check_ms == NEVER) {
        post->memory.is_checked = false;
        post->check_ms = next_check_ms(crew, post, now_ms);
    }
    post->memory.has_goal &= !post->needs_goal;
    post->needs_goal = false;
    post->due_ms = post->trim_ms = NEVER;
    charge->running[worker->lane] = worker;
    event_clear(&worker->abort);
    pthread_mutex_unlock(&crew->lock);

    Error err;
    if (worker->build_count >= BUILDS_PER_CONNECTION)
        disconnect(worker);
    Pass pass = {&charge->job,           &post->track, &post->memory, &worker->links,
                 flow_for(worker, post), forget_flows, worker};
    log_set_subject(charge->job.plan->name);
    bool succeeded = pass_run(&pass, &err);
    worker->build_count += pass.has_built;

    pthread_mutex_lock(&crew->lock);
    charge->running[worker->lane] = NULL;
    if (pass.has_moved && crew->has_hook_workers)
        pthread_cond_signal(&crew->has_work[LANE_HOOKS]);
    if (post_note_pass(charge, post, &pass, succeeded ? NULL : &err) || charge->is_stopping ||
        crew->once)
        event_set(crew->news);
    log_set_subject(NULL);
    arena_free(&pass.arena);
}

static void tidy(Worker *worker) {
    Crew *crew = worker->crew;
    Error err;
    crew->tidy_ms = clock_monotonic_ms() + TIDY_MS;
    event_clear(&worker->abort);
    pthread_mutex_unlock(&crew->lock);
    if (links_are_worn(&worker->links))
        disconnect(worker);
    if (!tracks_drop_feeds(crew->store, &worker->links, "", &err) && err.code != ERR_STOPPED)
        log_warning("%s", err.message);
    pthread_mutex_lock(&crew->lock);
}

static Lane lane_of(const Post *post) {
    return track_role(&post->track) == ROLE_HOOK ? LANE_HOOKS : LANE_ROWS;
}

/* A SQLite store has one writer, and each connection to it holds the whole schema. So a worker
 * leaves the writing there to those before it, unless all of them have been held up for a time that
 * grows with the schema. */
static int64_t may_write_store_ms(const Worker *worker, int64_t now_ms) {
    const Crew *crew = worker->crew;
    int64_t since_ms = 0;
    if (crew->store->kind != DB_SQLITE || worker->lane != LANE_ROWS || worker == crew->workers)
        return 0;
    for (const Worker *other = crew->workers; other < worker; other++) {
        int64_t busy_ms = other->busy_since_ms == NEVER ? now_ms : other->busy_since_ms;
        since_ms = busy_ms > since_ms ? busy_ms : since_ms;
    }
    return since_ms + MIN_PATIENCE_MS +
           PATIENCE_MS_PER_PIPELINE * (int64_t)atomic_load(&crew->expected_count);
}

static int64_t later_of(int64_t a_ms, int64_t b_ms) {
    return a_ms > b_ms ? a_ms : b_ms;
}

/* The one that has waited longest. A blueprint runs on one worker of each lane at a time. */
static Post *find_next(const Worker *worker, int64_t now_ms, Charge **owner, int64_t *next_ms) {
    const Crew *crew = worker->crew;
    Lane lane = worker->lane;
    int64_t local_ms = may_write_store_ms(worker, now_ms);
    Post *next = NULL;
    *next_ms = lane == LANE_ROWS ? later_of(crew->tidy_ms, local_ms) : NEVER;
    for (size_t i = 0; i < crew->charge_count; i++) {
        Charge *charge = crew->charges[i];
        for (size_t j = 0;
             charge->running[lane] == NULL && !charge->is_stopping && j < charge->post_count; j++) {
            Post *post = &charge->posts[j];
            int64_t due_ms = post_next_ms(post);
            if (due_ms >= *next_ms || lane_of(post) != lane)
                continue;
            if (local_ms > now_ms && track_is_local(&post->track))
                due_ms = later_of(due_ms, local_ms);
            if (due_ms >= *next_ms)
                continue;
            next = post;
            *next_ms = due_ms;
            *owner = charge;
        }
    }
    return next;
}

static void wait_until(Crew *crew, Lane lane, int64_t until_ms) {
    struct timespec until = {until_ms / 1000, until_ms % 1000 * 1000000};
    pthread_cond_clockwait(&crew->has_work[lane], &crew->lock, CLOCK_MONOTONIC, &until);
}

static void work(void *argument) {
    Worker *worker = argument;
    Crew *crew = worker->crew;
    pthread_mutex_lock(&crew->lock);
    while (!crew->is_stopping) {
        Charge *charge = NULL;
        int64_t now_ms = clock_monotonic_ms(), next_ms;
        Post *post = find_next(worker, now_ms, &charge, &next_ms);
        if (next_ms > now_ms) {
            if (now_ms - worker->used_ms >= IDLE_CONNECTION_MS)
                disconnect(worker);
            wait_until(crew, worker->lane,
                       next_ms - now_ms < IDLE_CONNECTION_MS ? next_ms
                                                             : now_ms + IDLE_CONNECTION_MS);
            continue;
        }
        worker->busy_since_ms = now_ms;
        if (post != NULL)
            run_post(worker, charge, post, now_ms);
        else
            tidy(worker);
        worker->busy_since_ms = NEVER;
        worker->used_ms = clock_monotonic_ms();
    }
    pthread_mutex_unlock(&crew->lock);
    disconnect(worker);
}

/* Not every worker of a SQLite store may take every post. */
static void call_worker(Crew *crew, Lane lane) {
    (crew->store->kind == DB_SQLITE ? pthread_cond_broadcast
                                    : pthread_cond_signal)(&crew->has_work[lane]);
}

static void wake_post(Charge *charge, Post *post, int64_t now_ms) {
    if (post->due_ms == NEVER)
        post->due_ms = now_ms;
    /* Its worker looks again by itself. */
    if (charge->running[lane_of(post)] == NULL)
        call_worker(charge->crew, lane_of(post));
}

static void alarm_raised(void *context, uint64_t topic) {
    Crew *crew = context;
    int64_t now_ms = clock_monotonic_ms();
    pthread_mutex_lock(&crew->lock);
    if (topic == crew->announcements) {
        atomic_store(&crew->is_announced, true);
        event_set(crew->news);
    }
    for (size_t i = 0; i < crew->charge_count; i++)
        for (size_t j = 0; j < crew->charges[i]->post_count; j++)
            if (crew->charges[i]->posts[j].topic == topic)
                wake_post(crew->charges[i], &crew->charges[i]->posts[j], now_ms);
    pthread_mutex_unlock(&crew->lock);
}

static Lookout *lookout_for(Crew *crew, const Address *address, uint64_t realm) {
    for (size_t i = 0; i < crew->lookout_count; i++)
        if (lookout_is_for(crew->lookouts[i], address, realm))
            return crew->lookouts[i];
    crew->lookouts = memory_resize(crew->lookouts, (crew->lookout_count + 1) * sizeof(Lookout *));
    crew->lookouts[crew->lookout_count] = lookout_start(
        address, realm, crew->lookout_count == 0 ? crew->store : NULL, alarm_raised, crew);
    return crew->lookouts[crew->lookout_count++];
}

static void add_workers(Crew *crew, Lane lane, size_t count) {
    for (size_t i = 0; i < count; i++) {
        Worker *worker = &crew->workers[crew->worker_count++];
        worker->crew = crew;
        worker->lane = lane;
        worker->busy_since_ms = NEVER;
        worker->links.stop = &worker->abort;
        event_init(&worker->abort);
        thread_start(&worker->thread, "worker", work, worker);
    }
}

Crew *crew_start(Store *store, size_t worker_count, bool once, Event *news) {
    Crew *crew = memory_zeroed(sizeof *crew);
    *crew = (Crew){store, once, news, .tidy_ms = once ? NEVER : 0,
                   .workers = memory_zeroed((worker_count + HOOK_WORKERS) * sizeof(Worker))};
    pthread_mutex_init(&crew->lock, NULL);
    for (Lane lane = 0; lane < LANE_COUNT; lane++)
        pthread_cond_init(&crew->has_work[lane], NULL);
    pthread_mutex_lock(&crew->lock);
    if (!once)
        crew->announcements = lookout_topic(
            lookout_for(crew, &store->address, feed_realm(store->id, "")), STORE_ANNOUNCEMENT);
    add_workers(crew, LANE_ROWS, worker_count);
    pthread_mutex_unlock(&crew->lock);
    return crew;
}

void crew_expect(Crew *crew, size_t count) {
    atomic_store(&crew->expected_count, count);
}

void crew_stop(Crew *crew) {
    pthread_mutex_lock(&crew->lock);
    crew->is_stopping = true;
    for (size_t i = 0; i < crew->worker_count; i++)
        event_set(&crew->workers[i].abort);
    for (Lane lane = 0; lane < LANE_COUNT; lane++)
        pthread_cond_broadcast(&crew->has_work[lane]);
    pthread_mutex_unlock(&crew->lock);
    for (size_t i = 0; i < crew->lookout_count; i++)
        lookout_stop(crew->lookouts[i]);
    for (size_t i = 0; i < crew->worker_count; i++) {
        thread_join(&crew->workers[i].thread);
        event_destroy(&crew->workers[i].abort);
    }
    for (Lane lane = 0; lane < LANE_COUNT; lane++)
        pthread_cond_destroy(&crew->has_work[lane]);
    pthread_mutex_destroy(&crew->lock);
    free(crew->lookouts);
    free(crew->charges);
    free(crew->workers);
    free(crew);
}

bool crew_take_announcement(Crew *crew) {
    return atomic_exchange(&crew->is_announced, false);
}

void crew_tidy(Crew *crew) {
    pthread_mutex_lock(&crew->lock);
    crew->tidy_ms = 0;
    call_worker(crew, LANE_ROWS);
    pthread_mutex_unlock(&crew->lock);
}

static void watch(const Post *post, int change) {
    if (post->lookout != NULL)
        lookout_watch(post->lookout, config_text(&post->track.head->config, "table"), change);
}

Charge *crew_add(Crew *crew, const Job *job) {
    Charge *charge = memory_zeroed(sizeof *charge);
    *charge = (Charge){crew, *job, .has_news = true};
    charge_init_posts(charge, crew->store, &crew->serial);
    for (Post *post = charge->posts; !crew->once && post < charge->posts + charge->post_count;
         post++) {
        if (track_role(&post->track) != ROLE_TRIGGER)
            continue;
        post->lookout = lookout_for(crew, post->track.from, track_realm(&post->track));
        post->topic = lookout_topic(post->lookout, config_text(&post->track.head->config, "table"));
        watch(post, 1);
    }
    pthread_mutex_lock(&crew->lock);
    crew->charges = memory_resize(crew->charges, (crew->charge_count + 1) * sizeof(Charge *));
    crew->charges[crew->charge_count++] = charge;
    if (!crew->has_hook_workers && plan_node(job->plan, ROLE_HOOK) != NULL) {
        crew->has_hook_workers = true;
        add_workers(crew, LANE_HOOKS, HOOK_WORKERS);
    }
    for (Lane lane = 0; lane < LANE_COUNT; lane++)
        call_worker(crew, lane);
    pthread_mutex_unlock(&crew->lock);
    return charge;
}

void charge_wake(Charge *charge) {
    pthread_mutex_lock(&charge->crew->lock);
    for (size_t i = 0; i < charge->post_count; i++) {
        charge->posts[i].needs_goal = true;
        wake_post(charge, &charge->posts[i], clock_monotonic_ms());
    }
    pthread_mutex_unlock(&charge->crew->lock);
}

void charge_stop(Charge *charge) {
    pthread_mutex_lock(&charge->crew->lock);
    charge->is_stopping = true;
    for (Lane lane = 0; lane < LANE_COUNT; lane++)
        if (charge->running[lane] != NULL)
            event_set(&charge->running[lane]->abort);
    pthread_mutex_unlock(&charge->crew->lock);
}

bool charge_has_ended(Charge *charge) {
    pthread_mutex_lock(&charge->crew->lock);
    bool is_idle = charge->crew->once;
    for (size_t i = 0; i < charge->post_count; i++)
        is_idle &= post_next_ms(&charge->posts[i]) == NEVER;
    bool has_ended = charge->running[LANE_ROWS] == NULL && charge->running[LANE_HOOKS] == NULL &&
                     (charge->is_stopping || is_idle);
    pthread_mutex_unlock(&charge->crew->lock);
    return has_ended;
}

bool charge_take_progress(Charge *charge) {
    pthread_mutex_lock(&charge->crew->lock);
    bool has_moved = charge->has_moved;
    charge->has_moved = false;
    pthread_mutex_unlock(&charge->crew->lock);
    return has_moved;
}

json_t *charge_take_status(Charge *charge) {
    pthread_mutex_lock(&charge->crew->lock);
    json_t *status =
        charge->has_news || charge_is_copying(charge) || meter_has_news(charge->job.plan)
            ? charge_status(charge)
            : NULL;
    charge->has_news = false;
    pthread_mutex_unlock(&charge->crew->lock);
    return status;
}

bool charge_finish(Charge *charge, Error *err) {
    Crew *crew = charge->crew;
    pthread_mutex_lock(&crew->lock);
    size_t place = 0;
    while (crew->charges[place] != charge)
        place++;
    crew->charges[place] = crew->charges[--crew->charge_count];
    pthread_mutex_unlock(&crew->lock);
    bool succeeded = true;
    for (size_t i = charge->post_count; i-- > 0;) {
        watch(&charge->posts[i], -1);
        if (succeeded && charge->posts[i].due_ms != NEVER)
            succeeded = error_set(err, ERR_STOPPED, "it was stopped before all was delivered");
        if (charge->posts[i].failure == NULL)
            continue;
        *err = *charge->posts[i].failure;
        succeeded = false;
    }
    charge_free(charge);
    return succeeded;
}
