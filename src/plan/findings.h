/* What a look at a source or destination turned up. All is gathered before any is reported, so
 * that users can mend everything in one go. */
#pragma once

#include "base/arena.h"

typedef enum {
    FINDING_ADVICE,        /* only a check shows it */
    FINDING_WHILE_STOPPED, /* the same, and a run that is meant to end */
    FINDING_WARNING,
    FINDING_PROBLEM
} Severity;

typedef struct {
    Severity severity;
    const char *message, *hint;
    const char *code, *path; /* of one about a definition; see findings_at */
} Finding;

typedef struct {
    Arena *arena;
    Finding *items;
    size_t count;
} Findings;

void findings_add(Findings *findings, Severity severity, const char *fmt, ...) PRINTF(3);
/* Says what to do about the last one. */
void findings_hint(Findings *findings, const char *fmt, ...) PRINTF(2);
/* Adds a problem with a definition. path leads to its place there, as /nodes/2/config/table. */
void findings_at(Findings *findings, const char *code, const char *path, const char *fmt, ...)
    PRINTF(4);
/* The hint for a name that is none of these: the nearest, or else the list. */
void findings_suggest(Findings *findings, const char *name, const char *const *names, size_t count);
void findings_add_error(Findings *findings, const Error *err);
const char *finding_label(const Finding *finding);
bool findings_have_problem(const Findings *findings);
void finding_log(const Finding *finding);
/* Fails if there are problems: err gets the last, and the others are logged. */
MUST_USE bool findings_pass(const Findings *findings, Error *err);
