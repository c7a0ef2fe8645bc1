/* Row groups, and the footer that describes them. */
#include <stdlib.h>

#include "base/memory.h"
#include "sink/iceberg/parquet_parts.h"

enum { CODEC_ZSTD = 6 };

struct PqWriter {
    const PqField *fields;
    size_t field_count;
    PqChunk *chunks;
    PqStats *stats;
    PqPress press;
    int64_t size_bytes, row_count, group_rows;
    Buffer groups; /* their descriptions */
    size_t group_count;
};

PqWriter *pq_writer_new(const PqField *fields, size_t count, ZSTD_CCtx *compressor) {
    PqWriter *writer = memory_zeroed(sizeof *writer);
    *writer = (PqWriter){fields,
                         count,
                         memory_zeroed(count * sizeof(PqChunk)),
                         memory_zeroed(count * sizeof(PqStats)),
                         {compressor}};
    for (size_t i = 0; i < count; i++)
        writer->chunks[i].field = &fields[i];
    return writer;
}

static void free_press(PqPress *press) {
    buffer_free(&press->page);
    buffer_free(&press->packed);
}

void pq_writer_free(PqWriter *writer) {
    if (writer == NULL)
        return;
    for (size_t i = 0; i < writer->field_count; i++) {
        pq_chunk_clear(&writer->chunks[i]);
        pq_stats_free(&writer->stats[i]);
    }
    free_press(&writer->press);
    buffer_free(&writer->groups);
    free(writer->chunks);
    free(writer->stats);
    free(writer);
}

void pq_write(PqWriter *writer, const PqRows *rows) {
    for (size_t i = 0; i < writer->field_count; i++)
        pq_chunk_add(&writer->chunks[i], &writer->press, &rows->columns[i], rows->count);
    writer->group_rows += (int64_t)rows->count;
}

size_t pq_held_bytes(const PqWriter *writer) {
    size_t size_bytes = writer->press.page.capacity_bytes + writer->press.packed.capacity_bytes;
    for (size_t i = 0; i < writer->field_count; i++)
        size_bytes += pq_chunk_held_bytes(&writer->chunks[i]);
    return size_bytes;
}

const PqStats *pq_stats(const PqWriter *writer, size_t field) {
    return &writer->stats[field];
}

static void describe_values(ThriftOut *column, const PqChunk *chunk) {
    ThriftOut stats = thrift_struct(column, 12);
    Buffer lowest = {0}, highest = {0};
    thrift_i64(&stats, 3, chunk->stats.null_count);
    /* A reader would pass over a NaN that the bounds leave out. */
    if (chunk->stats.nan_count == 0 &&
        pq_add_plain_bound(&highest, chunk->field, &chunk->stats, true) &&
        pq_add_plain_bound(&lowest, chunk->field, &chunk->stats, false)) {
        thrift_binary(&stats, 5, buffer_slice(&highest));
        thrift_binary(&stats, 6, buffer_slice(&lowest));
    }
    thrift_end(&stats);
    buffer_free(&lowest);
    buffer_free(&highest);
}

static void describe_chunk(const PqWriter *writer, ThriftOut *group, const PqChunk *chunk,
                           int64_t dictionary_bytes) {
    static const PqEncoding ENCODINGS[] = {PQ_PLAIN, PQ_RLE, PQ_DICTIONARY};
    size_t encoding_count = COUNT_OF(ENCODINGS) - (dictionary_bytes == 0);
    ThriftOut entry = thrift_struct(group, 0);
    thrift_i64(&entry, 2, 0);
    ThriftOut column = thrift_struct(&entry, 3);
    thrift_i32(&column, 1, pq_form_of(chunk->field).type);
    thrift_list(&column, 2, THRIFT_I32, encoding_count);
    for (size_t i = 0; i < encoding_count; i++)
        thrift_i32(&column, 0, ENCODINGS[i]);
    thrift_list(&column, 3, THRIFT_BINARY, 1);
    thrift_binary(&column, 0, slice_of(chunk->field->name));
    thrift_i32(&column, 4, CODEC_ZSTD);
    thrift_i64(&column, 5, writer->group_rows);
    thrift_i64(&column, 6, (int64_t)chunk->raw_bytes);
    thrift_i64(&column, 7, chunk->stats.size_bytes);
    thrift_i64(&column, 9, writer->size_bytes + dictionary_bytes);
    if (dictionary_bytes > 0)
        thrift_i64(&column, 11, writer->size_bytes);
    describe_values(&column, chunk);
    thrift_end(&column);
    thrift_end(&entry);
}

static bool put(PqWriter *writer, PqOutput *output, void *context, Slice bytes, Error *err) {
    writer->size_bytes += (int64_t)bytes.size_bytes;
    return bytes.size_bytes == 0 || output(context, bytes, err);
}

