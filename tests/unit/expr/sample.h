/* A table with a column of every kind, for the tests of expressions. */
#pragma once

#include "expr/expr.h"
#include "unit.h"

enum { ROW_FULL, ROW_NULL, ROW_UNSENT, ROW_ODD, SAMPLE_ROWS };

static inline Batch *sample_batch(Arena *arena) {
    static const struct {
        const char *name;
        TypeKind kind;
        const char *ordinary, *odd;
    } columns[] = {
        {"ok", TYPE_BOOL, "t", "f"},
        {"n", TYPE_INT32, "7", "0"},
        {"big", TYPE_INT64, "9007199254740993", "9223372036854775807"},
        {"small", TYPE_FLOAT32, "0.1", "-Infinity"},
        {"x", TYPE_FLOAT64, "21.5", "NaN"},
        {"price", TYPE_DECIMAL, "19.90", "NaN"},
        {"day", TYPE_DATE, "1969-12-31", "infinity"},
        {"clock", TYPE_TIME, "08:30:00.25", "24:00:00"},
        {"at", TYPE_TIMESTAMP, "1999-12-31 23:59:59.5", "10000-01-01 00:00:00"},
        {"ts", TYPE_TIMESTAMPTZ, "2024-07-01 12:00:00+00", "-infinity"},
        {"id", TYPE_UUID, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
         "00000000-0000-0000-0000-000000000000"},
        {"data", TYPE_BYTES, "\\x00ff", "\\x"},
        {"name", TYPE_TEXT, "Zoë", "("},
        {"type", TYPE_OTHER, "Asia/Tokyo", "../../etc/passwd"},
        {"doc", TYPE_JSONB,
         "{\"a\": {\"b\": 9007199254740993}, \"f\": 1.50, \"long\": 0.12345678901234567891, "
         "\"huge\": 18446744073709551616, \"none\": null, \"tags\": [\"x\", "
         "\"\\ud83d\\ude00\\n\"]}",
         "null"},
        {"raw", TYPE_JSON, "{\"k\": 1, \"k\": \"\\ud800\"}", "[1, 2"},
        {"unit `price`", TYPE_INT16, "3", "4"},
    };
    Table *table = ARENA_NEW(arena, Table, 1);
    *table = (Table){.columns = ARENA_NEW(arena, Column, COUNT_OF(columns)),
                     .column_count = COUNT_OF(columns)};
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        table->columns[i] = (Column){.name = columns[i].name, .kind = columns[i].kind};
    Batch *batch = batch_new(arena, table);
    for (size_t row = 0; row < SAMPLE_ROWS; row++)
        batch_add_row(batch, OP_INSERT, 0, 0);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        Value ordinary = {0}, odd = {0};
        assert_true(value_parse(arena, columns[i].kind, slice_of(columns[i].ordinary), &ordinary));
        assert_true(value_parse(arena, columns[i].kind, slice_of(columns[i].odd), &odd));
        vector_set(&batch->after[i], ROW_FULL, ordinary);
        batch->after[i].states[ROW_NULL] = CELL_NULL;
        vector_set(&batch->after[i], ROW_ODD, odd);
    }
    return batch;
}

static inline Vector sample_results(Arena *arena) {
    return (Vector){ARENA_NEW(arena, uint8_t, SAMPLE_ROWS), ARENA_NEW(arena, Value, SAMPLE_ROWS)};
}

static inline const Program *compiled(Arena *arena, Slice text, const Table *table, Error *err) {
    const Expr *expr = expr_parse(arena, text, err);
    return expr ? expr_compile(arena, expr, table, err) : NULL;
}
