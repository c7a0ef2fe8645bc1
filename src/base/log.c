#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Buffer panel;
static bool timestamps;

static _Thread_local const char *present_subject;

void log_set_subject(const char *subject) {
    present_subject = subject;
}

const char *log_subject(void) {
    return present_subject;
}

bool log_is_terminal(void) {
    const char *term = getenv("TERM");
    return isatty(STDERR_FILENO) && (term == NULL || !text_equal(term, "dumb"));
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

static void show_line(const char *label, const char *text) {
    Buffer out = {0};
    pthread_mutex_lock(&lock);
    erase_panel(&out);
    if (timestamps) {
        time_t now = time(NULL);
        struct tm utc;
        out.size_bytes +=
            strftime(buffer_reserve(&out, 32), 32, "%Y-%m-%dT%H:%M:%SZ ", gmtime_r(&now, &utc));
    }
    if (present_subject != NULL)
        buffer_printf(&out, "%s: ", present_subject);
    buffer_printf(&out, "%s%s\n", label, text);
    show_with_panel(&out);
    pthread_mutex_unlock(&lock);
}

__attribute__((format(printf, 2, 0))) static void show_formatted(const char *label, const char *fmt,
                                                                 va_list args) {
    char text[2048];
    vsnprintf(text, sizeof text, fmt, args);
    text_make_printable(text);
    show_line(label, text);
}

void log_info(const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    show_formatted("", fmt, args);
    va_end(args);
}

void log_warning(const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    show_formatted("warning: ", fmt, args);
    va_end(args);
}

void log_error(const Error *err) {
    show_line("error: ", err->message);
    if (err->hint[0] != '\0')
        show_line("hint: ", err->hint);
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
