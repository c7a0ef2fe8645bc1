/* What users do to pipelines. */
#pragma once

#include "lang/definition.h"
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

/* status.c: the caller owns the object. */
json_t *control_status(const Pipeline *pipeline);

/* run.c */
typedef struct {
    bool once;
    const Event *stop;
    /* Called about once a second, with the runner's status. */
    void (*show)(void *context, const json_t *status);
    void *context;
} RunOptions;

/* Publishes the definition and runs it here, or stands by while another process does. */
MUST_USE bool control_run(Store *store, const Definition *definition, const RunOptions *options,
                          Error *err);

/* delete.c: stops the owner, and removes all but the destination's tables. With force, it goes on
 * if the source cannot be cleaned. */
MUST_USE bool control_delete(Store *store, const char *name, bool force, const Event *stop,
                             Error *err);
