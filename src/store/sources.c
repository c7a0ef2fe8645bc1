#include "store/sources.h"

#include "base/log.h"
#include "base/text.h"
#include "store/audit.h"
#include "store/organizations.h"
#include "store/secret.h"

static bool put_one(Store *store, Arena *arena, const StoredSource *source, const char *sealed,
                    Error *err) {
    Rows former;
    if (!db_query(&store->db, arena, "SELECT project, address FROM x_sources WHERE id = $1",
                  PARAMS(param_text(source->id)), &former, err) ||
        (source->project != NULL && !project_check(store, arena, source->project, err)))
        return false;
    if (former.count > 0 && source->project == NULL &&
        !text_equal(rows_text(&former, 0, 0), STORE_DEFAULT)) {
        log_warning(
            "the source %s is not saved as a connection, since the project %s has one of that id",
            source->id, rows_text(&former, 0, 0));
        return true;
    }
    if (former.count > 0 && source->project != NULL &&
        !text_equal(source->project, rows_text(&former, 0, 0)))
        return error_set(err, ERR_CONFLICT, "the connection %s belongs to the project %s",
                         source->id, rows_text(&former, 0, 0));
    bool is_news =
        source->project != NULL || !text_equal(source->address.shown, rows_text(&former, 0, 1));
    return db_exec(&store->db,
                   "INSERT INTO x_sources VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (id)"
                   " DO UPDATE SET connector = $2, address = $3, identity = $4,"
                   " settings = $5, sealed_secret = $6",
                   PARAMS(param_text(source->id), param_text(source->connector),
                          param_text(source->address.shown), param_text(source->address.identity),
                          param_text(source->settings), param_text(sealed),
                          param_text(source->project ? source->project : STORE_DEFAULT)),
                   err) &&
           (!is_news ||
            audit_put(store, "connection.save", source->id, source->address.shown, err));
}

static bool put_all(Store *store, Arena *arena, const StoredSource *sources, size_t count,
                    Error *err) {
    const char **sealed = ARENA_NEW(arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        if (!secret_seal(store, arena, sources[i].address.secret, &sealed[i], err))
            return false;
    if (!store_begin(store, err))
        return false;
    /* Two publishes that list the same sources in other orders would deadlock. */
    bool stored = db_take_turn(&store->db, "x_sources", "", err);
    for (size_t i = 0; stored && i < count; i++)
        stored = put_one(store, arena, &sources[i], sealed[i], err);
    return store_end(store, stored, err);
}

bool sources_put(Store *store, const StoredSource *sources, size_t count, Error *err) {
    Arena arena = {0};
    bool stored = count == 0 || put_all(store, &arena, sources, count, err);
    arena_free(&arena);
    return stored;
}

bool sources_find(Store *store, Arena *arena, const char *id, StoredSource *source, Error *err) {
    enum { ID, CONNECTOR, ADDRESS, IDENTITY, SETTINGS, SEALED, PROJECT };
    Rows rows;
    *source = (StoredSource){0};
    if (!store_query(store, arena,
                     "SELECT id, connector, address, identity, settings, sealed_secret, project"
                     " FROM x_sources WHERE id = $1",
                     PARAMS(param_text(id)), &rows, err))
        return false;
    if (rows.count == 0)
        return true;
    *source = (StoredSource){rows_text(&rows, 0, ID),
                             rows_text(&rows, 0, CONNECTOR),
                             {NULL, rows_text(&rows, 0, ADDRESS), rows_text(&rows, 0, IDENTITY)},
                             rows_text(&rows, 0, SETTINGS),
                             rows_text(&rows, 0, PROJECT)};
    return secret_open(store, arena, rows_text(&rows, 0, SEALED), &source->address.secret, err) ||
           error_wrap(err, "the source %s", id);
}

json_t *sources_list(Store *store, Error *err) {
    return store_list(store, "SELECT id, connector, address, project FROM x_sources ORDER BY id",
                      NO_PARAMS, "id connector address project", err);
}

bool sources_remove(Store *store, const char *id, Error *err) {
    if (!store_begin(store, err))
        return false;
    Arena arena = {0};
    Rows rows;
    bool removed =
        db_query(&store->db, &arena, "DELETE FROM x_sources WHERE id = $1 RETURNING address",
                 PARAMS(param_text(id)), &rows, err) &&
        (rows.count > 0 || error_set(err, ERR_MISSING, "there is no such connection")) &&
        audit_put(store, "connection.remove", id, rows_text(&rows, 0, 0), err);
    arena_free(&arena);
    return store_end(store, removed, err);
}
