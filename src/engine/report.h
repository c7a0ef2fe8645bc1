/* A running leg's status. It outlives sessions, and any thread may use it. */
#pragma once

#include "engine/session.h"

/* last_status is the pipeline's, of an earlier run, and may be NULL. */
Report *report_new(const Stint *stint, const json_t *last_status);
void report_free(Report *report);
/* The session that is delivering, whose counts to show; NULL when it ends. */
void report_follow(Report *report, const Session *session);
/* error may be NULL. */
void report_state(Report *report, const char *state, const Error *error);
/* Logs and lists a warning, unless it has been given before. hint may be empty. */
void report_warning(Report *report, const char *message, const char *hint);
void report_retention(Report *report, int64_t retained_bytes, int64_t limit_bytes);
void report_reset(Report *report, const char *reason);
/* How often a session has found all its tables live. */
uint64_t report_settled_count(Report *report);
bool report_is_streaming(Report *report);
json_t *report_status(Report *report);
