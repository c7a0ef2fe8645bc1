/* Formulas, buckets and incidents, for those who would rather not write SQL. */
#include "base/json.h"
#include "base/text.h"
#include "client/catalog.h"
#include "control/control.h"
#include "engine/preview.h"
#include "lang/blueprint.h"
#include "operator/buckets/bucket.h"

enum { MAX_NAME_BYTES = 128 };

bool control_declare(Store *store, Arena *arena, FormulaSort sort, const char *table,
                     const Formula *formula, Error *err) {
    Bucket bucket;
    if (!text_is_name(formula->name, MAX_NAME_BYTES) || !text_is_name(table, MAX_NAME_BYTES) ||
        !text_is_utf8(slice_of(formula->text)))
        return error_set(err, ERR_USAGE,
                         "a name is 1 to %d bytes of printable text, and all text is UTF-8",
                         MAX_NAME_BYTES);
    if (sort == FORMULAS_CALC ? expr_parse(arena, slice_of(formula->text), err) == NULL
                              : !bucket_parse(arena, formula, &bucket, err))
        return error_wrap(err, "the %s \"%s\"", sort == FORMULAS_CALC ? "formula" : "bucket",
                          formula->name);
    return store_begin(store, err) &&
           store_end(store, formulas_put(&store->db, sort, table, formula, err), err);
}

static bool checks_buckets_of(const Pipeline *pipeline, const char *table) {
    json_t *definition = json_loads(pipeline->definition, 0, NULL), *node;
    bool checks = false;
    size_t i;
    json_array_foreach(json_object_get(definition, "nodes"), i, node)
        checks |= text_equal(field_text(node, "type"), operator_buckets.base.name) &&
                  text_equal(field_text(json_object_get(node, "config"), "table"), table);
    json_decref(definition);
    return checks;
}

bool control_watch_buckets(Store *store, Arena *arena, const char *table, const char *entity,
                           const char *ts, const Event *stop, Pipeline *pipeline, Error *err) {
    Pipeline *pipelines;
    size_t count;
    const char *name = arena_printf(arena, "buckets-%s", table);
    bool is_taken = false;
    *pipeline = (Pipeline){0};
    if (!registry_list(store, arena, NULL, &pipelines, &count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        bool is_own = text_equal(pipelines[i].name, name),
             checks = checks_buckets_of(&pipelines[i], table);
        if (checks && !(is_own && (entity != NULL || ts != NULL)))
            return true;
        is_taken |= is_own && !checks;
    }
    if (is_taken)
        return error_set(err, ERR_CONFIG, "no blueprint checks it, and the name %s is taken", name);
    Blueprint blueprint;
    blueprint_take(json_pack("{ss s[{ss ss s{ss}} {ss ss s{ss ss* ss*}}] s[{ss ss}]}", "name", name,
                             "nodes", "id", "samples", "type", "TableTrigger", "config", "table",
                             table, "id", "checks", "type", operator_buckets.base.name, "config",
                             "table", table, "entity", entity, "ts", ts, "edges", "from",
                             "samples.rows", "to", "checks.in"),
                   &store->address, &blueprint);
    const Definition *definition = &blueprint.definition;
    Links links = {stop};
    preview_check(&definition->plan, store, &links, &blueprint.findings);
    links_close(&links);
    for (size_t i = 0; i < blueprint.findings.count; i++)
        if (blueprint.findings.items[i].severity == FINDING_WARNING)
            finding_log(&blueprint.findings.items[i]);
    bool published = findings_pass(&blueprint.findings, err) &&
                     control_publish_all(store, arena, &definition, pipeline, 1, false, stop, err);
    pipeline->name = name;
    blueprint_free(&blueprint);
    return published;
}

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

json_t *control_incidents(Store *store, Arena *arena, const IncidentFilter *filter, Error *err) {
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
