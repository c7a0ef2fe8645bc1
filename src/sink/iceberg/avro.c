#include "sink/iceberg/avro.h"

#include <sodium.h>
#include <stdio.h>

#include "base/text.h"
#include "sink/iceberg/unpack.h"

#define MAGIC "Obj\1"

enum { MARKER_BYTES = 16, MAX_DEPTH = 32, MAX_BLOCK_BYTES = 64 << 20, MAX_PARTS = 1 << 20 };

static const char *type_of(const json_t *schema) {
    return json_is_string(schema) ? json_string_value(schema) : field_text(schema, "type");
}

static ShortText key_of(const json_t *field) {
    ShortText key;
    snprintf(key.text, sizeof key.text, "%d", (int)field_int(field, "field-id"));
    return key;
}

static void add_counted(Buffer *out, Slice bytes) {
    buffer_add_zigzag(out, (int64_t)bytes.size_bytes);
    buffer_add_slice(out, bytes);
}

static Slice bytes_of(const json_t *string) {
    return (Slice){json_string_value(string), json_string_length(string)};
}

void avro_add(Buffer *out, const json_t *schema, const json_t *value) {
    const char *type = type_of(schema);
    size_t i;
    json_t *each;
    if (json_is_array(schema)) {
        bool is_present = value != NULL && !json_is_null(value);
        buffer_add_zigzag(out, is_present);
        if (is_present)
            avro_add(out, json_array_get(schema, 1), value);
    } else if (text_equal(type, "record")) {
        json_array_foreach(json_object_get(schema, "fields"), i, each)
            avro_add(out, json_object_get(each, "type"), json_object_get(value, key_of(each).text));
    } else if (text_equal(type, "array")) {
        if (json_array_size(value) > 0)
            buffer_add_zigzag(out, (int64_t)json_array_size(value));
        json_array_foreach(value, i, each)
            avro_add(out, json_object_get(schema, "items"), each);
        buffer_add_zigzag(out, 0);
    } else if (text_equal(type, "string") || text_equal(type, "bytes")) {
        add_counted(out, bytes_of(value));
    } else if (text_equal(type, "boolean")) {
        buffer_add_char(out, json_is_true(value));
    } else {
        buffer_add_zigzag(out, json_integer_value(value));
    }
}

void avro_add_file(Buffer *out, const json_t *schema, const json_t *header, Slice values,
                   size_t count) {
    Arena arena = {0};
    char marker[MARKER_BYTES];
    const char *key, *own[] = {"avro.schema", json_text(&arena, schema), "avro.codec", "null"};
    json_t *value;
    randombytes_buf(marker, sizeof marker);
    buffer_add_text(out, MAGIC);
    buffer_add_zigzag(out, (int64_t)(json_object_size(header) + COUNT_OF(own) / 2));
    for (size_t i = 0; i < COUNT_OF(own); i++)
        add_counted(out, slice_of(own[i]));
    json_object_foreach((json_t *)header, key, value) {
        add_counted(out, slice_of(key));
        add_counted(out, bytes_of(value));
    }
    buffer_add_zigzag(out, 0);
    buffer_add(out, marker, sizeof marker);
    if (count > 0) {
        buffer_add_zigzag(out, (int64_t)count);
        add_counted(out, values);
        buffer_add(out, marker, sizeof marker);
    }
    arena_free(&arena);
}

typedef struct {
    Scanner in;
    json_t *named;     /* the types that have been defined */
    size_t parts_left; /* of one value, since some take no bytes */
} Decoder;

static Slice scan_counted(Scanner *in) {
    return scan_bytes(in, (size_t)scan_zigzag(in));
}

static json_t *string_of(Slice bytes) {
    return json_stringn_nocheck(bytes.data, bytes.size_bytes);
}

static void note_names(json_t *named, json_t *schema) {
    size_t i;
    json_t *each;
    if (json_is_string(json_object_get(schema, "name")) && !text_equal(type_of(schema), "array") &&
        (json_object_get(schema, "fields") || json_object_get(schema, "size")))
        json_object_set(named, field_text(schema, "name"), schema);
    json_array_foreach(json_is_array(schema) ? schema : json_object_get(schema, "fields"), i, each)
        note_names(named, json_is_array(schema) ? each : json_object_get(each, "type"));
    if (json_object_get(schema, "items") != NULL)
        note_names(named, json_object_get(schema, "items"));
}

static json_t *decode(Decoder *decoder, const json_t *schema, int depth);

/* Of an array, or of a map. Runs are counted, and a negative count is followed by a size. */
static json_t *decode_runs(Decoder *decoder, const json_t *schema, json_t *all, int depth) {
    Scanner *in = &decoder->in;
    for (int64_t count; (count = scan_zigzag(in)) != 0 && !in->failed;) {
        if (count < 0)
            scan_zigzag(in);
        for (; count != 0 && !in->failed; count += count < 0 ? 1 : -1) {
            Slice key = json_is_object(all) ? scan_counted(in) : (Slice){"", 0};
            json_t *item = decode(decoder, schema, depth);
            if (json_is_object(all))
                json_object_setn_new_nocheck(all, key.data, key.size_bytes, item);
            else
                json_array_append_new(all, item);
        }
    }
    return all;
}

