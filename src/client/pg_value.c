#include "client/pg_value.h"

#include "data/decimal.h"

static const struct {
    uint32_t oid;
    const char *name;
    const char *spelling; /* as format_type has it, if that differs */
} TYPES[] = {
    [TYPE_BOOL] = {16, "bool", "boolean"},
    [TYPE_INT16] = {21, "int2", "smallint"},
    [TYPE_INT32] = {23, "int4", "integer"},
    [TYPE_INT64] = {20, "int8", "bigint"},
    [TYPE_FLOAT32] = {700, "float4", "real"},
    [TYPE_FLOAT64] = {701, "float8", "double precision"},
    [TYPE_DATE] = {1082, "date"},
    [TYPE_TIME] = {1083, "time", "time without time zone"},
    [TYPE_TIMESTAMP] = {1114, "timestamp", "timestamp without time zone"},
    [TYPE_TIMESTAMPTZ] = {1184, "timestamptz", "timestamp with time zone"},
    [TYPE_DECIMAL] = {1700, "numeric"},
    [TYPE_UUID] = {2950, "uuid"},
    [TYPE_BYTES] = {17, "bytea"},
    [TYPE_TEXT] = {25, "text"},
    [TYPE_JSON] = {114, "json"},
    [TYPE_JSONB] = {3802, "jsonb"},
    [TYPE_OTHER] = {25, "text"},
};

static TypeKind pg_kind_of(uint32_t type_oid) {
    enum { NAME_OID = 19, BPCHAR_OID = 1042, VARCHAR_OID = 1043 };
    if (type_oid == NAME_OID || type_oid == BPCHAR_OID || type_oid == VARCHAR_OID)
        return TYPE_TEXT;
    TypeKind kind = 0;
    while (kind < TYPE_OTHER && TYPES[kind].oid != type_oid)
        kind++;
    return kind;
}

void pg_type_column(Column *column, uint32_t type_oid, int64_t modifier, bool is_enum) {
    column->kind = is_enum ? TYPE_TEXT : pg_kind_of(type_oid);
    modifier -= 4;
    if (column->kind == TYPE_DECIMAL && modifier >= 0) {
        column->precision = (int)(modifier >> 16);
        column->scale = (int)((modifier & 0x7ff) ^ 0x400) - 0x400; /* eleven bits, signed */
    }
}

uint32_t pg_oid_of(TypeKind kind) {
    return TYPES[kind].oid;
}

const char *pg_type_of(TypeKind kind) {
    return TYPES[kind].spelling ? TYPES[kind].spelling : TYPES[kind].name;
}

/* A numeric is a count of groups of four digits, the weight of the first, a sign, the number of
 * digits shown after the point, and the groups: each in 16 bits. */
enum {
    NUMERIC_NEGATIVE = 0x4000,
    NUMERIC_NAN = 0xC000,
    NUMERIC_INFINITY = 0xD000,
    NUMERIC_MINUS_INFINITY = 0xF000,
    NUMERIC_MAX_SCALE = 0x3FFF,
};

static char *put_group(char *out, Scanner *in, bool stored) {
    unsigned group = stored && scanner_left(in) > 0 ? scan_be16(in) : 0;
    in->failed |= group > 9999;
    for (int i = 3; i >= 0; i--, group /= 10)
        out[i] = (char)('0' + group % 10);
    return out + 4;
}

static bool decode_numeric(Arena *arena, Scanner *in, Value *value) {
    size_t group_count = scan_be16(in);
    int weight = (int16_t)scan_be16(in), sign = scan_be16(in), scale = scan_be16(in);
    if (in->failed || scanner_left(in) != 2 * group_count)
        return false;
    if (sign == NUMERIC_NAN || sign == NUMERIC_INFINITY || sign == NUMERIC_MINUS_INFINITY) {
        const char *word = sign == NUMERIC_NAN ? "NaN" : &"-Infinity"[sign == NUMERIC_INFINITY];
        *value = value_of_bytes(arena, slice_of(word));
        return true;
    }
    if ((sign != 0 && sign != NUMERIC_NEGATIVE) || scale > NUMERIC_MAX_SCALE)
        return false;

    int whole_groups = weight < 0 ? 1 : weight + 1;
    Blob *blob = blob_new(arena, (size_t)(4 * whole_groups + scale) + 5);
    char *whole = blob->data + (sign != 0), *end = whole;
    blob->data[0] = '-';
    for (int i = 0; i < whole_groups; i++)
        end = put_group(end, in, weight >= 0);
    size_t zeros = 0;
    while (zeros < 3 && whole[zeros] == '0')
        zeros++;
    end -= zeros;
    memmove(whole, whole + zeros, (size_t)(end - whole));
    if (scale > 0) {
        *end++ = '.';
        for (int digit = 0, place = -1; digit < scale; digit += 4, place--)
            put_group(end + digit, in, place <= weight);
        end += scale;
    }
    blob->size_bytes = (uint32_t)(end - blob->data);
    value->blob = blob;
    return !in->failed;
}

