/* The columns of a table map. */
#include "source/mysql/decoder.h"

enum { MAX_FIELDS = 8192, BINARY_COLLATION = 63, MAX_FRACTION_DIGITS = 6 };

enum {
    TAG_SIGNEDNESS = 1,
    TAG_USUAL_COLLATION = 2,
    TAG_COLLATIONS = 3,
    TAG_NAMES = 4,
    TAG_SET_LABELS = 5,
    TAG_ENUM_LABELS = 6,
    TAG_USUAL_LABEL_COLLATION = 10,
    TAG_LABEL_COLLATIONS = 11,
};

/* Before the metadata is read. Types that are not listed are of TYPE_BOOL. */
static const struct {
    MyFamily family;
    TypeKind kind;
    uint8_t size_bytes;
} TYPES[256] = {
    [LOGGED_TINY] = {MY_INTEGER, TYPE_INT64, 1},
    [LOGGED_SHORT] = {MY_INTEGER, TYPE_INT64, 2},
    [LOGGED_INT24] = {MY_INTEGER, TYPE_INT64, 3},
    [LOGGED_LONG] = {MY_INTEGER, TYPE_INT64, 4},
    [LOGGED_LONGLONG] = {MY_INTEGER, TYPE_INT64, 8},
    [LOGGED_BIT] = {MY_BIT, TYPE_INT64},
    [LOGGED_YEAR] = {MY_YEAR, TYPE_INT16, 1},
    [LOGGED_FLOAT] = {MY_REAL, TYPE_FLOAT32, 4},
    [LOGGED_DOUBLE] = {MY_REAL, TYPE_FLOAT64, 8},
    [LOGGED_DECIMAL] = {MY_DECIMAL, TYPE_DECIMAL},
    [LOGGED_DATE] = {MY_DATE, TYPE_DATE, 3},
    [LOGGED_DATETIME] = {MY_DATE, TYPE_TIMESTAMP, 5},
    [LOGGED_OLD_DATETIME] = {MY_DATE, TYPE_TIMESTAMP, 8},
    [LOGGED_TIMESTAMP] = {MY_DATE, TYPE_TIMESTAMPTZ, 4},
    [LOGGED_OLD_TIMESTAMP] = {MY_DATE, TYPE_TIMESTAMPTZ, 4},
    [LOGGED_TIME] = {MY_TIME, TYPE_OTHER, 3},
    [LOGGED_OLD_TIME] = {MY_TIME, TYPE_OTHER, 3},
    [LOGGED_CHAR] = {MY_TEXT, TYPE_TEXT},
    [LOGGED_VARCHAR] = {MY_TEXT, TYPE_TEXT},
    [LOGGED_COMPRESSED_VARCHAR] = {MY_TEXT, TYPE_TEXT},
    [LOGGED_BLOB] = {MY_TEXT, TYPE_TEXT},
    [LOGGED_COMPRESSED_BLOB] = {MY_TEXT, TYPE_TEXT},
    [LOGGED_VECTOR] = {MY_BYTES, TYPE_BYTES},
    [LOGGED_GEOMETRY] = {MY_BYTES, TYPE_BYTES},
    [LOGGED_JSON] = {MY_JSON, TYPE_JSON},
};

/* ENUM and SET are logged as CHAR. Two bits of the real type hold the top of a CHAR's size. */
static bool read_char_metadata(MyField *field, Scanner *in) {
    unsigned first = scan_u8(in);
    field->type = first | 0x30;
    field->size_bytes = scan_u8(in) + ((~first & 0x30) << 4);
    if (field->type == LOGGED_CHAR) {
        field->prefix_bytes = field->size_bytes > UINT8_MAX ? 2 : 1;
        return true;
    }
    field->family = MY_LABELS;
    return (field->type == LOGGED_ENUM || field->type == LOGGED_SET) && field->size_bytes >= 1 &&
           field->size_bytes <= 8;
}