static json_t *decode_record(Decoder *decoder, const json_t *fields, int depth) {
    json_t *record = json_object(), *field;
    size_t i;
    json_array_foreach(fields, i, field) {
        json_t *value = decode(decoder, json_object_get(field, "type"), depth);
        if (json_is_null(value) || json_object_get(field, "field-id") == NULL)
            json_decref(value);
        else
            json_object_set_new_nocheck(record, key_of(field).text, value);
    }
    return record;
}

static json_t *decode(Decoder *decoder, const json_t *schema, int depth) {
    Scanner *in = &decoder->in;
    const char *type = type_of(schema);
    in->failed |= ++depth > MAX_DEPTH || schema == NULL || decoder->parts_left == 0;
    if (in->failed || text_equal(type, "null"))
        return json_null();
    decoder->parts_left--;
    if (json_is_array(schema))
        return decode(decoder, json_array_get(schema, (size_t)scan_zigzag(in)), depth);
    if (text_equal(type, "long") || text_equal(type, "int") || text_equal(type, "enum"))
        return json_integer(scan_zigzag(in));
    if (text_equal(type, "string") || text_equal(type, "bytes"))
        return string_of(scan_counted(in));
    if (text_equal(type, "record"))
        return decode_record(decoder, json_object_get(schema, "fields"), depth);
    if (text_equal(type, "array"))
        return decode_runs(decoder, json_object_get(schema, "items"), json_array(), depth);
    if (text_equal(type, "map"))
        return decode_runs(decoder, json_object_get(schema, "values"), json_object(), depth);
    if (text_equal(type, "boolean"))
        return json_boolean(scan_u8(in));
    if (text_equal(type, "float") || text_equal(type, "double"))
        return string_of(scan_bytes(in, type[0] == 'f' ? sizeof(float) : sizeof(double)));
    if (text_equal(type, "fixed"))
        return string_of(scan_bytes(in, field_count(schema, "size")));
    return decode(decoder, json_object_get(decoder->named, type), depth);
}

static bool malformed(Error *err) {
    return error_set(err, ERR_CONFIG, "it is not a whole Avro file that can be read here");
}

static bool unpack_block(const char *codec, Slice block, Buffer *out) {
    enum { CHECKSUM_BYTES = 4 };
    Packing packing = codec[0] == '\0' || text_equal(codec, "null") ? PACKING_NONE
                      : text_equal(codec, "deflate")                ? PACKING_DEFLATE
                      : text_equal(codec, "zstandard")              ? PACKING_ZSTD
                      : text_equal(codec, "snappy")                 ? PACKING_SNAPPY
                                                                    : PACKING_UNKNOWN;
    if (packing == PACKING_SNAPPY && block.size_bytes >= CHECKSUM_BYTES)
        block.size_bytes -= CHECKSUM_BYTES;
    buffer_clear(out);
    return unpack(packing, block, MAX_BLOCK_BYTES, out);
}

static bool read_blocks(Scanner *in, const json_t *header, AvroVisitor *visit, void *context,
                        Error *err) {
    Slice text = bytes_of(json_object_get(header, "avro.schema"));
    Slice marker = scan_bytes(in, MARKER_BYTES);
    json_t *schema = text.data ? json_loadb(text.data, text.size_bytes, 0, NULL) : NULL;
    Decoder decoder = {.named = json_object()};
    Buffer block = {0};
    bool going = (schema != NULL && !in->failed) || malformed(err);
    note_names(decoder.named, schema);
    while (going && scanner_left(in) > 0) {
        int64_t count = scan_zigzag(in);
        going = (unpack_block(field_text(header, "avro.codec"), scan_counted(in), &block) &&
                 slice_equal(scan_bytes(in, MARKER_BYTES), marker) &&
                 (uint64_t)count <= block.size_bytes) ||
                malformed(err);
        decoder.in = scanner_of(buffer_slice(&block));
        for (; going && count > 0; count--) {
            decoder.parts_left = MAX_PARTS;
            json_t *value = decode(&decoder, schema, 0);
            going = decoder.in.failed ? malformed(err) : visit(context, value, err);
            json_decref(value);
        }
        going = going && (scanner_done(&decoder.in) || malformed(err));
    }
    buffer_free(&block);
    json_decref(decoder.named);
    json_decref(schema);
    return going;
}

bool avro_read(Slice file, json_t **header, AvroVisitor *visit, void *context, Error *err) {
    Decoder decoder = {scanner_of(file), NULL, MAX_PARTS};
    decoder.in.failed = !slice_is(scan_bytes(&decoder.in, strlen(MAGIC)), MAGIC);
    json_t *bytes = json_string("bytes"), *found = decode_runs(&decoder, bytes, json_object(), 0);
    bool read = read_blocks(&decoder.in, found, visit, context, err);
    if (header != NULL)
        *header = json_incref(found);
    json_decref(found);
    json_decref(bytes);
    return read;
}
