#include "store/registry.h"

#include "base/json.h"
#include "base/text.h"

static const char *const KINDS[] = {"mirror", "printer", "workspace", "blueprint"};

PipelineKind registry_kind(const char *stored) {
    PipelineKind kind = KIND_BLUEPRINT;
    while (kind > KIND_MIRROR && !text_equal(KINDS[kind], stored))
        kind--;
    return kind;
}

bool registry_list(Store *store, Arena *arena, const char *name, Pipeline **pipelines,
                   size_t *count, Error *err) {
    const char *sql = arena_printf(
        arena,
        "SELECT b.name, b.uid, b.version, b.enabled, b.deleting, v.definition, v.sealed_secrets,"
        " s.status, %s - s.written_at_ms, l.owner, l.lock_file, b.keeps_slot,"
        " (SELECT count(*) FROM x_dead_letters WHERE pipeline = b.name), b.kind, b.revision"
        " FROM x_blueprints b"
        " JOIN x_blueprint_versions v ON v.name = b.name AND v.version = b.version"
        " LEFT JOIN x_status s ON s.pipeline = b.name"
        " LEFT JOIN x_re_leases l ON l.key = b.name AND l.expires_at_ms > %s"
        " WHERE %s ORDER BY b.name",
        store->now_ms, store->now_ms, name ? "b.name = $1" : "TRUE");
    Rows rows;
    if (!store_query(store, arena, sql, name ? PARAMS(param_text(name)) : NO_PARAMS, &rows, err))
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
        };
    return true;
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
    error_set(err, ERR_CONFIG, "there is no pipeline \"%s\" in %s",
              strstr(name, "://") ? "(an address)" : name, store->address.shown);
    return error_hint(err, "If it is in another store, name that with --db. This one has: %s",
                      count ? buffer_finish(&others, arena) : "none");
}

static bool check_kind(const Pipeline *pipeline, PipelineKind stored, Error *err) {
    if (stored == pipeline->kind || (stored <= KIND_PRINTER && pipeline->kind <= KIND_PRINTER))
        return true;
    error_set(err, ERR_CONFIG, "the name %s belongs to a %s", pipeline->name,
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

bool registry_put(Store *store, Arena *arena, Pipeline *pipeline, Error *err) {
    Db *db = &store->db;
    Param name = param_text(pipeline->name), secrets = param_text(pipeline->sealed_secrets);
    Rows row, stored;
    if (!db_query(
            db, arena,
            "INSERT INTO x_blueprints AS old (name, uid, version, kind) VALUES ($1, $2, 0, $3)"
            " ON CONFLICT (name) DO UPDATE SET revision = old.revision + $4"
            " RETURNING uid, version, kind",
            PARAMS(name, param_text(pipeline->uid), param_text(KINDS[pipeline->kind]),
                   param_int(pipeline->sealed_secrets[0] != '\0')),
            &row, err) ||
        !check_kind(pipeline, registry_kind(rows_text(&row, 0, 2)), err))
        return false;
    pipeline->uid = rows_text(&row, 0, 0);
    pipeline->version = (int)rows_int(&row, 0, 1);
    if (!db_query(db, arena,
                  "SELECT max(version), max(CASE version WHEN $2 THEN definition END)"
                  " FROM x_blueprint_versions WHERE name = $1",
                  PARAMS(name, param_int(pipeline->version)), &stored, err) ||
        !store_announce(store, err))
        return false;
    pipeline->is_changed = !is_same_json(rows_text(&stored, 0, 1), pipeline->definition);
    if (!pipeline->is_changed)
        return db_exec(db,
                       "UPDATE x_blueprint_versions SET sealed_secrets = $3"
                       " WHERE name = $1 AND version = $2",
                       PARAMS(name, param_int(pipeline->version), secrets), err);
    pipeline->version = (int)rows_int(&stored, 0, 0) + 1;
    Param version = param_int(pipeline->version);
    return db_exec(db,
                   arena_printf(arena,
                                "INSERT INTO x_blueprint_versions VALUES ($1, $2, $3, %s, $4)",
                                store->now_ms),
                   PARAMS(name, version, param_text(pipeline->definition), secrets), err) &&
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
                     "SELECT version, definition, sealed_secrets, published_at_ms"
                     " FROM x_blueprint_versions WHERE name = $1 ORDER BY version",
                     PARAMS(param_text(name)), &rows, err))
        return false;
    *count = rows.count;
    *editions = ARENA_NEW(arena, Edition, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        (*editions)[i] = (Edition){(int)rows_int(&rows, i, 0), rows_text(&rows, i, 1),
                                   rows_text(&rows, i, 2), rows_int(&rows, i, 3)};
    return true;
}

bool registry_enable(Store *store, const char *name, bool enabled, bool keeps_slot, Error *err) {
    return store_query(
        store, NULL,
        "UPDATE x_blueprints SET enabled = ($2 = 1), keeps_slot = ($3 = 1) WHERE name = $1",
        PARAMS(param_text(name), param_int(enabled), param_int(keeps_slot)), NULL, err);
}

bool registry_mark_deleting(Store *store, const char *name, bool deleting, Error *err) {
    return store_query(store, NULL, "UPDATE x_blueprints SET deleting = ($2 = 1) WHERE name = $1",
                       PARAMS(param_text(name), param_int(deleting)), NULL, err);
}

bool registry_remove(Store *store, const char *name, Error *err) {
    return store_query(store, NULL, "DELETE FROM x_blueprints WHERE name = $1",
                       PARAMS(param_text(name)), NULL, err);
}
