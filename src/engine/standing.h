/* A pipeline's status, from those of its legs. */
#pragma once

#include "engine/report.h"

typedef enum {
    LEG_WAITING, /* for those that feed it */
    LEG_RUNNING,
    LEG_DONE, /* it has delivered all that there is */
    LEG_UNUSED,
    LEG_ENDED, /* by a stop or a failure */
} LegPhase;

typedef struct {
    const Leg *leg;
    Report *report;
    LegPhase phase;
} Standing;

/* failure may be NULL. The caller owns the object. */
json_t *standing_status(const Plan *plan, const Standing *legs, size_t count,
                        const json_t *last_status, const Error *failure);
