#include "engine/blueprint/links.h"

#include "base/clock.h"
#include "base/hash.h"

enum { LINKS_PER_RUN = 3, TURN_MS = 1000, YIELD_MS = 110 }; /* SQLite's own waits reach 100 ms */

/* A feed is empty when its statements are planned, and large when it matters. The timeout also ends
 * a wait for a lock that queues behind our other connection. */
static const char POSTGRES_SQL[] =
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off;"
    "SET enable_mergejoin = off; SET plan_cache_mode = force_generic_plan; SET lock_timeout = 5000";

static atomic_int_fast64_t written_ms, yielding_until_ms;

Db *links_get(Links *links, const Address *address, LinkRole role, Error *err) {
    uint64_t hash = hash64(slice_of(address->secret), 0);
    size_t i = 0;
    while (i < links->count &&
           (links->items[i].secret_hash != hash || links->items[i].role != role))
        i++;
    if (i == LINKS_MAX) {
        error_set(err, ERR_TRANSIENT, "too many connections are open");
        return NULL;
    }
    Db *db = &links->items[i].db;
    if (i < links->count && db_is_open(db))
        return db;
    DbKind kind = db_kind_of(address->identity);
    if (!db_open(db, kind, address->secret, links->stop, err) ||
        !db_exec(db,
                 kind == DB_POSTGRES   ? POSTGRES_SQL
                 : role == LINK_WRITER ? "PRAGMA cache_size = -8192"
                                       : "",
                 NO_PARAMS, err)) {
        db_close(db);
        error_wrap(err, "%s", address->shown);
        return NULL;
    }
    if (kind == DB_POSTGRES)
        pg_keep_plans(&db->pg);
    else
        db->sqlite.scans_ahead = role == LINK_READER;
    links->items[i].secret_hash = hash;
    links->items[i].role = role;
    links->count += i == links->count;
    return db;
}

void links_roll_back(Links *links) {
    for (size_t i = 0; i < links->count; i++)
        db_rollback(&links->items[i].db);
}

bool links_are_worn(const Links *links) {
    for (size_t i = 0; i < links->count; i++)
        if (!db_is_open(&links->items[i].db) || links->items[i].db.pg.plan_count == PG_MAX_PLANS)
            return true;
    return links->count + LINKS_PER_RUN > LINKS_MAX;
}

void links_close(Links *links) {
    while (links->count > 0)
        db_close(&links->items[--links->count].db);
}

static int ms_to_yield(void) {
    int64_t left_ms = atomic_load(&yielding_until_ms) - clock_monotonic_ms();
    return left_ms > 0 ? (int)left_ms : 0;
}

bool links_begin(Links *links, Db *db, const char *first_sql, Error *err) {
    if (db->kind == DB_POSTGRES) {
        Buffer sql = {0};
        buffer_printf(&sql, "BEGIN; SET CONSTRAINTS ALL DEFERRED; %s", first_sql);
        bool begun = db_exec(db, buffer_text(&sql), NO_PARAMS, err);
        buffer_free(&sql);
        return begun;
    }
    for (;; event_wait(links->stop, NULL, ms_to_yield())) {
        if (!event_check_stop(links->stop, err) || !db_begin(db, err))
            return false;
        links->began_ms = clock_monotonic_ms();
        if (ms_to_yield() == 0)
            return true;
        if (!db_commit(db, err))
            return false;
    }
}

bool links_commit(Links *links, Db *db, Error *err) {
    enum { SHORT_MS = 20 }; /* such a run is of a quiet feed, and a pause follows by itself */
    int64_t took_ms = clock_monotonic_ms() - links->began_ms;
    if (!db_commit(db, err))
        return false;
    if (db->kind == DB_SQLITE && took_ms > SHORT_MS &&
        atomic_fetch_add(&written_ms, took_ms) + took_ms >= TURN_MS) {
        atomic_store(&written_ms, 0);
        atomic_store(&yielding_until_ms, clock_monotonic_ms() + YIELD_MS);
    }
    return true;
}

bool links_should_yield(const Links *links, const Db *db) {
    return db->kind == DB_SQLITE && clock_monotonic_ms() - links->began_ms >= TURN_MS;
}
