/* Splits a table by the first column of its key. A range's spec is its condition. */
#include <inttypes.h>

#include "source/mysql/mysql.h"

enum { LEAST_BYTES = 1 << 20, MOST_BYTES = 32 << 20, RANGES_PER_COPIER = 4, MAX_RANGES = 4096 };

typedef struct {
    MySource *source;
    Arena *arena;
    Table key; /* a table of that one column */
    const char *name;
    MyDecoder *decoder;
    const char **bounds; /* literals, in rising order */
    size_t bound_count;
} Splitter;

static size_t count_ranges(const MySource *source, const Table *table, size_t copier_count) {
    uint64_t size_bytes = my_table(table)->size_bytes;
    uint64_t range_bytes = size_bytes / (copier_count * RANGES_PER_COPIER);
    range_bytes = range_bytes < LEAST_BYTES  ? LEAST_BYTES
                  : range_bytes > MOST_BYTES ? MOST_BYTES
                                             : range_bytes;
    return my_copies_exactly(source, table)        ? 1
           : size_bytes / range_bytes < MAX_RANGES ? size_bytes / range_bytes + 1
                                                   : MAX_RANGES;
}

/* That of the first row which the rest of the SELECT gives, or NULL. */
static bool find_value(Splitter *splitter, const char *rest, const Value **value, Error *err) {
    Batch *batch = batch_new(splitter->arena, &splitter->key);
    if (!my_select(&splitter->source->my, splitter->decoder,
                   my_select_sql(splitter->arena, &splitter->key, rest), batch, err))
        return false;
    *value = batch->row_count > 0 && batch->after[0].states[0] == CELL_PRESENT
                 ? batch->after[0].values
                 : NULL;
    return true;
}

/* Numbers that lie close enough together are split evenly, without a look at those between. */
static bool split_evenly(Splitter *splitter, size_t count, uint64_t row_count, Error *err) {
    enum { MOST_GAP = 8 };
    Arena *arena = splitter->arena;
    const Value *lowest, *highest;
    if (!find_value(splitter, arena_printf(arena, "ORDER BY %s LIMIT 1", splitter->name), &lowest,
                    err) ||
        !find_value(splitter, arena_printf(arena, "ORDER BY %s DESC LIMIT 1", splitter->name),
                    &highest, err))
        return false;
    uint64_t span = lowest && highest ? (uint64_t)highest->integer - (uint64_t)lowest->integer : 0;
    for (size_t i = 1; i < count && span >= count && span / MOST_GAP <= row_count; i++) {
        Value bound = {.integer = (int64_t)((uint64_t)lowest->integer + span / count * i)};
        ARENA_PUSH(arena, splitter->bounds, splitter->bound_count,
                   my_column_literal(arena, splitter->key.columns, bound));
    }
    return true;
}

static bool split_by_walking(Splitter *splitter, uint64_t step, Error *err) {
    Arena *arena = splitter->arena;
    for (const char *condition = ""; splitter->bound_count < MAX_RANGES;) {
        const Value *value;
        if (!find_value(splitter,
                        arena_printf(arena, "%s ORDER BY %s LIMIT 1 OFFSET %" PRIu64, condition,
                                     splitter->name, step),
                        &value, err))
            return false;
        if (value == NULL)
            return true;
        const char *bound = my_column_literal(arena, splitter->key.columns, *value);
        ARENA_PUSH(arena, splitter->bounds, splitter->bound_count, bound);
        condition = arena_printf(arena, "WHERE %s > %s", splitter->name, bound);
    }
    return true;
}

static bool split(Splitter *splitter, const Table *table, size_t count, Error *err) {
    enum { LEAST_ROWS = 16 };
    const Column *column = &table->columns[table->key[0]];
    splitter->key = my_single_column(splitter->arena, table, table->key[0]);
    splitter->name = arena_printf(splitter->arena, "%s.%s", my_table(table)->sql_name,
                                  sql_name(splitter->arena, my_column_name(table, column)));
    splitter->decoder = my_decoder_open(&splitter->source->my, &table, 1, NULL, err);
    return splitter->decoder != NULL &&
           (column->kind > TYPE_INT64 ||
            split_evenly(splitter, count, table->estimated_rows, err)) &&
           (splitter->bound_count > 0 ||
            split_by_walking(splitter, table->estimated_rows / count + LEAST_ROWS, err));
}

bool my_plan_ranges(Source *base, Arena *arena, const Table *table, size_t copier_count,
                    const char ***specs, size_t *count, Error *err) {
    Splitter splitter = {my_source(base), arena};
    size_t wanted = count_ranges(splitter.source, table, copier_count);
    bool planned = wanted == 1 || !my_column_has_ranges(&table->columns[table->key[0]]) ||
                   split(&splitter, table, wanted, err);
    my_decoder_close(splitter.decoder);
    *count = splitter.bound_count + 1;
    *specs = ARENA_NEW(arena, const char *, *count);
    for (size_t i = 0; i < *count; i++) {
        Buffer spec = {0};
        if (i > 0)
            buffer_printf(&spec, "%s >= %s", splitter.name, splitter.bounds[i - 1]);
        if (i < splitter.bound_count)
            buffer_item(&spec, " AND ", "%s < %s", splitter.name, splitter.bounds[i]);
        (*specs)[i] = buffer_finish(&spec, arena);
    }
    return planned;
}
