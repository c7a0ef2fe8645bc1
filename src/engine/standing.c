#include "engine/standing.h"

#include "base/json.h"
#include "base/text.h"
#include "plan/meter.h"

/* The pipeline has the first that any leg has. */
static const char *const STATES[] = {"failed", "retrying", "paused",    "copying",
                                     "new",    "idle",     "streaming", "completed"};

static size_t rank_of(const char *state) {
    size_t rank = 0;
    while (rank + 1 < COUNT_OF(STATES) && !text_equal(STATES[rank], state))
        rank++;
    return rank;
}

static const char *state_of(const Standing *standing, const json_t *status, bool is_under_way) {
    const char *state = field_text(status, "state");
    const Leg *leg = standing->leg;
    if (standing->phase == LEG_DONE)
        return !leg->is_bounded ? "idle" : "completed";
    bool is_starting = text_equal(state, "new") || text_equal(state, "idle");
    if (standing->phase == LEG_WAITING && is_starting)
        return is_under_way ? "copying" : state;
    if (standing->phase == LEG_RUNNING && leg->is_bounded &&
        (is_starting || text_equal(state, "streaming")))
        return "copying";
    return standing->phase == LEG_RUNNING && text_equal(state, "new") && is_under_way ? "copying"
                                                                                      : state;
}

static void add_up(json_t *total, const json_t *status, const char *name) {
    json_object_set_new(total, name,
                        json_integer(field_int(total, name) + field_int(status, name)));
}

static void add_leg(json_t *total, const Standing *standing, const json_t *status) {
    static const char *const SUMS[] = {"substitutions", "retained_bytes", "resets"},
                             *const TEXTS[] = {"last_error", "last_reset"};
    for (size_t i = 0; i < COUNT_OF(SUMS); i++)
        add_up(total, status, SUMS[i]);
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++)
        if (json_is_string(json_object_get(status, TEXTS[i])))
            json_object_set(total, TEXTS[i], json_object_get(status, TEXTS[i]));
    if (field_int(status, "slot_limit_bytes") > field_int(total, "slot_limit_bytes"))
        json_object_set(total, "slot_limit_bytes", json_object_get(status, "slot_limit_bytes"));
    if (field_number(status, "lag_seconds") > field_number(total, "lag_seconds") &&
        !(standing->phase == LEG_DONE && standing->leg->is_bounded))
        json_object_set(total, "lag_seconds", json_object_get(status, "lag_seconds"));
    json_array_extend(json_object_get(total, "warnings"), json_object_get(status, "warnings"));
    json_array_extend(json_object_get(total, "tables"), json_object_get(status, "tables"));
}

/* The steps of a way share their threads. */
static size_t step_threads(const Standing *legs, size_t count, const Node *step) {
    size_t most = 1;
    for (const Standing *standing = legs; standing < legs + count; standing++) {
        for (const Way *way = standing->leg->ways;
             way < standing->leg->ways + standing->leg->way_count; way++) {
            bool passes = false;
            for (size_t i = 0; i < way->step_count; i++)
                passes |= way->steps[i] == step;
            most = passes && way_thread_count(way) > most ? way_thread_count(way) : most;
        }
    }
    return most;
}

static json_t *describe_nodes(const Plan *plan, const Standing *legs, size_t count,
                              const json_t *tables) {
    json_t *nodes = json_array(), *table;
    for (const Node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
        size_t asked = field_count(node->use, "parallelism"),
               effective = step_threads(legs, count, node), i;
        json_array_foreach(tables, i, table)
            if (text_equal(field_text(table, "to"), node->id) &&
                field_count(table, "writers") > effective)
                effective = field_count(table, "writers");
        json_array_append_new(nodes, json_pack("{ss ss s{sI sI}}", "id", node_title(node), "type",
                                               node_type(node), "parallelism", "requested",
                                               (json_int_t)(asked ? asked : 1), "effective",
                                               (json_int_t)effective));
    }
    return nodes;
}

json_t *standing_status(const Plan *plan, const Standing *legs, size_t count,
                        const json_t *last_status, const Error *failure) {
    json_t *total =
        json_pack("{ss sf sn s[] si s[] si si sI so?}", "state", "new", "lag_seconds", 0.0,
                  "last_error", "warnings", "substitutions", 0, "tables", "retained_bytes", 0,
                  "slot_limit_bytes", 0, "resets", (json_int_t)field_int(last_status, "resets"),
                  "last_reset", json_copy(json_object_get(last_status, "last_reset")));
    size_t rank = count > 0 ? COUNT_OF(STATES) - 1 : rank_of("new");
    bool is_under_way = false, has_schedule = false;
    for (const Standing *standing = legs; standing < legs + count; standing++) {
        json_t *status = report_status(standing->report);
        size_t own = rank_of(state_of(standing, status, is_under_way));
        if (standing->phase != LEG_UNUSED) {
            add_leg(total, standing, status);
            rank = own < rank ? own : rank;
            is_under_way |= own == rank_of("copying") || own >= rank_of("streaming");
        }
        has_schedule |= json_object_get(standing->leg->head->use, "schedule") != NULL;
        json_decref(status);
    }
    const char *state = has_schedule && rank == rank_of("completed") ? "idle" : STATES[rank];
    json_object_set_new(total, "state",
                        json_string(failure == NULL                  ? state
                                    : failure->code == ERR_TRANSIENT ? "retrying"
                                                                     : "failed"));
    if (failure != NULL)
        json_object_set_new(total, "last_error", json_string(failure->message));
    if (plan->is_workspace)
        json_object_set_new(total, "nodes",
                            describe_nodes(plan, legs, count, json_object_get(total, "tables")));
    meter_describe(plan, total);
    return total;
}
