#include "source/query/confine.h"

#include <strings.h>

#include "store/migrations.h"

enum { MAX_VALUE_BYTES = 64 << 20 };

static bool is_among(const char *name, const char *const *names) {
    while (*names != NULL && strcasecmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

/* SQLite asks about every table that a statement reaches, through views too. */
static int authorize(void *context, int action, const char *first, const char *second,
                     const char *database, const char *view) {
    static const char *const INTERNALS[] = {"dbstat", "bytecode", "tables_used", NULL};
    static const char *const FUNCTIONS[] = {"load_extension", "fts3_tokenizer", "rtreecheck", NULL};
    (void)context, (void)database, (void)view;
    bool is_allowed =
        action == SQLITE_SELECT || action == SQLITE_RECURSIVE ||
        (action == SQLITE_FUNCTION && !is_among(second, FUNCTIONS)) ||
        (action == SQLITE_READ && !migrations_is_ours(first) && !is_among(first, INTERNALS) &&
         strncasecmp(first, "pragma_", strlen("pragma_")) != 0);
    return is_allowed ? SQLITE_OK : SQLITE_DENY;
}

bool confine_begin(Db *db, Arena *arena, Error *err) {
    if (db->kind == DB_SQLITE) {
        /* The first use of these declares them, which would be denied. */
        bool is_ready =
            db_exec(db, "SELECT 1 FROM json_each('[]'), json_tree('[]')", NO_PARAMS, err);
        sqlite3_set_authorizer(db->sqlite.db, authorize, NULL);
        sqlite3_limit(db->sqlite.db, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
        return is_ready;
    }
    Rows rows;
    if (!db_query(db, arena,
                  "SELECT 1 FROM pg_class WHERE relname IN ('x_users', 'x_blueprint_versions')"
                  " AND has_any_column_privilege(oid, 'SELECT')",
                  NO_PARAMS, &rows, err))
        return false;
    if (rows.count == 0)
        return true;
    error_set(
        err, ERR_CONFIG,
        "its login can read Tailrace's own tables, which a query that comes over the API may not");
    return error_hint(err, "Use a connection with fewer rights.");
}

void confine_end(Db *db) {
    if (db->kind != DB_SQLITE || !db_is_open(db))
        return;
    sqlite3_set_authorizer(db->sqlite.db, NULL, NULL);
    sqlite3_limit(db->sqlite.db, SQLITE_LIMIT_LENGTH, INT32_MAX);
}
