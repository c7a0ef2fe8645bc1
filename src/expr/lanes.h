/* A faster way for the commonest formulas: arithmetic and comparison of doubles, which cannot fail.
 * Each operator is applied to many rows before the next one is. */
#pragma once

#include "expr/term.h"

enum { LANE_COUNT = 128 };

typedef struct {
    double values[LANE_COUNT]; /* a bool is 0 or 1 */
    bool has_gap[LANE_COUNT];  /* a cell is NULL or unsent, so term_eval must do this row */
} Lanes;

/* Whether a compiled term is such a formula. */
bool lanes_can_eval(const Term *term);
/* Evaluates the first LANE_COUNT rows at most. */
void lanes_eval(const Term *term, ImageSet images, Lanes *lanes);