/* The digit worth 10^power. */
static int digit_at(const DecimalParts *parts, int power) {
    if (power >= 0)
        return (size_t)power < parts->whole.size_bytes
                   ? parts->whole.data[parts->whole.size_bytes - 1 - (size_t)power] - '0'
                   : 0;
    return (size_t)-power <= parts->fraction.size_bytes ? parts->fraction.data[-power - 1] - '0'
                                                        : 0;
}

static void encode_numeric(Buffer *out, Slice text) {
    DecimalParts parts = decimal_split(text);
    int whole_groups = (int)(parts.whole.size_bytes + 3) / 4;
    int fraction_groups = (int)(parts.fraction.size_bytes + 3) / 4;
    uint16_t sign = parts.negative ? NUMERIC_NEGATIVE : 0;
    if (parts.class == DECIMAL_NAN)
        sign = NUMERIC_NAN;
    else if (parts.class == DECIMAL_INFINITE)
        sign = parts.negative ? NUMERIC_MINUS_INFINITY : NUMERIC_INFINITY;
    buffer_add_be16(out, (uint16_t)(whole_groups + fraction_groups));
    buffer_add_be16(out, (uint16_t)(whole_groups ? whole_groups - 1 : 0));
    buffer_add_be16(out, sign);
    buffer_add_be16(out, (uint16_t)parts.fraction.size_bytes);
    for (int place = whole_groups - 1; place >= -fraction_groups; place--) {
        int group = 0;
        for (int i = 3; i >= 0; i--)
            group = group * 10 + digit_at(&parts, 4 * place + i);
        buffer_add_be16(out, (uint16_t)group);
    }
}

typedef union {
    uint32_t bits;
    float real;
} Float32;

bool pg_value_decode(Arena *arena, TypeKind kind, Slice bytes, Value *value) {
    Scanner in = scanner_of(bytes);
    switch (kind) {
    case TYPE_BOOL:
        value->integer = scan_u8(&in) != 0;
        break;
    case TYPE_INT16:
        value->integer = (int16_t)scan_be16(&in);
        break;
    case TYPE_INT32:
    case TYPE_DATE:
        value->integer = (int32_t)scan_be32(&in);
        break;
    case TYPE_INT64:
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        value->integer = (int64_t)scan_be64(&in);
        break;
    case TYPE_FLOAT32:
        *value = value_of_real((Float32){.bits = scan_be32(&in)}.real);
        break;
    case TYPE_FLOAT64:
        *value = value_of_real((Value){.integer = (int64_t)scan_be64(&in)}.real);
        break;
    case TYPE_DECIMAL:
        return decode_numeric(arena, &in, value);
    case TYPE_UUID:
        *value = value_of_bytes(arena, scan_bytes(&in, 16));
        break;
    default:
        in.failed = kind == TYPE_JSONB && !scan_if(&in, 1); /* its format's version */
        *value = value_of_bytes(arena, scan_bytes(&in, scanner_left(&in)));
    }
    return scanner_done(&in);
}

static void encode_value(Buffer *out, TypeKind kind, const Value *value) {
    switch (kind) {
    case TYPE_BOOL:
        buffer_add_char(out, (char)value->integer);
        break;
    case TYPE_INT16:
        buffer_add_be16(out, (uint16_t)value->integer);
        break;
    case TYPE_INT32:
    case TYPE_DATE:
        buffer_add_be32(out, (uint32_t)value->integer);
        break;
    case TYPE_FLOAT32:
        buffer_add_be32(out, (Float32){.real = (float)value->real}.bits);
        break;
    case TYPE_DECIMAL:
        encode_numeric(out, value_bytes(kind, value));
        break;
    default:
        if (kind == TYPE_JSONB)
            buffer_add_char(out, 1);
        if (type_is_blob(kind))
            buffer_add_slice(out, value_bytes(kind, value));
        else
            buffer_add_be64(out, (uint64_t)value->integer);
    }
}

void pg_cell_encode(Buffer *out, TypeKind kind, Image image, size_t column) {
    buffer_add_be32(out, UINT32_MAX);
    if (image_state(image, column) != CELL_PRESENT)
        return;
    size_t start = out->size_bytes;
    encode_value(out, kind, image_value(image, column));
    buffer_set_be32(out, start - 4, (uint32_t)(out->size_bytes - start));
}

void pg_array_begin(Buffer *out, TypeKind kind, size_t count) {
    const uint32_t dimensions = 1, may_have_nulls = 1, lower_bound = 1;
    buffer_add_be32(out, dimensions);
    buffer_add_be32(out, may_have_nulls);
    buffer_add_be32(out, pg_oid_of(kind));
    buffer_add_be32(out, (uint32_t)count);
    buffer_add_be32(out, lower_bound);
}

void pg_array_encode(Buffer *out, TypeKind kind, const Image *images, size_t count, size_t column) {
    pg_array_begin(out, kind, count);
    for (size_t i = 0; i < count; i++)
        pg_cell_encode(out, kind, images[i], column);
}

const char *pg_unnest_sql(Arena *arena, const Column *column, size_t number) {
    return arena_printf(arena, "unnest($%zu::pg_catalog.%s[])::%s", number,
                        TYPES[column->kind].name, column->sql_type);
}
