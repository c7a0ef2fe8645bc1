/* MySQL's text may hold the character NUL, and PostgreSQL's may not. It becomes U+FFFD. */
#include "sink/sql/postgres.h"

static bool may_hold_nul(const Column *column) {
    return column->kind == TYPE_TEXT && column->native_type != NULL;
}

static bool holds_nul(const Value *value) {
    return memchr(value->blob->data, '\0', value->blob->size_bytes) != NULL;
}

static Value without_nul(Arena *arena, Value value) {
    Buffer text = {0};
    for (size_t i = 0; i < value.blob->size_bytes; i++) {
        if (value.blob->data[i] == '\0')
            buffer_add_text(&text, "\xef\xbf\xbd");
        else
            buffer_add_char(&text, value.blob->data[i]);
    }
    value = value_of_bytes(arena, buffer_slice(&text));
    buffer_free(&text);
    return value;
}

bool pg_sink_may_get_nul(const Table *table) {
    for (size_t i = 0; i < table->column_count; i++)
        if (may_hold_nul(&table->columns[i]))
            return true;
    return false;
}

/* The same cells as row 0 of other vectors, each of which can then be pointed elsewhere. */
static Vector *view_of(Arena *arena, const Table *table, Image image) {
    Vector *view = ARENA_NEW(arena, Vector, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        view[i] =
            (Vector){image.columns[i].states + image.row, image.columns[i].values + image.row};
    return view;
}

bool pg_sink_replace_nul(Arena *arena, const SqlTable *sql_table, Image *image, bool is_new,
                         Error *err) {
    const Table *table = sql_table->table;
    Vector *view = NULL;
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        if (!may_hold_nul(column) || image_state(*image, i) != CELL_PRESENT ||
            !holds_nul(image_value(*image, i)))
            continue;
        if (column->is_key) {
            error_set(
                err, ERR_DATA,
                "the key column \"%s\" of %s holds a NUL character, which PostgreSQL cannot hold",
                column->name, table->label);
            return error_hint(err, "A key is never substituted. Mend the row in the source and run "
                                   "`tailrace recopy`, or leave the table out with --exclude.");
        }
        Value *value = ARENA_NEW(arena, Value, 1);
        *value = without_nul(arena, *image_value(*image, i));
        view = view != NULL ? view : view_of(arena, table, *image);
        view[i].values = value;
        *image = (Image){view, 0};
        if (is_new)
            target_count_substitution(sql_table->target, column->name,
                                      "a NUL character was replaced by U+FFFD");
    }
    return true;
}

static bool approximate_text(const void *context, const Column *column, Value *value) {
    if (!column->is_key && holds_nul(value))
        *value = without_nul(((const Batch *)context)->arena, *value);
    return true;
}

void pg_sink_approximate(const Sink *sink, Batch *batch) {
    (void)sink;
    for (size_t i = 0; i < batch->table->column_count; i++)
        if (may_hold_nul(&batch->table->columns[i]))
            batch_map_column(batch, i, approximate_text, batch);
}
