/* Rows events. */
#include "source/mysql/decoder.h"
#include "source/mysql/events.h"
#include "source/mysql/inflate.h"

enum { TABLE_ID_AND_FLAGS_BYTES = 8, OPTION_JSON_DIFFS = 1 };

/* Which fields an image has. */
typedef struct {
    Slice bits;
    size_t count;
} Presence;

typedef struct {
    MyDecoder *decoder;
    const MyLayout *layout;
    Scanner in;
    Batch *batch;
    size_t row;
} Reader;

static bool has_bit(Slice bits, size_t index) {
    return (bits.data[index / 8] >> index % 8 & 1) != 0;
}

static bool malformed(Error *err) {
    error_set(err, ERR_DATA, "its rows in the binlog are malformed");
    return error_hint(err, MY_RECOPY_HINT);
}

static bool read_presence(Reader *reader, Presence *presence, Error *err) {
    const MyLayout *layout = reader->layout;
    *presence = (Presence){scan_bytes(&reader->in, (layout->count + 7) / 8)};
    for (size_t i = 0; !reader->in.failed && i < layout->count; i++) {
        if (has_bit(presence->bits, i)) {
            presence->count++;
        } else if (layout->fields[i].column >= 0) {
            error_set(err, ERR_CONFIG,
                      "it was logged without the column \"%s\", as binlog_row_image was not FULL",
                      layout->names[i]);
            return error_hint(err, "Set binlog_row_image to FULL, in the server and in every "
                                   "session that writes, and then run `tailrace recopy`.");
        }
    }
    return presence->count > 0 || malformed(err);
}

static void add_fills(const Reader *reader, Vector *image) {
    const MyLayout *layout = reader->layout;
    for (const MyFill *fill = layout->fills; fill < layout->fills + layout->fill_count; fill++) {
        TypeKind kind = layout->table->columns[fill->column].kind;
        if (fill->is_null)
            image[fill->column].states[reader->row] = CELL_NULL;
        else
            vector_set(&image[fill->column], reader->row,
                       type_is_blob(kind)
                           ? value_of_bytes(reader->batch->arena, value_bytes(kind, &fill->value))
                           : fill->value);
    }
}

/* An update leaves most fields alone, and those share the old image's value. */
static MyOutcome decode_update(const Reader *reader, size_t index, Slice bytes, bool is_diff,
                               Value *value) {
    const MyField *field = &reader->layout->fields[index];
    const MyOldField *old = &reader->layout->old[index];
    Batch *batch = reader->batch;
    if (is_diff)
        return old->bytes.data == NULL
                   ? VALUE_MALFORMED
                   : my_field_decode_json(reader->decoder, batch->arena, old->bytes, bytes, value);
    if (old->bytes.data == NULL || !slice_equal(old->bytes, bytes))
        return my_field_decode(reader->decoder, batch->arena, field, bytes, value);
    *value = batch->before[field->column].values[reader->row];
    return old->outcome;
}

static bool note_outcome(const Reader *reader, size_t index, MyOutcome outcome, bool is_new,
                         Error *err) {
    const MyLayout *layout = reader->layout;
    if (outcome != VALUE_MALFORMED)
        return my_note_substitute(reader->decoder, layout->table,
                                  (size_t)layout->fields[index].column, outcome, is_new, err);
    error_set(err, ERR_DATA, "the binlog has a malformed value of the column \"%s\"",
              layout->names[index]);
    return error_hint(err, MY_RECOPY_HINT);
}

