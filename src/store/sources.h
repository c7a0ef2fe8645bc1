/* The source resources of published workspaces, by which commands and blueprints name a database.
 */
#pragma once

#include "store/store.h"

typedef struct {
    const char *id, *connector;
    Address address;
    const char *settings; /* JSON, with no secret in it */
} StoredSource;

/* Stores all or none, each in place of any of its id. */
MUST_USE bool sources_put(Store *store, const StoredSource *sources, size_t count, Error *err);
/* With its secret unsealed. source->id is NULL if there is none. */
MUST_USE bool sources_find(Store *store, Arena *arena, const char *id, StoredSource *source,
                           Error *err);
