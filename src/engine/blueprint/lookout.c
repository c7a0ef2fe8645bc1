#include "engine/blueprint/lookout.h"

#include <poll.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/thread.h"
#include "source/feed/feed.h"

enum { RECONNECT_MS = 500, MAX_REST_MS = 30000, QUIET_MS = 5000 };

/* The rest after a poll is a multiple of what it took, so that many tables cost no more than few.
 */
static const struct {
    int poll_ms, quiet_poll_ms, rest;
} PACE[] = {[DB_POSTGRES] = {250, 250, 100}, [DB_SQLITE] = {25, 100, 20}};

/* If we freeze, the server must not keep notifications for us until its queue is full. */
static const char LISTEN_SQL[] =
    "SET tcp_user_timeout = 60000; SET idle_session_timeout = 120000; LISTEN " STORE_CHANNEL;

struct Lookout {
    Thread thread;
    DbKind kind;
    char *secret;
    uint64_t realm;
    Store *store;
    LookoutAlarm *alarm;
    void *context;
    Event stop;
    pthread_mutex_t lock;
    json_t *watchers; /* by table: their count */
    Db db;
    json_t *tokens; /* by table, as last seen */
    uint64_t beat;
    int64_t poll_began_ms, changed_ms;
};

static uint64_t topic_of(const Lookout *lookout, const char *bare_name) {
    return hash64(slice_of(bare_name), hash64(slice_of(lookout->secret), 0));
}

uint64_t lookout_topic(const Lookout *lookout, const char *table) {
    Arena arena = {0};
    uint64_t topic = topic_of(lookout, catalog_bare_name(&arena, lookout->kind, table));
    arena_free(&arena);
    return topic;
}

static Pulse *list_tables(Lookout *lookout, Arena *arena, size_t *count) {
    pthread_mutex_lock(&lookout->lock);
    Pulse *pulses = ARENA_NEW(arena, Pulse, json_object_size(lookout->watchers));
    const char *name;
    json_t *watchers;
    *count = 0;
    json_object_foreach(lookout->watchers, name, watchers)
        pulses[(*count)++].name = arena_strdup(arena, name);
    pthread_mutex_unlock(&lookout->lock);
    return pulses;
}

/* Beats of different connections cannot be compared. */
static bool poll_tables(Lookout *lookout, Db *db, uint64_t connection, Error *err) {
    uint64_t beat;
    lookout->poll_began_ms = clock_monotonic_ms();
    if (!feed_heartbeat(db, &beat, err))
        return false;
    beat += connection;
    if (beat == lookout->beat)
        return true;
    lookout->beat = beat;
    lookout->changed_ms = clock_monotonic_ms();
    Arena arena = {0};
    size_t count;
    Pulse *pulses = list_tables(lookout, &arena, &count);
    bool taken = feed_take_pulses(db, lookout->realm, pulses, count, err);
    json_t *tokens = json_object();
    for (size_t i = 0; taken && i < count; i++) {
        json_object_set_new(tokens, pulses[i].name, json_integer((json_int_t)pulses[i].token));
        if (field_count(lookout->tokens, pulses[i].name) != pulses[i].token)
            lookout->alarm(lookout->context, lookout_topic(lookout, pulses[i].name));
    }
    json_decref(lookout->tokens);
    lookout->tokens = tokens;
    arena_free(&arena);
    return taken;
}

/* Another connection to a SQLite store would hold another copy of its schema. */
static bool shares_store(const Lookout *lookout) {
    return lookout->store != NULL && lookout->kind == DB_SQLITE;
}

static bool poll_database(Lookout *lookout, Error *err) {
    Store *store = lookout->store;
    if (!shares_store(lookout))
        return poll_tables(lookout, &lookout->db, 0, err);
    if (!store_borrow(store, err))
        return false;
    bool polled = poll_tables(lookout, &store->db, store->connection_count, err);
    return store_give_back(store, polled, err);
}

