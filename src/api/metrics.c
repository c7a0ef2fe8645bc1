/* Prometheus's text format. Every daemon of a store gives the same figures, which are read from
 * there. */
#include "api/route.h"
#include "base/json.h"
#include "base/text.h"
#include "control/control.h"
#include "store/organizations.h"

typedef struct {
    const char *name, *type, *help;
    const char *member; /* of a status */
    bool takes_highest; /* of several pipelines, rather than their sum */
} Metric;

static const Metric METRICS[] = {
    {"lag_seconds", "gauge", "How long the oldest change that is not delivered has waited",
     "lag_seconds", true},
    {"rows_total", "counter", "Rows taken from sources, copied or changed", "rows"},
    {"bytes_total", "counter", "The estimated size of those rows", "bytes"},
    {"errors_total", "counter", "Tries that have failed", "errors"},
    {"substitutions_total", "counter", "Values that a destination could not hold as they were",
     "substitutions"},
    {"dead_letters", "gauge", "Rows that are set aside", "dead_letters"},
    {"retained_log_bytes", "gauge", "Log that the source keeps for a pipeline", "retained_bytes"},
    {"retained_log_limit_bytes", "gauge", "How much of that is allowed before the slot is dropped",
     "slot_limit_bytes"},
    {"retained_log_ratio", "gauge", "Retained log as a part of its limit", "retained_ratio", true},
    {"resets_total", "counter",
     "Times that a slot or position was given up, and tables copied again", "resets"},
    {"leases", "gauge", "Leases that a live process holds", "leases"},
};

static const char *const STATES[] = {"new",      "copying", "streaming", "idle",
                                     "retrying", "paused",  "completed", "failed"};

static bool add_statuses(Request *request, const char *organization, json_t *statuses, Error *err) {
    Store *store = site_take_store(request->site, organization, err);
    Arena arena = {0};
    Pipeline *pipelines;
    size_t count = 0;
    bool is_listed = store != NULL && registry_list(store, &arena, NULL, &pipelines, &count, err);
    site_give_store(request->site, store);
    for (size_t i = 0; is_listed && i < count; i++) {
        json_t *status = control_status(&pipelines[i]);
        json_object_set_new(status, "leases",
                            json_integer(json_is_string(json_object_get(status, "owner"))));

        double limit_bytes = field_number(status, "slot_limit_bytes");
        json_object_set_new(
            status, "retained_ratio",
            json_real(limit_bytes > 0 ? field_number(status, "retained_bytes") / limit_bytes : 0));
        json_array_append_new(statuses, status);
    }
    arena_free(&arena);
    return is_listed;
}

static void add_label(Buffer *out, const char *organization, const json_t *status) {
    buffer_printf(out, "{organization=\"%s\",pipeline=\"", organization);
    for (const char *c = field_text(status, "id"); *c != '\0'; c++)
        buffer_printf(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    buffer_add_char(out, '"');
}

static void add_heading(Buffer *out, const char *name, const char *type, const char *help) {
    buffer_printf(out, "# HELP tailrace_%s %s.\n# TYPE tailrace_%s %s\n", name, help, name, type);
}

/* Without an organization, only the total. */
static void add_metric(Buffer *out, const Metric *metric, const char *organization,
                       const json_t *statuses) {
    double total = 0;
    size_t i;
    json_t *status;
    add_heading(out, metric->name, metric->type, metric->help);
    json_array_foreach(statuses, i, status) {
        double value = field_number(status, metric->member);
        if (!metric->takes_highest)
            total += value;
        else if (value > total && !(text_equal(metric->name, "lag_seconds") &&
                                    text_equal(field_text(status, "state"), "paused")))
            total = value;
        if (organization == NULL)
            continue;
        buffer_printf(out, "tailrace_%s", metric->name);
        add_label(out, organization, status);
        buffer_printf(out, "} %.15g\n", value);
    }
    if (organization == NULL)
        buffer_printf(out, "tailrace_%s %.15g\n", metric->name, total);
}

static void add_states(Buffer *out, const char *organization, const json_t *statuses) {
    size_t i;
    json_t *status;
    add_heading(out, "pipelines", "gauge", "Pipelines in each state");
    for (size_t state = 0; state < COUNT_OF(STATES); state++) {
        size_t count = 0;
        json_array_foreach(statuses, i, status)
            count += text_equal(field_text(status, "state"), STATES[state]);
        buffer_printf(out, "tailrace_pipelines{state=\"%s\"} %zu\n", STATES[state], count);
    }
    add_heading(out, "pipeline_state", "gauge", "1, with a pipeline's present state as a label");
    for (i = 0; organization != NULL && i < json_array_size(statuses); i++) {
        buffer_add_text(out, "tailrace_pipeline_state");
        add_label(out, organization, json_array_get(statuses, i));
        buffer_printf(out, ",state=\"%s\"} 1\n", field_text(json_array_get(statuses, i), "state"));
    }
}

/* Anyone can ask, so where there are several organizations, only one's own pipelines are named. */
static bool get_metrics(Request *request, Error *err) {
    const char **ids = &request->who.user.organization;
    size_t count = 1;
    bool has_token = strcasestr(request_header(request, "Authorization"), "Bearer ") != NULL;
    if (!access_identify(request, err) || (has_token && !access_check(request, ACCESS_READ, err)) ||
        (*ids == NULL && !organizations_list(request->root, &request->arena, &ids, &count, err)))
        return false;
    json_t *statuses = json_array();
    size_t unread_count = 0;
    for (size_t i = 0; i < count; i++)
        unread_count += !add_statuses(request, ids[i], statuses, err);
    add_heading(&request->raw, "unreachable_stores", "gauge",
                "Organizations whose stores do not answer");
    buffer_printf(&request->raw, "tailrace_unreachable_stores %zu\n", unread_count);
    const char *organization = count == 1 ? ids[0] : NULL;
    add_states(&request->raw, organization, statuses);
    for (size_t i = 0; i < COUNT_OF(METRICS); i++)
        add_metric(&request->raw, &METRICS[i], organization, statuses);
    json_decref(statuses);
    request->media_type = "text/plain; version=0.0.4; charset=utf-8";
    return unread_count < count;
}

const Route routes_of_metrics[] = {
    {"GET", "/metrics", ACCESS_OPEN, get_metrics, "getMetrics",
     "For Prometheus. With several organizations: totals, or with a token, that organization's "
     "pipelines",
     "text/plain", .is_slow = true},
    {0},
};
