/* An input is a list of messages, of a table like fuzz_table's. */
#include "source/postgres/postgres.h"

#include "client/pg_rows.h"
#include "client/pg_value.h"
#include "fuzz.h"
#include "source/postgres/pgoutput.h"

enum { TABLE_OID = 42, INTERVAL_OID = 1186 };

static Table *source_table(Arena *arena) {
    static PgLeaf leaf = {.oid = TABLE_OID, .identity = 'd', .identity_columns = " 3 "};
    Table *table = fuzz_table(arena);
    const PgColumn **columns = ARENA_NEW(arena, const PgColumn *, table->column_count);
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        PgColumn *detail = ARENA_NEW(arena, PgColumn, 1);
        *detail =
            (PgColumn){column->name, column->number,
                       column->kind == TYPE_OTHER ? INTERVAL_OID : pg_oid_of(column->kind), -1};
        table->columns[i].detail = columns[i] = detail;
    }
    PgTable *detail = ARENA_NEW(arena, PgTable, 1);
    *detail = (PgTable){.oid = TABLE_OID,
                        .columns = columns,
                        .column_count = table->column_count,
                        .leaves = &leaf,
                        .leaf_count = 1};
    table->detail = detail;
    return table;
}

bool fuzz_pgoutput(Arena *arena, Slice input) {
    PgOutput decoder;
    pgoutput_init(&decoder, &(StreamTable){.table = source_table(arena), .generation = 1}, 1);
    Changes changes = {0};
    changes_reset(&changes, 1);
    Error err = {0};
    bool going = true;
    for (Slice message; going && input.size_bytes > 0;) {
        message.data = fuzz_next_part(arena, &input, &message.size_bytes);
        going = pgoutput_decode(&decoder, message, &changes, &err);
    }
    FUZZ_EXPECT(going || err.code != ERR_NONE);
    going &= changes.batch_count > 0;
    if (going)
        fuzz_visit_cells(changes.batches[0], false);
    changes_free(&changes);
    pgoutput_free(&decoder);
    return going;
}

bool fuzz_copy(Arena *arena, Slice input) {
    const Table *table = fuzz_table(arena);
    Batch *batch = batch_new(arena, table);
    Slice *fields = ARENA_NEW(arena, Slice, table->column_count), message;
    for (bool is_first = true, is_row; input.size_bytes > 0; is_first = false) {
        message.data = fuzz_next_part(arena, &input, &message.size_bytes);
        if (!pg_rows_split(message, is_first, fields, table->column_count, &is_row) ||
            (is_row && !pg_rows_add(fields, batch, 0)))
            return false;
    }
    fuzz_visit_cells(batch, false);
    return batch->row_count > 0;
}
