#include "engine/lookout.h"

#include <poll.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/thread.h"
#include "source/feed/feed.h"
#include "store/store.h"

enum { RECONNECT_MS = 500, MAX_REST_MS = 30000 };

/* The rest after a poll is a multiple of what it took, so that many tables cost no more than few.
 */
static const struct {
    int poll_ms, rest;
} PACE[] = {[DB_POSTGRES] = {250, 100}, [DB_SQLITE] = {25, 20}};

/* If we freeze, the server must not keep notifications for us until its queue is full. */
static const char LISTEN_SQL[] =
    "SET tcp_user_timeout = 60000; SET idle_session_timeout = 120000; LISTEN " STORE_CHANNEL;

struct Lookout {
    Thread thread;
    DbKind kind;
    char *secret;
    uint64_t realm;
    bool is_store;
    LookoutAlarm *alarm;
    void *context;
    Event stop;
    pthread_mutex_t lock;
    json_t *watchers; /* by table: their count */
    Db db;
    json_t *tokens; /* by table, as last seen */
    uint64_t beat;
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

static bool poll_tables(Lookout *lookout, Error *err) {
    uint64_t beat;
    if (!feed_heartbeat(&lookout->db, &beat, err))
        return false;
    if (beat == lookout->beat)
        return true;
    lookout->beat = beat;
    Arena arena = {0};
    size_t count;
    Pulse *pulses = list_tables(lookout, &arena, &count);
    bool taken = feed_take_pulses(&lookout->db, lookout->realm, pulses, count, err);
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
    bool needed = lookout->is_store || json_object_size(lookout->watchers) > 0;
    pthread_mutex_unlock(&lookout->lock);
    return needed;
}

static void keep_watch(Lookout *lookout) {
    Error err; /* the runs report a database that cannot be reached */
    Db *db = &lookout->db;
    bool going = db_open(db, lookout->kind, lookout->secret, &lookout->stop, &err) &&
                 (lookout->kind != DB_POSTGRES || db_exec(db, LISTEN_SQL, NO_PARAMS, &err));
    if (going && lookout->kind == DB_POSTGRES)
        pg_keep_plans(&db->pg);
    lookout->beat = 0;
    while (going && is_needed(lookout)) {
        int64_t start_ms = clock_monotonic_ms();
        going = poll_tables(lookout, &err);
        int64_t rest_ms = (clock_monotonic_ms() - start_ms - 1) * PACE[lookout->kind].rest;
        rest_ms = rest_ms > MAX_REST_MS ? MAX_REST_MS : rest_ms;
        rest_ms = rest_ms < PACE[lookout->kind].poll_ms ? PACE[lookout->kind].poll_ms : rest_ms;
        going = going && listen_until(lookout, clock_monotonic_ms() + rest_ms, &err);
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

Lookout *lookout_start(const Address *address, uint64_t realm, bool is_store, LookoutAlarm *alarm,
                       void *context) {
    Lookout *lookout = memory_zeroed(sizeof *lookout);
    *lookout = (Lookout){.kind = db_kind_of(address->identity),
                         .secret = memory_strdup(address->secret),
                         .realm = realm,
                         .is_store = is_store,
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
