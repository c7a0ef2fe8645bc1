#include "source/query/confine.h"

#include <strings.h>

#include "base/text.h"
#include "store/migrations.h"

enum { MAX_VALUE_BYTES = 64 << 20 };

static bool is_among(const char *name, const char *const *names) {
    while (*names != NULL && strcasecmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

static int authorize(void *context, int action, const char *first, const char *second,
                     const char *database, const char *view) {
    static const char *const FUNCTIONS[] = {"load_extension", "fts3_tokenizer", "rtreecheck", NULL};
    (void)context, (void)database, (void)view;
    bool is_allowed = action == SQLITE_SELECT || action == SQLITE_RECURSIVE ||
                      (action == SQLITE_FUNCTION && !is_among(second, FUNCTIONS)) ||
                      (action == SQLITE_READ && !migrations_is_ours(first) &&
                       strncasecmp(first, "pragma_", strlen("pragma_")) != 0);
    return is_allowed ? SQLITE_OK : SQLITE_DENY;
}

/* The authorizer is not asked about a column that only USING or NATURAL names, so the program is
 * read too. */
static bool check_program(Db *db, Arena *arena, const char *sql, const Rows *trees, Error *err) {
    enum { OPCODE = 1, ROOT_PAGE = 3, DATABASE = 4 };
    Rows steps;
    if (!db_query(db, arena, arena_printf(arena, "EXPLAIN SELECT * FROM (%s)", sql), NO_PARAMS,
                  &steps, err))
        return false;
    for (size_t i = 0; i < steps.count; i++) {
        const char *opcode = rows_text(&steps, i, OPCODE), *table = "sqlite_schema";
        if (!text_equal(opcode, "OpenRead") && !text_equal(opcode, "ReopenIdx"))
            continue;
        for (size_t j = 0; rows_int(&steps, i, DATABASE) == 0 && j < trees->count; j++)
            table = rows_int(trees, j, 0) == rows_int(&steps, i, ROOT_PAGE) ? rows_text(trees, j, 1)
                                                                            : table;
        if (migrations_is_ours(table))
            return error_set(err, ERR_CONFIG, "access to %s is prohibited", table);
    }
    return true;
}

static bool confine_sqlite(Db *db, Arena *arena, const char *sql, Error *err) {
    static const char *const INTERNALS[] = {"dbstat", "sqlite_dbpage", "sqlite_stmt", "bytecode",
                                            "tables_used"};
    Rows trees;
    for (size_t i = 0; i < COUNT_OF(INTERNALS); i++)
        sqlite3_create_module(db->sqlite.db, INTERNALS[i], NULL, NULL);
    /* The first use of these two declares them, which would be denied. */
    if (!db_exec(db, "SELECT 1 FROM json_each('[]'), json_tree('[]')", NO_PARAMS, err) ||
        !db_query(db, arena, "SELECT rootpage, tbl_name FROM sqlite_schema", NO_PARAMS, &trees,
                  err))
        return false;
    sqlite3_set_authorizer(db->sqlite.db, authorize, NULL);
    sqlite3_limit(db->sqlite.db, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
    sqlite3_stmt *statement;
    const char *rest;
    if (sqlite3_prepare_v2(db->sqlite.db, sql, -1, &statement, &rest) != SQLITE_OK)
        return sqlite_fail(&db->sqlite, err);
    sqlite3_finalize(statement);
    return (*rest == '\0' ||
            error_set(err, ERR_CONFIG, "it must be one statement, which only reads")) &&
           check_program(db, arena, sql, &trees, err);
}

bool confine_begin(Db *db, Arena *arena, const char *sql, Error *err) {
    if (db->kind == DB_SQLITE)
        return confine_sqlite(db, arena, sql, err);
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
