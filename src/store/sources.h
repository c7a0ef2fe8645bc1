/* Saved connections, by which commands and definitions name a database. The source resources of
 * published workspaces are among them. */
#pragma once

#include "store/store.h"

typedef struct {
    const char *id, *connector;
    Address address;
    const char *settings; /* JSON, with no secret in it */
    const char *project;  /* to put one, NULL is the default, and yields to another's */
} StoredSource;

/* Stores all or none, each in place of any of its id. One of another project is refused. */
MUST_USE bool sources_put(Store *store, const StoredSource *sources, size_t count, Error *err);
/* With its secret unsealed. source->id is NULL if there is none. */
MUST_USE bool sources_find(Store *store, Arena *arena, const char *id, StoredSource *source,
                           Error *err);
/* Each has its id, connector, address and project. The caller owns the list. */
json_t *sources_list(Store *store, Error *err);
/* Pipelines that were published with it keep their own copy of its credential. */
MUST_USE bool sources_remove(Store *store, const char *id, Error *err);
