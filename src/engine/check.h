/* Looks at a mirror's two ends as a run would, and changes nothing. */
#pragma once

#include "base/buffer.h"
#include "plan/findings.h"
#include "plan/plan.h"
#include "store/store.h"

typedef struct {
    const Plan *plan;
    Store *store;    /* may be NULL */
    const char *uid; /* the pipeline's, or "" if it is not stored */
    const Event *stop;
} Trial;

/* Fails if a run would be refused. */
MUST_USE bool trial_pass(const Trial *trial, Error *err);
/* Adds all that it finds, an end that cannot be reached included. */
void trial_check(const Trial *trial, Findings *findings);
/* Appends the SQL that a run would start with. */
MUST_USE bool trial_rehearse(const Trial *trial, Buffer *script, Error *err);
