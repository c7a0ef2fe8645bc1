/* Counts what a running plan moves, from any thread. They are for people and for charts: what is
 * tried again may be counted again. */
#pragma once

#include "plan/plan.h"

struct Meter {
    atomic_uint_fast64_t rows, bytes; /* taken from sources; bytes as they are held in memory */
    atomic_uint_fast64_t errors;
    /* Only for the thread that reports. */
    int64_t marked_ms;
    uint64_t marked_rows;
    double rows_per_second;
};

/* Once the plan has its edges. */
void meter_attach(Plan *plan, Arena *arena);
void meter_add(const Plan *plan, uint64_t rows, uint64_t bytes);
void meter_add_error(const Plan *plan);
/* edge may be NULL. */
void meter_pass(const Edge *edge, uint64_t rows);
/* Before the plan runs: goes on from the counts of a status, which may be NULL. */
void meter_restore(const Plan *plan, const json_t *status);
/* Whether a status would now have another rate. */
bool meter_has_news(const Plan *plan);
/* Adds rows, bytes, errors, rows_per_second and wires. */
void meter_describe(const Plan *plan, json_t *status);
/* Each pair of nodes that has a wire, once, with its rows. The caller owns the list. */
json_t *meter_wires(const Plan *plan);