static bool listen_until(Lookout *lookout, int64_t due_ms, Error *err) {
    PGconn *conn = lookout->db.pg.conn;
    for (;;) {
        for (PGnotify *notice; conn != NULL && (notice = PQnotifies(conn)) != NULL;
             PQfreemem(notice))
            lookout->alarm(lookout->context, topic_of(lookout, notice->extra));
        int64_t left_ms = due_ms - clock_monotonic_ms();
        if (left_ms <= 0 || !event_check_stop(&lookout->stop, err))
            return left_ms <= 0;
        if (event_wait_fd(&lookout->stop, NULL, conn ? PQsocket(conn) : -1, POLLIN, (int)left_ms) &&
            !PQconsumeInput(conn))
            return pg_fail(&lookout->db.pg, NULL, err);
    }
}

static bool is_needed(Lookout *lookout) {
    pthread_mutex_lock(&lookout->lock);
    bool needed = lookout->store != NULL || json_object_size(lookout->watchers) > 0;
    pthread_mutex_unlock(&lookout->lock);
    return needed;
}

static void keep_watch(Lookout *lookout) {
    Error err; /* the runs report a database that cannot be reached */
    Db *db = &lookout->db;
    bool going = (shares_store(lookout) ||
                  db_open(db, lookout->kind, lookout->secret, &lookout->stop, &err)) &&
                 (lookout->kind != DB_POSTGRES || db_exec(db, LISTEN_SQL, NO_PARAMS, &err));
    if (going && lookout->kind == DB_POSTGRES)
        pg_keep_plans(&db->pg);
    lookout->beat = 0;
    while (going && is_needed(lookout)) {
        going = poll_database(lookout, &err);
        int64_t now_ms = clock_monotonic_ms();
        int64_t least_ms = now_ms - lookout->changed_ms < QUIET_MS
                               ? PACE[lookout->kind].poll_ms
                               : PACE[lookout->kind].quiet_poll_ms;
        int64_t rest_ms = (now_ms - lookout->poll_began_ms - 1) * PACE[lookout->kind].rest;
        rest_ms = rest_ms > MAX_REST_MS ? MAX_REST_MS : rest_ms < least_ms ? least_ms : rest_ms;
        going = going && listen_until(lookout, now_ms + rest_ms, &err);
    }
    db_close(db);
}

static void run(void *argument) {
    Lookout *lookout = argument;
    do
        if (is_needed(lookout))
            keep_watch(lookout);
    while (!event_wait(&lookout->stop, NULL, RECONNECT_MS));
}

Lookout *lookout_start(const Address *address, uint64_t realm, Store *store, LookoutAlarm *alarm,
                       void *context) {
    Lookout *lookout = memory_zeroed(sizeof *lookout);
    *lookout = (Lookout){.kind = db_kind_of(address->identity),
                         .secret = memory_strdup(address->secret),
                         .realm = realm,
                         .store = store,
                         .alarm = alarm,
                         .context = context,
                         .watchers = json_object()};
    event_init(&lookout->stop);
    pthread_mutex_init(&lookout->lock, NULL);
    thread_start(&lookout->thread, "lookout", run, lookout);
    return lookout;
}

void lookout_stop(Lookout *lookout) {
    event_set(&lookout->stop);
    thread_join(&lookout->thread);
    event_destroy(&lookout->stop);
    pthread_mutex_destroy(&lookout->lock);
    json_decref(lookout->watchers);
    json_decref(lookout->tokens);
    free(lookout->secret);
    free(lookout);
}

bool lookout_is_for(const Lookout *lookout, const Address *address, uint64_t realm) {
    return lookout->realm == realm && text_equal(lookout->secret, address->secret);
}

void lookout_watch(Lookout *lookout, const char *table, int change) {
    pthread_mutex_lock(&lookout->lock);
    int64_t count = field_int(lookout->watchers, table) + change;
    if (count > 0)
        json_object_set_new(lookout->watchers, table, json_integer(count));
    else
        json_object_del(lookout->watchers, table);
    pthread_mutex_unlock(&lookout->lock);
}
