#include "store/lease.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "store/secret.h"

typedef struct {
    char text[HOST_NAME_MAX + 1];
} HostName;

static HostName host_name(void) {
    HostName host = {{0}};
    gethostname(host.text, sizeof host.text - 1);
    return host;
}

bool lease_holder_is_dead(const char *owner, const char *lock_file) {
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

static bool lock_new_file(Lease *lease, Arena *arena, Error *err) {
    const char *folder = arena_printf(arena, "%s/locks", lease->store->folder);
    if (!path_make_folder(folder, err))
        return false;
    lease->lock_file = arena_printf(arena, "%s/tailrace-%s", folder, secret_random_id(arena, 8));
    lease->lock_fd = open(lease->lock_file, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (lease->lock_fd >= 0 && flock(lease->lock_fd, LOCK_EX) == 0) ||
           error_set(err, ERR_CONFIG, "cannot lock %s: %s", lease->lock_file, strerror(errno));
}

static void unlock_file(Lease *lease) {
    if (lease->lock_fd < 0)
        return;
    unlink(lease->lock_file);
    close(lease->lock_fd);
    lease->lock_fd = -1;
}

static bool take(Lease *lease, Arena *arena, bool force, const char **holder,
                 const char **dead_lock_file, Error *err) {
    Store *store = lease->store;
    Db *db = &store->db;
    Param name = param_text(lease->pipeline);
    Rows last, held;
    /* The first statement locks the pipeline's row, which puts rivals in line. */
    if (!db_query(db, arena,
                  "UPDATE x_blueprints SET lease_token = lease_token WHERE name = $1"
                  " RETURNING lease_token",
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
    if (lease_holder_is_dead(rows_text(&held, 0, 0), rows_text(&held, 0, 1))) {
        *dead_lock_file = rows_text(&held, 0, 1);
    } else if (rows_bool(&held, 0, 2) && !force) {
        *holder = rows_text(&held, 0, 0);
        return true;
    }
    lease->token = rows_int(&last, 0, 0) + 1;
    return lock_new_file(lease, arena, err) &&
           db_exec(db, "UPDATE x_blueprints SET lease_token = $2 WHERE name = $1",
                   PARAMS(name, param_int(lease->token)), err) &&
           db_exec(db, "DELETE FROM x_re_leases WHERE key = $1", PARAMS(name), err) &&
           db_exec(db,
                   arena_printf(arena, "INSERT INTO x_re_leases VALUES ($1, $2, $3, %s + %d, $4)",
                                store->now_ms, LEASE_TTL_MS),
                   PARAMS(name, param_text(lease->owner), param_int(lease->token),
                          param_text(lease->lock_file)),
                   err);
}

bool lease_acquire(Store *store, Arena *arena, const char *pipeline, bool force, Lease *lease,
                   const char **holder, Error *err) {
    *holder = NULL;
    *lease = (Lease){
        .store = store,
        .pipeline = pipeline,
        .owner = arena_printf(arena, "%s:%d", host_name().text, (int)getpid()),
        .lock_fd = -1,
        .renew_sql = arena_printf(arena,
                                  "UPDATE x_re_leases SET expires_at_ms = %s + %d"
                                  " WHERE key = $1 AND token = $2 AND lock_file = $3 RETURNING 1",
                                  store->now_ms, LEASE_TTL_MS),
    };
    const char *dead_lock_file = NULL;
    if (!store_begin(store, err) ||
        !store_end(store, take(lease, arena, force, holder, &dead_lock_file, err), err)) {
        unlock_file(lease);
        return false;
    }
    if (dead_lock_file != NULL)
        unlink(dead_lock_file);
    return true;
}

#define HELD(lease)                                                                                \
    PARAMS(param_text((lease)->pipeline), param_int((lease)->token), param_text((lease)->lock_file))

bool lease_begin(const Lease *lease, Error *err) {
    if (!store_begin(lease->store, err))
        return false;
    Arena arena = {0};
    Rows renewed;
    bool held =
        db_query(&lease->store->db, &arena, lease->renew_sql, HELD(lease), &renewed, err) &&
        (renewed.count == 1 ||
         error_set(err, ERR_FENCED, "another process has taken over pipeline %s", lease->pipeline));
    arena_free(&arena);
    return held || store_end(lease->store, false, err);
}

bool lease_check(const Lease *lease, Error *err) {
    return lease_begin(lease, err) && store_end(lease->store, true, err);
}

bool lease_report(const Lease *lease, const char *status, Error *err) {
    if (!lease_begin(lease, err))
        return false;
    Store *store = lease->store;
    Buffer sql = {0};
    buffer_printf(&sql,
                  "INSERT INTO x_status VALUES ($1, $2, %s) ON CONFLICT (pipeline) DO UPDATE"
                  " SET status = excluded.status, written_at_ms = excluded.written_at_ms",
                  store->now_ms);
    bool written = db_exec(&store->db, buffer_text(&sql),
                           PARAMS(param_text(lease->pipeline), param_text(status)), err);
    buffer_free(&sql);
    return store_end(store, written, err);
}

void lease_release(Lease *lease) {
    Error ignored;
    if (store_query(lease->store, NULL,
                    "DELETE FROM x_re_leases WHERE key = $1 AND token = $2 AND lock_file = $3",
                    HELD(lease), NULL, &ignored))
        unlock_file(lease);
    else
        close(lease->lock_fd); /* the free file lets the next process on this host in at once */
}
