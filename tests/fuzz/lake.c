/* An input is a whole file. */
#include "fuzz.h"
#include "sink/iceberg/avro.h"
#include "sink/iceberg/parquet.h"

/* A few bytes can rightly stand for any number of equal rows. */
enum { MOST_ROWS = 10000 };

static bool take_value(void *context, json_t *value, Error *err) {
    FUZZ_EXPECT(value != NULL);
    return ++*(size_t *)context < MOST_ROWS || error_set(err, ERR_STOPPED, "enough");
}

bool fuzz_avro(Arena *arena, Slice input) {
    (void)arena;
    size_t count = 0;
    Error err = {0};
    bool read = avro_read(input, NULL, take_value, &count, &err);
    FUZZ_EXPECT(read || err.code != ERR_NONE);
    return read && count > 0;
}

static const PqField FIELDS[] = {
    {"bool", 1, TYPE_BOOL},           {"int", 2, TYPE_INT32},
    {"long", 3, TYPE_INT64},          {"float", 4, TYPE_FLOAT32},
    {"double", 5, TYPE_FLOAT64},      {"date", 6, TYPE_DATE},
    {"timestamp", 7, TYPE_TIMESTAMP}, {"decimal", 8, TYPE_DECIMAL, 20, 2},
    {"uuid", 9, TYPE_UUID},           {"text", 10, TYPE_TEXT},
};

static bool read_range(void *context, uint64_t offset, size_t size_bytes, Buffer *out, Error *err) {
    (void)err;
    const Slice *file = context;
    FUZZ_EXPECT(offset <= file->size_bytes && size_bytes <= file->size_bytes - offset);
    buffer_add(out, file->data + offset, size_bytes);
    return true;
}

static bool take_rows(void *context, PqRows *rows, Error *err) {
    for (size_t i = 0; i < COUNT_OF(FIELDS); i++)
        for (size_t row = 0; FIELDS[i].kind >= TYPE_UUID && row < rows->count; row++)
            if (rows->columns[i].present[row])
                FUZZ_EXPECT(FIELDS[i].kind == TYPE_UUID
                                ? rows->columns[i].cells[row].bytes.size_bytes == 16
                                : hash64(rows->columns[i].cells[row].bytes, 0) != 0);
    return (*(size_t *)context += rows->count) < MOST_ROWS || error_set(err, ERR_STOPPED, "enough");
}

bool fuzz_parquet(Arena *arena, Slice input) {
    (void)arena;
    size_t count = 0;
    Error err = {0};
    bool read = pq_read(&(PqInput){read_range, &input, input.size_bytes}, FIELDS, COUNT_OF(FIELDS),
                        take_rows, &count, &err);
    FUZZ_EXPECT(read || err.code != ERR_NONE);
    return read && count > 0;
}