bool pq_end_group(PqWriter *writer, PqOutput *output, void *context, Error *err) {
    bool going = writer->size_bytes > 0 || put(writer, output, context, slice_of(PQ_MAGIC), err);
    if (writer->group_rows == 0)
        return going;
    ThriftOut group = {&writer->groups, 0};
    int64_t start = writer->size_bytes, raw_bytes = 0;
    Buffer dictionary = {0};
    thrift_list(&group, 1, THRIFT_STRUCT, writer->field_count);
    for (size_t i = 0; going && i < writer->field_count; i++) {
        PqChunk *chunk = &writer->chunks[i];
        buffer_clear(&dictionary);
        pq_chunk_end(chunk, &writer->press, &dictionary);
        chunk->stats.size_bytes = (int64_t)(dictionary.size_bytes + chunk->pages.size_bytes);
        raw_bytes += (int64_t)chunk->raw_bytes;
        describe_chunk(writer, &group, chunk, (int64_t)dictionary.size_bytes);
        going = put(writer, output, context, buffer_slice(&dictionary), err) &&
                put(writer, output, context, buffer_slice(&chunk->pages), err);
        pq_stats_merge(&writer->stats[i], chunk->field, &chunk->stats);
        pq_chunk_clear(chunk);
    }
    thrift_i64(&group, 2, raw_bytes);
    thrift_i64(&group, 3, writer->group_rows);
    thrift_i64(&group, 5, start);
    thrift_i64(&group, 6, writer->size_bytes - start);
    thrift_end(&group);
    writer->group_count++;
    writer->row_count += writer->group_rows;
    writer->group_rows = 0;
    buffer_free(&dictionary);
    free_press(&writer->press);
    return going;
}

static void add_empty_struct(ThriftOut *out, int id) {
    ThriftOut empty = thrift_struct(out, id);
    thrift_end(&empty);
}

static void describe_meaning(ThriftOut *element, const PqField *field) {
    static const int MEMBERS[TYPE_OTHER] = {
        [TYPE_TEXT] = 1,      [TYPE_DECIMAL] = 5,     [TYPE_DATE] = 6,  [TYPE_TIME] = 7,
        [TYPE_TIMESTAMP] = 8, [TYPE_TIMESTAMPTZ] = 8, [TYPE_UUID] = 14,
    };
    enum { MICROSECONDS = 2 };
    if (MEMBERS[field->kind] == 0)
        return;
    ThriftOut choice = thrift_struct(element, 10);
    ThriftOut meaning = thrift_struct(&choice, MEMBERS[field->kind]);
    if (field->kind == TYPE_DECIMAL) {
        thrift_i32(&meaning, 1, field->scale);
        thrift_i32(&meaning, 2, field->precision);
    } else if (field->kind >= TYPE_TIME && field->kind <= TYPE_TIMESTAMPTZ) {
        thrift_bool(&meaning, 1, field->kind == TYPE_TIMESTAMPTZ);
        ThriftOut unit = thrift_struct(&meaning, 2);
        add_empty_struct(&unit, MICROSECONDS);
        thrift_end(&unit);
    }
    thrift_end(&meaning);
    thrift_end(&choice);
}

static void describe_field(ThriftOut *footer, const PqField *field) {
    /* For older readers: the converted types, plus one. */
    static const int CONVERTED[TYPE_OTHER] = {
        [TYPE_TEXT] = 1, [TYPE_DECIMAL] = 6, [TYPE_DATE] = 7, [TYPE_TIMESTAMPTZ] = 11};
    PqForm form = pq_form_of(field);
    ThriftOut element = thrift_struct(footer, 0);
    thrift_i32(&element, 1, form.type);
    if (form.type == PQ_FIXED)
        thrift_i32(&element, 2, (int64_t)form.width_bytes);
    thrift_i32(&element, 3, field->is_required ? PQ_REQUIRED : PQ_OPTIONAL);
    thrift_binary(&element, 4, slice_of(field->name));
    if (CONVERTED[field->kind] != 0)
        thrift_i32(&element, 6, CONVERTED[field->kind] - 1);
    if (field->kind == TYPE_DECIMAL) {
        thrift_i32(&element, 7, field->scale);
        thrift_i32(&element, 8, field->precision);
    }
    thrift_i32(&element, 9, field->id);
    describe_meaning(&element, field);
    thrift_end(&element);
}

bool pq_end_file(PqWriter *writer, PqOutput *output, void *context, Error *err) {
    if (!pq_end_group(writer, output, context, err))
        return false;
    Buffer bytes = {0};
    ThriftOut footer = {&bytes, 0};
    thrift_i32(&footer, 1, 1);
    thrift_list(&footer, 2, THRIFT_STRUCT, writer->field_count + 1);
    ThriftOut root = thrift_struct(&footer, 0);
    thrift_binary(&root, 4, slice_of("table"));
    thrift_i32(&root, 5, (int64_t)writer->field_count);
    thrift_end(&root);
    for (size_t i = 0; i < writer->field_count; i++)
        describe_field(&footer, &writer->fields[i]);
    thrift_i64(&footer, 3, writer->row_count);
    thrift_list(&footer, 4, THRIFT_STRUCT, writer->group_count);
    buffer_add_slice(&bytes, buffer_slice(&writer->groups));
    thrift_binary(&footer, 6, slice_of("tailrace version 1.0.0"));
    /* Bounds count only for a column that is said to be in the order of its type. */
    thrift_list(&footer, 7, THRIFT_STRUCT, writer->field_count);
    for (size_t i = 0; i < writer->field_count; i++) {
        ThriftOut order = thrift_struct(&footer, 0);
        add_empty_struct(&order, 1);
        thrift_end(&order);
    }
    thrift_end(&footer);
    buffer_add(&bytes, &(uint32_t){(uint32_t)bytes.size_bytes}, sizeof(uint32_t));
    buffer_add_text(&bytes, PQ_MAGIC);
    bool written = put(writer, output, context, buffer_slice(&bytes), err);
    buffer_free(&bytes);
    return written;
}
