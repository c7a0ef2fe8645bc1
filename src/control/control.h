/* What users do to pipelines. It makes no difference to these whether a process is running one. */
#pragma once

#include "lang/definition.h"
#include "plan/findings.h"
#include "store/lease.h"
#include "store/registry.h"

/* stored.c */
/* With its secrets unsealed. definition_free must follow. */
MUST_USE bool control_load(Store *store, const Pipeline *pipeline, Definition *definition,
                           Error *err);
/* Stores the definition, as the next version if it differs. pipeline->uid is that of a new one. */
MUST_USE bool control_publish(Store *store, Arena *arena, const Definition *definition,
                              Pipeline *pipeline, Error *err);
/* Whether the store holds just this definition, with just these secrets. */
bool control_is_published(Store *store, const Definition *definition, const Pipeline *pipeline);
/* A member of the node at one end, "from" or "to", of a definition's edge. */
const char *control_end_of(const json_t *definition, const char *end, const char *member);

/* status.c */
bool control_is_owned(const Pipeline *pipeline);
/* The caller owns the object. */
json_t *control_status(const Pipeline *pipeline);

/* run.c */
typedef struct {
    bool once;
    const Event *stop;
    /* Called about once a second, with the runner's status. May be NULL. */
    void (*show)(void *context, const json_t *status);
    void *context;
} RunOptions;

/* Publishes the definition and runs it here, or stands by while another process does. */
MUST_USE bool control_run(Store *store, const Definition *definition, const RunOptions *options,
                          Error *err);
MUST_USE bool control_refuse_paused(const Pipeline *pipeline, Error *err);

/* release.c */
/* Stops the owner, and removes all but the destination's tables. With force, it goes on if the
 * source cannot be cleaned. */
MUST_USE bool control_delete(Store *store, const char *name, bool force, const Event *stop,
                             Error *err);
MUST_USE bool control_pause(Store *store, const char *name, bool keep_slot, const Event *stop,
                            Error *err);

/* mend.c */
/* table may be NULL, for all. */
MUST_USE bool control_recopy(Store *store, const char *name, const char *table, Error *err);
/* Gives the report, which the caller owns, or NULL. */
json_t *control_verify(Store *store, const char *name, bool repair, const Event *stop, Error *err);
/* Gives how many dead letters there were, and how many there are afterwards. */
MUST_USE bool control_replay(Store *store, const char *name, const Event *stop, size_t *count,
                             size_t *left_count, Error *err);
