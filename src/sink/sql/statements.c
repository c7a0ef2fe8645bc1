#include "sink/sql/sql_sink.h"

ColumnList sql_columns(Arena *arena, const SqlTable *sql_table, const SqlRelation *relation,
                       ColumnSet set) {
    const Table *table = sql_table->table;
    if (set == COLUMNS_IDENTITY && table->key_count > 0)
        return sql_key(table);
    ColumnList list = {ARENA_NEW(arena, size_t, table->column_count), 0};
    for (size_t i = 0; i < table->column_count; i++) {
        bool left_out =
            set == COLUMNS_IDENTITY ? table->columns[i].is_derived : relation->computed[i];
        if (!left_out && !(set == COLUMNS_PAYLOAD && table->columns[i].is_key))
            list.indexes[list.count++] = i;
    }
    return list;
}

const char *sql_each(Arena *arena, const Table *table, ColumnList columns, const char *pattern,
                     const char *separator) {
    Buffer out = {0};
    for (size_t i = 0; i < columns.count; i++) {
        buffer_add_text(&out, i ? separator : "");
        for (const char *c = pattern; *c != '\0'; c++) {
            if (*c == '@')
                buffer_add_text(&out, sql_name(arena, table->columns[columns.indexes[i]].name));
            else if (*c == '~')
                buffer_add_text(&out, table->columns[columns.indexes[i]].comparable);
            else if (*c == '#')
                buffer_add_digits(&out, columns.indexes[i] + 1, 1);
            else
                buffer_add_char(&out, *c);
        }
    }
    return buffer_finish(&out, arena);
}

const char *sql_key_names(Arena *arena, const Table *table) {
    return sql_each(arena, table, sql_key(table), "@", ", ");
}

const char *sql_insert(Arena *arena, const SqlSink *sink, const SqlTable *sql_table,
                       const SqlRelation *relation, const char *rows) {
    const Table *table = sql_table->table;
    ColumnList written = sql_columns(arena, sql_table, relation, COLUMNS_WRITTEN);
    ColumnList payload = sql_columns(arena, sql_table, relation, COLUMNS_PAYLOAD);
    Buffer sql = {0};
    buffer_printf(&sql, "INSERT INTO %s AS mirror (%s) %s%s", relation->sql_name,
                  sql_each(arena, table, written, "@", ", "), sink->dialect->overriding, rows);
    if (table->key_count > 0)
        buffer_printf(&sql, " ON CONFLICT (%s) DO %s%s", sql_key_names(arena, table),
                      payload.count ? "UPDATE SET " : "NOTHING",
                      sql_each(arena, table, payload, "@ = excluded.@", ", "));
    if (table->key_count > 0 && payload.count > 0 && sink->skips_unchanged)
        buffer_printf(&sql, " WHERE %s", sink->dialect->differs_sql(arena, table, payload));
    return buffer_finish(&sql, arena);
}

bool sql_has_rows(SqlSink *sink, const char *from, bool *has_rows, Error *err) {
    Arena *arena = &sink->scratch;
    Rows rows;
    bool asked = db_query(sink->db, arena, arena_printf(arena, "SELECT 1 FROM %s LIMIT 1", from),
                          NO_PARAMS, &rows, err);
    *has_rows = asked && rows.count > 0;
    return asked;
}

Image *sql_new_images(Arena *arena, const Batch *batch) {
    Image *images = arena_alloc(arena, batch->row_count * sizeof *images);
    for (size_t row = 0; row < batch->row_count; row++)
        images[row] = batch_new_image(batch, row);
    return images;
}