static bool read_metadata(MyField *field, Scanner *in) {
    switch (field->type) {
    case LOGGED_FLOAT:
    case LOGGED_DOUBLE:
        return scan_u8(in) == field->size_bytes;
    case LOGGED_BIT:
        field->precision = scan_u8(in);
        field->precision += 8U * scan_u8(in);
        field->size_bytes = (field->precision + 7) / 8;
        field->kind = my_integer_kind(field->precision);
        return field->size_bytes >= 1 && field->size_bytes <= 8;
    case LOGGED_DECIMAL:
        field->precision = scan_u8(in);
        field->scale = scan_u8(in);
        field->size_bytes = my_decimal_size_bytes(field->precision, field->scale);
        return field->size_bytes > 0;
    case LOGGED_TIMESTAMP:
    case LOGGED_DATETIME:
    case LOGGED_TIME:
        field->scale = scan_u8(in);
        field->size_bytes += (field->scale + 1) / 2;
        return field->scale <= MAX_FRACTION_DIGITS;
    case LOGGED_CHAR:
        return read_char_metadata(field, in);
    case LOGGED_VARCHAR:
    case LOGGED_COMPRESSED_VARCHAR:
        field->prefix_bytes = scan_le(in, 2) > UINT8_MAX ? 2 : 1;
        return true;
    case LOGGED_BLOB:
    case LOGGED_COMPRESSED_BLOB:
    case LOGGED_VECTOR:
    case LOGGED_GEOMETRY:
    case LOGGED_JSON:
        field->prefix_bytes = scan_u8(in);
        return field->prefix_bytes >= 1 && field->prefix_bytes <= 4;
    default:
        return true;
    }
}

/* Each part of the optional metadata tells only of some fields. */
static bool tells_of(const MyLayout *layout, unsigned tag, const MyField *field) {
    switch (tag) {
    case TAG_SIGNEDNESS:
        return field->family <= MY_DECIMAL && field->family != MY_BIT;
    case TAG_USUAL_COLLATION:
    case TAG_COLLATIONS:
        return field->family == MY_TEXT || field->type == LOGGED_VECTOR ||
               (field->type == LOGGED_GEOMETRY && layout->decoder->is_mariadb);
    case TAG_SET_LABELS:
        return field->type == LOGGED_SET;
    case TAG_ENUM_LABELS:
        return field->type == LOGGED_ENUM;
    case TAG_USUAL_LABEL_COLLATION:
    case TAG_LABEL_COLLATIONS:
        return field->family == MY_LABELS;
    default:
        return tag == TAG_NAMES;
    }
}

static void read_labels(Arena *arena, MyField *field, Scanner *in) {
    uint64_t count = my_scan_length(in);
    in->failed |= count > scanner_left(in);
    field->label_count = in->failed ? 0 : count;
    field->labels = ARENA_NEW(arena, MyLabel, field->label_count + 1);
    for (size_t i = 0; i < field->label_count; i++)
        field->labels[i].text = scan_bytes(in, my_scan_length(in));
}

/* The usual one is followed by pairs of a place and another collation, in rising order. */
static uint64_t scan_exception(Scanner *in, size_t place, uint64_t usual) {
    Scanner ahead = *in;
    if (scanner_left(in) == 0 || my_scan_length(&ahead) != place)
        return usual;
    *in = ahead;
    return my_scan_length(in);
}

static bool read_part(MyLayout *layout, unsigned tag, Slice part) {
    Scanner in = scanner_of(part);
    bool has_usual = tag == TAG_USUAL_COLLATION || tag == TAG_USUAL_LABEL_COLLATION;
    uint64_t usual = has_usual ? my_scan_length(&in) : 0;
    size_t place = 0;
    unsigned bits = 0;
    for (size_t i = 0; i < layout->count; i++) {
        MyField *field = &layout->fields[i];
        if (!tells_of(layout, tag, field))
            continue;
        if (tag == TAG_SIGNEDNESS) {
            bits = place % 8 == 0 ? scan_u8(&in) : bits << 1;
            field->is_unsigned = (bits & 0x80) != 0;
        } else if (tag == TAG_NAMES) {
            layout->names[i] = arena_text(layout->arena, scan_bytes(&in, my_scan_length(&in)));
        } else if (tag == TAG_SET_LABELS || tag == TAG_ENUM_LABELS) {
            read_labels(layout->arena, field, &in);
        } else {
            field->collation = has_usual ? scan_exception(&in, place, usual) : my_scan_length(&in);
        }
        place++;
    }
    return place == 0 || scanner_done(&in);
}

static void settle_kind(MyField *field) {
    if (field->family == MY_INTEGER)
        field->kind = my_integer_kind(8 * field->size_bytes - !field->is_unsigned);
    if (field->family == MY_TEXT && field->collation == BINARY_COLLATION) {
        field->family = MY_BYTES;
        field->kind = TYPE_BYTES;
    }
}

static bool malformed(Error *err) {
    error_set(err, ERR_DATA, "its table map in the binlog is malformed");
    return error_hint(err, MY_RECOPY_HINT);
}

