#include <ctype.h>
#include <strings.h>

#include "data/calendar.h"
#include "source/csv/spelling.h"

enum { FIRST_SHORT_YEAR = 1969 }; /* as POSIX has it */

/* A year, a month or a day. */
typedef struct {
    int value;
    int digit_count; /* 0 for a month's name */
} Part;

static inline Part scan_number(Scanner *in, int most_digits) {
    Part part = {0};
    for (; part.digit_count < most_digits && csv_at_digit(in); part.digit_count++)
        part.value = part.value * 10 + (*in->at++ - '0');
    in->failed |= part.digit_count == 0;
    return part;
}

static inline int scan_pair(Scanner *in, int highest) {
    Part part = scan_number(in, 2);
    in->failed |= part.digit_count != 2 || part.value > highest;
    return part.value;
}

static Slice scan_letters(Scanner *in) {
    const char *start = in->at;
    while (in->at < in->end && isalpha((unsigned char)*in->at))
        in->at++;
    return (Slice){start, (size_t)(in->at - start)};
}

static Part scan_month_name(Scanner *in) {
    static const char *const names[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};
    Slice word = scan_letters(in);
    for (size_t i = 0; word.size_bytes >= 3 && i < COUNT_OF(names); i++)
        if (strncasecmp(names[i], word.data, word.size_bytes) == 0)
            return (Part){(int)i + 1, 0};
    in->failed = true;
    return (Part){0};
}

static inline Part scan_part(Scanner *in) {
    return csv_at_digit(in) ? scan_number(in, 4) : scan_month_name(in);
}

/* A mark that a space follows counts as a space, as in "3. May" and "May 3, 2026". */
static inline char scan_separator(Scanner *in) {
    char mark = (char)scan_u8(in);
    if ((mark == ',' || mark == '.') && scan_if(in, ' '))
        return ' ';
    in->failed |= mark != '-' && mark != '/' && mark != '.' && mark != ' ';
    return mark;
}

static bool set_day(CsvMoment *moment, Part year, Part month, Part day) {
    if (year.digit_count == 2)
        year.value += year.value >= FIRST_SHORT_YEAR % 100 ? 1900 : 2000;
    if ((year.digit_count != 2 && year.digit_count != 4) || year.value == 0 ||
        month.digit_count > 2 || month.value < 1 || month.value > 12 || day.digit_count == 0 ||
        day.digit_count > 2 || day.value < 1 || day.value > 31)
        return false;
    moment->days = calendar_days(year.value, month.value, day.value);
    return day.value <= 28 || month.value == 12 ||
           moment->days < calendar_days(year.value, month.value + 1, 1);
}

static bool scan_date(Scanner *in, int reading, CsvMoment *moment) {
    Part a = scan_part(in);
    char separator = scan_separator(in);
    Part b = scan_part(in);
    bool is_even = scan_separator(in) == separator;
    Part c = scan_number(in, 4);
    if (in->failed)
        return false;
    if (a.digit_count == 0)
        return b.digit_count > 0 && set_day(moment, c, a, b);
    if (b.digit_count == 0) {
        bool has_short_year = a.digit_count <= 2 && c.digit_count <= 2;
        if (has_short_year)
            moment->traits |= reading == READ_YMD ? TRAIT_UNLIKELY : TRAIT_NOT_YMD;
        return a.digit_count == 4 || (has_short_year && reading == READ_YMD)
                   ? set_day(moment, a, b, c)
                   : set_day(moment, c, b, a);
    }
    if (!is_even || separator == ' ')
        return false;
    /* 1.2.24 and 2024.1.2 are more often versions. */
    if ((separator == '.' && a.digit_count == 4 && b.digit_count + c.digit_count < 4) ||
        (separator != '/' && a.digit_count < 4 && c.digit_count < 4 &&
         a.digit_count + b.digit_count < 4))
        moment->traits |= TRAIT_FRAGILE;
    if (a.digit_count == 4)
        return set_day(moment, a, b, c);
    if (a.value != b.value || (c.digit_count == 2 && separator == '-') || reading == READ_YMD)
        moment->traits |= TRAIT_DEPENDS;
    else
        moment->traits |= TRAIT_NOT_YMD;
    if (reading == READ_YMD ? separator != '-'
                            : reading == READ_MDY && separator == '.' && c.digit_count == 4)
        moment->traits |= TRAIT_UNLIKELY;
    return reading == READ_DMY   ? set_day(moment, c, b, a)
           : reading == READ_MDY ? set_day(moment, c, a, b)
                                 : set_day(moment, a, b, c);
}

static int64_t scan_microseconds(Scanner *in, CsvMoment *moment) {
    Part part = scan_number(in, 6);
    for (; part.digit_count < 6; part.digit_count++)
        part.value *= 10;
    for (; csv_at_digit(in); in->at++)
        moment->traits |= *in->at == '0' ? 0 : TRAIT_FRAGILE;
    return part.value;
}

static int scan_half_of_day(Scanner *in, int hour) {
    Scanner ahead = *in;
    if (!scan_if(&ahead, ' '))
        csv_scan_word(&ahead, "\u202f");
    Slice word = scan_letters(&ahead);
    bool is_late = word.size_bytes == 2 && strncasecmp(word.data, "pm", 2) == 0;
    if (!is_late && (word.size_bytes != 2 || strncasecmp(word.data, "am", 2) != 0))
        return hour;
    *in = ahead;
    in->failed |= hour < 1 || hour > 12;
    return hour % 12 + (is_late ? 12 : 0);
}

/* In seconds east of Greenwich. */
static int scan_zone(Scanner *in) {
    scan_if(in, ' ');
    if (scan_if(in, 'Z') || csv_scan_word(in, "UTC") || csv_scan_word(in, "GMT"))
        return 0;
    bool is_west = scan_if(in, '-');
    in->failed |= !is_west && !scan_if(in, '+');
    int seconds = scan_pair(in, 15) * 3600;
    if (scan_if(in, ':') || csv_at_digit(in))
        seconds += scan_pair(in, 59) * 60;
    if (scan_if(in, ':'))
        seconds += scan_pair(in, 59);
    return is_west ? -seconds : seconds;
}

static void scan_time(Scanner *in, CsvMoment *moment) {
    int hour = scan_number(in, 2).value;
    in->failed |= hour > 23 || !scan_if(in, ':');
    int64_t seconds = scan_pair(in, 59) * 60, fraction_us = 0;
    if (scan_if(in, ':')) {
        seconds += scan_pair(in, 59);
        if (scan_if(in, '.') || scan_if(in, ','))
            fraction_us = scan_microseconds(in, moment);
    }
    if (scanner_left(in) > 0 && *in->at != '+')
        hour = scan_half_of_day(in, hour);
    if (scanner_left(in) > 0) {
        seconds -= scan_zone(in);
        moment->traits |= TRAIT_ZONE;
    }
    moment->traits |= TRAIT_TIME;
    moment->time_us = (hour * 3600 + seconds) * 1000000 + fraction_us;
}

bool csv_moment_scan(Slice text, int reading, CsvMoment *moment) {
    Scanner in = scanner_of(text);
    *moment = (CsvMoment){0};
    if (!scan_date(&in, reading, moment))
        return false;
    if (scan_if(&in, ' ') || scan_if(&in, 'T') || csv_scan_word(&in, ", "))
        scan_time(&in, moment);
    return scanner_done(&in);
}
