/* Timestamps and durations. */
#include "base/clock.h"
#include "expr/function.h"
#include "expr/instant.h"
#include "expr/zone.h"

typedef enum {
    PART_YEAR,
    PART_MONTH,
    PART_DATE,
    PART_DAY_OF_MONTH,
    PART_DAY_OF_YEAR,
    PART_DAY_OF_WEEK,
    PART_HOURS,
    PART_MINUTES,
    PART_SECONDS,
    PART_MILLISECONDS,
} Part;

enum { MILLISECOND_NS = 1000000, CALENDAR_STEPS = 10, MISSING_ZONE_STEPS = 1000 };

static Datum now(Eval *eval, const Call *call) {
    (void)call;
    if (eval->now_us == 0)
        eval->now_us = clock_wall_us();
    return instant_make(0, eval->now_us * 1000);
}

static Int128 nanoseconds_of(Datum value) {
    return value.kind == KIND_TIMESTAMP ? (Int128)value.integer * SECOND_NS + value.nanos
                                        : value.integer;
}

/* The variant is the second operand's sign. Two of one kind give a duration. */
static Datum add(Eval *eval, const Call *call) {
    (void)eval;
    Datum a = call->operands[0], b = call->operands[1];
    Int128 sum = nanoseconds_of(a) + call->variant * nanoseconds_of(b);
    return a.kind == b.kind ? duration_make(sum)
                            : instant_make((int64_t)(sum / SECOND_NS), (int64_t)(sum % SECOND_NS));
}

/* NULL, with no failure, for a fixed offset. */
static const void *prepare_zone(Eval *eval, Datum name, Datum *failure) {
    int offset;
    if (name.kind != KIND_STRING || zone_parse_offset(datum_slice(name), &offset))
        return NULL;
    const Zone *zone = zone_find(datum_slice(name));
    if (zone == NULL)
        *failure = eval_spend(eval, MISSING_ZONE_STEPS, 0)
                       ? eval_fail(eval, "there is no time zone %s", eval_quote(eval, name))
                       : eval_exceeded(eval);
    return zone;
}

/* In seconds, as an int. */
static Datum utc_offset(Eval *eval, const Call *call) {
    int fixed = 0;
    if (call->count == 1)
        return datum_int(0);
    Datum name = call->operands[1], failure = {.kind = KIND_NULL};
    if (!eval_spend(eval, CALENDAR_STEPS + name.size / 4, 0))
        return eval_exceeded(eval);
    if (call->prepared == NULL && zone_parse_offset(datum_slice(name), &fixed))
        return datum_int(fixed);
    const Zone *zone = call->prepared ? call->prepared : prepare_zone(eval, name, &failure);
    return zone ? datum_int(zone_offset(zone, call->operands[0].integer)) : failure;
}

static Datum timestamp_part(Eval *eval, const Call *call) {
    Datum instant = call->operands[0], offset = utc_offset(eval, call);
    if (datum_failed(offset))
        return offset;
    Civil civil = civil_from_seconds(instant.integer + offset.integer);
    const int parts[] = {[PART_YEAR] = civil.year,
                         [PART_MONTH] = civil.month - 1,
                         [PART_DATE] = civil.day,
                         [PART_DAY_OF_MONTH] = civil.day - 1,
                         [PART_DAY_OF_YEAR] = civil.day_of_year,
                         [PART_DAY_OF_WEEK] = civil.day_of_week,
                         [PART_HOURS] = civil.second_of_day / HOUR_SECONDS,
                         [PART_MINUTES] = civil.second_of_day / 60 % 60,
                         [PART_SECONDS] = civil.second_of_day % 60,
                         [PART_MILLISECONDS] = (int)(instant.nanos / MILLISECOND_NS)};
    return datum_int(parts[call->variant]);
}

/* The whole duration in that unit; but the standard has only the milliseconds of the last second.
 */
static Datum duration_part(Eval *eval, const Call *call) {
    (void)eval;
    int64_t nanoseconds = call->operands[0].integer, seconds = nanoseconds / SECOND_NS;
    return datum_int(call->variant == PART_HOURS     ? seconds / HOUR_SECONDS
                     : call->variant == PART_MINUTES ? seconds / 60
                     : call->variant == PART_SECONDS ? seconds
                                                     : nanoseconds % SECOND_NS / MILLISECOND_NS);
}

// clang-format off
#define DATE_ACCESSOR(name, part)                                                                  \
    {name, AS_METHOD, {K_TIMESTAMP}, K_INT, timestamp_part, part, NULL},                           \
    {name, AS_METHOD, {K_TIMESTAMP, K_STRING}, K_INT, timestamp_part, part, prepare_zone}

#define TIME_ACCESSOR(name, part)                                                                  \
    DATE_ACCESSOR(name, part),                                                                     \
    {name, AS_METHOD, {K_DURATION}, K_INT, duration_part, part, NULL}
// clang-format on

const Overload time_overloads[] = {
    {"now", AS_FUNCTION, {0}, K_TIMESTAMP, now, 0, NULL},
    {"+", AS_FUNCTION, {K_TIMESTAMP, K_DURATION}, K_TIMESTAMP, add, 1, NULL},
    {"+", AS_FUNCTION, {K_DURATION, K_TIMESTAMP}, K_TIMESTAMP, add, 1, NULL},
    {"+", AS_FUNCTION, {K_DURATION, K_DURATION}, K_DURATION, add, 1, NULL},
    {"-", AS_FUNCTION, {K_TIMESTAMP, K_DURATION}, K_TIMESTAMP, add, -1, NULL},
    {"-", AS_FUNCTION, {K_TIMESTAMP, K_TIMESTAMP}, K_DURATION, add, -1, NULL},
    {"-", AS_FUNCTION, {K_DURATION, K_DURATION}, K_DURATION, add, -1, NULL},
    DATE_ACCESSOR("getFullYear", PART_YEAR),
    DATE_ACCESSOR("getMonth", PART_MONTH),
    DATE_ACCESSOR("getDate", PART_DATE),
    DATE_ACCESSOR("getDayOfMonth", PART_DAY_OF_MONTH),
    DATE_ACCESSOR("getDayOfYear", PART_DAY_OF_YEAR),
    DATE_ACCESSOR("getDayOfWeek", PART_DAY_OF_WEEK),
    TIME_ACCESSOR("getHours", PART_HOURS),
    TIME_ACCESSOR("getMinutes", PART_MINUTES),
    TIME_ACCESSOR("getSeconds", PART_SECONDS),
    TIME_ACCESSOR("getMilliseconds", PART_MILLISECONDS),
    {0},
};
