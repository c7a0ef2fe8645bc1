/* A Column's detail. */
#pragma once

#include "source/mysql/values.h"

/* Types that are selected, compared and logged alike. */
typedef enum {
    MY_INTEGER,
    MY_BIT,
    MY_YEAR,
    MY_REAL,
    MY_DECIMAL,
    MY_DATE, /* also DATETIME and TIMESTAMP */
    MY_TIME,
    MY_TEXT,
    MY_LABELS, /* ENUM and SET */
    MY_BYTES,
    MY_JSON,
    MY_UUID,
    MY_INET4,
    MY_INET6,
} MyFamily;

typedef struct {
    MyFamily family;
    bool prints_inexactly; /* it is rounded, or padded with zeros */
    const char *charset, *collation;
    bool is_utf8; /* so it is selected as it is */
} MyColumn;

static inline const MyColumn *my_column(const Column *column) {
    return column->detail;
}

/* The smallest that holds so many bits beside a sign. */
static inline TypeKind my_integer_kind(unsigned bits) {
    return bits < 16 ? TYPE_INT16 : bits < 32 ? TYPE_INT32 : bits < 64 ? TYPE_INT64 : TYPE_DECIMAL;
}
