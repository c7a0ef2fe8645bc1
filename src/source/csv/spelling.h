/* Numbers and dates as people write them. One text can have several readings. */
#pragma once

#include <strings.h>

#include "base/error.h"
#include "base/slice.h"

enum { READ_POINT, READ_COMMA };                   /* a number's decimal mark */
enum { READ_DMY, READ_MDY, READ_YMD, READ_COUNT }; /* a date's order */

/* What a reading says of a text. */
enum {
    TRAIT_DEPENDS = 1 << 0,  /* another reading would give another value, or none */
    TRAIT_UNLIKELY = 1 << 1, /* only a setting can ask for this reading */
    TRAIT_FRAGILE = 1 << 2,  /* it may be a code, or its type would lose a part of it */
    TRAIT_WORD = 1 << 3,     /* NaN or an infinity */
    TRAIT_GROUPED = 1 << 4,
    TRAIT_FRACTION = 1 << 5, /* it is not written as a 64-bit integer */
    TRAIT_NO_DOUBLE = 1 << 6,
    TRAIT_TIME = 1 << 7,
    TRAIT_ZONE = 1 << 8,
    TRAIT_NOT_YMD = 1 << 9,  /* that reading would give another date, or none */
    TRAIT_ADDRESS = 1 << 10, /* its groups could be those of an IP address */
};

/* number.c */
enum { CSV_MAX_DIGITS = 1000, CSV_MAX_EXPONENT = 400 };
enum { CSV_NUMBER_BYTES = CSV_MAX_DIGITS + CSV_MAX_EXPONENT + 8 };

typedef struct {
    unsigned traits;
    bool is_negative;
    Slice whole, fraction; /* the first with its separators; or the word */
    int exponent;
    size_t digit_count;
    uint64_t digits; /* all of them as one number, if they are 19 at most */
} CsvNumber;

MUST_USE bool csv_number_scan(Slice text, int reading, CsvNumber *number);
/* As value.h has a decimal, with a NUL after it. */
Slice csv_number_text(const CsvNumber *number, char out[CSV_NUMBER_BYTES]);
MUST_USE bool csv_number_integer(const CsvNumber *number, int64_t *integer);
MUST_USE bool csv_number_real(const CsvNumber *number, double *real);
/* Whether a double would print the same digits. */
bool csv_number_suits_double(const CsvNumber *number);

/* moment.c */
typedef struct {
    unsigned traits;
    int64_t days;    /* as value.h has a date */
    int64_t time_us; /* since that day's midnight in UTC */
} CsvMoment;

MUST_USE bool csv_moment_scan(Slice text, int reading, CsvMoment *moment);

static inline bool csv_boolean_scan(Slice text, bool *value) {
    *value = text.size_bytes == strlen("true");
    return (*value || text.size_bytes == strlen("false")) &&
           strncasecmp(text.data, *value ? "true" : "false", text.size_bytes) == 0;
}

static inline bool csv_at_digit(const Scanner *in) {
    return in->at < in->end && *in->at >= '0' && *in->at <= '9';
}

/* Consumes the word if it comes next. */
static inline bool csv_scan_word(Scanner *in, const char *word) {
    bool is_next = scanner_left(in) >= strlen(word) && memcmp(in->at, word, strlen(word)) == 0;
    in->at += is_next ? strlen(word) : 0;
    return is_next;
}
