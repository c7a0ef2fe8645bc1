/* Lines on stderr, from any thread. A terminal also gets a panel that stays below them. */
#pragma once

#include "base/error.h"

void log_info(const char *fmt, ...) PRINTF(1);
void log_warning(const char *fmt, ...) PRINTF(1);
void log_error(const Error *err);

/* This thread's lines, and those of the threads that it starts, name the subject. It is borrowed,
 * and may be NULL. */
void log_set_subject(const char *subject);
const char *log_subject(void);
/* From now on, lines that do not go to a terminal start with the time. */
void log_use_timestamps(void);
bool log_is_terminal(void);
/* Replaces the panel, whose lines each end in '\n' and fit the terminal. "" removes it. */
void log_panel(const char *lines);
