/* The value that old rows got when a column was added. The log has no rows for that. */
#include "base/text.h"
#include "source/mysql/origin.h"

/* Under NOT NULL without a default. NULL if it is not a plain value, as a zero date is not. */
static const char *implicit_fill(Arena *arena, const Column *column, const MyDeclaration *type) {
    if (column->kind >= TYPE_INT16 && column->kind <= TYPE_FLOAT64)
        return "0";
    if (column->kind == TYPE_DECIMAL)
        return column->scale > 0 ? arena_printf(arena, "0.%0*d", column->scale, 0) : "0";
    if (tokens_text_at(type->base, "VARBINARY|TINYBLOB|BLOB|MEDIUMBLOB|LONGBLOB"))
        return "\\x";
    if (column->kind == TYPE_TEXT &&
        tokens_text_at(type->base, "CHAR|VARCHAR|TINYTEXT|TEXT|MEDIUMTEXT|LONGTEXT|SET"))
        return "";
    /* The catalog shows '?' for what is beyond utf8mb3. */
    if (column->kind == TYPE_TEXT && type->first_label != NULL &&
        strpbrk(type->first_label, "?" MY_VAGUE_NAME) == NULL)
        return type->first_label;
    return text_equal(type->base, "time") ? "00:00:00" : NULL;
}

/* A constant that the column stores just as it is written, or NULL. */
static const char *stated_fill(Arena *arena, const Column *column, const MyDeclaration *type,
                               const MyDeclaration *added) {
    const char *text = added->string;
    int64_t number;
    if (tokens_text_at(type->base, "TINYINT|SMALLINT|MEDIUMINT|INT|BIGINT"))
        return text != NULL && text_to_int(slice_of(text), &number)
                   ? arena_printf(arena, "%lld", (long long)number)
                   : added->number;
    if (text == NULL || column->kind != TYPE_TEXT || !tokens_text_at(type->base, "CHAR|VARCHAR"))
        return NULL;
    /* From a session whose character set is binary, these take two or four bytes for a character.
     */
    if (type->charset == NULL || tokens_text_at(type->charset, "UCS2|UTF16|UTF16LE|UTF32"))
        return NULL;
    for (const char *c = text; *c != '\0'; c++)
        if ((uint8_t)*c < ' ' || (uint8_t)*c > 'z' || *c == '\\' || (*c == ' ' && c[1] == '\0'))
            return NULL;
    return text;
}

/* DEFAULT() needs a row, so a table without any gives none. */
static bool read_default(MySource *source, Arena *arena, const Table *table, size_t index,
                         const char **fill, Error *err) {
    const Column *column = &table->columns[index];
    Table single = my_single_column(arena, table, index);
    const char *value = arena_printf(arena, "DEFAULT(%s)", sql_name(arena, column->name));
    const char *sql =
        arena_printf(arena, "SELECT %s FROM %s LIMIT 1", my_column_select(arena, column, value),
                     my_table(table)->sql_name);
    Batch *batch = batch_new(arena, &single);
    MyDecoder *decoder = my_decoder_open(&source->my, &table, 1, NULL, err);
    bool is_read = decoder != NULL && my_select(&source->my, decoder, sql, batch, err);
    my_decoder_close(decoder);
    if (!is_read)
        return err->code != ERR_TRANSIENT && err->code != ERR_STOPPED;
    if (batch->row_count == 0 || batch->after[0].states[0] != CELL_PRESENT)
        return true;
    Buffer text = {0};
    value_format(&text, column->kind, batch->after[0].values[0]);
    size_t size_bytes = text.size_bytes;
    const char *formatted = buffer_finish(&text, arena);
    *fill = strlen(formatted) == size_bytes ? formatted : NULL;
    return true;
}

bool my_find_fill(MySource *source, Arena *arena, const Table *table, size_t column,
                  const MyColumnTrail *trail, const char **fill, bool *is_found, Error *err) {
    const MyDeclaration *added = trail->added;
    MyDeclaration type = my_declaration_of(arena, table->columns[column].native_type);
    bool is_null = added->default_kind != DEFAULT_CONSTANT && !added->is_required;
    *fill = is_null ? NULL
            : added->default_kind == DEFAULT_CONSTANT
                ? stated_fill(arena, &table->columns[column], &type, added)
                : implicit_fill(arena, &table->columns[column], &type);
    if (*fill == NULL && added->default_kind == DEFAULT_CONSTANT && !trail->has_new_default &&
        !read_default(source, arena, table, column, fill, err))
        return false;
    *is_found = is_null || *fill != NULL;
    return true;
}
