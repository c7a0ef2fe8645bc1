/* A pipeline's definition and secrets, in the form of plan/plan.h, with the plan built from them.
 */
#pragma once

#include "plan/plan.h"

typedef struct {
    Arena arena;
    json_t *json, *secrets;
    Plan plan;
} Definition;

/* Builds the plan from json and secrets. */
MUST_USE bool definition_build(Definition *definition, Error *err);
/* Also of a zeroed or half-built one. */
void definition_free(Definition *definition);
