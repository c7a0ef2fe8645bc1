#include "plan/meter.h"

#include <math.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

enum { WINDOW_MS = 2000 };

/* The wires between two nodes share the count of the first. */
static const Edge *first_like(const Plan *plan, const Edge *edge) {
    const Edge *first = plan->edges;
    while (first->from != edge->from || first->to != edge->to)
        first++;
    return first;
}

void meter_attach(Plan *plan, Arena *arena) {
    plan->meter = ARENA_NEW(arena, Meter, 1);
    for (size_t i = 0; i < plan->edge_count; i++) {
        Edge *edge = &plan->edges[i];
        const Edge *first = first_like(plan, edge);
        edge->rows = first == edge ? ARENA_NEW(arena, atomic_uint_fast64_t, 1) : first->rows;
    }
}

void meter_add(const Plan *plan, uint64_t rows, uint64_t bytes) {
    atomic_fetch_add(&plan->meter->rows, rows);
    atomic_fetch_add(&plan->meter->bytes, bytes);
}

void meter_add_error(const Plan *plan) {
    atomic_fetch_add(&plan->meter->errors, 1);
}

void meter_pass(const Edge *edge, uint64_t rows) {
    if (edge != NULL && edge->rows != NULL)
        atomic_fetch_add_explicit(edge->rows, rows, memory_order_relaxed);
}

void meter_restore(const Plan *plan, const json_t *status) {
    Meter *meter = plan->meter;
    meter->rows = meter->marked_rows = field_count(status, "rows");
    meter->bytes = field_count(status, "bytes");
    meter->errors = field_count(status, "errors");
    meter->marked_ms = clock_monotonic_ms();
    meter->rows_per_second = 0;
    size_t i;
    json_t *wire;
    json_array_foreach(json_object_get(status, "wires"), i, wire) {
        const char *from = field_text(wire, "from"), *to = field_text(wire, "to");
        for (const Edge *edge = plan->edges; edge < plan->edges + plan->edge_count; edge++)
            if (text_equal(plan->nodes[edge->from].id, from) &&
                text_equal(plan->nodes[edge->to].id, to))
                atomic_store(edge->rows, field_count(wire, "rows"));
    }
}

bool meter_has_news(const Plan *plan) {
    const Meter *meter = plan->meter;
    return (meter->rows_per_second > 0 || meter->rows != meter->marked_rows) &&
           clock_monotonic_ms() - meter->marked_ms >= WINDOW_MS;
}

json_t *meter_wires(const Plan *plan) {
    json_t *wires = json_array();
    /* A plain mirror's rows take no route, on which they would be counted. */
    bool is_plain = !plan->is_blueprint && !plan->is_workspace && plan->node_count == 2;
    for (const Edge *edge = plan->edges; edge < plan->edges + plan->edge_count; edge++)
        if (first_like(plan, edge) == edge)
            json_array_append_new(
                wires,
                json_pack("{ss ss sI}", "from", plan->nodes[edge->from].id, "to",
                          plan->nodes[edge->to].id, "rows",
                          (json_int_t)atomic_load(is_plain ? &plan->meter->rows : edge->rows)));
    return wires;
}

void meter_describe(const Plan *plan, json_t *status) {
    Meter *meter = plan->meter;
    uint64_t rows = meter->rows;
    int64_t now_ms = clock_monotonic_ms(), span_ms = now_ms - meter->marked_ms;
    /* After a long silence, rows that have only just come must not be spread over it. */
    if (span_ms > 2L * WINDOW_MS && meter->rows_per_second == 0) {
        meter->marked_ms = now_ms;
    } else if (span_ms >= WINDOW_MS) {
        meter->rows_per_second =
            round((double)(rows - meter->marked_rows) * 10000 / (double)span_ms) / 10;
        meter->marked_rows = rows;
        meter->marked_ms = now_ms;
    }
    json_object_update_new(status, json_pack("{sI sI sI sf so}", "rows", (json_int_t)rows, "bytes",
                                             (json_int_t)meter->bytes, "errors",
                                             (json_int_t)meter->errors, "rows_per_second",
                                             meter->rows_per_second, "wires", meter_wires(plan)));
}
