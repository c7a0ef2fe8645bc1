/* Runs one plan in the background, through outages, until it is stopped or needs a person. */
#pragma once

#include "plan/plan.h"
#include "store/lease.h"

typedef struct Runner Runner;

/* All that it points to outlives the runner. */
typedef struct {
    const Plan *plan;
    const Lease *lease;
    const char *uid;
    int version;
    const json_t *last_status; /* of an earlier run, whose counts go on; may be NULL */
    bool once;                 /* end when all that has been committed so far is delivered */
    bool is_changed;           /* the definition is new to it */
    bool is_paused;            /* only the sources are guarded */
    Event *news;               /* set when the state changes, and at the end */
} Job;

Runner *runner_start(const Job *job);
/* Asks it to end at a checkpoint. */
void runner_stop(Runner *runner);
/* Makes it end now. What is not checkpointed is read again by the next run. */
void runner_abort(Runner *runner);
bool runner_has_ended(const Runner *runner);
/* The caller owns the object. */
json_t *runner_status(Runner *runner);
/* Waits for the end, and frees the runner. One that was stopped fails with ERR_STOPPED. */
MUST_USE bool runner_finish(Runner *runner, Error *err);
