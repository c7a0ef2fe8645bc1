/* Small things to do with strings. */
#pragma once

#include "base/arena.h"

static inline bool text_equal(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

/* What follows prefix, or NULL if text does not start with it. */
const char *text_after(const char *text, const char *prefix);
/* Copies as much as fits, always with a NUL. */
void text_copy(char *out, size_t capacity_bytes, const char *text);
bool text_is_utf8(Slice text);
/* Replaces line breaks and tabs by a space, and other control characters and bytes that are not
 * UTF-8 by '?', so that the text cannot forge a log line or steer a terminal. */
void text_make_printable(char *text);
/* Of ASCII letters. */
void text_make_lower(char *text);
/* Whether it is 1 to most_bytes long, and printable as it is. */
bool text_is_name(const char *text, size_t most_bytes);
/* The pattern's '*' stands for any run of characters. */
bool text_matches(const char *text, const char *pattern);
/* A whole decimal integer with an optional minus sign, and nothing else. */
MUST_USE bool text_to_int(Slice text, int64_t *value);
/* 512, 1.5GB or 10 GiB, in powers of 1024 as PostgreSQL has them. *has_unit may be NULL. */
MUST_USE bool text_to_size(Slice text, int64_t *bytes, bool *has_unit);
/* A number, perhaps with a fraction, and ms, s, m, h or d. Without a unit, seconds. */
MUST_USE bool text_to_duration_ms(const char *text, int64_t *ms);
/* 0 to 15, or -1. */
int text_hex_digit(char c);

typedef struct {
    char text[32];
} ShortText;

ShortText text_count(uint64_t count);    /* 1,234,567 */
ShortText text_size(uint64_t bytes);     /* 1.5 GiB */
ShortText text_duration(double seconds); /* 2m05s */
ShortText text_time(int64_t unix_ms);    /* 2026-01-31T12:00:00Z */
