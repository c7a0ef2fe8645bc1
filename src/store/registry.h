/* Pipelines' definitions, their versions, and their last reported status. */
#pragma once

#include "store/store.h"

typedef struct {
    const char *name;
    const char *uid; /* random: marks what this pipeline made in sources and destinations */
    int version;
    bool enabled, deleting;
    bool keeps_slot;            /* while it is not enabled */
    const char *definition;     /* JSON, with no secret in it */
    const char *sealed_secrets; /* see secret.h */
    const char *status;         /* JSON, or NULL */
    int64_t status_age_ms;
    const char *owner;     /* of an unexpired lease, or NULL */
    const char *lock_file; /* the owner's */
    int64_t dead_letter_count;
} Pipeline;

/* All pipelines in order of name, or with a name, that one if it exists. */
MUST_USE bool registry_list(Store *store, Arena *arena, const char *name, Pipeline **pipelines,
                            size_t *count, Error *err);
/* Fails, and names the others, if there is no such pipeline. */
MUST_USE bool registry_get(Store *store, Arena *arena, const char *name, Pipeline *pipeline,
                           Error *err);
/* Stores name, definition and secrets; uid only if the pipeline is new. A changed definition
 * gets the next version. Sets uid and version to what the store then holds. */
MUST_USE bool registry_publish(Store *store, Arena *arena, Pipeline *pipeline, Error *err);
MUST_USE bool registry_enable(Store *store, const char *name, bool enabled, bool keeps_slot,
                              Error *err);
/* Asks the owner to stop for good. */
MUST_USE bool registry_mark_deleting(Store *store, const char *name, bool deleting, Error *err);
/* Removes the pipeline and all that is stored about it. */
MUST_USE bool registry_remove(Store *store, const char *name, Error *err);
