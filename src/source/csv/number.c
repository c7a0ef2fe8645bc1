#include <float.h>
#include <stdlib.h>

#include "base/text.h"
#include "data/value.h"
#include "source/csv/spelling.h"

enum { WORD_DIGITS = 19 };

static inline size_t scan_digits(Scanner *in, CsvNumber *number) {
    const char *at = in->at;
    uint64_t digits = number->digits;
    for (; at < in->end && *at >= '0' && *at <= '9'; at++)
        digits = digits * 10 + (uint64_t)(*at - '0');
    size_t count = (size_t)(at - in->at);
    number->digits = digits;
    number->digit_count += count;
    in->at = at;
    return count;
}

/* Gives its last byte, or 0. Besides ASCII: the two no-break spaces, and the Swiss apostrophe. */
static char scan_separator(Scanner *in, char other_mark) {
    bool found = scan_if(in, other_mark) || scan_if(in, ' ') || scan_if(in, '\'') ||
                 csv_scan_word(in, "\u00a0") || csv_scan_word(in, "\u202f") ||
                 csv_scan_word(in, "\u2019");
    return (char)(found ? in->at[-1] : 0);
}

static bool is_ip_address(const CsvNumber *number) {
    for (uint64_t rest = number->digits; rest > 0; rest /= 1000)
        if (rest % 1000 > UINT8_MAX)
            return false;
    return number->digit_count >= 10 && number->digit_count <= 12;
}

static bool scan_whole(Scanner *in, char mark, CsvNumber *number) {
    const char *start = in->at, other_mark = mark == '.' ? ',' : '.';
    size_t first_count = scan_digits(in, number);
    char separator = 0;
    for (char next; in->at < in->end && *in->at != mark && (next = scan_separator(in, other_mark));
         separator = next) {
        if (first_count == 0 || first_count > 3 || *start == '0' ||
            (separator != 0 && next != separator) || scan_digits(in, number) != 3)
            return false;
        number->traits |= TRAIT_GROUPED | (next == other_mark ? TRAIT_DEPENDS : 0);
    }
    if (first_count > 1 && *start == '0')
        number->traits |= TRAIT_FRAGILE;
    if (separator == '.' && in->at == in->end && is_ip_address(number))
        number->traits |= TRAIT_ADDRESS;
    number->whole = (Slice){start, (size_t)(in->at - start)};
    return true;
}

static bool scan_exponent(Scanner *in, CsvNumber *number) {
    bool is_negative = scan_if(in, '-'), has_sign = is_negative || scan_if(in, '+');
    CsvNumber power = {0};
    size_t count = scan_digits(in, &power);
    number->exponent = (int)(power.digits % 1000) * (is_negative ? -1 : 1);
    /* 12E3 is more often a code. */
    number->traits |=
        TRAIT_FRACTION | (has_sign || number->fraction.size_bytes ? 0 : TRAIT_FRAGILE);
    return count > 0 && count <= 3 && power.digits <= CSV_MAX_EXPONENT;
}

static bool scan_special(Slice text, CsvNumber *number) {
    bool is_nan = !number->is_negative && (slice_is(text, "NaN") || slice_is(text, "nan"));
    number->traits = TRAIT_WORD | TRAIT_FRACTION;
    number->whole = slice_of(is_nan ? "NaN" : "Infinity");
    return is_nan || slice_is(text, "Infinity") || slice_is(text, "inf") || slice_is(text, "Inf");
}

/* True for a sign that a code may have too: +49, (12) or 12-. */
static bool scan_sign(Scanner *in, CsvNumber *number) {
    if (csv_at_digit(in) && in->end[-1] != '-')
        return false;
    number->is_negative = scan_if(in, '-') || csv_scan_word(in, "\u2212");
    if (number->is_negative || scanner_left(in) < 2)
        return false;
    number->is_negative = in->end[-1] == '-' || (in->end[-1] == ')' && scan_if(in, '('));
    in->end -= number->is_negative;
    return number->is_negative || scan_if(in, '+');
}

/* No code is written as (1 234) or +1,234. The second must suit both readings, or it would seem
 * to prove that its mark is for decimals. */
static bool is_grouped_amount(const CsvNumber *number) {
    return number->traits & TRAIT_GROUPED &&
           (number->is_negative || (number->traits & TRAIT_DEPENDS && number->digit_count <= 6));
}

