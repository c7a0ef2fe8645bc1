#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

#include "client/pg_value.h"

static const struct {
    const char *name;
    FuzzTarget *run;
} TARGETS[] = {
    {"pgoutput", fuzz_pgoutput},
    {"copy", fuzz_copy},
    {"binlog", fuzz_binlog},
    {"binary_json", fuzz_binary_json},
    {"cel", fuzz_cel},
    {"join", fuzz_join},
    {"csv", fuzz_csv},
    {"blueprint", fuzz_blueprint},
    {"workspace", fuzz_workspace},
    {"avro", fuzz_avro},
    {"parquet", fuzz_parquet},
};

static FuzzTarget *target;

int LLVMFuzzerInitialize(const int *count, char **const *arguments) {
    for (int i = 1; i < *count; i++) {
        const char *name = text_after((*arguments)[i], "--target=");
        for (size_t j = 0; name != NULL && j < COUNT_OF(TARGETS); j++)
            target = text_equal(name, TARGETS[j].name) ? TARGETS[j].run : target;
    }
    FUZZ_EXPECT(target != NULL);
    return 0;
}

bool fuzz_accepts(Slice input) {
    Arena arena = {0};
    bool accepted = target(&arena, input);
    arena_free(&arena);
    return accepted;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    fuzz_accepts((Slice){(const char *)data, size_bytes});
    return 0;
}

void fuzz_expect(bool holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "expected: %s\n", what);
    abort();
}

char *fuzz_next_part(Arena *arena, Slice *rest, size_t *size_bytes) {
    static const char separator[] = "<|>";
    const char *found = memmem(rest->data, rest->size_bytes, separator, strlen(separator));
    *size_bytes = found ? (size_t)(found - rest->data) : rest->size_bytes;
    size_t padding = (8 - *size_bytes % 8) % 8;
    char *part = (char *)arena_alloc(arena, padding + *size_bytes) + padding;
    memcpy(part, rest->data, *size_bytes);
    size_t used_bytes = *size_bytes + (found ? strlen(separator) : 0);
    *rest = (Slice){rest->data + used_bytes, rest->size_bytes - used_bytes};
    return part;
}

Table *fuzz_table(Arena *arena) {
    Table *table = ARENA_NEW(arena, Table, 1);
    *table = (Table){.schema = "public", .name = "t", .label = "public.t"};
    for (TypeKind kind = TYPE_BOOL; kind <= TYPE_OTHER; kind++)
        table_add_column(arena, table,
                         (Column){arena_printf(arena, "c%d", (int)kind), (int)kind + 1, kind,
                                  .sql_type = pg_type_of(kind)});
    size_t *key = ARENA_NEW(arena, size_t, 1);
    *key = TYPE_INT32;
    table_set_key(table, key, 1);
    return table;
}

static void visit_image(const Table *table, Image image, bool is_utf8, Buffer *text) {
    for (size_t i = 0; i < table->column_count; i++) {
        if (image_state(image, i) != CELL_PRESENT)
            continue;
        buffer_clear(text);
        value_format(text, table->columns[i].kind, *image_value(image, i));
        for (size_t at = 0; at < text->size_bytes; at++)
            text->data[at] = (char)(text->data[at] ? text->data[at] : ' ');
        FUZZ_EXPECT(!is_utf8 || text_is_utf8(buffer_slice(text)));
    }
}

void fuzz_visit_cells(const Batch *batch, bool is_utf8) {
    Buffer text = {0};
    for (size_t row = 0; row < batch->row_count; row++) {
        visit_image(batch->table, (Image){batch->after, row}, is_utf8, &text);
        if (batch->before != NULL)
            visit_image(batch->table, (Image){batch->before, row}, is_utf8, &text);
    }
    buffer_free(&text);
}
