#include "data/calendar.h"

/* Years are counted from March, which puts the leap day last, in cycles of 400 years. */
enum { CYCLE_DAYS = 146097, MARCH_2000 = 60 };

static int64_t days_before_year(int64_t year_of_cycle) {
    return year_of_cycle * 365 + year_of_cycle / 4 - year_of_cycle / 100 + year_of_cycle / 400;
}

static int64_t days_before_month(int64_t months_after_march) {
    return (153 * months_after_march + 2) / 5;
}

int64_t calendar_days(int64_t year, int month, int day) {
    int64_t years = year - 2000 - (month <= 2);
    int64_t cycle = floor_divide(years, 400);
    return MARCH_2000 + cycle * CYCLE_DAYS + days_before_year(years - cycle * 400) +
           days_before_month((month + 9) % 12) + day - 1;
}

/* Returns whether the date is BC. */
static bool format_date(Buffer *out, int64_t days) {
    int64_t cycle = floor_divide(days - MARCH_2000, CYCLE_DAYS);
    int64_t day = days - MARCH_2000 - cycle * CYCLE_DAYS;
    int64_t year = day / 365;
    if (days_before_year(year) > day)
        year--;
    day -= days_before_year(year);
    int64_t month = (5 * day + 2) / 153;
    day -= days_before_month(month);
    year += 2000 + cycle * 400 + (month >= 10);
    buffer_add_digits(out, (uint64_t)(year > 0 ? year : 1 - year), 4);
    buffer_add_char(out, '-');
    buffer_add_digits(out, (uint64_t)(month + 2) % 12 + 1, 2);
    buffer_add_char(out, '-');
    buffer_add_digits(out, (uint64_t)day + 1, 2);
    return year <= 0;
}

static void format_time(Buffer *out, uint64_t us) {
    uint64_t seconds = us / 1000000;
    buffer_add_digits(out, seconds / 3600, 2);
    buffer_add_char(out, ':');
    buffer_add_digits(out, seconds / 60 % 60, 2);
    buffer_add_char(out, ':');
    buffer_add_digits(out, seconds % 60, 2);
    if (us % 1000000 == 0)
        return;
    buffer_add_char(out, '.');
    buffer_add_digits(out, us % 1000000, 6);
    while (out->data[out->size_bytes - 1] == '0')
        out->size_bytes--;
}

static int64_t infinity_of(TypeKind kind) {
    return kind == TYPE_DATE ? INT32_MAX : INT64_MAX;
}

void calendar_format(Buffer *out, TypeKind kind, int64_t value) {
    if (kind == TYPE_TIME) {
        format_time(out, (uint64_t)value);
        return;
    }
    if (value == infinity_of(kind) || value == -infinity_of(kind) - 1) {
        buffer_add_text(out, value > 0 ? "infinity" : "-infinity");
        return;
    }
    bool bc = format_date(out, kind == TYPE_DATE ? value : floor_divide(value, CALENDAR_DAY_US));
    if (kind != TYPE_DATE) {
        buffer_add_char(out, ' ');
        format_time(out, (uint64_t)((value % CALENDAR_DAY_US + CALENDAR_DAY_US) % CALENDAR_DAY_US));
    }
    if (kind == TYPE_TIMESTAMPTZ)
        buffer_add_text(out, "+00:00");
    if (bc)
        buffer_add_text(out, " BC");
}

static int64_t scan_number(Scanner *in, int max_digits, int64_t lowest, int64_t highest) {
    int64_t number = 0;
    int digits = 0;
    for (; digits < max_digits && in->at < in->end && *in->at >= '0' && *in->at <= '9'; digits++)
        number = number * 10 + (*in->at++ - '0');
    in->failed |= digits == 0 || number < lowest || number > highest;
    return number;
}

