/* Reads a file a page of each column at a time, so that memory does not follow its size. */
#include <limits.h>

#include "sink/iceberg/parquet_parts.h"
#include "sink/iceberg/unpack.h"

enum {
    TAIL_BYTES = 8,
    MAX_FOOTER_BYTES = 32 << 20,
    MAX_HEADER_BYTES = 16 << 20,
    READ_AHEAD_BYTES = 4 << 20, /* for all columns together */
    FEWEST_READ_BYTES = 16 << 10,
};

typedef struct {
    PqDecoder decoder;
    bool is_absent, is_optional;
    size_t leaf; /* its place among the file's columns */
    Packing packing;
    uint64_t offset, end; /* of what is yet to be fetched */
    Buffer fetched;
    size_t used_bytes; /* of that */
    Buffer page, entries;
    Arena dictionary;
    PqRuns levels;
    uint64_t rows_left; /* in the page */
} Cursor;

typedef struct {
    const PqInput *input;
    Cursor *cursors;
    size_t count;
    Arena arena, scratch;
    Buffer footer;
} Reader;

static bool malformed(Error *err) {
    return error_set(err, ERR_CONFIG, "it is not a whole Parquet file");
}

static bool unreadable(const Cursor *cursor, const char *what, Error *err) {
    return error_set(err, ERR_CONFIG, "its column \"%s\" has %s that cannot be read here",
                     cursor->decoder.field->name, what);
}

static Slice unused(const Cursor *cursor) {
    return (Slice){buffer_slice(&cursor->fetched).data + cursor->used_bytes,
                   cursor->fetched.size_bytes - cursor->used_bytes};
}

/* Until so many bytes are unused. */
static bool fetch(const Reader *reader, Cursor *cursor, size_t size_bytes, Error *err) {
    Slice kept = unused(cursor);
    if (kept.size_bytes >= size_bytes)
        return true;
    size_t lacking = size_bytes - kept.size_bytes, left = cursor->end - cursor->offset;
    size_t wanted = lacking + FEWEST_READ_BYTES + READ_AHEAD_BYTES / reader->count;
    if (lacking > left)
        return malformed(err);
    if (kept.size_bytes > 0)
        memmove(cursor->fetched.data, kept.data, kept.size_bytes);
    cursor->fetched.size_bytes = kept.size_bytes;
    cursor->used_bytes = 0;
    wanted = wanted < left ? wanted : left;
    cursor->offset += wanted;
    return reader->input->read(reader->input->context, cursor->offset - wanted, wanted,
                               &cursor->fetched, err);
}

/* Its size shows only as it is read. */
static const Thrift *read_header(Reader *reader, Cursor *cursor, Error *err) {
    for (size_t size = 1; fetch(reader, cursor, size, err); size = unused(cursor).size_bytes + 1) {
        Slice bytes = unused(cursor);
        Scanner in = scanner_of(bytes);
        const Thrift *header = thrift_read(&reader->scratch, &in);
        if (!in.failed) {
            cursor->used_bytes += bytes.size_bytes - scanner_left(&in);
            return header;
        }
        if (bytes.size_bytes > MAX_HEADER_BYTES && !malformed(err))
            break;
    }
    return NULL;
}

static bool unpack_page(Packing packing, Slice packed, uint64_t size_bytes, Buffer *out,
                        Error *err) {
    buffer_clear(out);
    return size_bytes == 0 ||
           (unpack(packing, packed, size_bytes, out) && out->size_bytes == size_bytes) ||
           malformed(err);
}

