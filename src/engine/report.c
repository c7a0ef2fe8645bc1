#include "engine/report.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/reader.h"
#include "plan/meter.h"

enum { MAX_LISTED_WARNINGS = 100 };

struct Report {
    pthread_mutex_t lock;
    Event *news;
    const Plan *plan;
    const Session *session;
    const char *state;
    json_t *last_error, *last_reset;
    int64_t resets, retained_bytes, limit_bytes;
    json_t *warned;          /* a set, as an object */
    json_t *tables;          /* as last seen */
    json_t *earlier_changes; /* by table: the count before this session */
    uint64_t settled_count;
    int64_t behind_since_us; /* 0 if it is not known to be behind */
};

Report *report_new(const Stint *stint, const json_t *last_status) {
    Report *report = memory_zeroed(sizeof *report);
    pthread_mutex_init(&report->lock, NULL);
    report->news = stint->news;
    report->plan = stint->plan;
    report->tables = json_array();
    size_t i;
    json_t *table;
    json_array_foreach(json_object_get(last_status, "tables"), i, table)
        if (text_equal(field_text(table, "from"), stint->plan->is_workspace || stint->leg->is_pool
                                                      ? node_title(stint->leg->head)
                                                      : ""))
            json_array_append_new(report->tables, json_deep_copy(table));
    report->state = json_array_size(report->tables) > 0 ? "idle" : "new";
    report->last_error = json_null();
    report->limit_bytes = stint->leg->is_pool ? 0 : field_int(last_status, "slot_limit_bytes");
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

static const char *entry_name(Arena *arena, const json_t *entry) {
    return arena_printf(arena, "%s %s", field_text(entry, "to"), field_text(entry, "name"));
}

static void look_at_session(Report *report) {
    const Session *session = report->session;
    if (session == NULL)
        return;
    report->behind_since_us = reader_behind_since(session->reader);
    json_array_clear(report->tables);
    Arena arena = {0};
    EACH_TABLE(session, carried) {
        const Table *table = carried->table;
        json_t *entry =
            json_pack("{ss ss sI sI sI sI sI sI}", "name", table->label, "state",
                      !atomic_load(&carried->live)    ? "copying"
                      : session->job->leg->is_bounded ? "completed"
                                                      : "streaming",
                      "rows_copied", (json_int_t)atomic_load(&carried->rows_copied),
                      "rows_estimated", (json_int_t)table->estimated_rows, "changes", (json_int_t)0,
                      "substitutions", (json_int_t)atomic_load(&carried->target->substitutions),
                      "refused", (json_int_t)atomic_load(&carried->refused), "generation",
                      (json_int_t)carried->state->generation);
        if (session->job->plan->is_workspace || session->job->leg->is_pool)
            json_object_update_new(
                entry, json_pack("{ss ss sI}", "from", node_title(session->job->leg->head), "to",
                                 carried->way->end->id, "writers", (json_int_t)carried->width));
        json_object_set_new(
            entry, "changes",
            json_integer(field_int(report->earlier_changes, entry_name(&arena, entry)) +
                         (json_int_t)atomic_load(&carried->changes)));
        json_array_append_new(report->tables, entry);
    }
    arena_free(&arena);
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
    Arena arena = {0};
    json_array_foreach(report->tables, i, table)
        json_object_set(report->earlier_changes, entry_name(&arena, table),
                        json_object_get(table, "changes"));
    arena_free(&arena);
    pthread_mutex_unlock(&report->lock);
}

void report_state(Report *report, const char *state, const Error *error) {
    pthread_mutex_lock(&report->lock);
    report->state = state;
    if (error != NULL)
        meter_add_error(report->plan);
    report->settled_count += text_equal(state, "streaming");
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

uint64_t report_settled_count(Report *report) {
    pthread_mutex_lock(&report->lock);
    uint64_t count = report->settled_count;
    pthread_mutex_unlock(&report->lock);
    return count;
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
