/* Values as they are logged. */
#include "source/mysql/decoder.h"
#include "source/mysql/inflate.h"
#include "source/mysql/jsonb.h"

static MyOutcome unsigned_value(MyDecoder *decoder, Arena *arena, TypeKind kind, uint64_t number,
                                Value *value) {
    value->integer = (int64_t)number;
    if (kind == TYPE_DECIMAL) {
        buffer_add_digits(&decoder->text, number, 1);
        *value = my_take_value(arena, &decoder->text);
    }
    return VALUE_EXACT;
}

static MyOutcome decode_integer(MyDecoder *decoder, Arena *arena, const MyField *field, Slice bytes,
                                Value *value) {
    uint64_t number = my_little_endian(bytes), sign = UINT64_C(0x80) << 8 * (field->size_bytes - 1);
    if (field->is_unsigned)
        return unsigned_value(decoder, arena, field->kind, number, value);
    value->integer = (int64_t)((number ^ sign) - sign);
    return VALUE_EXACT;
}

static double read_real(Slice bytes) {
    Scanner in = scanner_of(bytes);
    if (bytes.size_bytes == sizeof(float)) {
        float real;
        scan_into(&in, &real, sizeof real);
        return real;
    }
    double real;
    scan_into(&in, &real, sizeof real);
    return real;
}

/* 0 stands for a value that was none of the labels. */
static MyOutcome decode_enum(Arena *arena, const MyField *field, uint64_t number, Value *value) {
    if (number > field->label_count)
        return VALUE_MALFORMED;
    MyLabel label = number > 0 ? field->labels[number - 1] : (MyLabel){slice_of("")};
    *value = value_of_bytes(arena, label.text);
    return label.is_mended ? VALUE_MENDED : VALUE_EXACT;
}

static MyOutcome decode_set(MyDecoder *decoder, Arena *arena, const MyField *field, uint64_t bits,
                            Value *value) {
    Buffer *out = &decoder->text;
    bool is_mended = false;
    for (size_t i = 0; bits != 0 && i < field->label_count; i++, bits >>= 1) {
        if ((bits & 1) == 0)
            continue;
        if (out->size_bytes > 0)
            buffer_add_char(out, ',');
        buffer_add_slice(out, field->labels[i].text);
        is_mended |= field->labels[i].is_mended;
    }
    *value = my_take_value(arena, out);
    return bits != 0 ? VALUE_MALFORMED : is_mended ? VALUE_MENDED : VALUE_EXACT;
}

/* The log leaves out the zeros at the end of a BINARY. */
static MyOutcome decode_padded(MyDecoder *decoder, Arena *arena, const MyField *field, Slice bytes,
                               Value *value) {
    if (bytes.size_bytes > field->size_bytes)
        return VALUE_MALFORMED;
    Blob *blob = blob_new(arena, field->size_bytes);
    memset(blob->data, 0, field->size_bytes);
    memcpy(blob->data, bytes.data, bytes.size_bytes);
    value->blob = blob;
    if (field->family == MY_INET4 || field->family == MY_INET6)
        *value = my_decode_address(decoder, arena, (Slice){blob->data, blob->size_bytes});
    return VALUE_EXACT;
}

static MyOutcome decode_string(MyDecoder *decoder, Arena *arena, const MyField *field, Slice bytes,
                               Value *value) {
    if (field->family == MY_TEXT)
        return my_decode_text(decoder, arena, field->charset, bytes, value);
    if (field->type == LOGGED_CHAR)
        return decode_padded(decoder, arena, field, bytes, value);
    *value = value_of_bytes(arena, bytes);
    return VALUE_EXACT;
}

/* One that would not shrink follows a zero, unless it is empty. */
static MyOutcome decode_compressed(MyDecoder *decoder, Arena *arena, const MyField *field,
                                   Slice bytes, Value *value) {
    Scanner in = scanner_of(bytes);
    if (bytes.size_bytes == 0 || scan_if(&in, '\0'))
        return decode_string(decoder, arena, field, scan_bytes(&in, scanner_left(&in)), value);
    MyOutcome outcome =
        my_inflate(bytes, &decoder->column)
            ? decode_string(decoder, arena, field, buffer_slice(&decoder->column), value)
            : VALUE_MALFORMED;
    buffer_clear(&decoder->column);
    return outcome;
}

MyOutcome my_field_decode_json(MyDecoder *decoder, Arena *arena, Slice document, Slice diffs,
                               Value *value) {
    Jsonb root = jsonb_of(document);
    MyOutcome outcome = VALUE_MALFORMED;
    if (jsonb_apply_diffs(&decoder->scratch, &root, diffs) &&
        jsonb_print(&decoder->printed, &root, document.size_bytes + diffs.size_bytes))
        outcome = my_decode_text(decoder, arena, &my_charset_utf8, buffer_slice(&decoder->printed),
                                 value);
    buffer_clear(&decoder->printed);
    arena_reset(&decoder->scratch);
    return outcome;
}

MyOutcome my_field_decode(MyDecoder *decoder, Arena *arena, const MyField *field, Slice bytes,
                          Value *value) {
    switch (field->family) {
    case MY_INTEGER:
        return decode_integer(decoder, arena, field, bytes, value);
    case MY_BIT:
        return unsigned_value(decoder, arena, field->kind,
                              my_big_endian(bytes.data, bytes.size_bytes), value);
    case MY_YEAR:
        value->integer = bytes.data[0] ? 1900 + (uint8_t)bytes.data[0] : 0;
        return VALUE_EXACT;
    case MY_REAL:
        *value = my_real_value(decoder, read_real(bytes));
        return VALUE_EXACT;
    case MY_DECIMAL: {
        bool is_sound = my_decimal_print(&decoder->text, field->precision, field->scale, bytes);
        *value = my_take_value(arena, &decoder->text);
        return is_sound ? VALUE_EXACT : VALUE_MALFORMED;
    }
    case MY_DATE:
    case MY_TIME:
        return my_temporal_decode(decoder, arena, field, bytes, value);
    case MY_LABELS:
        return field->type == LOGGED_ENUM
                   ? decode_enum(arena, field, my_little_endian(bytes), value)
                   : decode_set(decoder, arena, field, my_little_endian(bytes), value);
    case MY_JSON:
        return my_field_decode_json(decoder, arena, bytes, slice_of(""), value);
    default:
        return field->type == LOGGED_COMPRESSED_BLOB || field->type == LOGGED_COMPRESSED_VARCHAR
                   ? decode_compressed(decoder, arena, field, bytes, value)
                   : decode_string(decoder, arena, field, bytes, value);
    }
}
