#include "store/shelf.h"

#include "client/bulk.h"
#include "client/pg_rows.h"

enum { ANSWER_FIELDS = 5 };

static const Column BYTES = {.kind = TYPE_BYTES, .sql_type = "bytea"},
                    NUMBER = {.kind = TYPE_INT32, .sql_type = "integer"};

static const char *link_name(Arena *arena, size_t link) {
    return link == SHELF_ORIGIN ? "origin" : arena_printf(arena, "link%zu", link);
}

static const char *bytes_sql(Arena *arena, const Db *db, Slice bytes) {
    Buffer sql = {0};
    buffer_add_text(&sql, db->kind == DB_SQLITE ? "x'" : "bytea '\\x");
    buffer_add_hex(&sql, bytes);
    buffer_add_char(&sql, '\'');
    return buffer_finish(&sql, arena);
}

static bool run(Db *db, Arena *arena, const char *sql, Error *err) {
    bool done = db_exec(db, sql, NO_PARAMS, err);
    arena_free(arena);
    return done;
}

bool shelf_prepare(Db *db, Error *err) {
    return db_exec(
        db,
        db->kind == DB_SQLITE
            ? "PRAGMA cache_size = -8000"
            : "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off;"
              " SET enable_mergejoin = off; SET enable_memoize = off; SET jit = off",
        NO_PARAMS, err);
}

bool shelf_create(Db *db, const Shelf *shelf, Error *err) {
    Arena arena = {0};
    Buffer sql = {0};
    buffer_printf(&sql, "CREATE TABLE %s (origin BYTEA NOT NULL, number INTEGER NOT NULL,",
                  shelf->name);
    for (size_t link = 1; link <= shelf->link_count; link++)
        buffer_printf(&sql, " link%zu BYTEA,", link);
    /* The room that is left lets PostgreSQL update a row without its indexes. */
    buffer_printf(&sql, " data BYTEA NOT NULL, PRIMARY KEY (origin, number)) %s",
                  db->kind == DB_SQLITE ? "WITHOUT ROWID" : "WITH (fillfactor = 85)");
    return run(db, &arena, buffer_finish(&sql, &arena), err);
}

bool shelf_index(Db *db, const Shelf *shelf, Error *err) {
    Arena arena = {0};
    Buffer sql = {0};
    for (size_t link = 1; link <= shelf->link_count; link++)
        buffer_printf(&sql,
                      "CREATE INDEX IF NOT EXISTS %s_link%zu ON %s (link%zu, origin, number);",
                      shelf->name, link, shelf->name, link);
    return shelf->link_count == 0 || run(db, &arena, buffer_finish(&sql, &arena), err);
}

bool shelf_drop(Db *db, const char *name, Error *err) {
    Arena arena = {0};
    return name[0] == '\0' ||
           run(db, &arena, arena_printf(&arena, "DROP TABLE IF EXISTS %s", sql_name(&arena, name)),
               err);
}

bool shelf_empty(Db *db, const Shelf *shelf, Error *err) {
    Arena arena = {0};
    return run(db, &arena, arena_printf(&arena, "DELETE FROM %s", shelf->name), err);
}

static void set_bytes(Batch *batch, size_t column, size_t row, Slice bytes) {
    batch->after[column].states[row] = bytes.data ? CELL_PRESENT : CELL_NULL;
    if (bytes.data != NULL)
        batch->after[column].values[row] = value_of_bytes(batch->arena, bytes);
}

/* After the origin and the number it has so many of the links and the data. */
static Batch *batch_of(Arena *arena, const ShelfRow *rows, size_t count, size_t further_count) {
    Table *table = ARENA_NEW(arena, Table, 1);
    for (size_t i = 0; i < further_count + 2; i++)
        table_add_column(arena, table, i == 1 ? NUMBER : BYTES);
    Batch *batch = batch_new(arena, table);
    batch_reserve(batch, count);
    for (size_t row = 0; row < count; row++) {
        batch_add_row(batch, OP_INSERT, 0, 0);
        set_bytes(batch, 0, row, rows[row].origin);
        vector_set(&batch->after[1], row, (Value){.integer = rows[row].number});
        for (size_t i = 0; i < further_count; i++)
            set_bytes(batch, i + 2, row,
                      i + 1 < further_count ? rows[row].links[i] : rows[row].data);
    }
    return batch;
}

