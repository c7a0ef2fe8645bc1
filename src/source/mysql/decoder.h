/* What the files behind values.h share. */
#pragma once

#include "source/mysql/charsets.h"
#include "source/mysql/columns.h"

#define MY_RECOPY_HINT "Run `tailrace recopy` to go on from the table as it is now."

/* The server's numbers for types. The two compressed ones are MariaDB's. */
typedef enum {
    LOGGED_TINY = 1,
    LOGGED_SHORT = 2,
    LOGGED_LONG = 3,
    LOGGED_FLOAT = 4,
    LOGGED_DOUBLE = 5,
    LOGGED_OLD_TIMESTAMP = 7,
    LOGGED_LONGLONG = 8,
    LOGGED_INT24 = 9,
    LOGGED_DATE = 10,
    LOGGED_OLD_TIME = 11,
    LOGGED_OLD_DATETIME = 12,
    LOGGED_YEAR = 13,
    LOGGED_VARCHAR = 15,
    LOGGED_BIT = 16,
    LOGGED_TIMESTAMP = 17,
    LOGGED_DATETIME = 18,
    LOGGED_TIME = 19,
    LOGGED_COMPRESSED_BLOB = 140,
    LOGGED_COMPRESSED_VARCHAR = 141,
    LOGGED_VECTOR = 242,
    LOGGED_JSON = 245,
    LOGGED_DECIMAL = 246,
    LOGGED_ENUM = 247,
    LOGGED_SET = 248,
    LOGGED_BLOB = 252,
    LOGGED_VAR_STRING = 253,
    LOGGED_CHAR = 254,
    LOGGED_GEOMETRY = 255,
} MyLoggedType;

/* What has become of a value. */
typedef enum {
    VALUE_EXACT,
    VALUE_MENDED,  /* some of its bytes were no character */
    VALUE_NO_DATE, /* so it is NULL */
    VALUE_MALFORMED,
} MyOutcome;

typedef struct {
    const char *name;
    const MyCharset *charset;
} MyNamedCharset;

typedef struct {
    uint64_t id;
    const MyCharset *charset;
} MyCollation;

struct MyDecoder {
    const Owner *owner;
    bool is_mariadb;
    Arena arena;
    MyNamedCharset *charsets; /* of its tables */
    size_t charset_count;
    MyCollation *collations; /* of those */
    size_t collation_count;
    Buffer rows, column, printed, text; /* the first two hold what was compressed */
    Arena scratch;
};

typedef struct {
    Slice text;
    bool is_mended;
} MyLabel;

/* A column as it is logged. */
typedef struct {
    MyLoggedType type;
    MyFamily family;
    TypeKind kind;
    bool is_unsigned;
    unsigned prefix_bytes;     /* of a value's length; 0 if all have size_bytes */
    unsigned size_bytes;       /* to which a CHAR is padded, too */
    unsigned precision, scale; /* a BIT's precision is its bits */
    uint64_t collation;
    MyLabel *labels; /* in UTF-8 once it is bound */
    size_t label_count;
    int column; /* or -1 */
    const MyCharset *charset;
} MyField;

typedef struct {
    size_t column;
    bool is_null;
    Value value;
} MyFill;

/* A field of an old image, from which the new one may start. */
typedef struct {
    Slice bytes; /* NULL has no data */
    MyOutcome outcome;
} MyOldField;

struct MyLayout {
    MyDecoder *decoder;
    Arena *arena;
    MyField *fields;
    const char **names;
    size_t count, json_count;
    const Table *table;
    MyFill *fills;
    size_t fill_count;
    MyOldField *old; /* room for one image */
};

/* These two are of up to eight bytes. */
static inline uint64_t my_big_endian(const char *bytes, size_t size_bytes) {
    uint64_t number = 0;
    for (size_t i = 0; i < size_bytes; i++)
        number = number << 8 | (uint8_t)bytes[i];
    return number;
}

static inline uint64_t my_little_endian(Slice bytes) {
    uint64_t number = 0;
    for (size_t i = bytes.size_bytes; i-- > 0;)
        number = number << 8 | (uint8_t)bytes.data[i];
    return number;
}

/* MariaDB may store a negative zero, but a SELECT gives it without its sign. */
static inline Value my_real_value(const MyDecoder *decoder, double real) {
    return value_of_real(decoder->is_mariadb ? real + 0.0 : real);
}

/* Leaves the buffer empty, as each of the decoder's is between values. */
static inline Value my_take_value(Arena *arena, Buffer *buffer) {
    Value value = value_of_bytes(arena, buffer_slice(buffer));
    buffer_clear(buffer);
    return value;
}

/* decoder.c */
/* NULL if it is not built in, and none of its tables has it. */
const MyCharset *my_decoder_charset(const MyDecoder *decoder, const char *name);
/* Converts text, in which it may find bytes that are no character. */
MyOutcome my_decode_text(MyDecoder *decoder, Arena *arena, const MyCharset *charset, Slice bytes,
                         Value *value);
/* Of 4 or 16 bytes. */
Value my_decode_address(MyDecoder *decoder, Arena *arena, Slice bytes);
/* For a mended value or no date: counts it if it is in a new image, and fails if it is in a key. */
MUST_USE bool my_note_substitute(const MyDecoder *decoder, const Table *table, size_t column,
                                 MyOutcome outcome, bool is_new, Error *err);

/* fields.c */
/* bytes are without their length. */
MyOutcome my_field_decode(MyDecoder *decoder, Arena *arena, const MyField *field, Slice bytes,
                          Value *value);
/* Binary JSON, with any number of diffs applied to it. */
MyOutcome my_field_decode_json(MyDecoder *decoder, Arena *arena, Slice document, Slice diffs,
                               Value *value);

/* packed_decimal.c */
/* 0 if there is no such type. */
unsigned my_decimal_size_bytes(unsigned precision, unsigned scale);
MUST_USE bool my_decimal_print(Buffer *out, unsigned precision, unsigned scale, Slice bytes);

/* temporal.c */
typedef struct {
    bool is_negative;
    unsigned year, month, day, hour, minute, second, microsecond;
} MyMoment;

/* From the server's own number for a date and time, or a TIME, with microseconds in 24 bits. */
MyMoment my_moment_unpack(int64_t packed, bool has_date);
/* As a DATE, or either kind of timestamp. */
MyOutcome my_moment_value(const MyMoment *moment, TypeKind kind, Value *value);
/* As PostgreSQL prints an interval. */
Value my_moment_interval(MyDecoder *decoder, Arena *arena, const MyMoment *moment);
/* Appends [-]hh:mm:ss.ffffff. */
void my_moment_print_time(Buffer *out, const MyMoment *moment);
/* Of MY_DATE and MY_TIME. */
MyOutcome my_temporal_decode(MyDecoder *decoder, Arena *arena, const MyField *field, Slice bytes,
                             Value *value);
