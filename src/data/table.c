#include "data/table.h"

#include "base/hash.h"
#include "base/text.h"

int table_find_column(const Table *table, const char *name) {
    for (size_t i = 0; i < table->column_count; i++)
        if (text_equal(table->columns[i].name, name))
            return (int)i;
    return -1;
}

bool table_has_derived(const Table *table) {
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].is_derived)
            return true;
    return false;
}

void table_add_column(Arena *arena, Table *table, Column column) {
    ARENA_PUSH(arena, table->columns, table->column_count, column);
}

size_t table_put_column(Arena *arena, Table *table, Column column) {
    int found = table_find_column(table, column.name);
    if (found >= 0) {
        table->columns[found] = column;
        return (size_t)found;
    }
    table_add_column(arena, table, column);
    return table->column_count - 1;
}

void table_set_key(Table *table, size_t *key, size_t count) {
    table->key = key;
    table->key_count = count;
    for (size_t i = 0; i < table->column_count; i++)
        table->columns[i].is_key = false;
    for (size_t i = 0; i < count; i++)
        table->columns[key[i]].is_key = true;
}

void table_number_apart(Table *table, size_t index) {
    Column *column = &table->columns[index];
    for (uint64_t seed = 0;; seed++) {
        bool is_taken = column->number == 0;
        for (size_t i = 0; i < index; i++)
            is_taken |= table->columns[i].number == column->number;
        if (!is_taken)
            return;
        column->number = (int)(hash64(slice_of(column->name), seed) >> 34) + (1 << 30);
    }
}
