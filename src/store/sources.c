#include "store/sources.h"

#include "store/secret.h"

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
    for (size_t i = 0; stored && i < count; i++) {
        const StoredSource *source = &sources[i];
        stored =
            db_exec(&store->db,
                    "INSERT INTO x_sources VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id)"
                    " DO UPDATE SET connector = $2, address = $3, identity = $4,"
                    " settings = $5, sealed_secret = $6",
                    PARAMS(param_text(source->id), param_text(source->connector),
                           param_text(source->address.shown), param_text(source->address.identity),
                           param_text(source->settings), param_text(sealed[i])),
                    err);
    }
    return store_end(store, stored, err);
}

bool sources_put(Store *store, const StoredSource *sources, size_t count, Error *err) {
    Arena arena = {0};
    bool stored = count == 0 || put_all(store, &arena, sources, count, err);
    arena_free(&arena);
    return stored;
}

bool sources_find(Store *store, Arena *arena, const char *id, StoredSource *source, Error *err) {
    enum { ID, CONNECTOR, ADDRESS, IDENTITY, SETTINGS, SEALED };
    Rows rows;
    *source = (StoredSource){0};
    if (!store_query(store, arena,
                     "SELECT id, connector, address, identity, settings, sealed_secret"
                     " FROM x_sources WHERE id = $1",
                     PARAMS(param_text(id)), &rows, err))
        return false;
    if (rows.count == 0)
        return true;
    *source = (StoredSource){rows_text(&rows, 0, ID),
                             rows_text(&rows, 0, CONNECTOR),
                             {NULL, rows_text(&rows, 0, ADDRESS), rows_text(&rows, 0, IDENTITY)},
                             rows_text(&rows, 0, SETTINGS)};
    return secret_open(store, arena, rows_text(&rows, 0, SEALED), &source->address.secret, err) ||
           error_wrap(err, "the source %s", id);
}