static bool read_dictionary(Cursor *cursor, const Thrift *header, Slice body, Error *err) {
    PqDecoder *decoder = &cursor->decoder;
    uint64_t count = (uint64_t)thrift_int(thrift_field(header, 7), 1);
    if (!unpack_page(cursor->packing, body, (uint64_t)thrift_int(header, 2), &cursor->entries, err))
        return false;
    if (count > cursor->entries.size_bytes * (decoder->form.type == PQ_BOOLEAN ? 8 : 1))
        return malformed(err);
    arena_reset(&cursor->dictionary);
    PqVector *all = pq_rows_new(&cursor->dictionary, 1, count).columns;
    memset(all->present, true, count);
    decoder->dictionary = all->cells;
    decoder->entry_count = count;
    return (pq_decoder_start(decoder, PQ_PLAIN, buffer_slice(&cursor->entries)) &&
            pq_decode(decoder, &cursor->dictionary, all, count)) ||
           malformed(err);
}

/* In the second kind of page, the levels have their sizes in the header and are not compressed. */
static bool start_page(Cursor *cursor, const Thrift *header, Slice body, Error *err) {
    bool is_second = thrift_int(header, 1) == PQ_DATA_PAGE_V2;
    const Thrift *details = thrift_field(header, is_second ? 8 : 5);
    Scanner in = scanner_of(body);
    Slice levels = {"", 0};
    if (is_second) {
        scan_bytes(&in, (size_t)thrift_int(details, 6));
        levels = scan_bytes(&in, (size_t)thrift_int(details, 5));
    }
    bool is_bare = is_second && thrift_field(details, 7)->id != 0 && !thrift_int(details, 7);
    uint64_t size_bytes = (uint64_t)thrift_int(header, 2) - (body.size_bytes - scanner_left(&in));
    if (in.failed)
        return malformed(err);
    if (!unpack_page(is_bare ? PACKING_NONE : cursor->packing, scan_bytes(&in, scanner_left(&in)),
                     size_bytes, &cursor->page, err))
        return false;
    in = scanner_of(buffer_slice(&cursor->page));
    if (!is_second && cursor->is_optional && thrift_int(details, 3) != PQ_RLE)
        return unreadable(cursor, "an encoding", err);
    if (!is_second && cursor->is_optional)
        levels = scan_bytes(&in, scan_le(&in, sizeof(uint32_t)));
    cursor->levels = (PqRuns){scanner_of(levels), 1};
    cursor->rows_left = (uint32_t)thrift_int(details, 1);
    return pq_decoder_start(&cursor->decoder, thrift_int(details, is_second ? 4 : 2),
                            scan_bytes(&in, scanner_left(&in))) ||
           unreadable(cursor, "an encoding", err);
}

static bool next_page(Reader *reader, Cursor *cursor, Error *err) {
    const Thrift *header = read_header(reader, cursor, err);
    if (header == NULL)
        return false;
    size_t size_bytes = (uint32_t)thrift_int(header, 3);
    if (!fetch(reader, cursor, size_bytes, err))
        return false;
    Slice body = {unused(cursor).data, size_bytes};
    cursor->used_bytes += size_bytes;
    if (thrift_int(header, 1) == PQ_DICTIONARY_PAGE)
        return read_dictionary(cursor, header, body, err);
    return (thrift_int(header, 1) != PQ_DATA_PAGE && thrift_int(header, 1) != PQ_DATA_PAGE_V2) ||
           start_page(cursor, header, body, err);
}

static bool start_chunk(const Reader *reader, Cursor *cursor, const Thrift *chunks, Error *err) {
    static const Packing PACKINGS[] = {PACKING_NONE,    PACKING_SNAPPY,  PACKING_GZIP,
                                       PACKING_UNKNOWN, PACKING_UNKNOWN, PACKING_UNKNOWN,
                                       PACKING_ZSTD,    PACKING_LZ4};
    if (cursor->leaf >= chunks->count)
        return malformed(err);
    const Thrift *chunk = thrift_field(&chunks->items[cursor->leaf], 3);
    uint64_t codec = (uint64_t)thrift_int(chunk, 4), size_bytes = (uint64_t)thrift_int(chunk, 7);
    uint64_t first = (uint64_t)thrift_int(chunk, 9), dictionary = (uint64_t)thrift_int(chunk, 11);
    cursor->offset = dictionary > 0 && dictionary < first ? dictionary : first;
    cursor->end = cursor->offset + size_bytes;
    cursor->packing = codec < COUNT_OF(PACKINGS) ? PACKINGS[codec] : PACKING_UNKNOWN;
    cursor->rows_left = cursor->used_bytes = cursor->fetched.size_bytes = 0;
    cursor->decoder.entry_count = 0;
    if (cursor->end < cursor->offset || cursor->end > reader->input->size_bytes)
        return malformed(err);
    return cursor->packing != PACKING_UNKNOWN || unreadable(cursor, "a compression", err);
}

