#include "client/pg_rows.h"

#include "client/pg_value.h"

const char *pg_select_item(Arena *arena, const char *name, TypeKind kind) {
    name = sql_name(arena, name);
    /* format calls the type's output function, as the log does; a cast to text may not. And
     * IS NULL is true of a row whose fields are all NULL. */
    return kind == TYPE_OTHER
               ? arena_printf(arena, "CASE num_nulls(%s) WHEN 0 THEN format('%%s', %s) END", name,
                              name)
               : name;
}

bool pg_rows_start(PgRows *rows, Pg *pg, Arena *arena, const char *select, Error *err) {
    *rows = (PgRows){.pg = pg};
    return pg_copy_start(pg, arena_printf(arena, "COPY (%s) TO STDOUT (FORMAT binary)", select),
                         err);
}

static bool skip_header(Scanner *in) {
    static const char signature[] = "PGCOPY\n\377\r\n";
    bool known =
        slice_equal(scan_bytes(in, sizeof signature), (Slice){signature, sizeof signature});
    uint32_t flags = scan_be32(in);
    scan_bytes(in, scan_be32(in));
    return known && flags >> 16 == 0 && !in->failed;
}

void pg_rows_release(PgRows *rows) {
    PQfreemem((void *)rows->message.data);
    rows->message.data = NULL;
}

static bool refuse_row(Error *err) {
    return error_set(err, ERR_SCHEMA, "a row is not of the table's types");
}

bool pg_rows_split(Slice message, bool is_first, Slice *fields, size_t count, bool *is_row) {
    Scanner in = scanner_of(message);
    if (is_first && !skip_header(&in))
        return false;
    uint16_t field_count = scan_be16(&in);
    *is_row = field_count != UINT16_MAX;
    for (size_t i = 0; *is_row && i < count; i++) {
        uint32_t size_bytes = scan_be32(&in);
        fields[i] = size_bytes == UINT32_MAX ? (Slice){NULL, 0} : scan_bytes(&in, size_bytes);
    }
    return (!*is_row || field_count == count) && scanner_done(&in);
}

bool pg_rows_next(PgRows *rows, Slice *fields, size_t count, bool *done, Error *err) {
    for (;;) {
        pg_rows_release(rows);
        if (!pg_copy_read(rows->pg, &rows->message, err))
            return false;
        *done = rows->message.data == NULL;
        if (*done)
            return true;
        bool is_row;
        if (!pg_rows_split(rows->message, !rows->header_read, fields, count, &is_row))
            return refuse_row(err);
        rows->header_read = true;
        if (is_row)
            return true;
    }
}

bool pg_rows_add(const Slice *fields, Batch *batch, Version version) {
    size_t row = batch_add_row(batch, OP_SNAPSHOT, version, 0);
    for (size_t i = 0; i < batch->table->column_count; i++) {
        Vector *vector = &batch->after[i];
        vector->states[row] = fields[i].data ? CELL_PRESENT : CELL_NULL;
        if (fields[i].data != NULL && !pg_value_decode(batch->arena, batch->table->columns[i].kind,
                                                       fields[i], &vector->values[row]))
            return false;
    }
    return true;
}

bool pg_rows_read(PgRows *rows, Batch *batch, Version version, bool *done, Error *err) {
    size_t count = batch->table->column_count;
    Slice *fields = ARENA_NEW(batch->arena, Slice, count);
    bool going;
    do
        going = pg_rows_next(rows, fields, count, done, err) &&
                (*done || pg_rows_add(fields, batch, version) || refuse_row(err));
    while (going && !*done && !batch_is_full(batch));
    pg_rows_release(rows);
    return going;
}