/* Hours, and then as much of :minutes:seconds.fraction as there is. */
static int64_t scan_time(Scanner *in) {
    int64_t seconds = scan_number(in, 2, 0, 24) * 3600, fraction = 0;
    if (scan_if(in, ':'))
        seconds += scan_number(in, 2, 0, 59) * 60;
    if (scan_if(in, ':'))
        seconds += scan_number(in, 2, 0, 59);
    if (scan_if(in, '.')) {
        const char *start = in->at;
        fraction = scan_number(in, 6, 0, 999999);
        for (ptrdiff_t digits = in->at - start; digits < 6; digits++)
            fraction *= 10;
    }
    in->failed |= seconds * 1000000 + fraction > CALENDAR_DAY_US;
    return seconds * 1000000 + fraction;
}

static int64_t scan_date(Scanner *in, bool bc) {
    int64_t year = scan_number(in, 7, 1, 5874897);
    in->failed |= !scan_if(in, '-');
    int month = (int)scan_number(in, 2, 1, 12);
    in->failed |= !scan_if(in, '-');
    int day = (int)scan_number(in, 2, 1, 31);
    year = bc ? 1 - year : year;
    int64_t days = calendar_days(year, month, day);
    in->failed |= day > 28 && month != 12 && days >= calendar_days(year, month + 1, 1);
    return days;
}

bool calendar_parse(TypeKind kind, Slice text, int64_t *value) {
    Scanner in = scanner_of(text);
    if (kind == TYPE_TIME) {
        *value = scan_time(&in);
        return scanner_done(&in) && text.size_bytes >= strlen("00:00:00");
    }
    if (slice_is(text, "infinity") || slice_is(text, "-infinity")) {
        *value = text.data[0] == '-' ? -infinity_of(kind) - 1 : infinity_of(kind);
        return true;
    }
    bool bc = text.size_bytes > 3 && memcmp(in.end - 3, " BC", 3) == 0;
    in.end -= bc ? 3 : 0;
    *value = scan_date(&in, bc);
    if (kind == TYPE_DATE)
        return scanner_done(&in) && *value > INT32_MIN;
    in.failed |= !scan_if(&in, ' ');
    int64_t time = scan_time(&in);
    if (kind == TYPE_TIMESTAMPTZ) {
        bool west = scan_if(&in, '-');
        in.failed |= !west && !scan_if(&in, '+');
        time += west ? scan_time(&in) : -scan_time(&in);
    }
    return scanner_done(&in) && !__builtin_mul_overflow(*value, CALENDAR_DAY_US, value) &&
           !__builtin_add_overflow(*value, time, value);
}

static int64_t scan_zone(Scanner *in) {
    scan_if(in, ' ');
    bool west = scan_if(in, '-');
    if (!west && (scan_if(in, 'Z') || scan_if(in, 'z') || !scan_if(in, '+')))
        return 0;
    int64_t offset = scan_time(in);
    if (scanner_left(in) > 0)
        offset += scan_number(in, 2, 0, 59) * 60000000;
    return west ? -offset : offset;
}

bool calendar_parse_iso(Slice text, int64_t *value) {
    /* 01-02-03 could mean any of several days. */
    if (text.size_bytes < 4 || memchr(text.data + 1, '-', 3) != NULL)
        return false;
    if (calendar_parse(TYPE_TIMESTAMPTZ, text, value))
        return true;
    Scanner in = scanner_of(text);
    int64_t days = scan_date(&in, false), time = 0;

    if (scan_if(&in, ' ') || scan_if(&in, 'T') || scan_if(&in, 't')) {
        const char *start = in.at;
        time = scan_time(&in);
        while (memchr(start, '.', (size_t)(in.at - start)) && in.at < in.end && *in.at >= '0' &&
               *in.at <= '9')
            in.at++;
        time -= scan_zone(&in);
    }
    return scanner_done(&in) && !__builtin_mul_overflow(days, CALENDAR_DAY_US, value) &&
           !__builtin_add_overflow(*value, time, value);
}
