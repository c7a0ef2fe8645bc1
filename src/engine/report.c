
#include "engine/report.h"
#include "base/json.h"
#include "base/text.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "engine/reader.h"

enum { MAX_LISTED_WARNINGS = 100 };

struct Report {
    pthread_mutex_t lock;
    Event *news;
    const Session *session;
    const char *state;
    json_t *last_error, *last_reset;
    int64_t resets, retained_bytes, limit_bytes;
    json_t *warned;          /* a set, as an object */
    json_t *tables;          /* as last seen */
    json_t *earlier_changes; /* by table: the count before this session */
    int64_t behind_since_us; /* 0 if it is not known to be behind */
};

Report *report_new(const Job *job) {
    Report *report = memory_zeroed(sizeof *report);
    pthread_mutex_init(&report->lock, NULL);
    const json_t *tables = json_object_get(job->last_status, "tables");
    report->news = job->news;
    report->tables = json_is_array(tables) ? json_deep_copy(tables) : json_array();
    report->state = json_array_size(tables) > 0 ? "idle" : "new";
    report->last_error = json_null();
    report->last_reset = json_copy(json_object_get(job->last_status, "last_reset"));
    report->resets = field_int(job->last_status, "resets");
    report->limit_bytes = field_int(job->last_status, "slot_limit_bytes");
    report->warned = json_object();
    report->earlier_changes = json_object();
    report->behind_since_us = clock_wall_us();
    return report;
}

void report_free(Report *report) {
    json_decref(report->tables);
    json_decref(report->last_error);
    json_decref(report->last_reset);
    json_decref(report->warned);
    json_decref(report->earlier_changes);
    pthread_mutex_destroy(&report->lock);
    free(report);
}

static void look_at_session(Report *report) {
    const Session *session = report->session;
    if (session == NULL)
        return;
    report->behind_since_us = reader_behind_since(session->reader);
    json_array_clear(report->tables);
    EACH_TABLE(session, carried) {
        const Table *table = carried->table;
        json_int_t earlier =
            json_integer_value(json_object_get(report->earlier_changes, table->label));
        json_array_append_new(
            report->tables,
            json_pack("{ss ss sI sI sI sI sI sI}", "name", table->label, "state",
                      atomic_load(&carried->live) ? "streaming" : "copying", "rows_copied",
                      (json_int_t)atomic_load(&carried->rows_copied), "rows_estimated",
                      (json_int_t)table->estimated_rows, "changes",
                      earlier + (json_int_t)atomic_load(&carried->changes), "substitutions",
                      (json_int_t)atomic_load(&carried->target->substitutions), "refused",
                      (json_int_t)atomic_load(&carried->refused), "generation",
                      (json_int_t)carried->state->generation));
    }
}

void report_follow(Report *report, const Session *session) {
    pthread_mutex_lock(&report->lock);
    look_at_session(report);
    report->session = session;
    if (report->behind_since_us == 0)
        report->behind_since_us = clock_wall_us();
    json_object_clear(report->earlier_changes);
    size_t i;
    json_t *table;
    json_array_foreach(report->tables, i, table)
        json_object_set(report->earlier_changes, json_string_value(json_object_get(table, "name")),
                        json_object_get(table, "changes"));
    pthread_mutex_unlock(&report->lock);
}

void report_state(Report *report, const char *state, const Error *error) {
    pthread_mutex_lock(&report->lock);
    report->state = state;
    json_decref(report->last_error);
    report->last_error = error ? json_string(error->message) : json_null();
    pthread_mutex_unlock(&report->lock);
    event_set(report->news);
}

void report_warning(Report *report, const char *message, const char *hint) {
    pthread_mutex_lock(&report->lock);
    bool is_new = json_object_get(report->warned, message) == NULL;
    json_object_set_new(report->warned, message, json_true());
    pthread_mutex_unlock(&report->lock);
    if (is_new)
        finding_log(&(Finding){FINDING_WARNING, message, hint});
}

void report_retention(Report *report, int64_t retained_bytes, int64_t limit_bytes) {
    pthread_mutex_lock(&report->lock);
    report->retained_bytes = retained_bytes;
    report->limit_bytes = limit_bytes;
    pthread_mutex_unlock(&report->lock);
}

void report_reset(Report *report, const char *reason) {
    pthread_mutex_lock(&report->lock);
    json_decref(report->last_reset);
    report->last_reset = json_string(reason);
    report->resets++;
    report->retained_bytes = 0;
    json_object_del(report->warned, reason);
    pthread_mutex_unlock(&report->lock);
    report_warning(report, reason,
                   "The slot is dropped. The tables are copied again when both ends answer.");
    event_set(report->news);
}

bool report_is_streaming(Report *report) {
    pthread_mutex_lock(&report->lock);
    bool streaming = text_equal(report->state, "streaming");
    pthread_mutex_unlock(&report->lock);
    return streaming;
}

json_t *report_status(Report *report) {
    pthread_mutex_lock(&report->lock);
    look_at_session(report);
    json_t *item, *warnings = json_array();
    const char *warning;
    size_t left = json_object_size(report->warned);
    json_object_foreach(report->warned, warning, item)
        if (left-- <= MAX_LISTED_WARNINGS)
            json_array_append_new(warnings, json_string(warning));
    int64_t lag_ms =
        report->behind_since_us ? (clock_wall_us() - report->behind_since_us) / 1000 : 0;
    json_t *status = json_pack(
        "{ss sf so? so sI so sI sI sI so?}", "state", report->state, "lag_seconds",
        lag_ms > 0 ? (double)lag_ms / 1000 : 0.0, "last_error", json_copy(report->last_error),
        "warnings", warnings, "substitutions",
        (json_int_t)field_total(report->tables, "substitutions"), "tables",
        json_deep_copy(report->tables), "retained_bytes", (json_int_t)report->retained_bytes,
        "slot_limit_bytes", (json_int_t)report->limit_bytes, "resets", (json_int_t)report->resets,
        "last_reset", json_copy(report->last_reset));
    pthread_mutex_unlock(&report->lock);
    return status;
}