bool csv_number_scan(Slice text, int reading, CsvNumber *number) {
    const char mark = reading == READ_POINT ? '.' : ',';
    Scanner in = scanner_of(text);
    *number = (CsvNumber){0};
    bool has_odd_sign = scan_sign(&in, number);
    if (scanner_left(&in) > 0 && *in.at > '9')
        return scan_special((Slice){in.at, scanner_left(&in)}, number);
    if (!scan_whole(&in, mark, number))
        return false;
    if (scan_if(&in, mark)) {
        number->fraction.data = in.at;
        number->fraction.size_bytes = scan_digits(&in, number);
        number->traits |= TRAIT_DEPENDS | TRAIT_FRACTION;
        number->traits |= number->fraction.size_bytes == 0 ? TRAIT_FRAGILE : 0;
    } else if (has_odd_sign && !is_grouped_amount(number)) {
        number->traits |= TRAIT_FRAGILE;
    }
    if (number->digit_count > WORD_DIGITS ||
        number->digits > (uint64_t)INT64_MAX + number->is_negative)
        number->traits |= TRAIT_FRACTION;
    if ((scan_if(&in, 'e') || scan_if(&in, 'E')) && !scan_exponent(&in, number))
        return false;
    return scanner_done(&in) && number->digit_count > 0 && number->digit_count <= CSV_MAX_DIGITS;
}

static char *put_digits(char *out, Slice text) {
    for (size_t i = 0; i < text.size_bytes; i++)
        if (text.data[i] >= '0' && text.data[i] <= '9')
            *out++ = text.data[i];
    return out;
}

static char *put_finite(char *out, const CsvNumber *number) {
    char digits[CSV_MAX_DIGITS], *start = out;
    long count = put_digits(put_digits(digits, number->whole), number->fraction) - digits;
    long point = count - (long)number->fraction.size_bytes + number->exponent;
    for (long i = point > 0 ? 0 : point - 1; i < count || i < point; i++) {
        char digit = (char)(i >= 0 && i < count ? digits[i] : '0');
        if (i == point)
            *out++ = '.';
        if (digit != '0' || out > start || i + 1 >= point)
            *out++ = digit;
    }
    return out;
}

Slice csv_number_text(const CsvNumber *number, char out[CSV_NUMBER_BYTES]) {
    char *end = out;
    if (number->is_negative)
        *end++ = '-';
    end = number->traits & TRAIT_WORD ? mempcpy(end, number->whole.data, number->whole.size_bytes)
                                      : put_finite(end, number);
    *end = '\0';
    return (Slice){out, (size_t)(end - out)};
}

bool csv_number_integer(const CsvNumber *number, int64_t *integer) {
    if (!(number->traits & TRAIT_FRACTION)) {
        *integer = (int64_t)(number->is_negative ? -number->digits : number->digits);
        return true;
    }
    char text[CSV_NUMBER_BYTES];
    size_t size_bytes = csv_number_text(number, text).size_bytes, point = strcspn(text, ".");
    return (point == size_bytes || point + 1 + strspn(text + point + 1, "0") == size_bytes) &&
           text_to_int((Slice){text, point}, integer);
}

bool csv_number_real(const CsvNumber *number, double *real) {
    bool is_word = number->traits & TRAIT_WORD;

    if (!is_word && number->exponent == 0 && number->digit_count <= DBL_DIG) {
        *real = value_scale_digits(number->digits, number->fraction.size_bytes);
        *real = number->is_negative ? -*real : *real;
        return true;
    }
    char text[CSV_NUMBER_BYTES];
    *real = strtod(csv_number_text(number, text).data, NULL);
    /* A number too small for a double comes back as zero. */
    return is_word || (isfinite(*real) && (*real != 0 || strpbrk(text, "123456789") == NULL));
}

bool csv_number_suits_double(const CsvNumber *number) {
    Slice fraction = number->fraction;
    if (number->exponent == 0 && fraction.size_bytes > 1 &&
        fraction.data[fraction.size_bytes - 1] == '0')
        return false;
    if (number->digit_count <= DBL_DIG && abs(number->exponent) < DBL_MAX_10_EXP - DBL_DIG)
        return true;
    char text[CSV_NUMBER_BYTES];
    Buffer printed = {0};
    double real;
    if (!csv_number_real(number, &real))
        return false;
    value_format_positional(&printed, TYPE_FLOAT64, real);
    bool is_same = slice_equal(buffer_slice(&printed), csv_number_text(number, text));
    buffer_free(&printed);
    return is_same;
}