static bool read_fields(MyLayout *layout, Slice description, Error *err) {
    Scanner in = scanner_of(description);
    Slice types = scan_bytes(&in, my_scan_length(&in));
    Scanner metadata = scanner_of(scan_bytes(&in, my_scan_length(&in)));
    size_t count = layout->count = types.size_bytes;
    scan_bytes(&in, (count + 7) / 8); /* which may be NULL */
    if (in.failed || count == 0 || count > MAX_FIELDS)
        return malformed(err);
    layout->fields = ARENA_NEW(layout->arena, MyField, count);
    layout->names = ARENA_NEW(layout->arena, const char *, count);
    layout->old = ARENA_NEW(layout->arena, MyOldField, count);
    for (size_t i = 0; i < count; i++) {
        uint8_t type = (uint8_t)types.data[i];
        if (TYPES[type].kind == TYPE_BOOL)
            return error_set(err, ERR_DATA, "the binlog has a column of the unknown type %u", type);
        layout->fields[i] = (MyField){type, TYPES[type].family, TYPES[type].kind,
                                      .size_bytes = TYPES[type].size_bytes, .column = -1};
        layout->json_count += type == LOGGED_JSON;
        metadata.failed |= !read_metadata(&layout->fields[i], &metadata);
    }
    while (scanner_done(&metadata) && !in.failed && scanner_left(&in) > 0) {
        unsigned tag = scan_u8(&in);
        Slice part = scan_bytes(&in, my_scan_length(&in));
        in.failed |= !read_part(layout, tag, part);
    }
    for (size_t i = 0; i < count; i++)
        settle_kind(&layout->fields[i]);
    return (scanner_done(&metadata) && scanner_done(&in)) || malformed(err);
}

MyLayout *my_layout_read(MyDecoder *decoder, Arena *arena, Slice description, Error *err) {
    MyLayout *layout = ARENA_NEW(arena, MyLayout, 1);
    *layout = (MyLayout){decoder, arena};
    if (!read_fields(layout, description, err))
        return NULL;
    if (layout->names[0] != NULL)
        return layout;
    error_set(
        err, ERR_CONFIG,
        "it was logged without the names of its columns, as binlog_row_metadata was not FULL");
    error_hint(err, "Run SET GLOBAL binlog_row_metadata = 'FULL', put that in the server's "
                    "configuration, and then run `tailrace recopy`.");
    return NULL;
}

const char *const *my_layout_names(const MyLayout *layout, size_t *count) {
    *count = layout->count;
    return layout->names;
}

static bool bind_charset(const MyLayout *layout, MyField *field) {
    MyDecoder *decoder = layout->decoder;
    for (size_t i = 0; i < decoder->collation_count && field->charset == NULL; i++)
        if (decoder->collations[i].id == field->collation)
            field->charset = decoder->collations[i].charset;
    for (size_t i = 0; field->charset != NULL && i < field->label_count; i++) {
        Value text;
        MyOutcome outcome =
            my_decode_text(decoder, layout->arena, field->charset, field->labels[i].text, &text);
        field->labels[i] = (MyLabel){value_bytes(TYPE_TEXT, &text), outcome == VALUE_MENDED};
    }
    return field->charset != NULL;
}

static bool bind_field(const MyLayout *layout, MyField *field, const Column *column) {
    MyFamily family = my_column(column)->family;
    /* MariaDB logs these as BINARY. */
    if (family >= MY_UUID && field->type == LOGGED_CHAR && field->family == MY_BYTES) {
        field->family = family;
        return field->size_bytes == (family == MY_INET4 ? 4 : 16);
    }
    if (field->kind != column->kind || field->family != family)
        return false;
    if (family == MY_DECIMAL)
        return (int)field->scale == column->scale && (int)field->precision <= column->precision;
    return (family != MY_TEXT && family != MY_LABELS) || bind_charset(layout, field);
}

static bool misfit(const Column *column, Error *err) {
    return error_set(err, ERR_SCHEMA, "the column \"%s\" was logged with another type than %s",
                     column->name, column->native_type);
}

bool my_layout_bind(MyLayout *layout, const Table *table, const int *columns, Error *err) {
    bool *is_logged = ARENA_NEW(layout->arena, bool, table->column_count);
    layout->table = table;
    for (size_t i = 0; i < layout->count; i++) {
        layout->fields[i].column = columns[i];
        if (columns[i] < 0)
            continue;
        is_logged[columns[i]] = true;
        if (!bind_field(layout, &layout->fields[i], &table->columns[columns[i]]))
            return misfit(&table->columns[columns[i]], err);
    }
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        MyFill fill = {i, column->fill == NULL};
        if (is_logged[i])
            continue;
        if (!fill.is_null &&
            !value_parse(layout->arena, column->kind, slice_of(column->fill), &fill.value))
            return misfit(column, err);
        ARENA_PUSH(layout->arena, layout->fills, layout->fill_count, fill);
    }
    return true;
}
