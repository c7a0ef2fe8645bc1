/* Reads rows by their keys. The log has whole rows, so only a repair needs that. */
#include <mysqld_error.h>

#include "data/keys.h"
#include "source/mysql/mysql.h"

bool my_lookup_start(Source *base, const Batch *batch, const uint32_t *rows, size_t count,
                     Error *err) {
    (void)rows, (void)count;
    MySource *source = my_source(base);
    my_decoder_close(source->lookup_decoder);
    source->lookup_decoder = my_decoder_open(&source->my, &batch->table, 1, NULL, err);
    source->lookup_has_waited = false;
    return source->lookup_decoder != NULL;
}

/* A commit is in the log a moment before it can be seen, so a read waits for the row's lock. One
 * that is held for long is an open transaction's, and that moment has passed by then. */
static bool select_settled(MySource *source, const char *select, Batch *answer, Error *err) {
    if (!source->lookup_has_waited) {
        if (my_select(&source->my, source->lookup_decoder,
                      arena_printf(answer->arena, "%s LOCK IN SHARE MODE", select), answer, err))
            return true;
        source->lookup_has_waited =
            err->code == ERR_TRANSIENT && source->my.error_number == ER_LOCK_WAIT_TIMEOUT;
    }
    return source->lookup_has_waited &&
           my_select(&source->my, source->lookup_decoder, select, answer, err);
}

/* A collation may find a key that is spelt otherwise. */
bool my_lookup_next(Source *base, Batch *batch, size_t row, bool *found, Error *err) {
    MySource *source = my_source(base);
    const Table *table = batch->table;
    Arena *arena = batch->arena;
    Image key = batch_new_image(batch, row);
    Buffer match = {0};
    for (size_t i = 0; i < table->key_count; i++) {
        const Column *column = &table->columns[table->key[i]];
        buffer_item(&match, " AND ", "%s = %s", sql_name(arena, my_column_name(table, column)),
                    my_column_literal(arena, column, *image_value(key, table->key[i])));
    }
    const char *rest = arena_printf(arena, "WHERE %s", buffer_finish(&match, arena));
    Batch *answer = batch_new(arena, table);
    if (!select_settled(source, my_select_sql(arena, table, rest), answer, err))
        return false;
    *found = answer->row_count == 1 && key_equal(table, key, batch_new_image(answer, 0));
    for (size_t i = 0; *found && i < table->column_count; i++) {
        batch->after[i].states[row] = answer->after[i].states[0];
        if (answer->after[i].states[0] == CELL_PRESENT)
            batch->after[i].values[row] = answer->after[i].values[0];
    }
    return true;
}
