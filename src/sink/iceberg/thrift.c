#include "sink/iceberg/thrift.h"

enum { MAX_DEPTH = 16, MAX_TREE_BYTES = 256 << 20 };

static void put_header(ThriftOut *out, int id, ThriftType type) {
    if (id == 0)
        return;
    buffer_add_char(out->out, (char)((id - out->last_id) << 4 | (int)type));
    out->last_id = id;
}

void thrift_bool(ThriftOut *out, int id, bool value) {
    put_header(out, id, value ? THRIFT_TRUE : THRIFT_FALSE);
}

void thrift_i32(ThriftOut *out, int id, int64_t value) {
    put_header(out, id, THRIFT_I32);
    buffer_add_zigzag(out->out, value);
}

void thrift_i64(ThriftOut *out, int id, int64_t value) {
    put_header(out, id, THRIFT_I64);
    buffer_add_zigzag(out->out, value);
}

void thrift_binary(ThriftOut *out, int id, Slice bytes) {
    put_header(out, id, THRIFT_BINARY);
    buffer_add_leb128(out->out, bytes.size_bytes);
    buffer_add_slice(out->out, bytes);
}

void thrift_list(ThriftOut *out, int id, ThriftType type, size_t count) {
    put_header(out, id, THRIFT_LIST);
    buffer_add_char(out->out, (char)((count < 15 ? count : 15) << 4 | type));
    if (count >= 15)
        buffer_add_leb128(out->out, count);
}

ThriftOut thrift_struct(ThriftOut *out, int id) {
    put_header(out, id, THRIFT_STRUCT);
    return (ThriftOut){out->out, 0};
}

void thrift_end(ThriftOut *out) {
    buffer_add_char(out->out, 0);
}

static Thrift read_value(Arena *arena, Scanner *in, int type, int depth);

static void read_fields(Arena *arena, Scanner *in, Thrift *value, int depth) {
    int16_t id = 0;
    for (uint8_t header; (header = scan_u8(in)) != 0 && !in->failed;) {
        int type = header & 15;
        id = (int16_t)(header >> 4 ? id + (header >> 4) : scan_zigzag(in));
        Thrift field = type == THRIFT_TRUE || type == THRIFT_FALSE
                           ? (Thrift){.integer = type == THRIFT_TRUE}
                           : read_value(arena, in, type, depth);
        field.id = id;
        ARENA_PUSH(arena, value->items, value->count, field);
    }
}

/* A map's keys and values take turns. */
static void read_items(Arena *arena, Scanner *in, bool is_map, Thrift *value, int depth) {
    uint64_t count = is_map ? scan_leb128(in) : 0;
    uint8_t types = !is_map || count > 0 ? scan_u8(in) : 0;
    if (!is_map)
        count = types >> 4 == 15 ? scan_leb128(in) : types >> 4;
    in->failed |= count > scanner_left(in);
    for (uint64_t i = 0; i < count << is_map && !in->failed; i++) {
        Thrift item = read_value(arena, in, is_map && i % 2 == 0 ? types >> 4 : types & 15, depth);
        ARENA_PUSH(arena, value->items, value->count, item);
    }
}

static Thrift read_value(Arena *arena, Scanner *in, int type, int depth) {
    Thrift value = {0};
    if (depth > MAX_DEPTH || arena->used_bytes > MAX_TREE_BYTES || type == 0 ||
        type > THRIFT_STRUCT)
        in->failed = true;
    else if (type <= THRIFT_BYTE)
        value.integer = scan_u8(in);
    else if (type <= THRIFT_I64)
        value.integer = scan_zigzag(in);
    else if (type <= THRIFT_BINARY)
        value.bytes = scan_bytes(in, type == THRIFT_DOUBLE ? sizeof(double) : scan_leb128(in));
    else if (type == THRIFT_STRUCT)
        read_fields(arena, in, &value, depth + 1);
    else
        read_items(arena, in, type == THRIFT_MAP, &value, depth + 1);
    return value;
}

const Thrift *thrift_read(Arena *arena, Scanner *in) {
    Thrift *value = ARENA_NEW(arena, Thrift, 1);
    read_fields(arena, in, value, 0);
    return value;
}

const Thrift *thrift_field(const Thrift *fields, int id) {
    static const Thrift ABSENT = {.bytes = {"", 0}};
    for (size_t i = 0; i < fields->count; i++)
        if (fields->items[i].id == id)
            return &fields->items[i];
    return &ABSENT;
}
