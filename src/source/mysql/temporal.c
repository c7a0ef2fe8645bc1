/* Dates and times. */
#include "data/calendar.h"
#include "source/mysql/decoder.h"

enum { FRACTION_BITS = 24, SECOND_US = 1000000 };

MyMoment my_moment_unpack(int64_t packed, bool has_date) {
    uint64_t bits = packed < 0 ? -(uint64_t)packed : (uint64_t)packed;
    uint64_t whole = bits >> FRACTION_BITS, months = has_date ? whole >> 22 : 0;
    return (MyMoment){.is_negative = packed < 0,
                      .year = (unsigned)(months / 13),
                      .month = (unsigned)(months % 13),
                      .day = has_date ? whole >> 17 & 31 : 0,
                      .hour = whole >> 12 & (has_date ? 31 : 1023),
                      .minute = whole >> 6 & 63,
                      .second = whole & 63,
                      .microsecond = bits & ((1U << FRACTION_BITS) - 1)};
}

static unsigned days_in_month(unsigned year, unsigned month) {
    static const uint8_t days[] = {0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return days[month] + (month == 2 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

static bool has_sound_minutes(const MyMoment *moment) {
    return moment->minute < 60 && moment->second < 60 && moment->microsecond < SECOND_US;
}

MyOutcome my_moment_value(const MyMoment *moment, TypeKind kind, Value *value) {
    if (moment->is_negative || moment->year > 9999 || moment->month > 12 || moment->hour > 23 ||
        !has_sound_minutes(moment))
        return VALUE_MALFORMED;
    if (moment->year == 0 || moment->day == 0 ||
        moment->day > days_in_month(moment->year, moment->month))
        return VALUE_NO_DATE;
    int64_t days = calendar_days(moment->year, (int)moment->month, (int)moment->day);
    int64_t seconds = (moment->hour * 60 + moment->minute) * 60 + moment->second;
    value->integer = kind == TYPE_DATE
                         ? days
                         : days * CALENDAR_DAY_US + seconds * SECOND_US + moment->microsecond;
    return VALUE_EXACT;
}

void my_moment_print_time(Buffer *out, const MyMoment *moment) {
    if (moment->is_negative)
        buffer_add_char(out, '-');
    buffer_add_digits(out, moment->hour, 2);
    buffer_add_char(out, ':');
    buffer_add_digits(out, moment->minute, 2);
    buffer_add_char(out, ':');
    buffer_add_digits(out, moment->second, 2);
    buffer_add_char(out, '.');
    buffer_add_digits(out, moment->microsecond, 6);
}

Value my_moment_interval(MyDecoder *decoder, Arena *arena, const MyMoment *moment) {
    Buffer *out = &decoder->text;
    my_moment_print_time(out, moment);
    while (out->data[out->size_bytes - 1] == '0')
        out->size_bytes--;
    out->size_bytes -= moment->microsecond == 0;
    return my_take_value(arena, out);
}

/* A fraction has two digits to a byte. */
static int64_t fraction_us(uint64_t fraction, size_t size_bytes) {
    return (int64_t)fraction * (size_bytes == 1 ? 10000 : size_bytes == 2 ? 100 : 1);
}

/* The whole part and the fraction are one number, with its top bit flipped. */
static MyMoment read_packed(Slice bytes, size_t whole_bytes, bool has_date) {
    size_t fraction_bytes = bytes.size_bytes > whole_bytes ? bytes.size_bytes - whole_bytes : 0;
    uint64_t zero = UINT64_C(0x80) << 8 * (whole_bytes + fraction_bytes - 1);
    uint64_t number = my_big_endian(bytes.data, bytes.size_bytes);
    uint64_t magnitude = number < zero ? zero - number : number - zero;
    uint64_t whole = magnitude >> 8 * fraction_bytes;
    MyMoment moment = my_moment_unpack((int64_t)(whole << FRACTION_BITS), has_date);
    moment.is_negative = number < zero;
    moment.microsecond =
        (unsigned)fraction_us(magnitude - (whole << 8 * fraction_bytes), fraction_bytes);
    return moment;
}

/* YYYYMMDDhhmmss, or hhhmmss, as a decimal number. */
static MyMoment read_digits(uint64_t digits, bool has_date) {
    uint64_t date = has_date ? digits / 1000000 : 0;
    return (MyMoment){.year = (unsigned)(date / 10000),
                      .month = date / 100 % 100,
                      .day = date % 100,
                      .hour = (unsigned)((digits - date * 1000000) / 10000),
                      .minute = digits / 100 % 100,
                      .second = digits % 100};
}

static MyOutcome timestamp_value(uint64_t seconds, int64_t microseconds, Value *value) {
    value->integer = (int64_t)seconds * SECOND_US + microseconds - CALENDAR_UNIX_US;
    return microseconds >= SECOND_US           ? VALUE_MALFORMED
           : seconds == 0 && microseconds == 0 ? VALUE_NO_DATE
                                               : VALUE_EXACT;
}

MyOutcome my_temporal_decode(MyDecoder *decoder, Arena *arena, const MyField *field, Slice bytes,
                             Value *value) {
    enum { NEGATIVE_TIME = 1 << 23 };
    uint64_t number = my_little_endian(bytes);
    MyMoment moment;
    switch (field->type) {
    case LOGGED_TIMESTAMP:
        return timestamp_value(
            my_big_endian(bytes.data, 4),
            fraction_us(my_big_endian(bytes.data + 4, bytes.size_bytes - 4), bytes.size_bytes - 4),
            value);
    case LOGGED_OLD_TIMESTAMP:
        return timestamp_value(number, 0, value);
    case LOGGED_DATE:
        moment = (MyMoment){
            .year = (unsigned)(number >> 9), .month = number >> 5 & 15, .day = number & 31};
        break;
    case LOGGED_DATETIME:
        moment = read_packed(bytes, 5, true);
        break;
    case LOGGED_OLD_DATETIME:
        moment = read_digits(number, true);
        break;
    case LOGGED_TIME:
        moment = read_packed(bytes, 3, false);
        break;
    default:
        moment = read_digits(number < NEGATIVE_TIME ? number : 2UL * NEGATIVE_TIME - number, false);
        moment.is_negative = number >= NEGATIVE_TIME;
    }
    if (field->family == MY_DATE)
        return my_moment_value(&moment, field->kind, value);
    *value = my_moment_interval(decoder, arena, &moment);
    return has_sound_minutes(&moment) ? VALUE_EXACT : VALUE_MALFORMED;
}