static bool read_cells(Reader *reader, Cursor *cursor, PqVector *vector, size_t count, Error *err) {
    if (cursor->is_absent || !cursor->is_optional)
        memset(vector->present, !cursor->is_absent, count);
    if (cursor->is_absent)
        return true;
    for (size_t row = 0; cursor->is_optional && row < count; row++)
        vector->present[row] = pq_runs_next(&cursor->levels) != 0;
    cursor->rows_left -= count;
    return (!cursor->levels.in.failed &&
            pq_decode(&cursor->decoder, &reader->scratch, vector, count)) ||
           malformed(err);
}

static bool read_group(Reader *reader, const Thrift *group, PqRows *rows, PqVisitor *visit,
                       void *context, Error *err) {
    Cursor *end = reader->cursors + reader->count;
    for (Cursor *cursor = reader->cursors; cursor < end; cursor++)
        if (!cursor->is_absent && !start_chunk(reader, cursor, thrift_field(group, 1), err))
            return false;
    for (int64_t left = thrift_int(group, 3); left > 0;) {
        size_t count = left < PQ_MAX_ROWS ? (size_t)left : PQ_MAX_ROWS;
        for (Cursor *cursor = reader->cursors; cursor < end; cursor++) {
            for (; !cursor->is_absent && cursor->rows_left == 0; arena_reset(&reader->scratch))
                if (!next_page(reader, cursor, err))
                    return false;
            count = !cursor->is_absent && cursor->rows_left < count ? cursor->rows_left : count;
        }
        for (size_t i = 0; i < reader->count; i++)
            if (!read_cells(reader, &reader->cursors[i], &rows->columns[i], count, err))
                return false;
        left -= (int64_t)(rows->count = count);
        if (!visit(context, rows, err))
            return false;
        arena_reset(&reader->scratch);
    }
    return true;
}

/* Whether a field can be read from the element: of its own type, or one that Iceberg promotes. */
static bool can_hold(const PqField *field, const Thrift *element) {
    enum { TIME = 7, TIMESTAMP = 8, MICROSECONDS = 2, CONVERTED_MILLISECONDS = 9 };
    int64_t type = thrift_int(element, 1);
    const Thrift *meaning = thrift_field(element, 10);
    const Thrift *unit =
        thrift_field(thrift_field(meaning, field->kind == TYPE_TIME ? TIME : TIMESTAMP), 2);
    if (thrift_int(element, 3) > PQ_OPTIONAL || thrift_int(element, 5) != 0 ||
        (type == PQ_FIXED && (thrift_int(element, 2) < 1 || thrift_int(element, 2) > INT_MAX)) ||
        (unit->id != 0 && thrift_field(unit, MICROSECONDS)->id == 0) ||
        thrift_int(element, 6) == CONVERTED_MILLISECONDS)
        return false;
    if (field->kind == TYPE_DECIMAL)
        return thrift_int(element, 7) == field->scale &&
               (type == PQ_INT32 || type == PQ_INT64 || type == PQ_BYTE_ARRAY || type == PQ_FIXED);
    return type == pq_form_of(field).type || (field->kind == TYPE_INT64 && type == PQ_INT32) ||
           (field->kind == TYPE_FLOAT64 && type == PQ_FLOAT);
}

