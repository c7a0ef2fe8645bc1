/* What becomes of one trigger's or reader's rows. A node that they reach by several paths is a
 * stage for each, with that path's columns, so the stages form a tree. */
#pragma once

#include "plan/operator.h"
#include "plan/plan.h"

typedef struct Stage Stage;

struct Stage {
    const Node *node;
    const Stage *parent;
    size_t edge; /* the number of the plan's that leads here */
    size_t index;
    const Table *table; /* of its output; for a sink, what is written */
    void *state;
    void (*close)(void *state); /* may be NULL. A graph can outlive its plan */
    uint64_t path;              /* a hash of the ids on the way here */
    uint64_t settings;          /* a hash of their settings */
    uint64_t recipe;            /* the same, with a sink's column wires */
    bool key_is_sources;        /* of a sink: see TableSinkSpec */
    json_t *lesson;             /* of one that may learn */
};

typedef struct {
    Stage **stages; /* each after its parent */
    size_t count;
} Graph;

typedef struct {
    const Plan *plan;
    const Formulas *formulas; /* by node; NULL if no store is at hand */
    const bool *wanted;       /* by node; NULL for all */
    bool is_running;
    Findings *findings; /* whose arena owns the graph */
    json_t *lessons; /* an object, to which each stage adds its own if it lacks that. May be NULL */
    bool keeps_before; /* see Setup */
    Wishes *wishes;    /* graph_build's own */
} GraphSetup;

/* table is NULL if it is not known. The graph can run only if it is, and no problem was added. */
Graph graph_build(const GraphSetup *setup, const Node *start, const Table *table);
/* Ends what its operators have started. */
void graph_close(const Graph *graph);
/* The caller owns the object, which has those that are not empty. */
json_t *graph_lessons(const Graph *graph);
/* Checks every node, reached or not. tables is by node, and may be NULL. */
void graph_check(const GraphSetup *setup, const Table *const *tables);
/* views is by stage, and has the first. Fills in those that are needed; NULL stands for all. */
MUST_USE bool graph_run(const Graph *graph, const bool *needed, const Turn *turn, View *views,
                        Error *err);
/* db is any connection to the store. Gives the formulas by node, and a hash of them. */
MUST_USE bool graph_load_formulas(Db *db, Arena *arena, const Plan *plan, Formulas **formulas,
                                  uint64_t *hash, Error *err);

static inline bool stage_is_sink(const Stage *stage) {
    return stage->node->driver->role == ROLE_TABLE;
}

/* NULL if it is no operator's. */
static inline const OperatorDriver *stage_operator(const Stage *stage) {
    return node_takes_rows(stage->node) && !stage_is_sink(stage) ? operator_driver_of(stage->node)
                                                                 : NULL;
}

/* spelling.c: texts of a time that are all spelt alike stay apart when they are cast to one, so
 * such a key needs no ledger. */
bool spelling_may_keep_apart(const Column *from, const Column *to, const json_t *lesson);
/* Fails with ERR_SCHEMA if it has had to add to the lesson. */
MUST_USE bool spelling_watch(const View *view, const Vector *vector, const Column *from,
                             const char *name, json_t *lesson, Error *err);

/* projection.c: a sink's columns, from wherever its wires say. */
void projection_open(const Setup *setup, const Plan *plan, Stage *stage);
MUST_USE bool projection_apply(const Stage *stage, Arena *arena, View *views, Error *err);
/* How many paths lead to the node. */
size_t projection_count_inputs(const Plan *plan, const Node *node);
