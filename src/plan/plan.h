/* A pipeline as the engine runs it: a checked graph of nodes. Every front end builds one from
 *
 *   {"name": ..., "language": ..., "settings": {...},
 *    "nodes": [{"id": ..., "type": ..., "address": ..., "identity": ..., "config": {...}}, ...],
 *    "edges": [{"from": "id.port", "to": "id.port"}, ...]}
 *
 * and an object that gives each node's secret by its id. A mirror has no language and no ports;
 * plan/workspace.h has what a workspace adds. One that came over the API has "is_guests". */
#pragma once

#include "plan/driver.h"

enum { PLAN_MAX_NODES = 256, PLAN_MAX_EDGES = 4096, PLAN_MAX_STAGES = 1024 };

typedef struct {
    size_t from, to;                     /* indexes of nodes */
    const char *from_column, *to_column; /* NULL if it carries rows */
    const char *path;
    const char *tables, *alias; /* these three: see plan/workspace.h. NULL if absent */
    bool is_optional;
    bool closes_cycle;          /* of a plan that is only being checked */
    atomic_uint_fast64_t *rows; /* see plan/meter.h */
} Edge;

typedef enum { CUE_START, CUE_DONE, CUE_ERROR } CueEvent;

/* A wire from an event of a sink to an action. */
typedef struct {
    const Node *sink, *action;
    CueEvent event;
} Cue;

typedef struct Meter Meter;

typedef struct {
    const char *name;
    bool is_blueprint, is_workspace;
    Config settings;
    Node *nodes;
    size_t node_count;
    Edge *edges;
    size_t edge_count;
    Cue *cues;
    size_t cue_count;
    bool is_tangled; /* while it is checked: it has too many paths to follow */
    Meter *meter;
} Plan;

extern const Option plan_options[];

/* drivers ends with NULL. The plan, in the findings' arena, borrows from definition and secrets.
 * It is fit to run only if no problem was added. */
void plan_build(const Driver *const *drivers, const json_t *definition, const json_t *secrets,
                Plan *plan, Findings *findings);
/* The first node of that role, or NULL. A mirror has a source and a sink. */
const Node *plan_node(const Plan *plan, Role role);

/* wiring.c */
void plan_wire(Plan *plan, const json_t *edges, Findings *findings);
/* By node: whether its rows reach one of the marked nodes, or it is one. Changes marks. */
void plan_mark_upstream(const Plan *plan, bool *marks);
