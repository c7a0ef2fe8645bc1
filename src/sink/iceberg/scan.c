/* Reads a table's current rows back. */
#include "sink/iceberg/iceberg.h"

typedef struct {
    const Table *table;
    PqField *fields; /* by column */
    BatchVisitor *visit;
    void *context;
    Arena arena;
} Scan;

static bool pass_on(void *context, PqRows *rows, Error *err) {
    Scan *scan = context;
    arena_reset(&scan->arena);
    Batch *batch = batch_new(&scan->arena, scan->table);
    batch_reserve(batch, rows->count);
    for (size_t row = 0; row < rows->count; row++)
        batch_add_row(batch, OP_SNAPSHOT, 0, 0);
    for (size_t i = 0; i < scan->table->column_count; i++) {
        for (size_t row = 0; row < rows->count; row++) {
            batch->after[i].states[row] = CELL_NULL;
            const PqCell *cell = &rows->columns[i].cells[row];
            Value value;
            if (!rows->columns[i].present[row])
                continue;
            if (scan->table->columns[i].kind != TYPE_TIME)
                vector_set(&batch->after[i], row,
                           ice_value_of(&scan->arena, &scan->fields[i], cell));
            else if (value_parse(&scan->arena, TYPE_TIME, cell->bytes, &value))
                vector_set(&batch->after[i], row, value);
            else
                batch->after[i].states[row] = CELL_UNSENT;
        }
    }
    return scan->visit(scan->context, batch, err);
}

/* It runs beside the owner, so it has an index of its own, without keys. */
bool ice_scan(Sink *base, const Target *target, BatchVisitor *visit, void *context, Error *err) {
    IceSink *sink = (IceSink *)base;
    IceTable *table = &sink->tables[target->table->index];
    Scan scan = {target->table, ARENA_NEW(&sink->arena, PqField, target->table->column_count),
                 visit, context};
    for (size_t i = 0; i < table->field_count; i++)
        if (table->feeds[i] >= 0)
            scan.fields[table->feeds[i]] = table->fields[i];
    arena_reset(&sink->scratch);
    Rows files = {0};
    bool going =
        (sink->index.path != NULL || index_open(&sink->index, NULL, sink->owner->stop, err)) &&
        ice_load(table, err) && ice_sync(table, false, err) && ice_check_readable(table, err) &&
        sqlite_query(&sink->index.sqlite, &sink->scratch,
                     "SELECT path, size_bytes, id FROM files WHERE tbl = $1 AND content = 0",
                     PARAMS(ice_id_of(table)), &files, err);
    for (size_t i = 0; going && i < files.count; i++)
        going = ice_read_live(table, rows_text(&files, i, 0), rows_int(&files, i, 1),
                              rows_int(&files, i, 2), scan.fields, target->table->column_count,
                              pass_on, &scan, err);
    table->target->was_joined = ice_own_notice(table) != NULL;
    arena_free(&scan.arena);
    return going;
}
