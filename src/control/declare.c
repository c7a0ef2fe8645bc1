/* Formulas and buckets, for those who would rather not write SQL. */
#include "base/json.h"
#include "base/text.h"
#include "control/control.h"
#include "engine/preview.h"
#include "lang/blueprint.h"
#include "operator/buckets/bucket.h"
#include "store/audit.h"

enum { MAX_NAME_BYTES = 128 };

static const char *noun_of(FormulaSort sort) {
    return sort == FORMULAS_CALC ? "formula" : "bucket";
}

static bool audit(Store *store, Arena *arena, FormulaSort sort, const char *verb, const char *table,
                  const char *name, Error *err) {
    return audit_put(store, arena_printf(arena, "%s.%s", noun_of(sort), verb),
                     arena_printf(arena, "%s of %s", name, table), "", err);
}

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
        return error_wrap(err, "the %s \"%s\"", noun_of(sort), formula->name);
    return store_begin(store, err) &&
           store_end(store,
                     formulas_put(&store->db, sort, table, formula, err) &&
                         audit(store, arena, sort, "save", table, formula->name, err),
                     err);
}

static bool read_declared(Store *store, Arena *arena, FormulaSort sort, const char *table,
                          const char *name, Rows *rows, Error *err) {
    return store_borrow(store, err) &&
           store_give_back(store, formulas_list(&store->db, arena, sort, table, name, rows, err),
                           err);
}

json_t *control_declared(Store *store, Arena *arena, FormulaSort sort, const char *table,
                         const char *name, Error *err) {
    bool is_calc = sort == FORMULAS_CALC;
    Rows rows;
    if (!read_declared(store, arena, sort, table, name, &rows, err))
        return NULL;
    json_t *items = json_array();
    for (size_t i = 0; i < rows.count; i++) {
        const char *text = rows_text(&rows, i, 2);
        json_t *definition = is_calc ? NULL : json_loads(text, 0, NULL);
        json_array_append_new(items, json_pack("{ss ss ss* so}", "table", rows_text(&rows, i, 0),
                                               "name", rows_text(&rows, i, 1), "type",
                                               is_calc ? NULL : rows_text(&rows, i, 3),
                                               is_calc ? "formula" : "definition",
                                               definition ? definition : json_string(text)));
    }
    return items;
}

bool control_undeclare(Store *store, Arena *arena, FormulaSort sort, const char **table,
                       const char *name, Error *err) {
    Rows rows;
    if (!read_declared(store, arena, sort, *table, name, &rows, err))
        return false;
    if (rows.count != 1) {
        error_set(err, rows.count ? ERR_CONFLICT : ERR_MISSING, "%s %s named %s",
                  rows.count ? "several tables have a" : "there is no such", noun_of(sort), name);
        return error_hint(err, "See tailrace %s list%s", noun_of(sort),
                          rows.count ? ", and add --table." : "");
    }
    *table = rows_text(&rows, 0, 0);
    return store_begin(store, err) &&
           store_end(store,
                     formulas_remove(&store->db, sort, *table, name, err) &&
                         audit(store, arena, sort, "remove", *table, name, err),
                     err);
}

json_t *control_checks_of(const Pipeline *pipeline, const char *table) {
    if (strstr(pipeline->definition, operator_buckets.base.name) == NULL)
        return NULL;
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
                   bucket->author, &blueprint);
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

/* One that cannot be parsed is refused later. */
static bool check_tables(Arena *arena, const NewBucket *bucket, Error *err) {
    Bucket parsed;
    Error ignored;
    return author_check_table(bucket->author, arena, bucket->table, err) &&
           (!bucket_parse(arena, &bucket->row, &parsed, &ignored) ||
            author_check_table(bucket->author, arena, parsed.target, err));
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
    if (!check_tables(arena, bucket, err) ||
        !registry_list(store, arena, NULL, &pipelines, &count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        json_t *config = control_checks_of(&pipelines[i], bucket->table);
        bool is_own = text_equal(pipelines[i].name, name);
        bool is_to_keep = bucket->author->is_guest && bucket->entity == NULL && bucket->ts == NULL;
        if (config != NULL && is_own && is_plain(&pipelines[i]) && !is_to_keep)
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
    if (is_taken) {
        error_set(err, ERR_CONFIG, "no blueprint checks that table, and the name %s is taken",
                  name);
        return error_hint(
            err, "Publish a blueprint with a BucketChecks for it, or delete that pipeline.");
    }
    return add_with_blueprint(store, arena, bucket, name, json_object(), stop, pipeline, err);
}
