/* What rules.c makes of a map of rules, for rules_apply.c. */
#pragma once

#include "plan/rules.h"

/* Where an output column's values come from: a column, a program, or else the literal. */
typedef struct {
    int source; /* in the input, or -1 */
    const EventProgram *program;
    CellState state;
    Value literal;
} Rule;

struct Rules {
    Table *output;
    Rule *rules; /* by output column */
    bool keeps_before;
};
