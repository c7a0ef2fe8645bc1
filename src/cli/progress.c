#include "cli/progress.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"

enum { MAX_TABLE_LINES = 8, MIN_SAMPLE_MS = 500, LOG_COPY_MS = 10000, LOG_STREAM_MS = 60000 };

/* Per second, smoothed over a few samples. */
static double rate_of(Progress *progress, const char *key, uint64_t count) {
    double last_count = (double)count, now_ms = (double)clock_monotonic_ms(), last_ms = now_ms;
    double rate = 0;
    json_t *meter = json_object_get(progress->meters, key);
    if (meter != NULL && json_unpack(meter, "[fff]", &last_count, &last_ms, &rate) == 0) {
        if (now_ms - last_ms < MIN_SAMPLE_MS)
            return rate;
        double grown = (double)count > last_count ? (double)count - last_count : 0;
        double sample = grown * 1000 / (now_ms - last_ms);
        rate = rate == 0 ? sample : (rate + sample) / 2;
    }
    json_object_set_new(progress->meters, key, json_pack("[fff]", (double)count, now_ms, rate));
    return rate;
}

static size_t terminal_width(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

/* A character is never wider than its bytes, so a line that is cut to these never wraps. */
static void show_line(Buffer *panel, const char *line) {
    if (panel == NULL) {
        log_info("%s", line);
        return;
    }
    size_t start = panel->size_bytes;
    buffer_printf(panel, "%.*s", (int)terminal_width() - 1, line);
    text_make_printable((char *)buffer_text(panel) + start);
    buffer_add_char(panel, '\n');
}

static void describe_copy(Buffer *line, const json_t *table, double rate) {
    uint64_t copied = field_count(table, "rows_copied");
    uint64_t estimated = field_count(table, "rows_estimated");
    buffer_printf(line, "%s: %s", field_text(table, "name"), text_count(copied).text);
    if (estimated > copied)
        buffer_printf(line, " of ~%s", text_count(estimated).text);
    buffer_printf(line, " rows, %s/s", text_count((uint64_t)rate).text);
    if (estimated > copied)
        buffer_printf(line, ", %s left", text_duration((double)(estimated - copied) / rate).text);
}

/* Shows the tables whose rows are moving. */
static void show_copies(Progress *progress, const json_t *status, bool shown, Buffer *panel) {
    size_t i, line_count = 0, copying_count = 0;
    json_t *table;
    Buffer line = {0};
    json_array_foreach(json_object_get(status, "tables"), i, table) {
        if (!text_equal(field_text(table, "state"), "copying"))
            continue;
        copying_count++;
        double rate =
            rate_of(progress, field_text(table, "name"), field_count(table, "rows_copied"));
        if (!shown || rate < 1 || line_count++ >= MAX_TABLE_LINES)
            continue;
        buffer_clear(&line);
        describe_copy(&line, table, rate);
        show_line(panel, buffer_text(&line));
    }
    buffer_clear(&line);
    buffer_printf(&line, "copying %zu table%s: %s rows so far", copying_count,
                  copying_count == 1 ? "" : "s",
                  text_count(field_total(json_object_get(status, "tables"), "rows_copied")).text);
    if (shown)
        show_line(panel, buffer_text(&line));
    buffer_free(&line);
}

static void show_stream(const json_t *status, double rate, Buffer *panel) {
    char line[160];
    snprintf(line, sizeof line, "%s: lag %s, %s changes, %s/s", field_text(status, "state"),
             text_duration(field_number(status, "lag_seconds")).text,
             text_count(field_total(json_object_get(status, "tables"), "changes")).text,
             text_count((uint64_t)rate).text);
    show_line(panel, line);
}

void progress_show(void *context, const json_t *status) {
    Progress *progress = context;
    int64_t now_ms = clock_monotonic_ms();
    if (progress->meters == NULL)
        *progress = (Progress){json_object(), now_ms,
                               field_total(json_object_get(status, "tables"), "changes")};
    const char *state = field_text(status, "state");
    bool copying = text_equal(state, "copying"), on_terminal = log_is_terminal();
    if (copying || text_equal(state, "streaming") || text_equal(state, "retrying"))
        log_use_timestamps();
    uint64_t changes = field_total(json_object_get(status, "tables"), "changes");
    bool shown = on_terminal || (copying ? now_ms - progress->logged_ms >= LOG_COPY_MS
                                         : now_ms - progress->logged_ms >= LOG_STREAM_MS &&
                                               changes != progress->logged_changes);
    Buffer panel = {0};
    double rate = rate_of(progress, "", changes);
    if (copying)
        show_copies(progress, status, shown, on_terminal ? &panel : NULL);
    else if (shown && (text_equal(state, "streaming") || text_equal(state, "retrying")))
        show_stream(status, rate, on_terminal ? &panel : NULL);
    if (on_terminal)
        log_panel(buffer_text(&panel));
    buffer_free(&panel);
    if (shown) {
        progress->logged_ms = now_ms;
        progress->logged_changes = changes;
    }
}

void progress_end(Progress *progress) {
    json_decref(progress->meters);
    log_panel("");
}
