/* Selects rows. */
#include <mysqld_error.h>

#include "base/memory.h"
#include "source/mysql/mysql.h"
#include "source/mysql/spill.h"

struct Copier {
    MySource *source;
    My own;
    My *reading; /* own, or the source's exact, whose lock it then holds */
    const Table *table;
    MyDecoder *decoder;
    Arena arena;
    Slice *fields;
    MySpill spill;
    int64_t time_ms;
};

Table my_single_column(Arena *arena, const Table *table, size_t index) {
    Table single = *table;
    single.columns = ARENA_NEW(arena, Column, 1);
    single.columns[0] = table->columns[index];
    single.columns[0].is_key = false;
    single.column_count = 1;
    single.key_count = 0;
    return single;
}

const char *my_select_sql(Arena *arena, const Table *table, const char *rest) {
    Buffer items = {0};
    for (const Column *column = table->columns; column < table->columns + table->column_count;
         column++)
        buffer_item(
            &items, ", ", "%s",
            my_column_select(arena, column, sql_name(arena, my_column_name(table, column))));
    return arena_printf(arena, "SELECT %s FROM %s %s", buffer_finish(&items, arena),
                        my_table(table)->sql_name, rest);
}

static bool note_if_changed(const My *my, Error *err) {
    if (my->error_number == ER_NO_SUCH_TABLE || my->error_number == ER_BAD_FIELD_ERROR ||
        my->error_number == ER_TABLE_DEF_CHANGED)
        err->code = ERR_OUTDATED;
    return false;
}

bool my_select(My *my, MyDecoder *decoder, const char *sql, Batch *batch, Error *err) {
    Rows rows;
    if (!my_query(my, batch->arena, sql, NO_PARAMS, &rows, err))
        return note_if_changed(my, err);
    for (size_t i = 0; i < rows.count; i++)
        if (!my_decode_selected(decoder, &rows.cells[i * rows.column_count], batch,
                                batch_add_row(batch, OP_SNAPSHOT, 0, 0), err))
            return false;
    return true;
}

Copier *my_copier_open(Source *base, Error *err) {
    Copier *copier = memory_zeroed(sizeof *copier);
    copier->source = my_source(base);
    int64_t time_us = copier->source->snapshot_ms * 1000;
    if (!my_source_connect(copier->source, &copier->own, err) ||
        (time_us == 0 && !my_read_clock(&copier->own, &time_us, err))) {
        my_copier_close(copier);
        return NULL;
    }
    copier->time_ms = time_us / 1000;
    return copier;
}

static void take_connection(Copier *copier) {
    MySource *source = copier->source;
    copier->reading = &copier->own;
    if (!my_copies_exactly(source, copier->table) || !source->has_exact)
        return;
    pthread_mutex_lock(&source->exact_lock);
    copier->reading = &source->exact;
}

/* One that has failed is of no use to the others, who then fail too. */
static void give_back_connection(Copier *copier, bool is_sound) {
    MySource *source = copier->source;
    if (copier->reading == &source->exact) {
        if (--source->exact_count == 0 || !is_sound)
            my_close(&source->exact);
        pthread_mutex_unlock(&source->exact_lock);
    }
    copier->reading = NULL;
    my_spill_close(&copier->spill);
}

bool my_copier_start(Copier *copier, const Table *table, const char *spec, Error *err) {
    Arena *arena = &copier->arena;
    arena_reset(arena);
    if (copier->table != table) {
        my_decoder_close(copier->decoder);
        copier->decoder = my_decoder_open(&copier->own, &table, 1, copier->source->owner, err);
        if (copier->decoder == NULL)
            return false;
        copier->table = table;
    }
    copier->fields = ARENA_NEW(arena, Slice, table->column_count);
    take_connection(copier);
    const char *sql =
        my_select_sql(arena, table, spec[0] ? arena_printf(arena, "WHERE %s", spec) : "");
    if (copier->reading->conn == NULL)
        error_set(err, ERR_OUTDATED, "the snapshot is gone");
    else if ((my_table(table)->is_transactional
                  ? my_rows_start(copier->reading, sql, err)
                  : my_spill_start(&copier->spill, copier->reading, sql, err)) ||
             note_if_changed(copier->reading, err))
        return true;
    give_back_connection(copier, err->code == ERR_OUTDATED);
    return false;
}

bool my_copier_read(Copier *copier, Batch *batch, Version version, bool *done, Error *err) {
    size_t count = batch->table->column_count;
    batch->time_ms = copier->time_ms;
    do {
        if (!(copier->spill.file ? my_spill_next(&copier->spill, copier->fields, count, done, err)
                                 : my_rows_next(copier->reading, copier->fields, count, done, err)))
            return note_if_changed(copier->reading, err);
        if (*done) {
            give_back_connection(copier, true);
            return true;
        }
        if (!my_decode_selected(copier->decoder, copier->fields, batch,
                                batch_add_row(batch, OP_SNAPSHOT, version, 0), err))
            return false;
    } while (!batch_is_full(batch));
    return true;
}

void my_copier_close(Copier *copier) {
    give_back_connection(copier, false);
    my_decoder_close(copier->decoder);
    my_close(&copier->own);
    arena_free(&copier->arena);
    free(copier);
}
