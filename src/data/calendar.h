/* Dates and times as text, in the proleptic Gregorian calendar. value.h has the units. */
#pragma once

#include "base/buffer.h"
#include "data/table.h"

#define CALENDAR_DAY_US INT64_C(86400000000)
#define CALENDAR_UNIX_DAYS INT64_C(10957) /* from 1970-01-01 to 2000-01-01 */
#define CALENDAR_UNIX_US (CALENDAR_UNIX_DAYS * CALENDAR_DAY_US)

/* b is positive. */
static inline int64_t floor_divide(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

/* Days since 2000-01-01. Year 0 is 1 BC. */
int64_t calendar_days(int64_t year, int month, int day);
void calendar_format(Buffer *out, TypeKind kind, int64_t value);
MUST_USE bool calendar_parse(TypeKind kind, Slice text, int64_t *value);
/* A timestamp as people and programs write it: with T or a space, and perhaps no time or no zone,
 * which is then UTC. Digits past the microsecond are dropped. */
MUST_USE bool calendar_parse_iso(Slice text, int64_t *value);