/* A file without ids, which was written apart from the table, goes by names. */
static bool find_column(Cursor *cursor, const Thrift *schema, Error *err) {
    const PqField *field = cursor->decoder.field;
    cursor->is_absent = true;
    uint64_t nested_left = 0;
    for (size_t i = 1; i < schema->count; i++) {
        const Thrift *element = &schema->items[i], *id = thrift_field(element, 9);
        if (nested_left == 0 &&
            (id->id != 0 ? id->integer == field->id
                         : slice_is(thrift_field(element, 4)->bytes, field->name))) {
            if (!can_hold(field, element))
                return unreadable(cursor, "a type", err);
            PqType type = (PqType)thrift_int(element, 1);
            cursor->is_absent = false;
            cursor->is_optional = thrift_int(element, 3) == PQ_OPTIONAL;
            cursor->decoder.form = (PqForm){type, type == PQ_FIXED ? (size_t)thrift_int(element, 2)
                                                  : type == PQ_BYTE_ARRAY                 ? 0
                                                  : type == PQ_INT64 || type == PQ_DOUBLE ? 8
                                                                                          : 4};
            return true;
        }
        nested_left += (uint32_t)thrift_int(element, 5) - (uint64_t)(nested_left > 0);
        cursor->leaf += thrift_int(element, 5) == 0;
    }
    return true;
}

static const Thrift *read_footer(Reader *reader, Error *err) {
    const PqInput *input = reader->input;
    Buffer *bytes = &reader->footer;
    size_t guess = input->size_bytes < FEWEST_READ_BYTES ? input->size_bytes : FEWEST_READ_BYTES;
    if ((guess < TAIL_BYTES && !malformed(err)) ||
        !input->read(input->context, input->size_bytes - guess, guess, bytes, err))
        return NULL;
    Scanner in = scanner_of((Slice){bytes->data + guess - TAIL_BYTES, TAIL_BYTES});
    size_t size_bytes = scan_le(&in, sizeof(uint32_t)) + TAIL_BYTES;
    if ((!slice_is(scan_bytes(&in, scanner_left(&in)), PQ_MAGIC) || size_bytes > MAX_FOOTER_BYTES ||
         size_bytes > input->size_bytes) &&
        !malformed(err))
        return NULL;
    if (size_bytes > guess) {
        bytes->size_bytes = 0;
        if (!input->read(input->context, input->size_bytes - size_bytes, size_bytes, bytes, err))
            return NULL;
    }
    in = scanner_of((Slice){bytes->data + bytes->size_bytes - size_bytes, size_bytes - TAIL_BYTES});
    const Thrift *footer = thrift_read(&reader->arena, &in);
    return !in.failed || malformed(err) ? footer : NULL;
}

bool pq_read(const PqInput *input, const PqField *fields, size_t count, PqVisitor *visit,
             void *context, Error *err) {
    Reader reader = {input, .count = count};
    reader.cursors = ARENA_NEW(&reader.arena, Cursor, count);
    const Thrift *footer = read_footer(&reader, err);
    bool going = footer != NULL;
    for (size_t i = 0; going && i < count; i++) {
        reader.cursors[i].decoder.field = &fields[i];
        going = find_column(&reader.cursors[i], thrift_field(footer, 2), err);
    }
    PqRows rows = pq_rows_new(&reader.arena, count, PQ_MAX_ROWS);
    for (size_t i = 0; going && i < thrift_field(footer, 4)->count; i++)
        going = read_group(&reader, &thrift_field(footer, 4)->items[i], &rows, visit, context, err);
    for (Cursor *cursor = reader.cursors; cursor < reader.cursors + count; cursor++) {
        buffer_free(&cursor->fetched);
        buffer_free(&cursor->page);
        buffer_free(&cursor->entries);
        buffer_free(&cursor->decoder.previous);
        arena_free(&cursor->dictionary);
    }
    buffer_free(&reader.footer);
    arena_free(&reader.scratch);
    arena_free(&reader.arena);
    return going;
}
