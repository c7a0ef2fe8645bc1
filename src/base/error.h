/* A fallible function fills err and returns false (or NULL). Only a thread's top level logs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF(n) __attribute__((format(printf, n, (n) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The code decides what happens next. */
typedef enum {
    ERR_NONE,
    ERR_USAGE,     /* the command line is wrong */
    ERR_CONFIG,    /* the set-up is wrong: stop, and say what to do */
    ERR_DATA,      /* a row or message cannot be carried: stop */
    ERR_SCHEMA,    /* a table seems no longer as it was surveyed: look at it again */
    ERR_OUTDATED,  /* the same, and known for certain: start again at once */
    ERR_DIVERGED,  /* the source's log is not the one that was read so far */
    ERR_TRANSIENT, /* may pass by itself: retry */
    ERR_FENCED,    /* another process owns the pipeline now */
    ERR_STOPPED,   /* a wait was cut short by a Stop */
    ERR_MISSING,   /* these three answer a request: what it names is not there, */
    ERR_DENIED,    /* it is not allowed, */
    ERR_CONFLICT,  /* or it clashes with what is stored */
} ErrorCode;

typedef struct {
    ErrorCode code;
    char message[1024]; /* what is wrong */
    char hint[768];     /* what to do; may be empty */
} Error;

void error_format(Error *err, ErrorCode code, const char *fmt, ...) PRINTF(3);
void error_format_hint(Error *err, const char *fmt, ...) PRINTF(2);
void error_format_prefix(Error *err, const char *fmt, ...) PRINTF(2);

static inline bool error_false(void) {
    return false;
}

/* All three give false, visibly to the static analyser, which is why they are macros. set clears
 * the hint; wrap prefixes the message and keeps the rest. */
#define error_set(...) (error_format(__VA_ARGS__), error_false())
#define error_hint(...) (error_format_hint(__VA_ARGS__), error_false())
#define error_wrap(...) (error_format_prefix(__VA_ARGS__), error_false())
#define error_fenced(err, pipeline)                                                                \
    error_set(err, ERR_FENCED, "another process has taken over pipeline %s", pipeline)
