#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/memory.h"

const char *text_after(const char *text, const char *prefix) {
    size_t size = strlen(prefix);
    return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

void text_make_lower(char *text) {
    for (char *c = text; *c != '\0'; c++)
        *c = (char)tolower((unsigned char)*c);
}

void text_copy(char *out, size_t capacity_bytes, const char *text) {
    size_t size = strnlen(text, capacity_bytes - 1);
    memcpy(out, text, size);
    out[size] = '\0';
}

/* The length of the UTF-8 character at the start, or 0 if there is none. */
static size_t utf8_size(const uint8_t *at, size_t left) {
    if (at[0] < 0x80)
        return 1;
    size_t size = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    if (at[0] < 0xc2 || at[0] > 0xf4 || size > left)
        return 0;
    uint32_t point = at[0] & (0xffU >> (size + 1));
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3fU);
    }
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < lowest[size] || point > 0x10ffff || surrogate ? 0 : size;
}

bool text_is_utf8(Slice text) {
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= text.size_bytes; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        if ((word & 0x8080808080808080U) != 0)
            break;
    }
    for (size_t size; at < text.size_bytes; at += size) {
        size = utf8_size((const uint8_t *)text.data + at, text.size_bytes - at);
        if (size == 0)
            return false;
    }
    return true;
}

void text_make_printable(char *text) {
    for (size_t left = strlen(text); left > 0;) {
        size_t size = utf8_size((const uint8_t *)text, left);
        uint8_t first = (uint8_t)text[0];
        bool c1_control = size == 2 && first == 0xc2 && (uint8_t)text[1] < 0xa0;
        if (size == 0 || first < 0x20 || first == 0x7f || c1_control) {
            text[0] = first == '\n' || first == '\t' ? ' ' : '?';
            size = 1;
        }
        text += size;
        left -= size;
    }
}

bool text_is_name(const char *text, size_t most_bytes) {
    if (text[0] == '\0' || strlen(text) > most_bytes)
        return false;
    char *printable = memory_strdup(text);
    text_make_printable(printable);
    bool is_same = text_equal(text, printable);
    free(printable);
    return is_same;
}

bool text_matches(const char *text, const char *pattern) {
    const char *after_star = NULL, *retry = NULL;
    while (*text != '\0') {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (*pattern == *text) {
            pattern++;
            text++;
        } else if (after_star != NULL) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

bool text_to_int(Slice text, int64_t *value) {
    Scanner in = scanner_of(text);
    bool negative = scan_if(&in, '-');
    if (scanner_left(&in) == 0 || scanner_left(&in) > 19)
        return false;
    uint64_t magnitude = 0;
    for (; in.at < in.end; in.at++) {
        if (*in.at < '0' || *in.at > '9')
            return false;
        magnitude = magnitude * 10 + (uint64_t)(*in.at - '0');
    }
    *value = (int64_t)(negative ? -magnitude : magnitude);
    return magnitude <= (uint64_t)INT64_MAX + negative;
}

bool text_to_size(Slice text, int64_t *bytes, bool *has_unit) {
    static const char units[] = "bkmgt";
    char lower[32] = "";
    for (size_t i = 0; i < text.size_bytes && text.size_bytes < sizeof lower; i++)
        lower[i] = (char)tolower((unsigned char)text.data[i]);
    char *unit = lower + strspn(lower, "0123456789."), *end;
    double amount = strtod(lower, &end);
    bool valid = end == unit;
    unit += *unit == ' ';
    const char *rank = *unit ? strchr(units, *unit) : units;
    if (rank != NULL && *unit != '\0')
        valid &= unit[1] == '\0' ||
                 (rank > units && (text_equal(unit + 1, "b") || text_equal(unit + 1, "ib")));
    for (const char *step = units; rank != NULL && step < rank; step++)
        amount *= 1024;
    if (has_unit != NULL)
        *has_unit = *unit != '\0';
    valid &= rank != NULL && amount >= 1 && amount < 1e18;
    *bytes = valid ? (int64_t)amount : 0;
    return valid;
}

bool text_to_duration_ms(const char *text, int64_t *ms) {
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"ms", 1}, {"", 1000}, {"s", 1000}, {"m", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
    size_t size = strspn(text, "0123456789.");
    char *end;
    double number = strtod(text, &end);
    for (size_t i = 0; size > 0 && size <= 9 && end == text + size && i < COUNT_OF(units); i++) {
        *ms = (int64_t)(number * units[i].ms);
        if (text_equal(end, units[i].name))
            return true;
    }
    return false;
}

int text_hex_digit(char c) {
    if (c >= '0' && c <= '9')
        return c - '0';
    int lower = c | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

ShortText text_count(uint64_t count) {
    char digits[21];
    int size = snprintf(digits, sizeof digits, "%" PRIu64, count);
    ShortText out = {{0}};
    for (int i = 0, at = 0; i < size; i++) {
        if (i > 0 && (size - i) % 3 == 0)
            out.text[at++] = ',';
        out.text[at++] = digits[i];
    }
    return out;
}

ShortText text_size(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        amount /= 1024;
    ShortText out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit ? 1 : 0, amount, units[unit]);
    return out;
}

ShortText text_duration(double seconds) {
    ShortText out;
    unsigned whole = seconds < 1e9 ? (unsigned)seconds : 1000000000U;
    if (seconds < 10)
        snprintf(out.text, sizeof out.text, "%.1fs", seconds);
    else if (whole < 60)
        snprintf(out.text, sizeof out.text, "%us", whole);
    else if (whole < 3600)
        snprintf(out.text, sizeof out.text, "%um%02us", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof out.text, "%uh%02um", whole / 3600, whole / 60 % 60);
    return out;
}

ShortText text_time(int64_t unix_ms) {
    time_t seconds = unix_ms / 1000;
    struct tm utc;
    ShortText time;
    strftime(time.text, sizeof time.text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &utc));
    return time;
}
