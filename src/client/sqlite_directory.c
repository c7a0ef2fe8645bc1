/* Where each table's rows are in sqlite_schema. */
#include <ctype.h>
#include <inttypes.h>

#include "base/memory.h"
#include "client/sqlite.h"

struct SchemaRow {
    uint64_t table;
    int64_t row_id;
};

static uint64_t hash_of(const char *name) {
    uint64_t hash = 0;
    for (; *name != '\0'; name++)
        hash = hash * 1099511628211U + (uint64_t)tolower((unsigned char)*name);
    return hash;
}

static bool read_directory(Sqlite *sqlite, Error *err) {
    Arena arena = {0};
    Rows rows = {0};
    bool read = sqlite_query(sqlite, &arena,
                             "SELECT rowid, tbl_name, (SELECT * FROM pragma_schema_version)"
                             " FROM sqlite_schema",
                             NO_PARAMS, &rows, err);
    SchemaRow *items = memory_resize(sqlite->directory.rows, (rows.count + 1) * sizeof *items);
    for (size_t i = 0; i < rows.count; i++)
        items[i] = (SchemaRow){hash_of(rows_text(&rows, i, 1)), rows_int(&rows, i, 0)};
    sqlite->directory.rows = items;
    sqlite->directory.count = rows.count;
    sqlite->directory.version = read ? rows_int(&rows, 0, 2) : 0;
    arena_free(&arena);
    return read;
}

bool sqlite_schema_of(Sqlite *sqlite, Arena *arena, const char *table, const char **from,
                      Error *err) {
    Rows version;
    *from = "sqlite_schema";
    if (!sqlite_query(sqlite, arena, "PRAGMA schema_version", NO_PARAMS, &version, err))
        return false;
    if (rows_int(&version, 0, 0) != sqlite->directory.version) {
        /* The number of a version that is rolled back is given out again. */
        if (sqlite3_txn_state(sqlite->db, "main") == SQLITE_TXN_WRITE)
            return true;
        if (!read_directory(sqlite, err))
            return false;
    }
    if (sqlite->directory.version == 0)
        return true;
    Buffer ids = {0};
    uint64_t hash = hash_of(table);
    for (size_t i = 0; i < sqlite->directory.count; i++)
        if (sqlite->directory.rows[i].table == hash)
            buffer_item(&ids, ", ", "%" PRId64, sqlite->directory.rows[i].row_id);
    *from = arena_printf(arena, "(SELECT * FROM sqlite_schema WHERE rowid IN (%s))",
                         buffer_finish(&ids, arena));
    return true;
}
