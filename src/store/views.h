/* The tables that workspaces keep in the store's database. The record of one outlasts its pipeline,
 * as the table does. */
#pragma once

#include "data/table.h"
#include "store/store.h"

typedef struct {
    const char *name; /* of its table, unquoted, in the default schema */
    const char *pipeline, *id;
    const Table *table;
    const char *shape; /* for views_index: see plan/shape.h */
} ViewRecord;

/* Before each run. Fails with ERR_CONFIG if a table of that name exists that is no view, or is one
 * of another pipeline that is still stored. Else, unless only_checks, records it with its columns.
 */
MUST_USE bool views_claim(Store *store, const ViewRecord *view, bool only_checks, Error *err);
/* Once the table exists: gives it an index on each of those columns, and drops ours on others. */
MUST_USE bool views_index(Store *store, const ViewRecord *view, const char *const *columns,
                          size_t count, Error *err);
/* The shape that views_index was last given for the table of that name, by whatever pipeline; "" if
 * the table is not there. */
MUST_USE bool views_shape(Store *store, Arena *arena, const char *name, const char **shape,
                          Error *err);
/* The names of all their tables. */
MUST_USE bool views_list(Store *store, Arena *arena, const char ***names, size_t *count,
                         Error *err);
/* Those whose table, id or pipeline is called that: of these three, the first that any has. With a
 * NULL name, all. A table has its columns' names, kinds and flags, and its key. */
MUST_USE bool views_find(Store *store, Arena *arena, const char *name, ViewRecord **views,
                         size_t *count, Error *err);
/* Whether its table is there, and not another that has taken its name. */
MUST_USE bool views_exists(Store *store, const ViewRecord *view, bool *exists, Error *err);
