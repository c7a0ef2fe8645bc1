/* A CEL value, small enough to be passed in two registers. It borrows what it points to. */
#pragma once

#include "base/buffer.h"

typedef enum {
    KIND_NULL,
    KIND_BOOL,
    KIND_INT,
    KIND_UINT,
    KIND_DOUBLE,
    KIND_DECIMAL,
    KIND_STRING,
    KIND_BYTES,
    KIND_TIMESTAMP,
    KIND_DURATION,
    KIND_LIST,
    KIND_MAP,
    KIND_TYPE,
    KIND_SQL_NULL, /* a NULL column: it passes through operators, where null is an error */
    KIND_ERROR,    /* a value, since && and || can absorb it */
} Kind;

/* A set of kinds. */
typedef uint32_t Kinds;

enum {
    K_NULL = 1 << KIND_NULL,
    K_BOOL = 1 << KIND_BOOL,
    K_INT = 1 << KIND_INT,
    K_UINT = 1 << KIND_UINT,
    K_DOUBLE = 1 << KIND_DOUBLE,
    K_DECIMAL = 1 << KIND_DECIMAL,
    K_STRING = 1 << KIND_STRING,
    K_BYTES = 1 << KIND_BYTES,
    K_TIMESTAMP = 1 << KIND_TIMESTAMP,
    K_DURATION = 1 << KIND_DURATION,
    K_LIST = 1 << KIND_LIST,
    K_MAP = 1 << KIND_MAP,
    K_TYPE = 1 << KIND_TYPE,
    K_SQL_NULL = 1 << KIND_SQL_NULL,

    K_ANY = K_SQL_NULL - 1,
    K_REAL = K_INT | K_DOUBLE,
    K_SIGNED = K_REAL | K_DECIMAL, /* these mix in arithmetic */
    K_NUMBER = K_SIGNED | K_UINT,
    K_KEY = K_BOOL | K_INT | K_UINT | K_STRING,
    K_JSON = K_NULL | K_BOOL | K_SIGNED | K_STRING | K_LIST | K_MAP,
};

typedef struct Datum Datum;
typedef struct Dict Dict;
typedef struct Numeric Numeric;

struct Datum {
    Kind kind;
    union {
        uint32_t size;  /* the bytes of a string or of bytes; the items of a list */
        uint32_t nanos; /* of a timestamp */
    };
    union {
        /* Also a bool, a type's Kind, a duration's nanoseconds, a timestamp's Unix seconds. */
        int64_t integer;
        uint64_t natural;
        double real;
        const Numeric *numeric;
        const char *data; /* also an error's message, with a NUL */
        const Datum *items;
        const Dict *dict;
    };
};

static inline bool datum_is(Datum datum, Kinds kinds) {
    return (kinds >> datum.kind & 1) != 0;
}

static inline bool datum_failed(Datum datum) {
    return datum.kind == KIND_ERROR;
}

static inline Datum datum_bool(bool truth) {
    return (Datum){.kind = KIND_BOOL, .integer = truth};
}

static inline Datum datum_int(int64_t integer) {
    return (Datum){.kind = KIND_INT, .integer = integer};
}

static inline Datum datum_uint(uint64_t natural) {
    return (Datum){.kind = KIND_UINT, .natural = natural};
}

static inline Datum datum_double(double real) {
    return (Datum){.kind = KIND_DOUBLE, .real = real};
}

static inline Datum datum_duration(int64_t nanoseconds) {
    return (Datum){.kind = KIND_DURATION, .integer = nanoseconds};
}

static inline Datum datum_type(Kind kind) {
    return (Datum){.kind = KIND_TYPE, .integer = kind};
}

static inline Datum datum_of_slice(Kind kind, Slice bytes) {
    return (Datum){.kind = kind, .size = (uint32_t)bytes.size_bytes, .data = bytes.data};
}

static inline Datum datum_string(Slice text) {
    return datum_of_slice(KIND_STRING, text);
}

static inline Datum datum_list(const Datum *items, size_t count) {
    return (Datum){.kind = KIND_LIST, .size = (uint32_t)count, .items = items};
}

static inline Datum datum_error(const char *message) {
    return (Datum){.kind = KIND_ERROR, .data = message};
}

static inline Slice datum_slice(Datum datum) {
    return (Slice){datum.data, datum.size};
}

/* For messages. */
const char *kind_name(Kind kind);
/* The same of a set: "dyn" if it has several kinds besides null. */
const char *kinds_name(Kinds kinds);
/* By the name that type() gives it. */
MUST_USE bool kind_from_type_name(const char *name, Kind *kind);
/* The kind that holds every one of these numbers. */
Kind kinds_widest(Kinds numbers);

/* Appends what string() gives, for anything but bytes, a list or a map. */
void datum_format(Buffer *out, Datum datum);
