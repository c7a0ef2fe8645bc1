/* Values in SQLite's storage classes, both ways. */
#include "sink/sql/sqlite.h"

const char *sqlite_declared_type(TypeKind kind) {
    return kind <= TYPE_INT64     ? "INTEGER"
           : kind <= TYPE_FLOAT64 ? "REAL"
           : kind == TYPE_BYTES   ? "BLOB"
                                  : "TEXT";
}

void sqlite_bind_cell(sqlite3_stmt *statement, size_t number, TypeKind kind, Image image,
                      size_t column, Buffer *text) {
    const Value *value = image_value(image, column);
    int index = (int)number;
    if (image_state(image, column) != CELL_PRESENT) {
        sqlite3_bind_null(statement, index);
    } else if (kind <= TYPE_INT64) {
        sqlite3_bind_int64(statement, index, value->integer);
    } else if (kind <= TYPE_FLOAT64 && !isnan(value->real)) { /* SQLite makes NaN a NULL */
        sqlite3_bind_double(statement, index,
                            kind == TYPE_FLOAT32 ? value_widen_float(value->real) : value->real);
    } else if (kind == TYPE_BYTES) {
        sqlite3_bind_blob64(statement, index, value->blob->data, value->blob->size_bytes,
                            SQLITE_STATIC);
    } else if (type_is_blob(kind) && kind != TYPE_UUID) {
        sqlite3_bind_text64(statement, index, value->blob->data, value->blob->size_bytes,
                            SQLITE_STATIC, SQLITE_UTF8);
    } else {
        text->size_bytes = 0;
        value_format(text, kind, *value);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own constant */
        sqlite3_bind_text(statement, index, text->data, (int)text->size_bytes, SQLITE_TRANSIENT);
    }
}

static CellState read_cell(Arena *arena, sqlite3_stmt *statement, int index, TypeKind kind,
                           Value *value) {
    int storage = sqlite3_column_type(statement, index);
    bool is_real = kind == TYPE_FLOAT32 || kind == TYPE_FLOAT64;
    if (storage == SQLITE_NULL)
        return CELL_NULL;
    if (storage == SQLITE_INTEGER && kind <= TYPE_INT64) {
        value->integer = sqlite3_column_int64(statement, index);
        return CELL_PRESENT;
    }
    if (storage == SQLITE_INTEGER || storage == SQLITE_FLOAT) {
        value->real = sqlite3_column_double(statement, index) + 0.0;
        return is_real ? CELL_PRESENT : CELL_UNSENT;
    }
    const char *data = sqlite3_column_blob(statement, index);
    Slice bytes = {data ? data : "", (size_t)sqlite3_column_bytes(statement, index)};
    if ((storage == SQLITE_BLOB) != (kind == TYPE_BYTES) || kind <= TYPE_INT64 ||
        (is_real && !slice_is(bytes, "NaN")))
        return CELL_UNSENT;
    if (kind == TYPE_BYTES)
        *value = value_of_bytes(arena, bytes);
    return kind == TYPE_BYTES || value_parse(arena, kind, bytes, value) ? CELL_PRESENT
                                                                        : CELL_UNSENT;
}

static int read_rows(sqlite3_stmt *statement, Batch *batch) {
    int status = SQLITE_ROW;
    while (!batch_is_full(batch) && (status = sqlite3_step(statement)) == SQLITE_ROW) {
        size_t row = batch_add_row(batch, OP_SNAPSHOT, 0, 0);
        for (size_t i = 0; i < batch->table->column_count; i++)
            batch->after[i].states[row] =
                read_cell(batch->arena, statement, (int)i, batch->table->columns[i].kind,
                          &batch->after[i].values[row]);
    }
    return status;
}

bool sqlite_sink_scan(SqlSink *sink, const Table *table, const char *from, BatchVisitor *visit,
                      void *context, Error *err) {
    Arena *arena = &sink->scratch, rows_arena = {0};
    Sqlite *sqlite = &sink->db.sqlite;
    ColumnList all = sql_columns(arena, &sink->tables[table->index], NULL, COLUMNS_ALL);
    const char *sql =
        arena_printf(arena, "SELECT %s FROM %s", sql_each(arena, table, all, "@", ", "), from);
    sqlite3_stmt *statement;
    bool going = sqlite3_prepare_v2(sqlite->db, sql, -1, &statement, NULL) == SQLITE_OK ||
                 sqlite_fail(sqlite, err);
    for (int status = SQLITE_ROW; going && status == SQLITE_ROW;) {
        Batch *batch = batch_for_bulk(&rows_arena, table, BATCH_BULK_ROWS);
        status = read_rows(statement, batch);
        going = (status == SQLITE_ROW || status == SQLITE_DONE || sqlite_fail(sqlite, err)) &&
                (batch->row_count == 0 || visit(context, batch, err));
    }
    sqlite3_finalize(statement);
    arena_free(&rows_arena);
    return going;
}

static bool approximate_real(const void *context, const Column *column, Value *value) {
    (void)context;
    if (!isnan(value->real))
        value->real =
            (column->kind == TYPE_FLOAT32 ? value_widen_float(value->real) : value->real) + 0.0;
    return true;
}

void sqlite_sink_approximate(const Sink *sink, Batch *batch) {
    for (size_t i = 0; i < batch->table->column_count; i++)
        if (batch->table->columns[i].kind == TYPE_FLOAT32 ||
            batch->table->columns[i].kind == TYPE_FLOAT64)
            batch_map_column(batch, i, approximate_real, sink);
}
