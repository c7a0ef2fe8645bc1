/* A pipeline as the engine runs it: a checked graph of nodes. Every front end builds one from
 *
 *   {"name": ..., "settings": {...}, "edges": [{"from": id, "to": id}, ...],
 *    "nodes": [{"id": ..., "type": ..., "address": ..., "identity": ..., "config": {...}}, ...]}
 *
 * and an object that gives each node's secret by its id. */
#pragma once

#include "plan/driver.h"

typedef struct {
    size_t from, to; /* indexes of nodes */
} Edge;

typedef struct {
    const char *name;
    Config settings;
    Node *nodes;
    size_t node_count;
    Edge *edges;
    size_t edge_count;
} Plan;

extern const Option plan_options[];

/* drivers ends with NULL. The plan borrows from definition and secrets. */
MUST_USE bool plan_build(Arena *arena, const Driver *const *drivers, const json_t *definition,
                         const json_t *secrets, Plan *plan, Error *err);
/* The first node of that role. A built plan has one. */
const Node *plan_node(const Plan *plan, Role role);
