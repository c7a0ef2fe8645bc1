#include "engine/steps.h"

static const Option NO_OPTIONS[] = {{0}};

static const Option NEST_OPTIONS[] = {
    {"root", OPTION_OBJECT, NULL, NULL, "The rows that become documents, and what they embed",
     .is_required = true},
    {"max_elements_per_document", OPTION_INT, "N", "20000", "How many rows a document may embed", 1,
     INT32_MAX},
    {0},
};

const OperatorDriver step_union = {.base = {"union", ROLE_OPERATOR, .options = NO_OPTIONS}};
const OperatorDriver step_merge = {.base = {"merge", ROLE_OPERATOR, .options = NO_OPTIONS}};
const OperatorDriver step_nest = {.base = {"nest", ROLE_OPERATOR, .options = NEST_OPTIONS}};
const Driver view_output = {"view", ROLE_SINK, .options = NO_OPTIONS};
