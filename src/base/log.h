/* Lines on stderr, from any thread. A terminal also gets a panel that stays below them. */
#pragma once

#include "base/error.h"

void log_info(const char *fmt, ...) PRINTF(1);
void log_warning(const char *fmt, ...) PRINTF(1);
void log_error(const Error *err);
/* level is "warning" or "error". Both texts are printable, and the hint may be empty. */
void log_hinted(const char *level, const char *message, const char *hint);

/* What a thread's lines are about. Both are borrowed, and may be NULL. */
typedef struct {
    const char *organization, *pipeline;
} LogSubject;

/* Threads that this one starts inherit these. */
void log_set_subject(const char *pipeline);
void log_set_organization(const char *organization);
LogSubject log_subject(void);
/* From now on, each line is a JSON object. */
void log_use_json(void);
/* From now on, lines that do not go to a terminal start with the time. */
void log_use_timestamps(void);
bool log_is_terminal(void);
/* Replaces the panel, whose lines each end in '\n' and fit the terminal. "" removes it. */
void log_panel(const char *lines);
