/* Timestamps, of the years 1 to 9999, and durations, of 64 bits; both count nanoseconds. */
#pragma once

#include "expr/eval.h"

enum { SECOND_NS = 1000000000, HOUR_SECONDS = 3600, DAY_SECONDS = 86400 };

__extension__ typedef __int128 Int128;

typedef struct {
    int year, month, day;         /* month and day count from 1 */
    int day_of_year, day_of_week; /* from 0, which is a Sunday */
    int second_of_day;
} Civil;

/* Days since 1970. */
int64_t civil_days(int year, int month, int day);
int civil_day_of_week(int64_t days);
Civil civil_from_seconds(int64_t unix_seconds);

/* Each gives an error if the result is out of range. nanos may be negative, or many seconds. */
Datum instant_make(int64_t unix_seconds, int64_t nanos);
Datum duration_make(Int128 nanoseconds);

/* RFC 3339. */
Datum instant_parse(Eval *eval, Datum text);
void instant_format(Buffer *out, Datum instant);
/* Such as -1h30m or 0.5s. */
Datum duration_parse(Eval *eval, Datum text);
void duration_format(Buffer *out, int64_t nanoseconds);
