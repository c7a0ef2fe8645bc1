#include "store/registry.h"

#include "base/text.h"
#include "store/audit.h"
#include "store/organizations.h"

static const char *const KINDS[] = {"mirror", "printer", "workspace", "blueprint"};

PipelineKind registry_kind(const char *stored) {
    PipelineKind kind = KIND_BLUEPRINT;
    while (kind > KIND_MIRROR && !text_equal(KINDS[kind], stored))
        kind--;
    return kind;
}

/* chosen is a query of x_blueprints. */
static bool list_from(Store *store, Arena *arena, const char *chosen, Params params,
                      Pipeline **pipelines, size_t *count, Error *err) {
    const char *sql = arena_printf(
        arena,
        "SELECT b.name, b.uid, b.version, b.enabled, b.deleting, v.definition, v.sealed_secrets,"
        " s.status, %s - s.written_at_ms, l.owner, l.lock_file, b.keeps_slot,"
        " (SELECT count(*) FROM x_dead_letters WHERE pipeline = b.name), b.kind, b.revision,"
        " b.project FROM (%s) b"
        " JOIN x_blueprint_versions v ON v.name = b.name AND v.version = b.version"
        " LEFT JOIN x_status s ON s.pipeline = b.name"
        " LEFT JOIN x_re_leases l ON l.key = b.name AND l.expires_at_ms > %s"
        " ORDER BY b.name",
        store->now_ms, chosen, store->now_ms);
    Rows rows;
    if (!store_query(store, arena, sql, params, &rows, err))
        return false;
    *count = rows.count;
    *pipelines = ARENA_NEW(arena, Pipeline, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        (*pipelines)[i] = (Pipeline){
            .name = rows_text(&rows, i, 0),
            .uid = rows_text(&rows, i, 1),
            .version = (int)rows_int(&rows, i, 2),
            .enabled = rows_bool(&rows, i, 3),
            .deleting = rows_bool(&rows, i, 4),
            .definition = rows_text(&rows, i, 5),
            .sealed_secrets = rows_text(&rows, i, 6),
            .status = rows_cell(&rows, i, 7).data,
            .status_age_ms = rows_int(&rows, i, 8),
            .owner = rows_cell(&rows, i, 9).data,
            .lock_file = rows_text(&rows, i, 10),
            .keeps_slot = rows_bool(&rows, i, 11),
            .dead_letter_count = rows_int(&rows, i, 12),
            .kind = registry_kind(rows_text(&rows, i, 13)),
            .revision = rows_int(&rows, i, 14),
            .project = rows_text(&rows, i, 15),
        };
    return true;
}

bool registry_list(Store *store, Arena *arena, const char *name, Pipeline **pipelines,
                   size_t *count, Error *err) {
    return list_from(store, arena,
                     name ? "SELECT * FROM x_blueprints WHERE name = $1"
                          : "SELECT * FROM x_blueprints",
                     name ? PARAMS(param_text(name)) : NO_PARAMS, pipelines, count, err);
}

bool registry_page(Store *store, Arena *arena, const PipelineFilter *filter, Pipeline **pipelines,
                   size_t *count, int64_t *total, Error *err) {
    Buffer from = {0};
    Rows rows;
    buffer_add_text(&from, "x_blueprints");
    const char *word = "WHERE";
    if (filter->part[0] != '\0') {
        buffer_printf(&from, " %s %s(lower(name), lower(%s)) > 0", word,
                      store->kind == DB_SQLITE ? "instr" : "strpos",
                      sql_literal(arena, filter->part));
        word = "AND";
    }
    if (filter->project[0] != '\0') {
        buffer_printf(&from, " %s project = %s", word, sql_literal(arena, filter->project));
        word = "AND";
    }
    if (filter->only_failing) {
        buffer_printf(&from,
                      " %s enabled AND name IN (SELECT pipeline FROM x_status WHERE %s IN "
                      "('failed', 'retrying'))",
                      word,
                      store->kind == DB_SQLITE ? "json_extract(status, '$.state')"
                                               : "status::json ->> 'state'");
        word = "AND";
    }
    const char *chosen = buffer_finish(&from, arena);
    if (!store_query(store, arena, arena_printf(arena, "SELECT count(*) FROM %s", chosen),
                     NO_PARAMS, &rows, err))
        return false;
    *total = rows_int(&rows, 0, 0);
    return list_from(
        store, arena,
        arena_printf(arena, "SELECT * FROM %s %s name > $1 ORDER BY name LIMIT $2", chosen, word),
        PARAMS(param_text(filter->after), param_int(filter->limit)), pipelines, count, err);
}

bool registry_get(Store *store, Arena *arena, const char *name, Pipeline *pipeline, Error *err) {
    Pipeline *found;
    size_t count;
    if (!registry_list(store, arena, name, &found, &count, err))
        return false;
    if (count > 0) {
        *pipeline = found[0];
        return true;
    }
    if (!registry_list(store, arena, NULL, &found, &count, err))
        return false;
    Buffer others = {0};
    for (size_t i = 0; i < count; i++)
        buffer_item(&others, ", ", "%s", found[i].name);
    /* An address typed in place of an id may hold a password. */
    error_set(err, ERR_MISSING, "there is no pipeline \"%s\" in %s",
              strstr(name, "://") ? "(an address)" : name, store->address.shown);
    return error_hint(err, "If it is in another store, name that with --db. This one has: %s",
                      count ? buffer_finish(&others, arena) : "none");
}

static bool check_kind(const Pipeline *pipeline, PipelineKind stored, Error *err) {
    if (stored == pipeline->kind || (stored <= KIND_PRINTER && pipeline->kind <= KIND_PRINTER))
        return true;
    error_set(err, ERR_CONFLICT, "the name %s belongs to a %s", pipeline->name,
              stored == KIND_BLUEPRINT   ? "blueprint"
              : stored == KIND_WORKSPACE ? "pipeline of a workspace"
                                         : "pipeline of replicate");
    return error_hint(err, "Choose another name, or delete that one first.");
}

/* The order of an object's members means nothing. */
static bool is_same_json(const char *a, const char *b) {
    json_t *one = json_loads(a, 0, NULL), *other = json_loads(b, 0, NULL);
    bool same = json_equal(one, other);
    json_decref(one);
    json_decref(other);
    return same;
}

static const char *project_of(const Pipeline *pipeline) {
    return pipeline->project ? pipeline->project : STORE_DEFAULT;
}

static bool check_terms(const Pipeline *pipeline, const char *project, int version, Error *err) {
    if (pipeline->is_guests && !text_equal(project, project_of(pipeline)))
        return error_set(err, ERR_CONFLICT, "the pipeline %s belongs to the project %s",
                         pipeline->name, project);
    if (!pipeline->has_expectation || pipeline->expected_version == version)
        return true;
    if (pipeline->expected_version == 0)
        return error_set(err, ERR_CONFLICT, "there is a pipeline %s already", pipeline->name);
    error_set(err, ERR_CONFLICT, "the pipeline %s is at version %d, and not %d", pipeline->name,
              version, pipeline->expected_version);
    return error_hint(err, "It has been changed meanwhile. Read it again.");
}

/* Locks its row, which it adds if need be, and takes its uid and version. */
static bool enter(Store *store, Arena *arena, Pipeline *pipeline, Error *err) {
    enum { UID, VERSION, KIND, PROJECT, DELETING };
    const char *project = project_of(pipeline);
    Rows row;
    if ((pipeline->is_guests && !project_check(store, arena, project, err)) ||
        !db_query(&store->db, arena,
                  "INSERT INTO x_blueprints AS old (name, uid, version, kind, project) VALUES ($1, "
                  "$2, 0, $3, $5)"
                  " ON CONFLICT (name) DO UPDATE SET revision = old.revision + $4"
                  " RETURNING uid, version, kind, project, deleting",
                  PARAMS(param_text(pipeline->name), param_text(pipeline->uid),
                         param_text(KINDS[pipeline->kind]),
                         param_int(pipeline->sealed_secrets[0] != '\0'), param_text(project)),
                  &row, err))
        return false;
    pipeline->uid = rows_text(&row, 0, UID);
    pipeline->version = (int)rows_int(&row, 0, VERSION);
    if (pipeline->is_guests && rows_bool(&row, 0, DELETING))
        return error_set(err, ERR_CONFLICT, "the pipeline %s is being deleted", pipeline->name);
    return check_terms(pipeline, rows_text(&row, 0, PROJECT), pipeline->version, err) &&
           check_kind(pipeline, registry_kind(rows_text(&row, 0, KIND)), err) &&
           (pipeline->version > 0 || organization_check_plan(store, arena, err));
}

bool registry_put(Store *store, Arena *arena, Pipeline *pipeline, Error *err) {
    Db *db = &store->db;
    Param name = param_text(pipeline->name), secrets = param_text(pipeline->sealed_secrets),
          text = param_text(pipeline->text);
    Rows stored;
    if (!enter(store, arena, pipeline, err) ||
        !db_query(db, arena,
                  "SELECT max(version), max(CASE version WHEN $2 THEN definition END)"
                  " FROM x_blueprint_versions WHERE name = $1",
                  PARAMS(name, param_int(pipeline->version)), &stored, err) ||
        !store_announce(store, err))
        return false;
    pipeline->is_changed = !is_same_json(rows_text(&stored, 0, 1), pipeline->definition);
    if (pipeline->is_changed)
        pipeline->version = (int)rows_int(&stored, 0, 0) + 1;
    Param version = param_int(pipeline->version);
    /* A command that is run by the minute publishes each time, and would flood the log. */
    if ((pipeline->is_changed || pipeline->is_guests) &&
        !audit_put(store, "pipeline.publish", pipeline->name,
                   arena_printf(arena, "version %d%s", pipeline->version,
                                pipeline->is_changed ? "" : " again"),
                   err))
        return false;
    if (!pipeline->is_changed)
        return db_exec(
            db,
            "UPDATE x_blueprint_versions SET sealed_secrets = $3, text = coalesce($4, text)"
            " WHERE name = $1 AND version = $2",
            PARAMS(name, version, secrets, text), err);
    return db_exec(db,
                   arena_printf(arena,
                                "INSERT INTO x_blueprint_versions VALUES ($1, $2, $3, %s, $4, "
                                "coalesce($5, ''), $6)",
                                store->now_ms),
                   PARAMS(name, version, param_text(pipeline->definition), secrets, text,
                          param_text(store->actor)),
                   err) &&
           db_exec(db, "UPDATE x_blueprints SET version = $2, kind = $3 WHERE name = $1",
                   PARAMS(name, version, param_text(KINDS[pipeline->kind])), err);
}

bool registry_publish(Store *store, Arena *arena, Pipeline *pipeline, Error *err) {
    return store_begin(store, err) &&
           store_end(store, registry_put(store, arena, pipeline, err), err);
}

bool registry_history(Store *store, Arena *arena, const char *name, Edition **editions,
                      size_t *count, Error *err) {
    Rows rows;
    if (!store_query(store, arena,
                     "SELECT version, definition, sealed_secrets, published_at_ms, text, author"
                     " FROM x_blueprint_versions WHERE name = $1 ORDER BY version",
                     PARAMS(param_text(name)), &rows, err))
        return false;
    *count = rows.count;
    *editions = ARENA_NEW(arena, Edition, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        (*editions)[i] =
            (Edition){(int)rows_int(&rows, i, 0), rows_text(&rows, i, 1), rows_text(&rows, i, 2),
                      rows_int(&rows, i, 3),      rows_text(&rows, i, 4), rows_text(&rows, i, 5)};
    return true;
}

static bool change(Store *store, const char *sql, Params params, const char *action,
                   const char *name, const char *detail, Error *err) {
    return store_begin(store, err) &&
           store_end(store,
                     db_exec(&store->db, sql, params, err) &&
                         audit_put(store, action, name, detail, err) && store_announce(store, err),
                     err);
}

bool registry_enable(Store *store, const char *name, bool enabled, bool keeps_slot, Error *err) {
    return change(
        store, "UPDATE x_blueprints SET enabled = ($2 = 1), keeps_slot = ($3 = 1) WHERE name = $1",
        PARAMS(param_text(name), param_int(enabled), param_int(keeps_slot)),
        enabled ? "pipeline.resume" : "pipeline.pause", name, keeps_slot ? "" : "without its slot",
        err);
}

bool registry_mark_deleting(Store *store, const char *name, bool deleting, Error *err) {
    return store_query(store, NULL, "UPDATE x_blueprints SET deleting = ($2 = 1) WHERE name = $1",
                       PARAMS(param_text(name), param_int(deleting)), NULL, err);
}

bool registry_remove(Store *store, const char *name, Error *err) {
    return change(store, "DELETE FROM x_blueprints WHERE name = $1", PARAMS(param_text(name)),
                  "pipeline.delete", name, "", err);
}
