#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Buffer panel;
static bool timestamps, as_json;

static _Thread_local LogSubject subject;

void log_set_subject(const char *pipeline) {
    subject.pipeline = pipeline;
}

void log_set_organization(const char *organization) {
    subject.organization = organization;
}

LogSubject log_subject(void) {
    return subject;
}

void log_use_json(void) {
    as_json = true;
}

bool log_is_terminal(void) {
    const char *term = getenv("TERM");
    return !as_json && isatty(STDERR_FILENO) && (term == NULL || !text_equal(term, "dumb"));
}

void log_use_timestamps(void) {
    pthread_mutex_lock(&lock);
    timestamps = !log_is_terminal();
    pthread_mutex_unlock(&lock);
}

static void erase_panel(Buffer *out) {
    size_t lines = 0;
    for (size_t i = 0; i < panel.size_bytes; i++)
        lines += panel.data[i] == '\n';
    if (lines > 0)
        buffer_printf(out, "\r\033[%zuA\033[J", lines);
}

/* One write, so that lines of several processes do not mix and the panel does not flicker. */
static void show_with_panel(Buffer *out) {
    buffer_add_slice(out, buffer_slice(&panel));
    fputs(buffer_text(out), stderr);
    buffer_free(out);
}

static void add_line(Buffer *out, const char *level, const char *text) {
    if (timestamps)
        buffer_printf(out, "%s ", text_time(clock_wall_ms()).text);
    if (subject.organization != NULL)
        buffer_printf(out, "%s: ", subject.organization);
    if (subject.pipeline != NULL)
        buffer_printf(out, "%s: ", subject.pipeline);
    if (!text_equal(level, "info"))
        buffer_printf(out, "%s: ", level);
    buffer_printf(out, "%s\n", text);
}

static void add_object(Buffer *out, const char *level, const char *text, const char *hint) {
    Arena arena = {0};
    json_t *line = json_pack("{ss ss ss* ss* ss ss*}", "time", text_time(clock_wall_ms()).text,
                             "level", level, "organization", subject.organization, "pipeline",
                             subject.pipeline, "message", text, "hint", hint[0] ? hint : NULL);
    if (line != NULL)
        buffer_printf(out, "%s\n", json_finish(&arena, line));
    arena_free(&arena);
}

static void show_line(const char *level, const char *text, const char *hint) {
    Buffer out = {0};
    pthread_mutex_lock(&lock);
    erase_panel(&out);
    if (as_json)
        add_object(&out, level, text, hint);
    else
        add_line(&out, level, text);
    if (!as_json && hint[0] != '\0')
        add_line(&out, "hint", hint);
    show_with_panel(&out);
    pthread_mutex_unlock(&lock);
}

__attribute__((format(printf, 2, 0))) static void show_formatted(const char *level, const char *fmt,
                                                                 va_list args) {
    char text[2048];
    vsnprintf(text, sizeof text, fmt, args);
    text_make_printable(text);
    show_line(level, text, "");
}

void log_info(const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    show_formatted("info", fmt, args);
    va_end(args);
}

void log_warning(const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    show_formatted("warning", fmt, args);
    va_end(args);
}

void log_hinted(const char *level, const char *message, const char *hint) {
    show_line(level, message, hint);
}

void log_error(const Error *err) {
    show_line("error", err->message, err->hint);
}

void log_panel(const char *lines) {
    Buffer out = {0};
    pthread_mutex_lock(&lock);
    erase_panel(&out);
    buffer_free(&panel);
    buffer_add_text(&panel, lines);
    show_with_panel(&out);
    pthread_mutex_unlock(&lock);
}
