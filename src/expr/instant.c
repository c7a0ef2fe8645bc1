#include "expr/instant.h"

#include "data/calendar.h"
#include "expr/digits.h"

#define FIRST_SECOND INT64_C(-62135596800) /* 0001-01-01T00:00:00Z */
#define LAST_SECOND INT64_C(253402300799)  /* 9999-12-31T23:59:59Z */

int64_t civil_days(int year, int month, int day) {
    return calendar_days(year, month, day) + CALENDAR_UNIX_DAYS;
}

int civil_day_of_week(int64_t days) {
    return (int)((days % 7 + 11) % 7); /* 1970 began on a Thursday */
}

Civil civil_from_seconds(int64_t unix_seconds) {
    int64_t days = floor_divide(unix_seconds, DAY_SECONDS);
    /* Both guesses are right or a little late. */
    Civil civil = {.year = 1970 + (int)floor_divide((days + 2) * 400, 146097)};
    while (civil_days(civil.year, 1, 1) > days)
        civil.year--;
    civil.day_of_year = (int)(days - civil_days(civil.year, 1, 1));
    civil.month = civil.day_of_year >= 29 * 11 ? 12 : civil.day_of_year / 29 + 1;
    while (civil_days(civil.year, civil.month, 1) > days)
        civil.month--;
    civil.day = (int)(days - civil_days(civil.year, civil.month, 1)) + 1;
    civil.day_of_week = civil_day_of_week(days);
    civil.second_of_day = (int)(unix_seconds - days * DAY_SECONDS);
    return civil;
}

Datum instant_make(int64_t unix_seconds, int64_t nanos) {
    int64_t carried = floor_divide(nanos, SECOND_NS);
    if (unix_seconds < FIRST_SECOND - carried || unix_seconds > LAST_SECOND - carried)
        return datum_error("a timestamp is outside the years 1 to 9999");
    return (Datum){.kind = KIND_TIMESTAMP,
                   .nanos = (uint32_t)((nanos % SECOND_NS + SECOND_NS) % SECOND_NS),
                   .integer = unix_seconds + carried};
}

Datum duration_make(Int128 nanoseconds) {
    if (nanoseconds < INT64_MIN || nanoseconds > INT64_MAX)
        return datum_error("a duration is longer than the limit of about 292 years");
    return datum_duration((int64_t)nanoseconds);
}

/* The digits after a point, times unit, rounded down. */
static int64_t fraction_of(Slice digits, int64_t unit) {
    int64_t part = 0;
    for (size_t i = digits.size_bytes; i-- > 0;)
        part = (part + (digits.data[i] - '0') * unit) / 10;
    return part;
}

/* Two digits, after one of the characters of marks. */
static int scan_field(Scanner *in, const char *marks, int lowest, int highest) {
    char mark = (char)scan_u8(in);
    int value = (int)digits_scan_fixed(in, 2, 10);
    in->failed |= mark == '\0' || strchr(marks, mark) == NULL || value < lowest || value > highest;
    return value;
}

Datum instant_parse(Eval *eval, Datum text) {
    Scanner in = scanner_of(datum_slice(text));
    int year = (int)digits_scan_fixed(&in, 4, 10);
    int month = scan_field(&in, "-", 1, 12);
    int day = scan_field(&in, "-", 1, 31);
    int seconds = scan_field(&in, "Tt", 0, 23) * HOUR_SECONDS;
    seconds += scan_field(&in, ":", 0, 59) * 60;
    seconds += scan_field(&in, ":", 0, 59);
    int64_t nanos = 0;
    if (scan_if(&in, '.')) {
        in.failed |= !digits_ahead(&in);
        nanos = fraction_of(digits_scan(&in), SECOND_NS);
    }
    if (!scan_if(&in, 'Z') && !scan_if(&in, 'z')) {
        int sign = in.at < in.end && *in.at == '-' ? -1 : 1;
        seconds -= sign * scan_field(&in, "+-", 0, 23) * HOUR_SECONDS;
        seconds -= sign * scan_field(&in, ":", 0, 59) * 60;
    }
    int64_t days = civil_days(year, month, day);
    if (!scanner_done(&in) || (month < 12 && days >= civil_days(year, month + 1, 1)))
        return eval_fail(eval, "%s is not a timestamp such as \"2024-01-31T12:00:00Z\"",
                         eval_quote(eval, text));
    return instant_make(days * DAY_SECONDS + seconds, nanos);
}

static void format_nanos(Buffer *out, uint64_t nanos) {
    if (nanos == 0)
        return;
    buffer_add_char(out, '.');
    buffer_add_digits(out, nanos, 9);
    while (out->data[out->size_bytes - 1] == '0')
        out->size_bytes--;
}

void instant_format(Buffer *out, Datum instant) {
    int64_t days = floor_divide(instant.integer, DAY_SECONDS);
    calendar_format(out, TYPE_DATE, days - CALENDAR_UNIX_DAYS);
    buffer_add_char(out, 'T');
    calendar_format(out, TYPE_TIME, (instant.integer - days * DAY_SECONDS) * 1000000);
    format_nanos(out, instant.nanos);
    buffer_add_char(out, 'Z');
}

/* In nanoseconds, or 0 if there is no such unit. */
static int64_t scan_unit(Scanner *in) {
    static const struct {
        const char *name;
        int64_t size;
    } units[] = {{"ns", 1},
                 {"us", 1000},
                 {"µs", 1000},
                 {"ms", 1000000},
                 {"s", SECOND_NS},
                 {"m", INT64_C(60) * SECOND_NS},
                 {"h", INT64_C(3600) * SECOND_NS}};
    Slice name = {in->at, 0};
    for (; in->at < in->end && *in->at != '.' && !digits_ahead(in); in->at++)
        name.size_bytes++;
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (slice_is(name, units[i].name))
            return units[i].size;
    return 0;
}

Datum duration_parse(Eval *eval, Datum text) {
    Scanner in = scanner_of(datum_slice(text));
    bool negative = digits_scan_sign(&in);
    if (slice_is((Slice){in.at, scanner_left(&in)}, "0"))
        return datum_duration(0);
    Int128 total = 0;
    do {
        Slice whole = digits_scan(&in);
        scan_if(&in, '.');
        Slice fraction = digits_scan(&in);
        int64_t unit = scan_unit(&in);
        if (unit == 0 || whole.size_bytes + fraction.size_bytes == 0)
            return eval_fail(eval, "%s is not a duration such as \"1h30m\" or \"0.5s\"",
                             eval_quote(eval, text));
        uint64_t count = 0;
        if (whole.size_bytes > 0 && !digits_value(whole, 10, &count))
            count = UINT64_MAX;
        total += (Int128)count * unit + fraction_of(fraction, unit);
    } while (in.at < in.end && total <= UINT64_MAX);
    return duration_make(negative ? -total : total);
}

void duration_format(Buffer *out, int64_t nanoseconds) {
    uint64_t size = nanoseconds < 0 ? -(uint64_t)nanoseconds : (uint64_t)nanoseconds;
    if (nanoseconds < 0)
        buffer_add_char(out, '-');
    buffer_add_digits(out, size / SECOND_NS, 1);
    format_nanos(out, size % SECOND_NS);
    buffer_add_char(out, 's');
}
