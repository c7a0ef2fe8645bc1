#include "data/decimal.h"

#include "base/hash.h"

static Slice scan_digits(Scanner *in) {
    const char *start = in->at;
    while (in->at < in->end && *in->at >= '0' && *in->at <= '9')
        in->at++;
    return (Slice){start, (size_t)(in->at - start)};
}

DecimalParts decimal_split(Slice text) {
    Scanner in = scanner_of(text);
    DecimalParts parts = {.negative = scan_if(&in, '-')};
    parts.whole = scan_digits(&in);
    if (parts.whole.size_bytes == 0) {
        if (slice_is(text, "NaN"))
            parts.class = DECIMAL_NAN;
        else if (slice_is(scan_bytes(&in, scanner_left(&in)), "Infinity"))
            parts.class = DECIMAL_INFINITE;
        return parts;
    }
    scan_if(&in, '.');
    parts.fraction = scan_digits(&in);
    parts.class = scanner_done(&in) ? DECIMAL_FINITE : DECIMAL_MALFORMED;
    return parts;
}

static void push_digit(Int256 *number, size_t word_count, char digit) {
    Uint128 carry = (Uint128)(digit - '0');
    for (size_t i = 0; i < word_count; i++) {
        carry += (Uint128)number->words[i] * 10;
        number->words[i] = (uint64_t)carry;
        carry >>= 64;
    }
}

static void negate(Int256 *number) {
    bool carry = true;
    for (size_t i = 0; i < COUNT_OF(number->words); i++) {
        number->words[i] = ~number->words[i] + carry;
        carry = carry && number->words[i] == 0;
    }
}

bool decimal_to_scaled(Slice text, int precision, int scale, Int256 *scaled) {
    DecimalParts parts = decimal_split(text);
    Slice whole = parts.whole, fraction = parts.fraction;
    while (whole.size_bytes > 0 && whole.data[0] == '0')
        whole = (Slice){whole.data + 1, whole.size_bytes - 1};
    while (fraction.size_bytes > 0 && fraction.data[fraction.size_bytes - 1] == '0')
        fraction.size_bytes--;
    *scaled = (Int256){{0}};
    if (parts.class != DECIMAL_FINITE || fraction.size_bytes > (size_t)scale ||
        whole.size_bytes > (size_t)(precision - scale))
        return false;

    size_t word_count = precision <= 18 ? 1 : COUNT_OF(scaled->words);
    for (size_t i = 0; i < whole.size_bytes; i++)
        push_digit(scaled, word_count, whole.data[i]);
    for (size_t i = 0; i < (size_t)scale; i++)
        push_digit(scaled, word_count, (char)(i < fraction.size_bytes ? fraction.data[i] : '0'));
    if (parts.negative)
        negate(scaled);
    return true;
}

static char pop_digit(Int256 *number) {
    uint64_t *words = number->words;
    if ((words[1] | words[2] | words[3]) == 0) {
        char digit = (char)('0' + words[0] % 10);
        words[0] /= 10;
        return digit;
    }
    Uint128 rest = 0;
    for (size_t i = COUNT_OF(number->words); i-- > 0; rest %= 10) {
        rest = rest << 64 | words[i];
        words[i] = (uint64_t)(rest / 10);
    }
    return (char)('0' + rest);
}

Slice decimal_from_scaled(Int256 scaled, int scale, char out[DECIMAL_TEXT_BYTES]) {
    const uint64_t *words = scaled.words;
    bool negative = words[3] >> 63;
    if (negative)
        negate(&scaled);
    char *end = out + DECIMAL_TEXT_BYTES, *at = end;
    for (int place = 0; place <= scale || (words[0] | words[1] | words[2] | words[3]) != 0;
         place++) {
        if (place == scale && place > 0)
            *--at = '.';
        *--at = pop_digit(&scaled);
    }
    if (negative)
        *--at = '-';
    return (Slice){at, (size_t)(end - at)};
}
