/* Values in SQLite's storage classes, both ways. */
#include "client/scan.h"
#include "data/loose.h"
#include "sink/sql/sqlite.h"

const char *sqlite_declared_type(TypeKind kind) {
    return kind <= TYPE_INT64     ? "INTEGER"
           : kind <= TYPE_FLOAT64 ? "REAL"
           : kind == TYPE_BYTES   ? "BLOB"
                                  : "TEXT";
}

static void bind_value(sqlite3_stmt *statement, int index, TypeKind kind, const Value *value,
                       sqlite3_destructor_type lifetime, Buffer *text) {
    if (kind <= TYPE_INT64) {
        sqlite3_bind_int64(statement, index, value->integer);
    } else if (kind <= TYPE_FLOAT64 && !isnan(value->real)) { /* SQLite makes NaN a NULL */
        sqlite3_bind_double(statement, index,
                            kind == TYPE_FLOAT32 ? value_widen_float(value->real) : value->real);
    } else if (kind == TYPE_BYTES) {
        sqlite3_bind_blob64(statement, index, value->blob->data, value->blob->size_bytes, lifetime);
    } else if (type_is_blob(kind) && kind != TYPE_UUID) {
        sqlite3_bind_text64(statement, index, value->blob->data, value->blob->size_bytes, lifetime,
                            SQLITE_UTF8);
    } else {
        text->size_bytes = 0;
        value_format(text, kind, *value);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own constant */
        sqlite3_bind_text(statement, index, text->data, (int)text->size_bytes, SQLITE_TRANSIENT);
    }
}

void sqlite_bind_cell(sqlite3_stmt *statement, size_t number, const Column *column, Image image,
                      size_t index, Buffer *text) {
    if (image_state(image, index) != CELL_PRESENT) {
        sqlite3_bind_null(statement, (int)number);
    } else if (!column->is_loose) {
        bind_value(statement, (int)number, column->kind, image_value(image, index), SQLITE_STATIC,
                   text);
    } else {
        Arena arena = {0};
        Value value = *image_value(image, index);
        TypeKind kind;
        if (loose_unwrap(&arena, &value, &kind))
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own constant */
            bind_value(statement, (int)number, kind, &value, SQLITE_TRANSIENT, text);
        else
            sqlite3_bind_null(statement, (int)number);
        arena_free(&arena);
    }
}

bool sqlite_sink_scan(SqlSink *sink, const Table *table, const char *from, BatchVisitor *visit,
                      void *context, Error *err) {
    return scan_table(sink->db, table, from, visit, context, err);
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
