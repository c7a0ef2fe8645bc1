/* Pipelines' definitions, their versions, and their last reported status. */
#pragma once

#include "store/store.h"

typedef enum {
    KIND_MIRROR,
    KIND_PRINTER, /* a mirror to standard output, which no daemon can run for it */
    KIND_WORKSPACE,
    KIND_BLUEPRINT,
} PipelineKind;

typedef struct {
    const char *name;
    PipelineKind kind;
    const char *uid; /* random: marks what this pipeline made in sources and destinations */
    int version;
    int64_t revision;      /* rises when its secrets are replaced */
    bool is_changed;       /* by the last registry_publish */
    bool is_edit;          /* of a workspace's pipeline that was stored before, */
    const char **rebuilds; /* and then the ids of the outputs that are to be built anew */
    size_t rebuild_count;
    bool enabled, deleting;
    bool keeps_slot;            /* while it is not enabled */
    const char *definition;     /* JSON, with no secret in it */
    const char *sealed_secrets; /* see secret.h */
    const char *status;         /* JSON, or NULL */
    int64_t status_age_ms;
    const char *owner;     /* of an unexpired lease, or NULL */
    const char *lock_file; /* the owner's */
    int64_t dead_letter_count;
    const char *project;

    /* Only for registry_put. */
    const char *text; /* see Definition */
    bool is_guests;   /* then it must be of that project already, if it is stored */
    bool has_expectation;
    int expected_version; /* of what is stored; 0 for nothing */
} Pipeline;

/* All pipelines in order of name, or with a name, that one if it exists. */
MUST_USE bool registry_list(Store *store, Arena *arena, const char *name, Pipeline **pipelines,
                            size_t *count, Error *err);
typedef struct {
    const char *after;   /* a name; "" for the first page */
    const char *part;    /* of the name, in any case of letters; may be "" */
    const char *project; /* "" for any */
    bool only_failing;
    int64_t limit;
} PipelineFilter;

/* total counts those before and after the page too. */
MUST_USE bool registry_page(Store *store, Arena *arena, const PipelineFilter *filter,
                            Pipeline **pipelines, size_t *count, int64_t *total, Error *err);
/* Fails, and names the others, if there is no such pipeline. */
MUST_USE bool registry_get(Store *store, Arena *arena, const char *name, Pipeline *pipeline,
                           Error *err);
/* Stores name, kind, definition and secrets; uid only if the pipeline is new. A changed definition
 * gets the next version. Sets uid and version to what the store then holds. */
MUST_USE bool registry_publish(Store *store, Arena *arena, Pipeline *pipeline, Error *err);
/* The same, as part of a transaction. */
MUST_USE bool registry_put(Store *store, Arena *arena, Pipeline *pipeline, Error *err);

typedef struct {
    int version;
    const char *definition, *sealed_secrets;
    int64_t published_at_ms;
    const char *text, *author;
} Edition;

/* From the first on. */
MUST_USE bool registry_history(Store *store, Arena *arena, const char *name, Edition **editions,
                               size_t *count, Error *err);
PipelineKind registry_kind(const char *stored);
MUST_USE bool registry_enable(Store *store, const char *name, bool enabled, bool keeps_slot,
                              Error *err);
/* Asks the owner to stop for good. */
MUST_USE bool registry_mark_deleting(Store *store, const char *name, bool deleting, Error *err);
/* Removes the pipeline and all that is stored about it. */
MUST_USE bool registry_remove(Store *store, const char *name, Error *err);
