/* The nodes of a workspace whose work is the engine's own. */
#pragma once

#include "plan/operator.h"

extern const OperatorDriver step_union, step_merge, step_nest;
/* It is written by the sink for the store's kind of database. */
extern const Driver view_output;
