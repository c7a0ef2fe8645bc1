/* Thrift's compact protocol, in which Parquet describes its pages and files. */
#pragma once

#include "base/buffer.h"

typedef enum {
    THRIFT_TRUE = 1,
    THRIFT_FALSE,
    THRIFT_BYTE,
    THRIFT_I16,
    THRIFT_I32,
    THRIFT_I64,
    THRIFT_DOUBLE,
    THRIFT_BINARY,
    THRIFT_LIST,
    THRIFT_SET,
    THRIFT_MAP,
    THRIFT_STRUCT,
} ThriftType;

/* Writes one struct, whose fields come in rising order, no more than 15 apart. Where a field's id
 * is 0, the value is an item of a list. */
typedef struct {
    Buffer *out;
    int last_id;
} ThriftOut;

void thrift_bool(ThriftOut *out, int id, bool value);
void thrift_i32(ThriftOut *out, int id, int64_t value);
void thrift_i64(ThriftOut *out, int id, int64_t value);
void thrift_binary(ThriftOut *out, int id, Slice bytes);
/* Its items follow. */
void thrift_list(ThriftOut *out, int id, ThriftType type, size_t count);
ThriftOut thrift_struct(ThriftOut *out, int id);
void thrift_end(ThriftOut *out);

typedef struct Thrift {
    int id;
    int64_t integer; /* a bool too */
    Slice bytes;
    struct Thrift *items; /* a list's, or a struct's fields */
    size_t count;
} Thrift;

/* Reads a struct, which borrows from the input. Sets in->failed. */
const Thrift *thrift_read(Arena *arena, Scanner *in);
/* One that is absent is all zeros, with id 0. */
const Thrift *thrift_field(const Thrift *fields, int id);

static inline int64_t thrift_int(const Thrift *fields, int id) {
    return thrift_field(fields, id)->integer;
}
