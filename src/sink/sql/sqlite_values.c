/* Reads rows back, and tells what SQLite makes of a value. */
#include "client/scan.h"
#include "sink/sql/sqlite.h"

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
