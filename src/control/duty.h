/* A pipeline whose lease a daemon holds: a blueprint in its crew, or a mirror with its own threads.
 */
#pragma once

#include "control/control.h"
#include "engine/blueprint/crew.h"

typedef struct {
    Arena arena; /* has the lease */
    Lease lease;
    Pipeline pipeline; /* as it was when the duty began */
    Want want;
    bool is_leaving;
    bool is_listed; /* scratch, for the daemon */

    Definition definition;
    json_t *last_status;
    Store *own_store; /* a mirror's threads must not hold up the daemon's */
    Lease own_lease;
    Runner *runner;
    Charge *charge;
    int64_t abort_at_ms;
    int64_t retry_at_ms; /* while neither runs: it leaves then, and is taken up afresh */
    json_t *unreported;  /* a status that is yet to be stored */
    bool has_failed;     /* its runner has, and it waits to be tried again */
    Error failure;       /* of the run that has ended */
} Duty;

typedef struct {
    Store *store;
    const Holder *holder;
    Crew *crew;
    Event *news;
    bool once;
} Workplace;

/* Takes the lease and starts the pipeline. *duty is NULL if there is a rival. */
MUST_USE bool duty_take(const Workplace *place, const char *name, Duty **duty, const char **rival,
                        Arena *scratch, Error *err);
/* Asks it to end: at a checkpoint if there is time. */
void duty_stop(Duty *duty, bool at_once);
/* Looks after it. True once it has left, and only has to be ended. A blueprint that ends by itself
 * sets the workplace's news, so without those it is not asked. */
bool duty_tend(Duty *duty, bool was_news);
/* Brings unreported up to date. */
void duty_gather_status(Duty *duty);
bool duty_is_copying(Duty *duty);
/* Frees it, and unless that is left to the caller releases its lease. */
void duty_end(Duty *duty, bool releases);
