#include "api/site.h"

#include <time.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/organizations.h"

enum {
    MAX_IDLE_STORES = 4,
    IDLE_MS = 15000,
    LANE_WAIT_SECONDS = 5,
    ATTEMPT_WINDOW_MS = 15 * 60 * 1000,
    MAX_SUBJECTS = 100000
};

struct Home {
    Home *next;
    Store *model; /* of which the others are clones */
    Store *idle[MAX_IDLE_STORES];
    size_t idle_count;
    int64_t used_ms;
};

void site_init(Site *site, Store *root) {
    *site = (Site){root, .hosts = json_object(), .lanes = json_object(), .attempts = json_object()};
    event_init(&site->stop);
    pthread_mutex_init(&site->lock, NULL);
    pthread_cond_init(&site->has_room, NULL);
}

static void close_idle(Home *home) {
    while (home->idle_count > 0)
        store_close(home->idle[--home->idle_count]);
}

void site_free(Site *site) {
    for (Home *home = site->homes, *next; home != NULL; home = next) {
        next = home->next;
        close_idle(home);
        store_close(home->model);
        free(home);
    }
    json_decref(site->hosts);
    json_decref(site->lanes);
    json_decref(site->attempts);
    event_destroy(&site->stop);
    pthread_cond_destroy(&site->has_room);
    pthread_mutex_destroy(&site->lock);
}

void site_tidy(Site *site) {
    int64_t now_ms = clock_monotonic_ms();
    const char *subject;
    json_t *record;
    void *next;
    pthread_mutex_lock(&site->lock);
    for (Home *home = site->homes; home != NULL; home = home->next)
        if (now_ms - home->used_ms > IDLE_MS)
            close_idle(home);
    json_object_foreach_safe(site->attempts, next, subject, record) {
        if (field_int(record, "until_ms") <= now_ms)
            json_object_del(site->attempts, subject);
    }
    pthread_mutex_unlock(&site->lock);
}

static Home *find_home(const Site *site, const char *organization) {
    Home *home = site->homes;
    while (home != NULL && !text_equal(home->model->organization, organization))
        home = home->next;
    return home;
}

static bool add_home(Site *site, const char *organization, Error *err) {
    bool is_root = text_equal(organization, STORE_DEFAULT);
    Store *root = is_root ? site->root : site_take_store(site, STORE_DEFAULT, err);
    Store *model = root ? organization_open(root, organization, err) : NULL;
    if (!is_root)
        site_give_store(site, root);
    if (model == NULL)
        return false;
    store_disconnect(model, NULL);
    model->address.shown = is_root ? "of " STORE_DEFAULT : model->address.shown;
    Home *home = memory_zeroed(sizeof *home);
    home->model = model;
    /* If a rival has added it too, the earlier one is merely hidden. */
    pthread_mutex_lock(&site->lock);
    home->next = site->homes;
    site->homes = home;
    pthread_mutex_unlock(&site->lock);
    return true;
}

Store *site_take_store(Site *site, const char *organization, Error *err) {
    pthread_mutex_lock(&site->lock);
    Home *home = find_home(site, organization);
    Store *store = home && home->idle_count > 0 ? home->idle[--home->idle_count] : NULL;
    pthread_mutex_unlock(&site->lock);
    if (home == NULL)
        return add_home(site, organization, err) ? site_take_store(site, organization, err) : NULL;
    if (store == NULL) {
        store = store_clone(home->model, home->model->patience_ms);
        store->stop = &site->stop;
    }
    return store;
}

void site_give_store(Site *site, Store *store) {
    if (store == NULL)
        return;
    store->actor = "";
    pthread_mutex_lock(&site->lock);
    Home *home = find_home(site, store->organization);
    bool is_kept = home != NULL && home->idle_count < MAX_IDLE_STORES;
    if (is_kept) {
        home->idle[home->idle_count++] = store;
        home->used_ms = clock_monotonic_ms();
    }
    pthread_mutex_unlock(&site->lock);
    if (!is_kept)
        store_close(store);
}

static void add_to(json_t *object, const char *name, int64_t amount) {
    json_object_set_new(object, name, json_integer(field_int(object, name) + amount));
}

bool site_enter(Site *site, const char *lane, int64_t most) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += LANE_WAIT_SECONDS;
    pthread_mutex_lock(&site->lock);
    while (field_int(site->lanes, lane) >= most &&
           pthread_cond_timedwait(&site->has_room, &site->lock, &until) == 0)
        continue;
    bool has_room = field_int(site->lanes, lane) < most;
    add_to(site->lanes, lane, has_room);
    pthread_mutex_unlock(&site->lock);
    return has_room;
}

void site_leave(Site *site, const char *lane) {
    pthread_mutex_lock(&site->lock);
    add_to(site->lanes, lane, -1);
    pthread_cond_broadcast(&site->has_room);
    pthread_mutex_unlock(&site->lock);
}

int64_t site_attempt(Site *site, const char *subject, int64_t most) {
    int64_t now_ms = clock_monotonic_ms(), wait_ms = 0;
    pthread_mutex_lock(&site->lock);
    json_t *record = json_object_get(site->attempts, subject);
    if (record == NULL && json_object_size(site->attempts) < MAX_SUBJECTS) {
        json_object_set_new_nocheck(
            site->attempts, subject,
            json_pack("{sI}", "until_ms", (json_int_t)now_ms + ATTEMPT_WINDOW_MS));
        record = json_object_get(site->attempts, subject);
    }
    if (record == NULL || field_int(record, "count") >= most)
        wait_ms =
            field_int(record, "until_ms") > now_ms ? field_int(record, "until_ms") - now_ms : 1;
    else
        add_to(record, "count", 1);
    pthread_mutex_unlock(&site->lock);
    return (wait_ms + 999) / 1000;
}

void site_forgive(Site *site, const char *subject) {
    pthread_mutex_lock(&site->lock);
    json_t *record = json_object_get(site->attempts, subject);
    if (field_int(record, "count") > 1)
        add_to(record, "count", -1);
    else
        json_object_del(site->attempts, subject);
    pthread_mutex_unlock(&site->lock);
}
