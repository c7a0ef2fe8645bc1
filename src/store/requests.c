#include "store/requests.h"

#include "base/hash.h"

Param param_key_hash(const char *key) {
    return param_int((int64_t)hash64(slice_of(key), 0));
}

bool requests_put(Db *db, const char *pipeline, const Request *request, Error *err) {
    return db_exec(db, "INSERT INTO x_requests VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
                   PARAMS(param_text(pipeline), param_int(request->table_id),
                          param_key_hash(request->key), param_text(request->key)),
                   err);
}

bool requests_add(Store *store, const char *pipeline, const Request *requests, size_t count,
                  Error *err) {
    /* The store is shared, and a lease must be renewed in time. */
    enum { PER_TRANSACTION = 1000 };
    for (size_t i = 0; i < count;) {
        if (!store_begin(store, err))
            return false;
        bool added = true;
        for (size_t end = i + PER_TRANSACTION; added && i < count && i < end; i++)
            added = requests_put(&store->db, pipeline, &requests[i], err);
        if (!store_end(store, added, err))
            return false;
    }
    return true;
}

bool requests_list(Store *store, Arena *arena, const char *pipeline, uint32_t leg, size_t limit,
                   Request **requests, size_t *count, Error *err) {
    Rows rows;
    if (!store_query(store, arena,
                     "SELECT table_id, key FROM x_requests WHERE pipeline = $1"
                     " AND table_id >= $3 AND table_id < $4 ORDER BY key <> '', table_id LIMIT $2",
                     PARAMS(param_text(pipeline), param_int((int64_t)limit),
                            param_int(leg == ALL_LEGS ? 0 : leg_first_table(leg)),
                            param_int(leg == ALL_LEGS ? INT32_MAX : leg_first_table(leg + 1))),
                     &rows, err))
        return false;
    *count = rows.count;
    *requests = ARENA_NEW(arena, Request, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        (*requests)[i] = (Request){(uint32_t)rows_int(&rows, i, 0), rows_text(&rows, i, 1)};
    return true;
}

bool requests_finish(const Lease *lease, const Request *requests, size_t count, int64_t last_letter,
                     Error *err) {
    Store *store = lease->store;
    return lease_begin(lease, err) && store_end(store,
                                                requests_remove(&store->db, lease->pipeline,
                                                                requests, count, last_letter, err),
                                                err);
}

bool requests_of_table(Db *db, Arena *arena, const char *pipeline, uint32_t table_id,
                       Request **requests, size_t *count, int64_t *last_letter, Error *err) {
    Rows rows;
    if (!db_query(db, arena,
                  "SELECT key, (SELECT max(id) FROM x_dead_letters WHERE pipeline = $1)"
                  " FROM x_requests WHERE pipeline = $1 AND table_id = $2"
                  " ORDER BY key <> '', key LIMIT 10000",
                  PARAMS(param_text(pipeline), param_int(table_id)), &rows, err))
        return false;
    *count = rows.count;
    *last_letter = rows_int(&rows, 0, 1);
    *requests = ARENA_NEW(arena, Request, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        (*requests)[i] = (Request){table_id, rows_text(&rows, i, 0)};
    return true;
}

bool requests_remove(Db *db, const char *pipeline, const Request *requests, size_t count,
                     int64_t last_letter, Error *err) {
    bool removed = true;
    for (size_t i = 0; removed && i < count; i++) {
        Param name = param_text(pipeline), table = param_int(requests[i].table_id);
        Param key = param_key_hash(requests[i].key);
        removed = db_exec(db,
                          "DELETE FROM x_requests"
                          " WHERE pipeline = $1 AND table_id = $2 AND key_hash = $3",
                          PARAMS(name, table, key), err) &&
                  (last_letter == 0 ||
                   db_exec(db,
                           "DELETE FROM x_dead_letters"
                           " WHERE pipeline = $1 AND table_id = $2 AND key_hash = $3 AND id <= $4",
                           PARAMS(name, table, key, param_int(last_letter)), err));
    }
    return removed;
}
