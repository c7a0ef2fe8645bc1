/* The values that a bucket checks. They are not kept for it, so they are read from a table that has
 * them: the one that the bucket names, or else one whose rows reach its node. */
#include <math.h>

#include "base/json.h"
#include "base/text.h"
#include "client/catalog.h"
#include "control/control.h"
#include "engine/blueprint/track.h"
#include "operator/buckets/bucket.h"

enum { MAX_ENTITIES = 500 };

typedef struct {
    Store *store;
    Arena *arena;
    const SeriesQuery *query;
    Links links;
    json_t *series; /* NULL until a table has been found */
} Search;

static const char *column_of(Db *db, Arena *arena, const TableFacts *facts, const char *name) {
    int index = catalog_find_column(db->kind, &facts->table, name);
    return index < 0 ? NULL : sql_name(arena, facts->table.columns[index].name);
}

static json_t *list_points(const Rows *rows) {
    json_t *points = json_array();
    for (size_t i = rows->count; i-- > 0;) {
        char *end;
        double value = strtod(rows_text(rows, i, 1), &end);
        if (*end == '\0' && end != rows_text(rows, i, 1) && isfinite(value))
            json_array_append_new(
                points, json_pack("{ss sf}", "ts", rows_text(rows, i, 0), "value", value));
    }
    return points;
}

static bool try_table(Search *search, const Address *address, const char *table,
                      const Config *checks, Error *err) {
    Arena *arena = search->arena;
    TableFacts facts;
    if (links_are_worn(&search->links))
        links_close(&search->links);
    Db *db = links_get(&search->links, address, LINK_READER, err);
    if (db == NULL || !catalog_describe(db, arena, table, &facts, err))
        return false;
    if (!facts.exists ||
        !author_check_table(&(Author){.is_guest = true}, arena, table, &(Error){0}))
        return true;
    const char *entity_name = config_text(checks, "entity"), *ts_name = config_text(checks, "ts");
    const char *entity = column_of(db, arena, &facts, entity_name[0] ? entity_name : "entity"),
               *ts = column_of(db, arena, &facts, ts_name[0] ? ts_name : "ts"),
               *value = column_of(db, arena, &facts, search->query->channel),
               *chosen = search->query->entity;
    Rows entities = {0}, points;
    if (ts == NULL || value == NULL)
        return true;
    if (entity != NULL && chosen == NULL) {
        if (!db_query(
                db, arena,
                arena_printf(arena,
                             "SELECT DISTINCT %s FROM %s WHERE %s IS NOT NULL ORDER BY 1 LIMIT %d",
                             entity, facts.sql_name, entity, MAX_ENTITIES),
                NO_PARAMS, &entities, err))
            return false;
        chosen = rows_cell(&entities, 0, 0).data;
    }
    if (!db_query(db, arena,
                  arena_printf(
                      arena,
                      "SELECT %s, %s FROM %s WHERE %s IS NOT NULL AND %s ORDER BY 1 DESC LIMIT %d",
                      ts, value, facts.sql_name, ts,
                      entity && chosen
                          ? arena_printf(arena, "%s = %s", entity, sql_literal(arena, chosen))
                          : "TRUE",
                      (int)search->query->limit),
                  NO_PARAMS, &points, err))
        return false;
    json_t *names = json_array();
    for (size_t i = 0; i < entities.count; i++)
        json_array_append_new(names, json_string(rows_text(&entities, i, 0)));
    search->series = json_pack("{ss so? so so}", "read_from", table, "entity",
                               entity && chosen ? json_string(chosen) : NULL, "entities", names,
                               "points", list_points(&points));
    return true;
}

static bool try_node(Search *search, const Plan *plan, const Node *checks, Error *err) {
    bool *is_upstream = ARENA_NEW(search->arena, bool, plan->node_count);
    is_upstream[checks - plan->nodes] = true;
    plan_mark_upstream(plan, is_upstream);
    bool going =
        try_table(search, &search->store->address, search->query->table, &checks->config, err);
    for (size_t i = 0; going && search->series == NULL && i < plan->node_count; i++) {
        const Node *node = &plan->nodes[i];
        if (is_upstream[i] && node->driver->role == ROLE_TRIGGER)
            going = try_table(search, track_address_of(search->store, node),
                              config_text(&node->config, "table"), &checks->config, err);
    }
    return going;
}

static bool try_pipeline(Search *search, const Pipeline *pipeline, Error *err) {
    json_t *config = control_checks_of(pipeline, search->query->table);
    if (config == NULL)
        return true;
    Definition definition;
    const Plan *plan = &definition.plan;
    bool going = control_load(search->store, pipeline, &definition, err);
    for (size_t i = 0; going && search->series == NULL && i < plan->node_count; i++)
        if (text_equal(plan->nodes[i].driver->name, operator_buckets.base.name) &&
            text_equal(config_text(&plan->nodes[i].config, "table"), search->query->table))
            going = try_node(search, plan, &plan->nodes[i], err);
    json_decref(config);
    definition_free(&definition);
    return going;
}

json_t *control_series(Store *store, Arena *arena, const SeriesQuery *query, const Event *stop,
                       Error *err) {
    Search search = {store, arena, query, {stop}};
    Pipeline *pipelines;
    size_t count = 0;
    bool going = registry_list(store, arena, NULL, &pipelines, &count, err);
    for (size_t i = 0; going && search.series == NULL && i < count; i++)
        going = try_pipeline(&search, &pipelines[i], err);
    links_close(&search.links);
    if (going && search.series == NULL)
        return json_pack("{sn sn s[] s[]}", "read_from", "entity", "entities", "points");
    return search.series;
}
