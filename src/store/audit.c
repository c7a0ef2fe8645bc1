#include "store/audit.h"

#include "base/clock.h"

/* An entry's time is its id, so those of one process differ and rise. */
static int64_t next_time_us(void) {
    static atomic_int_fast64_t last_us;
    int_fast64_t now_us = clock_wall_us(), seen_us = atomic_load(&last_us), next_us;
    do
        next_us = now_us > seen_us ? now_us : seen_us + 1;
    while (!atomic_compare_exchange_weak(&last_us, &seen_us, next_us));
    return next_us;
}

bool audit_put(Store *store, const char *action, const char *subject, const char *detail,
               Error *err) {
    return db_exec(&store->db, "INSERT INTO x_audit VALUES ($1, $2, $3, $4, $5)",
                   PARAMS(param_int(next_time_us()), param_text(store->actor), param_text(action),
                          param_text(subject), param_text(detail)),
                   err);
}

bool audit_add(Store *store, const char *action, const char *subject, const char *detail,
               Error *err) {
    return store_borrow(store, err) &&
           store_give_back(store, audit_put(store, action, subject, detail, err), err);
}

json_t *audit_list(Store *store, int64_t before, int64_t limit, Error *err) {
    return store_list(store,
                      "SELECT at_us, at_us / 1000, actor, action, subject, detail FROM x_audit"
                      " WHERE at_us < $1 ORDER BY at_us DESC LIMIT $2",
                      PARAMS(param_int(before), param_int(limit)),
                      "id:i at:t actor action subject detail", err);
}
