#include "client/scan.h"

#include <strings.h>

#include "client/pg_rows.h"
#include "data/loose.h"
#include "data/relay.h"

const char *sqlite_row_id_name(const Table *table) {
    static const char *const names[] = {"rowid", "_rowid_", "oid"};
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        bool taken = false;
        for (size_t i = 0; i < table->column_count; i++)
            taken |= strcasecmp(table->columns[i].name, names[n]) == 0;
        if (!taken)
            return names[n];
    }
    return "NULL";
}

static CellState read_cell(Arena *arena, sqlite3_value *cell, int storage, TypeKind kind,
                           Value *value) {
    bool is_real = kind == TYPE_FLOAT32 || kind == TYPE_FLOAT64;
    if (storage == SQLITE_NULL)
        return CELL_NULL;
    if (storage == SQLITE_INTEGER && kind <= TYPE_INT64) {
        value->integer = sqlite3_value_int64(cell);
        return CELL_PRESENT;
    }
    if (storage == SQLITE_INTEGER || storage == SQLITE_FLOAT) {
        value->real = sqlite3_value_double(cell) + 0.0;
        return is_real ? CELL_PRESENT : CELL_UNSENT;
    }
    const char *data = sqlite3_value_blob(cell);
    Slice bytes = {data ? data : "", (size_t)sqlite3_value_bytes(cell)};
    if ((storage == SQLITE_BLOB) != (kind == TYPE_BYTES) || kind <= TYPE_INT64 ||
        (is_real && !slice_is(bytes, "NaN")))
        return CELL_UNSENT;
    if (kind == TYPE_BYTES)
        *value = value_of_bytes(arena, bytes);
    return kind == TYPE_BYTES || value_parse(arena, kind, bytes, value) ? CELL_PRESENT
                                                                        : CELL_UNSENT;
}

static TypeKind kind_of_storage(int storage) {
    return storage == SQLITE_INTEGER ? TYPE_INT64
           : storage == SQLITE_FLOAT ? TYPE_FLOAT64
           : storage == SQLITE_BLOB  ? TYPE_BYTES
                                     : TYPE_TEXT;
}

void scan_sqlite_row(sqlite3_stmt *statement, Batch *batch, size_t row) {
    for (size_t i = 0; i < batch->table->column_count; i++) {
        const Column *column = &batch->table->columns[i];
        Value *value = &batch->after[i].values[row];
        TypeKind kind = column->kind;
        /* That needs no lock, since one thread has the connection. */
        sqlite3_value *cell = sqlite3_column_value(statement, (int)i);
        int storage = sqlite3_value_type(cell);
        /* A column that is declared as JSON stores a lone number as a number. */
        if (kind == TYPE_JSON)
            kind = kind_of_storage(storage);
        CellState state = read_cell(batch->arena, cell, storage, kind, value);
        if (state == CELL_PRESENT && column->kind == TYPE_JSON &&
            (column->is_loose || kind != TYPE_TEXT))
            *value = loose_wrap(batch->arena, kind, *value);
        if (state == CELL_PRESENT && kind == TYPE_BOOL && (uint64_t)value->integer > 1)
            state = CELL_UNSENT;
        batch->after[i].states[row] = (uint8_t)state;
    }
}

typedef struct {
    Sqlite *sqlite;
    const Table *table;
    sqlite3_stmt *statement;
} SqliteScan;

static bool read_sqlite(void *context, Arena *arena, Batch **batch, bool *is_last, Error *err) {
    const SqliteScan *scan = context;
    int status = SQLITE_ROW;
    *batch = batch_for_bulk(arena, scan->table, BATCH_BULK_ROWS);
    while (!batch_is_full(*batch) && (status = sqlite3_step(scan->statement)) == SQLITE_ROW)
        scan_sqlite_row(scan->statement, *batch, batch_add_row(*batch, OP_SNAPSHOT, 0, 0));
    *is_last = status == SQLITE_DONE;
    return status == SQLITE_ROW || *is_last || sqlite_fail(scan->sqlite, err);
}

static bool scan_sqlite(Sqlite *sqlite, const Table *table, const char *select, BatchVisitor *visit,
                        void *context, Error *err) {
    SqliteScan scan = {sqlite, table};
    bool scanned =
        (sqlite3_prepare_v2(sqlite->db, select, -1, &scan.statement, NULL) == SQLITE_OK ||
         sqlite_fail(sqlite, err)) &&
        relay_batches(read_sqlite, &scan, sqlite->scans_ahead, visit, context, err);
    sqlite3_finalize(scan.statement);
    return scanned;
}

static bool scan_postgres(Pg *pg, Arena *arena, const Table *table, const char *select,
                          BatchVisitor *visit, void *context, Error *err) {
    PgRows rows;
    bool going = pg_rows_start(&rows, pg, arena, select, err);
    for (bool done = false; going && !done;) {
        Batch *batch = batch_for_bulk(arena, table, BATCH_BULK_ROWS);
        going = pg_rows_read(&rows, batch, 0, &done, err) &&
                (batch->row_count == 0 || visit(context, batch, err));
    }
    return going;
}

bool scan_select(Db *db, const Table *table, const char *select, BatchVisitor *visit, void *context,
                 Error *err) {
    Arena arena = {0};
    bool scanned = db->kind == DB_POSTGRES
                       ? scan_postgres(&db->pg, &arena, table, select, visit, context, err)
                       : scan_sqlite(&db->sqlite, table, select, visit, context, err);
    arena_free(&arena);
    return scanned;
}

bool scan_table(Db *db, const Table *table, const char *from, BatchVisitor *visit, void *context,
                Error *err) {
    Arena arena = {0};
    Buffer items = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        buffer_item(&items, ", ", "%s",
                    db->kind == DB_POSTGRES ? pg_select_item(&arena, column->name, column->kind)
                                            : sql_name(&arena, column->name));
    }
    const char *select =
        arena_printf(&arena, "SELECT %s FROM %s", buffer_finish(&items, &arena), from);
    bool scanned = scan_select(db, table, select, visit, context, err);
    arena_free(&arena);
    return scanned;
}
