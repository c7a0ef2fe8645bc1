/* Fills a staging table with COPY: binary, unless a column is held only as text. */
#include "client/pg_value.h"
#include "sink/sql/postgres.h"

static bool is_binary(const Table *table) {
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].kind == TYPE_OTHER)
            return false;
    return true;
}

void pg_sink_add_copy_header(Buffer *out) {
    static const char header[] = "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0";
    buffer_add(out, header, sizeof header);
}

static void add_binary_row(Buffer *out, const Table *table, Image image) {
    buffer_add_be16(out, (uint16_t)table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        pg_cell_encode(out, table->columns[i].kind, image, i);
}

static void add_escaped(Buffer *out, Slice text) {
    size_t plain = 0;
    for (size_t i = 0; i < text.size_bytes; i++) {
        char c = text.data[i];
        if (c != '\\' && c != '\t' && c != '\n' && c != '\r')
            continue;
        buffer_add(out, text.data + plain, i - plain);
        buffer_add_text(out, c == '\\' ? "\\\\" : c == '\t' ? "\\t" : c == '\n' ? "\\n" : "\\r");
        plain = i + 1;
    }
    buffer_add(out, text.data + plain, text.size_bytes - plain);
}

static void add_text_row(Buffer *out, const Table *table, Image image) {
    for (size_t i = 0; i < table->column_count; i++) {
        TypeKind kind = table->columns[i].kind;
        if (image_state(image, i) != CELL_PRESENT) {
            buffer_add_text(out, "\\N");
        } else if (kind >= TYPE_TEXT) {
            add_escaped(out, value_bytes(kind, image_value(image, i)));
        } else {
            buffer_add_text(out, kind == TYPE_BYTES ? "\\" : ""); /* escapes that of \x */
            value_format(out, kind, *image_value(image, i));
        }
        buffer_add_char(out, i + 1 < table->column_count ? '\t' : '\n');
    }
}

bool pg_sink_load(Loader *loader, SqlTable *table, const Batch *batch, Error *err) {
    Buffer *out = &loader->buffer;
    bool binary = is_binary(batch->table);
    buffer_clear(out);
    if (loader->loading == NULL) {
        if (!pg_copy_start(&loader->db.pg,
                           arena_printf(&loader->arena, "COPY %s FROM STDIN (FORMAT %s)",
                                        table->staging.sql_name, binary ? "binary" : "text"),
                           err))
            return false;
        loader->loading = table;
        if (binary)
            pg_sink_add_copy_header(out);
    }
    Arena replaced = {0};
    bool going = true, may_get_nul = pg_sink_may_get_nul(batch->table);
    for (size_t row = 0; going && row < batch->row_count; row++) {
        Image image = batch_new_image(batch, row);
        going = !may_get_nul || pg_sink_replace_nul(&replaced, table, &image, true, err);
        (binary ? add_binary_row : add_text_row)(out, batch->table, image);
    }
    arena_free(&replaced);
    return going && pg_copy_write(&loader->db.pg, buffer_slice(out), err);
}

bool pg_sink_load_end(Loader *loader, Error *err) {
    const SqlTable *table = loader->loading;
    loader->loading = NULL;
    return table == NULL || ((!is_binary(table->table) ||
                              pg_copy_write(&loader->db.pg, (Slice){"\377\377", 2}, err)) &&
                             pg_copy_end(&loader->db.pg, err));
}
