#include "store/registry.h"

#include "base/text.h"

bool registry_list(Store *store, Arena *arena, const char *name, Pipeline **pipelines,
                   size_t *count, Error *err) {
    const char *sql = arena_printf(
        arena,
        "SELECT b.name, b.uid, b.version, b.enabled, b.deleting, v.definition, b.sealed_secrets,"
        " s.status, %s - s.written_at_ms, l.owner, l.lock_file, b.keeps_slot,"
        " (SELECT count(*) FROM x_dead_letters WHERE pipeline = b.name) FROM x_blueprints b"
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

static bool publish(Store *store, Arena *arena, Pipeline *pipeline, Error *err) {
    Db *db = &store->db;
    Param name = param_text(pipeline->name);
    Rows row, stored;
    if (!db_query(db, arena,
                  "INSERT INTO x_blueprints (name, uid, version, sealed_secrets)"
                  " VALUES ($1, $2, 0, $3) ON CONFLICT (name)"
                  " DO UPDATE SET sealed_secrets = excluded.sealed_secrets RETURNING uid, version",
                  PARAMS(name, param_text(pipeline->uid), param_text(pipeline->sealed_secrets)),
                  &row, err))
        return false;
    pipeline->uid = rows_text(&row, 0, 0);
    pipeline->version = (int)rows_int(&row, 0, 1);
    if (!db_query(db, arena,
                  "SELECT definition FROM x_blueprint_versions WHERE name = $1 AND version = $2",
                  PARAMS(name, param_int(pipeline->version)), &stored, err))
        return false;
    if (text_equal(rows_text(&stored, 0, 0), pipeline->definition))
        return true;
    Param version = param_int(++pipeline->version);
    return db_exec(db,
                   arena_printf(arena, "INSERT INTO x_blueprint_versions VALUES ($1, $2, $3, %s)",
                                store->now_ms),
                   PARAMS(name, version, param_text(pipeline->definition)), err) &&
           db_exec(db, "UPDATE x_blueprints SET version = $2 WHERE name = $1",
                   PARAMS(name, version), err);
}

bool registry_publish(Store *store, Arena *arena, Pipeline *pipeline, Error *err) {
    return store_begin(store, err) && store_end(store, publish(store, arena, pipeline, err), err);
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
