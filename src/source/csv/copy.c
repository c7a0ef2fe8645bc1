/* Reads the files as one range, so that their rows keep their order. */
#include "base/clock.h"
#include "base/memory.h"
#include "source/csv/parts.h"

struct Copier {
    const Owner *owner;
    int64_t time_ms;
    Arena arena;
    CsvSource fitted;
    CsvCursor cursor;
};

Copier *csv_copier_open(Source *base, Error *err) {
    (void)err;
    const CsvConnection *connection = (CsvConnection *)base;
    Copier *copier = memory_zeroed(sizeof *copier);
    copier->owner = connection->owner;
    copier->time_ms = connection->snapshot_ms ? connection->snapshot_ms : clock_wall_ms();
    return copier;
}

void csv_copier_close(Copier *copier) {
    csv_cursor_close(&copier->cursor);
    arena_free(&copier->arena);
    free(copier);
}

static CsvFile fit_file(Arena *arena, CsvFile file, const size_t *places) {
    const CsvSlot *slots = file.slots;
    file.slots = ARENA_NEW(arena, CsvSlot, file.slot_count);
    for (size_t i = 0; i < file.slot_count; i++) {
        file.slots[i] = slots[i];
        file.slots[i].column = places[slots[i].column];
        file.left_out_count += file.slots[i].column == CSV_LEFT_OUT;
    }
    return file;
}

/* Where changes to its shape are ignored, the table has only some of the files' columns. */
static CsvSource fit(Arena *arena, const Table *table) {
    const CsvSource *surveyed = table->detail;
    CsvSource fitted = *surveyed;
    size_t *places = ARENA_NEW(arena, size_t, surveyed->table.column_count);
    fitted.table = *table;
    fitted.choices = ARENA_NEW(arena, Choice, table->column_count);
    fitted.files = ARENA_NEW(arena, CsvFile, surveyed->file_count);
    for (size_t i = 0; i < surveyed->table.column_count; i++)
        places[i] = CSV_LEFT_OUT;
    for (size_t i = 0; i < table->column_count; i++) {
        ptrdiff_t index = (const Column *)table->columns[i].detail - surveyed->table.columns;
        places[index] = i;
        fitted.choices[i] = surveyed->choices[index];
    }
    for (size_t i = 0; i < surveyed->file_count; i++)
        fitted.files[i] = fit_file(arena, surveyed->files[i], places);
    return fitted;
}

bool csv_copier_start(Copier *copier, const Table *table, const char *spec, Error *err) {
    (void)spec, (void)err;
    csv_cursor_close(&copier->cursor);
    arena_reset(&copier->arena);
    copier->fitted = fit(&copier->arena, table);
    copier->cursor = (CsvCursor){&copier->fitted};
    return true;
}

static bool add_record(Copier *copier, const CsvRecord *record, Batch *batch, Version version,
                       Error *err) {
    const Owner *owner = copier->owner;
    size_t file_index = copier->cursor.file_index;
    if (csv_row_add(&copier->fitted, file_index, record, batch, err)) {
        batch->versions[batch->row_count - 1] = version;
        return true;
    }
    const char *place =
        csv_place(&copier->fitted, batch->arena, version_make(0, file_index, record->line));
    return owner->refuse_text != NULL &&
           owner->refuse_text(owner->context, batch->table, place, record->text, err);
}

bool csv_copier_read(Copier *copier, Batch *batch, Version version, bool *done, Error *err) {
    batch->time_ms = copier->time_ms;
    do {
        const CsvRecord *record;
        if (!csv_cursor_next(&copier->cursor, &record, err))
            return false;
        *done = record == NULL;
        if (!*done && !add_record(copier, record, batch, version, err))
            return false;
    } while (!*done && !batch_is_full(batch));
    return true;
}
