/* A pipeline's definition and secrets, in the form of plan/plan.h, with the plan built from them.
 */
#pragma once

#include "plan/plan.h"

typedef struct {
    Arena arena;
    json_t *json, *secrets;
    json_t *unmasked; /* json with those put back, if it has masked nodes; else NULL */
    Plan plan;
    const char *text; /* what a person would edit, with no secret. NULL for a blueprint, whose json
                         serves */
    const char *project;  /* of a guest's that is to be published; else NULL */
    bool has_expectation; /* these two: see Pipeline */
    int expected_version;
} Definition;

/* The secret that has, by id, the nodes whose expressions are shown with their ${NAME}s. */
#define DEFINITION_MASKED_NODES ".nodes"

/* Builds the plan from json and secrets, and adds every problem. The findings use its arena. */
void definition_check(Definition *definition, Findings *findings);
/* The same, but fails on a problem. */
MUST_USE bool definition_build(Definition *definition, Error *err);
/* Also of a zeroed or half-built one. */
void definition_free(Definition *definition);
/* Fails with ERR_USAGE. */
MUST_USE bool definition_check_name(const char *name, Error *err);
