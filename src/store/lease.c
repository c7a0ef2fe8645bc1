#include "store/lease.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/json.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "store/samples.h"
#include "store/secret.h"

typedef struct {
    char text[HOST_NAME_MAX + 1];
} HostName;

static HostName host_name(void) {
    HostName host = {{0}};
    gethostname(host.text, sizeof host.text - 1);
    return host;
}

bool holder_is_dead(const char *owner, const char *lock_file) {
    const char *rest = text_after(owner, host_name().text);
    /* The path comes from the store, and the caller goes on to remove the file. */
    const char *name = strstr(lock_file, "/locks/tailrace-");
    if (rest == NULL || rest[0] != ':' || name == NULL || strchr(name + strlen("/locks/"), '/'))
        return false;
    int fd = open(lock_file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool unlocked = flock(fd, LOCK_SH | LOCK_NB) == 0;
    close(fd);
    return unlocked;
}

bool holder_open(const Store *store, Arena *arena, int ttl_ms, Holder *holder, Error *err) {
    /* A rival needs a moment to notice. */
    int notice_ms = ttl_ms / 5 < 1000 ? ttl_ms / 5 : 1000;
    const char *folder = arena_printf(arena, "%s/locks", store->folder);
    *holder = (Holder){
        .owner = arena_printf(arena, "%s:%d", host_name().text, (int)getpid()),
        .lock_file = arena_printf(arena, "%s/tailrace-%s", folder, secret_random_id(arena, 8)),
        .lock_fd = -1,
        .expiry_sql = arena_printf(arena, "%s + %d", store->now_ms, ttl_ms - notice_ms),
    };
    if (!path_make_folder(folder, err))
        return false;
    holder->lock_fd = open(holder->lock_file, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (holder->lock_fd >= 0 && flock(holder->lock_fd, LOCK_EX) == 0) ||
           error_set(err, ERR_CONFIG, "cannot lock %s: %s", holder->lock_file, strerror(errno));
}

void holder_close(Holder *holder, bool left_leases) {
    if (holder->lock_fd < 0)
        return;
    if (!left_leases)
        unlink(holder->lock_file);
    close(holder->lock_fd);
    holder->lock_fd = -1;
}

bool holder_bury(Store *store, const char *lock_file, Error *err) {
    Params file = PARAMS(param_text(lock_file));
    if (!store_query(store, NULL, "DELETE FROM x_daemons WHERE lock_file = $1", file, NULL, err) ||
        !store_query(store, NULL, "UPDATE x_re_leases SET expires_at_ms = 0 WHERE lock_file = $1",
                     file, NULL, err))
        return false;
    unlink(lock_file);
    return true;
}

/* A token keeps up with the clock, so that one from a restored store outranks those which the
 * destinations have seen since the backup. It must fit an advisory lock's 32 bits. */
static int64_t next_token(int64_t last, int64_t now_ms) {
    enum { START_OF_2026 = 1767225600, LAST_SECOND = INT32_MAX - (1 << 28) };
    int64_t seconds = now_ms / 1000 - START_OF_2026;
    int64_t token = seconds > last && seconds < LAST_SECOND ? seconds : last + 1;
    return token + ((token - last) % PG_OWNER_LOCK_CYCLE == 0);
}

static bool take(Lease *lease, Arena *arena, bool force, const char **rival,
                 const char **dead_lock_file, Error *err) {
    Store *store = lease->store;
    Db *db = &store->db;
    Param name = param_text(lease->pipeline);
    Rows last, held;
    /* The first statement locks the pipeline's row, which puts rivals in line. */
    if (!db_query(db, arena,
                  arena_printf(arena,
                               "UPDATE x_blueprints SET lease_token = lease_token WHERE name = $1"
                               " RETURNING lease_token, %s",
                               store->now_ms),
                  PARAMS(name), &last, err) ||
        !db_query(db, arena,
                  arena_printf(arena,
                               "SELECT owner, lock_file, expires_at_ms > %s FROM x_re_leases"
                               " WHERE key = $1",
                               store->now_ms),
                  PARAMS(name), &held, err))
        return false;
    if (last.count == 0)
        return error_set(err, ERR_FENCED, "pipeline %s has been deleted", lease->pipeline);
    if (holder_is_dead(rows_text(&held, 0, 0), rows_text(&held, 0, 1))) {
        *dead_lock_file = rows_text(&held, 0, 1);
    } else if (rows_bool(&held, 0, 2) && !force &&
               !text_equal(rows_text(&held, 0, 1), lease->holder.lock_file)) {
        *rival = rows_text(&held, 0, 0);
        return true;
    }
    lease->token = next_token(rows_int(&last, 0, 0), rows_int(&last, 0, 1));
    return db_exec(db, "UPDATE x_blueprints SET lease_token = $2 WHERE name = $1",
                   PARAMS(name, param_int(lease->token)), err) &&
           db_exec(db, "DELETE FROM x_re_leases WHERE key = $1", PARAMS(name), err) &&
           db_exec(db,
                   arena_printf(arena, "INSERT INTO x_re_leases VALUES ($1, $2, $3, %s, $4)",
                                lease->holder.expiry_sql),
                   PARAMS(name, param_text(lease->holder.owner), param_int(lease->token),
                          param_text(lease->holder.lock_file)),
                   err);
}

static bool acquire(Lease *lease, Arena *arena, bool force, const char **rival, Error *err) {
    const char *dead_lock_file = NULL;
    Error ignored;
    *rival = NULL;
    if (!store_begin(lease->store, err) ||
        !store_end(lease->store, take(lease, arena, force, rival, &dead_lock_file, err), err))
        return false;
    if (dead_lock_file != NULL && !holder_bury(lease->store, dead_lock_file, &ignored))
        log_warning("%s", ignored.message);
    return true;
}

bool lease_acquire(Store *store, Arena *arena, const char *pipeline, bool force, Lease *lease,
                   const char **rival, Error *err) {
    *lease = (Lease){.store = store, .pipeline = pipeline};
    bool asked = holder_open(store, arena, LEASE_TTL_MS, &lease->holder, err) &&
                 acquire(lease, arena, force, rival, err);
    if (!asked || *rival != NULL)
        holder_close(&lease->holder, false);
    return asked;
}

bool lease_acquire_for(const Holder *holder, Store *store, Arena *arena, const char *pipeline,
                       Lease *lease, const char **rival, Error *err) {
    *lease = (Lease){store, pipeline, *holder, .shares_holder = true};
    return acquire(lease, arena, false, rival, err);
}

#define IS_HELD " WHERE key = $1 AND token = $2 AND lock_file = $3"
#define HELD(lease)                                                                                \
    param_text((lease)->pipeline), param_int((lease)->token), param_text((lease)->holder.lock_file)

static bool confirm(const Lease *lease, Db *db, Arena *arena, const char *sql, Error *err) {
    Rows held;
    return db_query(db, arena, sql, PARAMS(HELD(lease)), &held, err) &&
           (held.count == 1 || error_fenced(err, lease->pipeline));
}

bool lease_begin(const Lease *lease, Error *err) {
    if (!store_begin(lease->store, err))
        return false;
    Arena arena = {0};
    const char *renew =
        arena_printf(&arena, "UPDATE x_re_leases SET expires_at_ms = %s" IS_HELD " RETURNING 1",
                     lease->holder.expiry_sql);
    bool held = confirm(lease, &lease->store->db, &arena, renew, err);
    arena_free(&arena);
    return held || store_end(lease->store, false, err);
}

bool lease_check(const Lease *lease, Error *err) {
    return lease_begin(lease, err) && store_end(lease->store, true, err);
}

/* The lock lets renewals pass. If we freeze with it, the server ends the connection. */
bool lease_pin(const Lease *lease, Db *db, Error *err) {
    Arena arena = {0};
    const char *sql =
        db->kind == DB_SQLITE
            ? "SELECT 1 FROM x_re_leases" IS_HELD
            : arena_printf(&arena,
                           "SELECT set_config('idle_in_transaction_session_timeout', '%d', true)"
                           " FROM x_re_leases" IS_HELD " FOR KEY SHARE",
                           lease->store->patience_ms);
    bool held = confirm(lease, db, &arena, sql, err);
    arena_free(&arena);
    return held;
}

bool lease_put_status(const Lease *lease, const json_t *status, Error *err) {
    Arena arena = {0};
    Rows held;
    const char *sql = arena_printf(
        &arena,
        "INSERT INTO x_status SELECT key, $4, %s FROM x_re_leases" IS_HELD
        " ON CONFLICT (pipeline) DO UPDATE"
        " SET status = excluded.status, written_at_ms = excluded.written_at_ms RETURNING 1",
        lease->store->now_ms);
    bool written =
        db_query(&lease->store->db, &arena, sql,
                 PARAMS(HELD(lease), param_text(json_text(&arena, status))), &held, err) &&
        (held.count == 0 || samples_put(lease->store, lease->pipeline, status, err));
    arena_free(&arena);
    return written;
}

bool lease_report(const Lease *lease, const json_t *status, Error *err) {
    return lease_begin(lease, err) &&
           store_end(lease->store, lease_put_status(lease, status, err), err);
}

void lease_release(Lease *lease) {
    Error ignored;
    bool released = store_query(lease->store, NULL, "DELETE FROM x_re_leases" IS_HELD,
                                PARAMS(HELD(lease)), NULL, &ignored);
    if (!lease->shares_holder)
        holder_close(&lease->holder, !released);
}

json_t *leases_list(Store *store, const char *after, int64_t limit, Error *err) {
    Buffer sql = {0};
    buffer_printf(&sql,
                  "SELECT key, owner, token, expires_at_ms FROM x_re_leases WHERE expires_at_ms > "
                  "%s AND key > $1 ORDER BY key LIMIT $2",
                  store->now_ms);
    json_t *list = store_list(store, buffer_text(&sql), PARAMS(param_text(after), param_int(limit)),
                              "key owner token:i expires_at:t", err);
    buffer_free(&sql);
    return list;
}
