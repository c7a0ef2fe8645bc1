/* A pipeline runs as legs, each with a checkpoint of its own. A leg starts at a source or at a
 * pool, where a node keeps rows in the store, and ends at outputs and at further pools. A mirror is
 * one leg. */
#pragma once

#include "plan/plan.h"

/* A path from a leg's head to where rows are written. */
typedef struct {
    const Edge *first, *last; /* NULL if the head is an output, which is then also the end */
    const Node **steps;
    size_t step_count;
    const Node *end;
    const Edge **edges; /* that into each step, which may be NULL, and then that into the end */
} Way;

typedef struct {
    const Node *head;
    const char *name; /* its progress is stored under this */
    Way *ways;
    size_t way_count;
    bool is_tangled;    /* it has more ways than are listed */
    bool is_pool;       /* its head is no source */
    bool is_of_events;  /* a pool that keeps no rows, and only passes events on */
    bool has_no_tail;   /* a source that is only copied */
    bool skips_copy;    /* it starts with the changes, as does a source upstream */
    bool is_bounded;    /* no source upstream has a tail */
    size_t max_records; /* of a batch; 0 if that is up to us */
    int64_t max_wait_ms;
} Leg;

/* A mirror without steps, whose tables are written as they were surveyed. */
static inline bool plan_is_plain(const Plan *plan) {
    return !plan->is_workspace && plan->node_count == 2;
}

/* Each comes after those that feed it. That of an output is of use only if it is given a pool. */
Leg *legs_of(Arena *arena, const Plan *plan, size_t *count);
/* Whether it is a pool's whose journal has what no copy would give. */
static inline bool leg_only_follows(const Leg *leg) {
    return leg->is_pool && (leg->is_of_events || leg->skips_copy);
}

/* Whether its source is made to keep its log. */
bool leg_has_slot(const Leg *leg);
bool leg_feeds(const Leg *leg, const Leg *other);

/* Whether it takes one table by name, and not all or those of a pattern. */
bool edge_names_table(const Edge *edge);
/* Whether the leg's table takes that way. */
bool way_takes(const Plan *plan, const Leg *leg, const Way *way, const char *src,
               const char *schema, const char *name);
/* How many run its steps: the most that one of those asks for, up to a limit. */
size_t way_thread_count(const Way *way);
bool way_passes(const Way *way, const char *step_type);
/* Whether a table that comes that way to an output shares its table there with others. */
bool way_merges(const Plan *plan, const Way *way, const char *src);

/* What users call it, and its kind. */
const char *node_title(const Node *node);
const char *node_type(const Node *node);
static inline bool node_is_output(const Node *node) {
    return node->driver->role == ROLE_SINK;
}
bool node_is_view(const Node *node);
bool node_appends(const Node *node);
/* Whether the step makes any number of rows of one, and passes no delete on. */
bool node_spreads(const Node *step);
/* The name in an output of a table that expressions know as src; see Naming. */
const Naming *node_naming(Arena *arena, const Node *output, const char *src);
