#include "engine/pool/pool.h"

static void add_sized(Buffer *out, Slice bytes) {
    buffer_add_be32(out, (uint32_t)bytes.size_bytes);
    buffer_add_slice(out, bytes);
}

void mark_encode(Buffer *entry, const Mark *mark) {
    if (entry->size_bytes == 0)
        buffer_add_char(entry, ENTRY_OF_MARKS);
    buffer_add_be32(entry, mark->table_id);
    add_sized(entry, mark->link);
    add_sized(entry, mark->key);
}

Mark mark_decode(Scanner *in) {
    Mark mark = {scan_be32(in)};
    mark.link = scan_bytes(in, scan_be32(in));
    mark.key = scan_bytes(in, scan_be32(in));
    return mark;
}

void events_encode(Buffer *entry, uint32_t table_id, Batch *batch) {
    const Table *table = batch->table;
    buffer_add_char(entry, ENTRY_OF_EVENTS);
    buffer_add_be32(entry, table_id);
    buffer_add_be32(entry, (uint32_t)table->column_count);
    for (const Column *column = table->columns; column < table->columns + table->column_count;
         column++) {
        buffer_add(entry, column->name, strlen(column->name) + 1);
        buffer_add_char(entry, (char)column->kind);
        buffer_add_char(entry, (char)column->is_loose);
    }
    changes_encode(entry, &(Run){batch, 0, (uint32_t)batch->row_count}, table_id);
}

static const Table *the_table(void *context, uint32_t table_id, uint32_t generation) {
    (void)table_id, (void)generation;
    return context;
}

Batch *events_decode(Changes *changes, Slice entry, uint32_t *table_id) {
    Scanner in = scanner_of(entry);
    Error ignored;
    changes_reset(changes, 1);
    Table *table = ARENA_NEW(&changes->arena, Table, 1);
    *table_id = scan_be32(&in);
    for (size_t left = scan_be32(&in); left > 0 && !in.failed; left--) {
        Column column = {scan_string(&in)};
        column.kind = scan_u8(&in);
        column.is_loose = scan_u8(&in);
        in.failed |= column.kind > TYPE_OTHER;
        table_add_column(&changes->arena, table, column);
    }
    bool is_sound = !in.failed && changes_decode(changes, scan_bytes(&in, scanner_left(&in)),
                                                 the_table, table, &ignored);
    return is_sound && changes->batch_count == 1 ? changes->batches[0] : NULL;
}
