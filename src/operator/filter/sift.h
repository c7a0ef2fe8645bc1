/* What the two filters do with their verdicts. */
#pragma once

#include "plan/operator.h"

/* Whether a change that does not match may have a row downstream, which has to go. */
static inline bool sift_retracts(const Table *table, Op op) {
    return op == OP_UPDATE || (op == OP_INSERT && table->inserts_replace);
}

/* step.c: the filter of a route. With bare names it is that of a table's selector. */
const Table *sift_open(const Setup *setup, const Table *input, bool has_bare_names, void **state);
MUST_USE bool sift_apply(void *state, const Turn *turn, View *view, Error *err);
