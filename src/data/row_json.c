#include "data/row_json.h"

#include "base/text.h"
#include "data/loose.h"

/* A key must be read back as it was, so there a loose value stays JSON. */
static void format_cell(Buffer *text, const Column *column, Value value, bool is_key) {
    Arena arena = {0};
    TypeKind kind = column->kind;
    Value plain = value;
    if (column->is_loose && !is_key && loose_unwrap(&arena, &plain, &kind) && kind == TYPE_TEXT)
        value = plain;
    value_format(text, column->kind, value);
    arena_free(&arena);
}

static void add_cell(json_t *object, const Column *column, Image image, size_t index, bool is_key) {
    if (image_state(image, index) == CELL_NULL)
        json_object_set_new(object, column->name, json_null());
    if (image_state(image, index) != CELL_PRESENT)
        return;
    Buffer text = {0};
    format_cell(&text, column, *image_value(image, index), is_key);
    /* A destination may hold any bytes. */
    if (!text_is_utf8(buffer_slice(&text)))
        text_make_printable((char *)buffer_text(&text));
    json_object_set_new(object, column->name, json_string(buffer_text(&text)));
    buffer_free(&text);
}

json_t *row_to_json(const Table *table, Image image) {
    json_t *object = json_object();
    for (size_t i = 0; i < table->column_count; i++)
        add_cell(object, &table->columns[i], image, i, false);
    return object;
}

json_t *key_to_json(const Table *table, Image image) {
    if (table->key_count == 0)
        return row_to_json(table, image);
    json_t *object = json_object();
    for (size_t i = 0; i < table->key_count; i++)
        add_cell(object, &table->columns[table->key[i]], image, table->key[i], true);
    return object;
}

bool key_from_json(Batch *batch, size_t row, const char *text) {
    const Table *table = batch->table;
    json_t *object = json_loads(text, 0, NULL);
    bool valid = json_object_size(object) == table->key_count;
    void *member = json_object_iter(object);
    for (size_t i = 0; valid && i < table->key_count; i++) {
        const char *part = json_string_value(json_object_iter_value(member));
        Value value;
        valid = part != NULL && value_parse(batch->arena, table->columns[table->key[i]].kind,
                                            slice_of(part), &value);
        if (valid)
            vector_set(&batch->after[table->key[i]], row, value);
        member = json_object_iter_next(object, member);
    }
    json_decref(object);
    return valid;
}
