/* Appends many rows to a PostgreSQL table by binary COPY, which takes half the time of INSERT. */
#include "client/pg_value.h"
#include "sink/sql/postgres.h"
#include "sink/sql/table_parts.h"

enum { FEWEST_ROWS = 256, PIECE_BYTES = 32 * 1024 };

static bool are_plain_rows(const Table *table, const View *view) {
    for (size_t i = 0; i < table->column_count; i++) {
        if (table->columns[i].kind == TYPE_OTHER)
            return false;
        for (size_t j = 0; j < view->row_count; j++)
            if (view->columns[i].states[view->rows[j]] == CELL_UNSENT)
                return false;
    }
    for (size_t j = 0; j < view->row_count; j++)
        if (!op_has_new_image(view->ops[view->rows[j]]))
            return false;
    return true;
}

/* COPY passes rules by, and refuses row security. */
static bool takes_copy(TableSink *sink, Arena *arena, bool *answer, Error *err) {
    Rows rows = {0};
    bool asked = db_query(sink->sql->db, arena,
                          "SELECT NOT relhasrules AND NOT row_security_active(oid) FROM pg_class"
                          " WHERE oid = $1::regclass",
                          PARAMS(param_text(sink->found.sql_name)), &rows, err);
    *answer = rows_bool(&rows, 0, 0);
    return asked;
}

/* In pieces, so that the server works on one while the next is encoded. */
static bool send_rows(TableSink *sink, const View *view, ColumnList written, Error *err) {
    const Column *columns = sink->tables[PART_ROWS].columns;
    Pg *pg = &sink->sql->db->pg;
    Buffer *out = &sink->sql->buffer;
    buffer_clear(out);
    pg_sink_add_copy_header(out);
    for (size_t i = 0; i < view->row_count; i++) {
        buffer_add_be16(out, (uint16_t)written.count);
        for (const size_t *at = written.indexes; at < written.indexes + written.count; at++)
            pg_cell_encode(out, columns[*at].kind, (Image){view->columns, view->rows[i]}, *at);
        if (out->size_bytes < PIECE_BYTES)
            continue;
        if (!pg_copy_write(pg, buffer_slice(out), err))
            return false;
        buffer_clear(out);
    }
    buffer_add_be16(out, UINT16_MAX);
    return pg_copy_write(pg, buffer_slice(out), err) && pg_copy_end(pg, err);
}

bool table_sink_append_by_copy(TableSink *sink, Arena *arena, const View *view, bool *is_written,
                               Error *err) {
    const SqlTable *part = &sink->parts[PART_ROWS];
    *is_written = false;
    if (sink->sql->db->kind != DB_POSTGRES || !sink->facts.appends || sink->only_sweeps ||
        view->row_count < FEWEST_ROWS || !are_plain_rows(part->table, view))
        return true;
    ColumnList written = sql_columns(arena, part, &part->mirror, COLUMNS_WRITTEN);
    if (written.count > 0 && !takes_copy(sink, arena, is_written, err))
        return false;
    if (!*is_written)
        return true;
    const char *sql =
        arena_printf(arena, "COPY %s (%s) FROM STDIN (FORMAT binary)", sink->found.sql_name,
                     sql_each(arena, part->table, written, "@", ", "));
    return (pg_copy_start(&sink->sql->db->pg, sql, err) && send_rows(sink, view, written, err)) ||
           error_wrap(err, "writing to %s", part->target->name);
}
