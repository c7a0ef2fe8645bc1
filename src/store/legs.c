#include "store/legs.h"

bool legs_list(Store *store, Arena *arena, const char *pipeline, LegRecord **legs, size_t *count,
               Error *err) {
    Rows rows;
    *legs = NULL;
    *count = 0;
    if (!store_query(store, arena,
                     "SELECT number, name, node, sealed_secret, settled_version, fired_at_ms"
                     " FROM x_legs WHERE pipeline = $1 ORDER BY number",
                     PARAMS(param_text(pipeline)), &rows, err))
        return false;
    for (size_t i = 0; i < rows.count; i++)
        ARENA_PUSH(arena, *legs, *count,
                   ((LegRecord){(uint32_t)rows_int(&rows, i, 0), rows_text(&rows, i, 1),
                                rows_text(&rows, i, 2), rows_text(&rows, i, 3),
                                (int)rows_int(&rows, i, 4), rows_int(&rows, i, 5)}));
    return true;
}

bool legs_put(const Lease *lease, const LegRecord *leg, Error *err) {
    if (leg->number >= MAX_LEGS) {
        error_set(err, ERR_CONFIG, "pipeline %s has had %d different sources and stateful steps",
                  lease->pipeline, MAX_LEGS);
        return error_hint(err, "Delete it, and publish it again.");
    }
    return lease_begin(lease, err) &&
           store_end(lease->store,
                     db_exec(&lease->store->db,
                             "INSERT INTO x_legs VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT "
                             "(pipeline, number)"
                             " DO UPDATE SET node = $4, sealed_secret = $5, settled_version = $6, "
                             "fired_at_ms = $7",
                             PARAMS(param_text(lease->pipeline), param_int(leg->number),
                                    param_text(leg->name), param_text(leg->node),
                                    param_text(leg->sealed_secret), param_int(leg->settled_version),
                                    param_int(leg->fired_at_ms)),
                             err),
                     err);
}