/* diffs is empty, or has a bit for each JSON field. */
static bool read_image(Reader *reader, const Presence *presence, bool is_new, Slice diffs,
                       Error *err) {
    const MyLayout *layout = reader->layout;
    Batch *batch = reader->batch;
    Scanner *in = &reader->in;
    Vector *image = is_new ? batch->after : batch_before(batch);
    bool follows_old = is_new && batch->ops[reader->row] == OP_UPDATE;
    Slice nulls = scan_bytes(in, (presence->count + 7) / 8);
    for (size_t i = 0, place = 0, json_place = 0; i < layout->count && !in->failed; i++) {
        const MyField *field = &layout->fields[i];
        bool is_diff =
            diffs.size_bytes > 0 && field->type == LOGGED_JSON && has_bit(diffs, json_place++);
        if (!has_bit(presence->bits, i))
            continue;
        Slice bytes = {NULL, 0};
        if (!has_bit(nulls, place++))
            bytes = scan_bytes(in, field->prefix_bytes
                                       ? my_little_endian(scan_bytes(in, field->prefix_bytes))
                                       : field->size_bytes);
        if (field->column < 0 || in->failed)
            continue;
        Vector *vector = &image[field->column];
        Value *value = &vector->values[reader->row];
        MyOutcome outcome =
            bytes.data == NULL ? VALUE_EXACT
            : follows_old      ? decode_update(reader, i, bytes, is_diff, value)
                          : my_field_decode(reader->decoder, batch->arena, field, bytes, value);
        vector->states[reader->row] =
            bytes.data != NULL && outcome <= VALUE_MENDED ? CELL_PRESENT : CELL_NULL;
        if (!is_new)
            layout->old[i] = (MyOldField){bytes, outcome};
        if (outcome != VALUE_EXACT && !note_outcome(reader, i, outcome, is_new, err))
            return false;
    }
    if (layout->fill_count > 0)
        add_fills(reader, image);
    return !in->failed || malformed(err);
}

static Slice scan_diff_bits(Reader *reader) {
    uint64_t options = my_scan_length(&reader->in);
    reader->in.failed |= options > OPTION_JSON_DIFFS;
    return scan_bytes(&reader->in, options ? (reader->layout->json_count + 7) / 8 : 0);
}

static Op op_of(uint8_t event_type) {
    switch (event_type) {
    case EVENT_INSERT_V1:
    case EVENT_INSERT:
    case EVENT_COMPRESSED_INSERT_V1:
        return OP_INSERT;
    case EVENT_DELETE_V1:
    case EVENT_DELETE:
    case EVENT_COMPRESSED_DELETE_V1:
        return OP_DELETE;
    default:
        return OP_UPDATE;
    }
}

bool my_decode_rows(MyDecoder *decoder, const MyLayout *layout, uint8_t event_type, Slice body,
                    Version *version, Changes *changes, Error *err) {
    Reader reader = {decoder, layout, scanner_of(body)};
    Scanner *in = &reader.in;
    Op op = op_of(event_type);
    scan_bytes(in, TABLE_ID_AND_FLAGS_BYTES);
    if (event_type >= EVENT_INSERT && event_type <= EVENT_PARTIAL_UPDATE)
        scan_bytes(in, scan_le(in, 2) - 2); /* extra data, whose size counts itself */
    in->failed |= my_scan_length(in) != layout->count;
    Presence old = {0}, new = {0};
    if ((op != OP_INSERT && !read_presence(&reader, &old, err)) ||
        (op != OP_DELETE && !read_presence(&reader, &new, err)))
        return false;
    if (event_type >= EVENT_COMPRESSED_INSERT_V1) {
        if (!my_inflate(scan_bytes(in, scanner_left(in)), &decoder->rows))
            return malformed(err);
        *in = scanner_of(buffer_slice(&decoder->rows));
    }
    bool going = true;
    while (going && scanner_left(in) > 0) {
        Slice diffs = {NULL, 0};
        reader.batch = changes_next(changes, layout->table);
        reader.row = batch_add_row(reader.batch, op, ++*version, 0);
        going = op == OP_INSERT || read_image(&reader, &old, false, diffs, err);
        if (event_type == EVENT_PARTIAL_UPDATE)
            diffs = scan_diff_bits(&reader);
        going = going && (op == OP_DELETE || read_image(&reader, &new, true, diffs, err));
    }
    buffer_clear(&decoder->rows);
    return going;
}
