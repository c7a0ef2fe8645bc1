/* Reading the tables that buckets write to. */
#include "base/json.h"
#include "client/catalog.h"
#include "control/control.h"
#include "operator/buckets/bucket.h"

/* Those of the buckets that there are now. */
static json_t *list_targets(Arena *arena, const Rows *buckets) {
    json_t *targets = json_pack("{sb}", BUCKET_SHARED_TARGET, true);
    for (size_t i = 0; i < buckets->count; i++) {
        Bucket bucket;
        Error ignored;
        if (bucket_parse(arena,
                         &(Formula){rows_text(buckets, i, 1), rows_text(buckets, i, 2),
                                    rows_text(buckets, i, 3)},
                         &bucket, &ignored))
            json_object_set_new(targets, bucket.target, json_true());
    }
    return targets;
}

static json_t *cell_json(const Rows *rows, size_t row, size_t column) {
    const char *text = rows_text(rows, row, column);
    char *end;
    double number = strtod(text, &end);
    if (rows_is_null(rows, row, column))
        return json_null();
    return column >= INCIDENT_VALUE && *end == '\0' && isfinite(number) ? json_real(number)
                                                                        : json_string(text);
}

static bool add_incidents(Db *db, Arena *arena, const char *target, const IncidentFilter *filter,
                          json_t *seen, json_t *list, Error *err) {
    TableFacts facts;
    Rows rows;
    if (!catalog_describe(db, arena, target, &facts, err))
        return false;
    if (!facts.exists || json_object_get(seen, facts.sql_name) != NULL)
        return true;
    json_object_set_new(seen, facts.sql_name, json_true());
    const char *order = table_find_column(&facts.table, "id") >= 0 ? "id" : "ts";
    const char *from = filter->only_open
                           ? arena_printf(arena,
                                          "(SELECT *, row_number() OVER (PARTITION BY bucket, "
                                          "entity, channel ORDER BY %s DESC) AS age FROM %s) ranked"
                                          " WHERE age = 1 AND event = 'open' AND",
                                          order, facts.sql_name)
                           : arena_printf(arena, "%s WHERE", facts.sql_name);
    if (!db_query(db, arena,
                  arena_printf(arena,
                               "SELECT entity, ts, bucket, channel, event, value, lo, hi FROM %s "
                               "(CAST($1 AS TEXT) IS NULL OR bucket = $1)"
                               " AND (CAST($2 AS TEXT) IS NULL OR CAST(entity AS TEXT) = $2) ORDER "
                               "BY %s DESC LIMIT $3",
                               from, order),
                  PARAMS(param_text(filter->bucket), param_text(filter->entity),
                         param_int(filter->limit)),
                  &rows, err))
        return error_wrap(err, "reading %s", target);
    for (size_t row = rows.count; row-- > 0;) {
        json_t *incident = json_object();
        for (size_t i = 0; i < INCIDENT_COLUMNS; i++)
            json_object_set_new(incident, incident_names[i], cell_json(&rows, row, i));
        json_object_set_new(incident, "table", json_string(target));
        json_array_append_new(list, incident);
    }
    return true;
}

static json_t *list_incidents(Store *store, Arena *arena, const IncidentFilter *filter,
                              Error *err) {
    Rows buckets;
    if (!formulas_list(&store->db, arena, FORMULAS_BUCKETS, NULL, NULL, &buckets, err))
        return NULL;
    json_t *targets = list_targets(arena, &buckets), *seen = json_object(), *list = json_array(),
           *ignored;
    const char *target;
    bool going = true;
    json_object_foreach(targets, target, ignored)
        going = going && add_incidents(&store->db, arena, target, filter, seen, list, err);
    json_decref(targets);
    json_decref(seen);
    if (!going)
        json_decref(list);
    return going ? list : NULL;
}

json_t *control_incidents(Store *store, Arena *arena, const IncidentFilter *filter, Error *err) {
    if (!store_borrow(store, err))
        return NULL;
    json_t *list = list_incidents(store, arena, filter, err);
    return store_give_back(store, list != NULL, err) ? list : NULL;
}
