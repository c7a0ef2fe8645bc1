#include "data/table.h"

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
