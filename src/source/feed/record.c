/* A record's fields bear no names. So those of an entry that is older than the table's layout can
 * be placed only while columns have been only added, or only dropped. */
#include "source/feed/dialect.h"

typedef struct {
    int *numbers; /* of the fields */
    size_t count;
    int highest;
    int *columns; /* by field: an index, or -1 */
} Layout;

struct RecordReader {
    Layout present, earlier;
    size_t fewest_fields; /* of an entry that has the start of the present layout */
    bool knows_earlier;
    Slice *fields;
    size_t most_fields;
};

static Layout parse_layout(Arena *arena, const Table *table, const char *text) {
    Layout layout = {0};
    for (char *end; *text != '\0'; text = end) {
        int number = (int)strtol(text, &end, 10);
        if (end == text)
            break;
        ARENA_PUSH(arena, layout.numbers, layout.count, number);
    }
    if (layout.count > 0)
        layout.highest = layout.numbers[--layout.count];
    layout.columns = ARENA_NEW(arena, int, layout.count);
    for (size_t i = 0, column = 0; i < layout.count; i++) {
        while (column < table->column_count && table->columns[column].number < layout.numbers[i])
            column++;
        bool has =
            column < table->column_count && table->columns[column].number == layout.numbers[i];
        layout.columns[i] = has ? (int)column : -1;
    }
    return layout;
}

RecordReader *record_reader_new(Arena *arena, const Feed *feed, const char *earlier_layout) {
    RecordReader *reader = ARENA_NEW(arena, RecordReader, 1);
    Layout now = reader->present = parse_layout(arena, &feed->table, feed->layout);
    Layout then = reader->earlier = parse_layout(arena, &feed->table, earlier_layout);
    bool only_added = now.highest - then.highest == (int)now.count - (int)then.count;
    reader->knows_earlier = now.highest == then.highest;
    reader->fewest_fields = only_added ? then.count : reader->knows_earlier ? now.count : SIZE_MAX;
    reader->most_fields = now.count > then.count ? now.count : then.count;
    reader->fields = ARENA_NEW(arena, Slice, reader->most_fields);
    return reader;
}

/* Inside quotes, a quote or a backslash is doubled. A field that is NULL has no data. */
static Slice scan_field(Arena *arena, Scanner *in) {
    const char *start = in->at;
    if (!scan_if(in, '"')) {
        while (in->at < in->end && *in->at != ',' && *in->at != ')')
            in->at++;
        return (Slice){in->at > start ? start : NULL, (size_t)(in->at - start)};
    }
    size_t size = 0;
    for (; !in->failed; size++) {
        uint8_t c = scan_u8(in);
        if (c == '"' && !scan_if(in, '"'))
            break;
        if (c == '\\')
            scan_u8(in);
    }
    if (in->failed || size + 2 == (size_t)(in->at - start))
        return (Slice){start + 1, in->failed ? 0 : size};
    char *text = arena_alloc(arena, size);
    for (size_t i = 0; i < size; i++) {
        start += 1 + (start[1] == '"' || start[1] == '\\');
        text[i] = *start;
    }
    return (Slice){text, size};
}

bool record_read(RecordReader *reader, Slice text, bool only_key, Batch *batch, size_t row) {
    Scanner in = scanner_of(text);
    size_t count = 0;
    while (count < reader->most_fields && scan_if(&in, count == 0 ? '(' : ','))
        reader->fields[count++] = scan_field(batch->arena, &in);
    const Layout *layout =
        count >= reader->fewest_fields && count <= reader->present.count ? &reader->present
        : reader->knows_earlier && count == reader->earlier.count        ? &reader->earlier
                                                                         : NULL;
    if (layout == NULL || !scan_if(&in, ')') || !scanner_done(&in))
        return false;
    for (size_t i = 0; i < layout->count; i++) {
        if (layout->columns[i] < 0)
            continue;
        const Column *column = &batch->table->columns[layout->columns[i]];
        Vector *vector = &batch->after[layout->columns[i]];
        if (only_key && !column->is_key)
            continue;
        bool is_null = i >= count || reader->fields[i].data == NULL;
        vector->states[row] = is_null ? CELL_NULL : CELL_PRESENT;
        if (!is_null &&
            !value_parse(batch->arena, column->kind, reader->fields[i], &vector->values[row]))
            return false;
    }
    return true;
}
