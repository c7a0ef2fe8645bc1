/* A few threads that run any number of blueprints, each when it has something to do. One thread
 * calls these functions. */
#pragma once

#include "engine/runner.h"

typedef struct Crew Crew;
typedef struct Charge Charge;

/* With once, a blueprint runs only until it has caught up. news is set as for a Job. */
Crew *crew_start(Store *store, size_t worker_count, bool once, Event *news);
/* How many pipelines the store has. */
void crew_expect(Crew *crew, size_t count);
/* It has no charges left. */
void crew_stop(Crew *crew);
/* Whether the store has announced a change since the last call. */
bool crew_take_announcement(Crew *crew);
/* Has the feeds removed that nothing subscribes to. It does so now and then anyway. */
void crew_tidy(Crew *crew);

Charge *crew_add(Crew *crew, const Job *job);
/* Has it look at its tables; with once, catch up again. */
void charge_wake(Charge *charge);
/* Cuts its run short, which loses nothing, and starts no other. */
void charge_stop(Charge *charge);
/* It is not running, and has been stopped or has lost its lease; or with once, has nothing to do.
 */
bool charge_has_ended(Charge *charge);
bool charge_is_copying(const Charge *charge);
size_t charge_track_count(const Charge *charge);
/* Whether a cursor has moved since the last call. */
bool charge_take_progress(Charge *charge);
/* The caller owns the object. NULL if it has not changed since the last call. */
json_t *charge_take_status(Charge *charge);
/* Frees one that has ended. Fails if the last run of any of its tracks did, or one was still due.
 */
MUST_USE bool charge_finish(Charge *charge, Error *err);