bool shelf_put(Db *db, Arena *arena, const Shelf *shelf, const ShelfRow *rows, size_t count,
               bool replaces, Error *err) {
    static const char conflict[] = "WHERE true ON CONFLICT (origin, number) DO";
    const char *head = arena_printf(arena, "INSERT INTO %s", shelf->name);
    const Batch *batch = batch_of(arena, rows, count, shelf->link_count + 1);
    if (!replaces)
        return bulk_run(db, head, batch, arena_printf(arena, "%s NOTHING", conflict), NULL, err);
    const char *update = arena_printf(arena, "%s UPDATE SET data = excluded.data", conflict);
    const char *relink = update, *moves = "false";
    for (size_t link = 1; link <= shelf->link_count; link++) {
        relink = arena_printf(arena, "%s, link%zu = excluded.link%zu", relink, link, link);
        moves = arena_printf(arena, "%s OR link%zu IS NOT excluded.link%zu", moves, link, link);
    }
    if (db->kind != DB_SQLITE || shelf->link_count == 0)
        return bulk_run(db, head, batch, relink, NULL, err);
    /* SQLite writes the index of a column that is set, even to the value that it had. */
    return bulk_run(db, head, batch, update, NULL, err) &&
           bulk_run(db, head, batch, arena_printf(arena, "%s WHERE %s", relink, moves), NULL, err);
}

bool shelf_cut(Db *db, Arena *arena, const Shelf *shelf, const ShelfRow *from, size_t count,
               Error *err) {
    const Batch *batch = batch_of(arena, from, count, 0);
    if (db->kind == DB_SQLITE)
        return bulk_run(
            db,
            arena_printf(arena, "DELETE FROM %s WHERE origin = ?1 AND number >= ?2 AND EXISTS (",
                         shelf->name),
            batch, ")", NULL, err);
    return bulk_run(db, arena_printf(arena, "DELETE FROM %s USING (", shelf->name), batch,
                    ") gone WHERE origin = c1 AND number >= c2", NULL, err);
}

static Slice sqlite_bytes(sqlite3_stmt *statement, int column) {
    const char *data = sqlite3_column_blob(statement, column);
    return (Slice){data, (size_t)sqlite3_column_bytes(statement, column)};
}

/* The statement takes a value, and the origin and number to go on from. It is run for each value.
 */
static bool visit_sqlite(Sqlite *sqlite, const char *sql, const Search *search, FoundVisitor *visit,
                         void *context, Error *err) {
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(sqlite->db, sql, -1, &statement, NULL) != SQLITE_OK)
        return sqlite_fail(sqlite, err);
    int status = SQLITE_DONE;
    size_t left = search->most_rows;
    for (size_t i = 0; i < search->count && status == SQLITE_DONE && left > 0; i++) {
        Slice after = i == 0 && search->after_origin.data ? search->after_origin : slice_of("");
        sqlite3_reset(statement);
        sqlite3_bind_blob64(statement, 1, search->values[i].data, search->values[i].size_bytes,
                            SQLITE_STATIC);
        sqlite3_bind_blob64(statement, 2, after.data, after.size_bytes, SQLITE_STATIC);
        sqlite3_bind_int(statement, 3, search->after_number);
        while (left > 0 && (status = sqlite3_step(statement)) == SQLITE_ROW) {
            Found found = {i, sqlite_bytes(statement, 0), sqlite3_column_int(statement, 1),
                           sqlite_bytes(statement, 2), sqlite_bytes(statement, 3)};
            left = visit(context, &found) ? left - 1 : 0;
        }
    }
    bool is_read = status == SQLITE_DONE || status == SQLITE_ROW || sqlite_fail(sqlite, err);
    sqlite3_finalize(statement);
    return is_read;
}

static bool visit_postgres(Pg *pg, Arena *arena, const char *sql, size_t value_count,
                           FoundVisitor *visit, void *context, Error *err) {
    PgRows rows;
    bool going = pg_rows_start(&rows, pg, arena, sql, err), is_wanted = true;
    for (bool done = false; going && !done;) {
        Slice fields[ANSWER_FIELDS];
        going = pg_rows_next(&rows, fields, ANSWER_FIELDS, &done, err);
        if (!going || done || !is_wanted)
            continue;
        Scanner place = scanner_of(fields[0]), number = scanner_of(fields[2]);
        Found found = {(size_t)scan_be64(&place) - 1, fields[1], (int32_t)scan_be32(&number),
                       fields[3], fields[4]};
        going = found.index < value_count ||
                error_set(err, ERR_DATA, "the store gave a malformed answer");
        is_wanted = going && visit(context, &found);
    }
    pg_rows_release(&rows);
    return going;
}

