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

/* The server sends each row as one message. */
static bool decode_row(Scanner *in, Batch *batch, Version version) {
    uint16_t field_count = scan_be16(in);
    if (field_count == UINT16_MAX)
        return scanner_done(in);
    if (field_count != batch->table->column_count)
        return false;
    size_t row = batch_add_row(batch, OP_SNAPSHOT, version, 0);
    for (size_t i = 0; i < field_count; i++) {
        uint32_t size_bytes = scan_be32(in);
        Vector *vector = &batch->after[i];
        vector->states[row] = size_bytes == UINT32_MAX ? CELL_NULL : CELL_PRESENT;
        if (size_bytes != UINT32_MAX &&
            !pg_value_decode(batch->arena, batch->table->columns[i].kind,
                             scan_bytes(in, size_bytes), &vector->values[row]))
            return false;
    }
    return scanner_done(in);
}

bool pg_rows_read(PgRows *rows, Batch *batch, Version version, bool *done, Error *err) {
    do {
        Slice message;
        if (!pg_copy_read(rows->pg, &message, err))
            return false;
        *done = message.data == NULL;
        if (*done)
            return true;
        Scanner in = scanner_of(message);
        bool valid = (rows->header_read || skip_header(&in)) && decode_row(&in, batch, version);
        rows->header_read = true;
        PQfreemem((void *)message.data);
        if (!valid)
            return error_set(err, ERR_SCHEMA, "a row is not of the table's types");
    } while (!batch_is_full(batch));
    return true;
}
