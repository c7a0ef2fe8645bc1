/* Reads rows back. */
#include "base/text.h"
#include "sink/sql/mysql.h"

/* Adding zero gives all of a FLOAT's digits, a BIT's number, and no ZEROFILL. */
static const char *select_sql(Arena *arena, const Table *table, const ColumnType *types,
                              const char *from) {
    Buffer items = {0};
    for (size_t i = 0; i < table->column_count; i++)
        buffer_item(&items, ", ", "%s%s", sql_name(arena, table->columns[i].name),
                    types[i].family == FAMILY_REAL      ? " + 0e0"
                    : types[i].family <= FAMILY_DECIMAL ? " + 0"
                                                        : "");
    return arena_printf(arena, "SELECT %s FROM %s", buffer_finish(&items, arena), from);
}

static Slice trim_fraction(Slice text) {
    while (memchr(text.data, '.', text.size_bytes) != NULL &&
           strchr("0.", text.data[text.size_bytes - 1]) != NULL)
        text.size_bytes--;
    return text;
}

static bool read_value(Arena *arena, TypeKind kind, const ColumnType *type, Slice text,
                       Value *value) {
    if (kind <= TYPE_INT64)
        return text_to_int(text, &value->integer);
    if (kind <= TYPE_FLOAT64) {
        bool parsed = value_parse(arena, TYPE_FLOAT64, text, value);
        value->real += 0.0;
        return parsed;
    }
    if (kind == TYPE_BYTES) {
        *value = value_of_bytes(arena, text);
        return true;
    }
    return value_parse(arena, kind == TYPE_TIMESTAMPTZ ? TYPE_TIMESTAMP : kind,
                       type->family == FAMILY_TEMPORAL ? trim_fraction(text) : text, value);
}

static bool fill_batch(My *my, const ColumnType *types, Batch *batch, bool *done, Error *err) {
    const Table *table = batch->table;
    Slice *fields = ARENA_NEW(batch->arena, Slice, table->column_count);
    do {
        if (!my_rows_next(my, fields, table->column_count, done, err))
            return false;
        if (*done)
            return true;
        size_t row = batch_add_row(batch, OP_SNAPSHOT, 0, 0);
        for (size_t i = 0; i < table->column_count; i++) {
            Value value = {0};
            if (fields[i].data == NULL)
                batch->after[i].states[row] = CELL_NULL;
            else if (read_value(batch->arena, table->columns[i].kind, &types[i], fields[i], &value))
                vector_set(&batch->after[i], row, value);
        }
    } while (!batch_is_full(batch));
    return true;
}

bool my_sink_scan(SqlSink *sink, const Table *table, const char *from, BatchVisitor *visit,
                  void *context, Error *err) {
    const ColumnType *types = my_sink_table(&sink->tables[table->index])->types;
    Arena arena = {0};
    bool going = my_rows_start(&sink->db->my, select_sql(&arena, table, types, from), err);
    for (bool done = false; going && !done;) {
        Batch *batch = batch_for_bulk(&arena, table, BATCH_BULK_ROWS);
        going = fill_batch(&sink->db->my, types, batch, &done, err) &&
                (batch->row_count == 0 || visit(context, batch, err));
    }
    arena_free(&arena);
    return going;
}
