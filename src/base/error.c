#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Messages quote names and servers' words, and end up in JSON and in the store, so a cut or
 * foreign byte sequence is mended here. */
static void tidy(char *text) {
    size_t size = strlen(text);
    while (size > 0 && (text[size - 1] == '\n' || text[size - 1] == ' '))
        text[--size] = '\0';
    text_make_printable(text);
}

void error_format(Error *err, ErrorCode code, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    vsnprintf(err->message, sizeof err->message, fmt, args);
    va_end(args);
    tidy(err->message);
    err->code = code;
    err->hint[0] = '\0';
}

void error_format_hint(Error *err, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    vsnprintf(err->hint, sizeof err->hint, fmt, args);
    va_end(args);
    tidy(err->hint);
}

void error_format_prefix(Error *err, const char *fmt, ...) {
    char joined[2 * sizeof err->message];
    va_list args;
    va_start(args, fmt);
    vsnprintf(joined, sizeof err->message - 2, fmt, args);
    va_end(args);
    size_t used = strlen(joined);
    snprintf(joined + used, sizeof joined - used, ": %s", err->message);
    text_copy(err->message, sizeof err->message, joined);
    tidy(err->message);
}