static const char *answer_sql(Arena *arena, const Shelf *shelf, bool wants_data) {
    return arena_printf(arena, "SELECT origin, number, %s, %s FROM %s",
                        link_name(arena, shelf->first_link), wants_data ? "data" : "NULL",
                        shelf->name);
}

bool shelf_find(Db *db, const Shelf *shelf, const Search *search, FoundVisitor *visit,
                void *context, Error *err) {
    if (search->count == 0)
        return true;
    Arena arena = {0};
    Buffer sql = {0};
    bool goes_on = search->after_origin.data != NULL, found;
    const char *select =
        arena_printf(&arena, "%s WHERE %s", answer_sql(&arena, shelf, search->wants_data),
                     link_name(&arena, search->link));
    if (db->kind == DB_SQLITE) {
        buffer_printf(&sql, "%s = ?1 %s ORDER BY origin, number", select,
                      goes_on ? "AND (origin, number) > (?2, ?3)" : "");
        found = visit_sqlite(&db->sqlite, buffer_text(&sql), search, visit, context, err);
    } else {
        buffer_add_text(&sql, "SELECT place, found.* FROM string_to_table('");
        for (size_t i = 0; i < search->count; i++) {
            buffer_add_text(&sql, i ? " " : "");
            buffer_add_hex(&sql, search->values[i]);
        }
        buffer_printf(
            &sql, "', ' ') WITH ORDINALITY wanted(hex, place), LATERAL (%s = decode(hex, 'hex')",
            select);
        if (goes_on)
            buffer_printf(&sql,
                          " AND (origin, number) > (CASE place WHEN 1 THEN %s ELSE '' END, %d)",
                          bytes_sql(&arena, db, search->after_origin), search->after_number);
        buffer_printf(&sql, " ORDER BY origin, number OFFSET 0) found LIMIT %zu",
                      search->most_rows);
        found =
            visit_postgres(&db->pg, &arena, buffer_text(&sql), search->count, visit, context, err);
    }
    buffer_free(&sql);
    arena_free(&arena);
    return found;
}

bool shelf_page(Db *db, const Shelf *shelf, const Search *search, FoundVisitor *visit,
                void *context, Error *err) {
    Arena arena = {0};
    const char *sql = arena_printf(
        &arena, "%s WHERE (origin, number) > (%s, %d) ORDER BY origin, number LIMIT %zu",
        answer_sql(&arena, shelf, true), bytes_sql(&arena, db, search->after_origin),
        search->after_number, search->most_rows);
    bool found =
        db->kind == DB_SQLITE
            ? visit_sqlite(&db->sqlite, sql,
                           &(Search){.values = &search->after_origin, 1, search->most_rows}, visit,
                           context, err)
            : visit_postgres(&db->pg, &arena,
                             arena_printf(&arena, "SELECT 1::bigint, * FROM (%s) page", sql), 1,
                             visit, context, err);
    arena_free(&arena);
    return found;
}

bool shelf_list(Db *db, Arena *arena, const Shelf *shelf, size_t link, Slice after, Slice last,
                size_t skip_count, size_t most_rows, Slice **values, size_t *count, Error *err) {
    const char *name = link_name(arena, link);
    const char *bound =
        last.data ? arena_printf(arena, "AND %s <= %s", name, bytes_sql(arena, db, last)) : "";
    Rows rows;
    if (!db_query(db, arena,
                  arena_printf(arena,
                               "SELECT %s FROM %s WHERE %s > $1 %s ORDER BY 1 LIMIT %zu OFFSET %zu",
                               name, shelf->name, name, bound, most_rows, skip_count),
                  PARAMS(param_bytes(after.data ? after : slice_of(""))), &rows, err))
        return false;
    *values = rows.cells;
    *count = 0;
    for (size_t i = 0; i < rows.count; i++)
        if (i == 0 || !slice_equal(rows.cells[i], rows.cells[*count - 1]))
            rows.cells[(*count)++] = rows.cells[i];
    return true;
}
