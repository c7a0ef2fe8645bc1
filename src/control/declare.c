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

/* The config of its node that checks the table's buckets, or NULL. The caller owns it. */
static json_t *checks_of(const Pipeline *pipeline, const char *table) {
    json_t *definition = json_loads(pipeline->definition, 0, NULL), *node, *found = NULL;
    size_t i;
    json_array_foreach(json_object_get(definition, "nodes"), i, node)
        if (found == NULL && text_equal(field_text(node, "type"), operator_buckets.base.name) &&
            text_equal(field_text(json_object_get(node, "config"), "table"), table))
            found = json_incref(json_object_get(node, "config"));
    json_decref(definition);
    return found;
}

static bool check(Store *store, const Blueprint *blueprint, const Event *stop, bool warns,
                  Error *err) {
    Arena arena = {0};
    Findings findings = {.arena = &arena};
    Links links = {stop};
    preview_check(&blueprint->definition.plan, store, &links, &findings);
    links_close(&links);
    for (size_t i = 0; warns && i < findings.count; i++)
        if (findings.items[i].severity == FINDING_WARNING)
            finding_log(&findings.items[i]);
    bool passed = findings_pass(&blueprint->findings, err) && findings_pass(&findings, err);
    arena_free(&arena);
    return passed;
}

/* It takes config. Its warnings are of the bucket too, so it is checked again with that. */
static bool add_with_blueprint(Store *store, Arena *arena, const NewBucket *bucket,
                               const char *name, json_t *config, const Event *stop,
                               Pipeline *pipeline, Error *err) {
    Blueprint blueprint;
    json_object_update_new(config, json_pack("{ss ss* ss*}", "table", bucket->table, "entity",
                                             bucket->entity, "ts", bucket->ts));
    blueprint_take(json_pack("{ss s[{ss ss s{ss}} {ss ss so}] s[{ss ss}]}", "name", name, "nodes",
                             "id", "samples", "type", "TableTrigger", "config", "table",
                             bucket->table, "id", "checks", "type", operator_buckets.base.name,
                             "config", config, "edges", "from", "samples.rows", "to", "checks.in"),
                   &store->address, &blueprint);
    const Definition *definition = &blueprint.definition;
    bool added =
        check(store, &blueprint, stop, false, err) &&
        control_declare(store, arena, FORMULAS_BUCKETS, bucket->table, &bucket->row, err) &&
        check(store, &blueprint, stop, true, err) &&
        control_publish_all(store, arena, &definition, pipeline, 1, false, stop, err);
    pipeline->name = name;
    blueprint_free(&blueprint);
    return added;
}

/* Whether it is as add_with_blueprint has made it, but for the checks' config. */
static bool is_plain(const Pipeline *pipeline) {
    json_t *definition = json_loads(pipeline->definition, 0, NULL),
           *nodes = json_object_get(definition, "nodes");
    bool is = json_array_size(nodes) == 2 &&
              text_equal(field_text(json_array_get(nodes, 0), "id"), "samples") &&
              json_object_size(json_object_get(json_array_get(nodes, 0), "config")) == 1 &&
              json_object_size(json_object_get(definition, "settings")) == 0;
    json_decref(definition);
    return is;
}

bool control_add_bucket(Store *store, Arena *arena, const NewBucket *bucket, const Event *stop,
                        Pipeline *pipeline, Error *err) {
    Pipeline *pipelines;
    size_t count;
    const char *name = arena_printf(arena, "buckets-%s", bucket->table), *checker = NULL;
    bool is_taken = false;
    *pipeline = (Pipeline){0};
    if (!text_is_name(name, MAX_NAME_BYTES) ||
        !text_is_utf8(slice_of(arena_printf(arena, "%s %s", bucket->entity ? bucket->entity : "",
                                            bucket->ts ? bucket->ts : ""))))
        return error_set(err, ERR_USAGE,
                         "a table's or a column's name is too long, or not printable");
    if (!registry_list(store, arena, NULL, &pipelines, &count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        json_t *config = checks_of(&pipelines[i], bucket->table);
        bool is_own = text_equal(pipelines[i].name, name);
        if (config != NULL && is_own && is_plain(&pipelines[i]))
            return add_with_blueprint(store, arena, bucket, name, config, stop, pipeline, err);
        checker = config ? pipelines[i].name : checker;
        is_taken |= is_own;
        json_decref(config);
    }
    if (checker != NULL && (bucket->entity != NULL || bucket->ts != NULL))
        return error_set(err, ERR_CONFIG,
                         "the blueprint %s checks that table, so set the entity and the time there",
                         checker);
    if (checker != NULL)
        return control_declare(store, arena, FORMULAS_BUCKETS, bucket->table, &bucket->row, err);
    return (!is_taken ||
            error_set(err, ERR_CONFIG, "no blueprint checks that table, and the name %s is taken",
                      name)) &&
           add_with_blueprint(store, arena, bucket, name, json_object(), stop, pipeline, err);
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
