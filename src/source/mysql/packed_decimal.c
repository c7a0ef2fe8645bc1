/* Decimals as the server stores them: nine digits to four bytes, outwards from the point. */
#include "source/mysql/decoder.h"

enum { GROUP_DIGITS = 9, MAX_PRECISION = 81 /* in JSON; a column has 65 */ };

static unsigned digits_size_bytes(unsigned digits) {
    return digits / GROUP_DIGITS * 4 + (digits % GROUP_DIGITS + 1) / 2;
}

unsigned my_decimal_size_bytes(unsigned precision, unsigned scale) {
    return precision > MAX_PRECISION || scale > precision
               ? 0
               : digits_size_bytes(precision - scale) + digits_size_bytes(scale);
}

/* False if the group has more digits. */
static bool unpack_group(const char **bytes, char *digits, unsigned count) {
    size_t size_bytes = digits_size_bytes(count);
    uint32_t number = (uint32_t)my_big_endian(*bytes, size_bytes);
    *bytes += size_bytes;
    for (unsigned i = count; i-- > 0; number /= 10)
        digits[i] = (char)('0' + number % 10);
    return number == 0;
}

bool my_decimal_print(Buffer *out, unsigned precision, unsigned scale, Slice bytes) {
    char plain[MAX_PRECISION] = "", digits[MAX_PRECISION] = "";
    if (bytes.size_bytes == 0 || bytes.size_bytes != my_decimal_size_bytes(precision, scale))
        return false;
    bool is_negative = (bytes.data[0] & 0x80) == 0;
    for (size_t i = 0; i < bytes.size_bytes; i++)
        plain[i] = (char)(bytes.data[i] ^ (is_negative ? 0xff : 0) ^ (i == 0 ? 0x80 : 0));

    const char *at = plain;
    unsigned whole = precision - scale, done = whole % GROUP_DIGITS, zeros = 0;
    bool is_sound = unpack_group(&at, digits, done);
    for (; done < precision; done += GROUP_DIGITS)
        is_sound &= unpack_group(&at, digits + done,
                                 precision - done < GROUP_DIGITS ? precision - done : GROUP_DIGITS);
    while (zeros < precision && digits[zeros] == '0')
        zeros++;
    if (is_negative && zeros < precision)
        buffer_add_char(out, '-');
    if (zeros < whole)
        buffer_add(out, digits + zeros, whole - zeros);
    else
        buffer_add_char(out, '0');
    if (scale > 0)
        buffer_add_char(out, '.');
    buffer_add(out, digits + whole, scale);
    return is_sound;
}
