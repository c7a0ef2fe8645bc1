/* Each organization has a whole store, so that no query can forget whose rows it may see. That of
 * the default organization is the root: it lists the others, and holds everyone's accounts. */
#pragma once

#include "store/store.h"

/* For organizations, projects and connections. Fails with ERR_USAGE. */
MUST_USE bool organization_check_id(const char *noun, const char *id, Error *err);
/* Makes its SQLite file beside the root's, or its database and logins on the root's server. */
MUST_USE bool organization_add(Store *root, const char *id, Error *err);
/* In order. */
MUST_USE bool organizations_list(Store *root, Arena *arena, const char ***ids, size_t *count,
                                 Error *err);
/* The caller closes it. That of the default one is a clone of root. */
Store *organization_open(Store *root, const char *id, Error *err);

enum { PLAN_UNLIMITED = -1 };

/* Of the store's organization. Pipelines that are over a new limit go on. */
MUST_USE bool organization_set_plan(Store *store, const char *name, int64_t max_pipelines,
                                    Error *err);
/* Its id, plan, max_pipelines and pipeline_count. The caller owns the object. */
json_t *organization_describe(Store *store, Error *err);
/* Part of a transaction that has added a pipeline: fails with ERR_DENIED if that is one too many.
 */
MUST_USE bool organization_check_plan(Store *store, Arena *arena, Error *err);

json_t *projects_list(Store *store, Error *err);
MUST_USE bool project_add(Store *store, const char *id, Error *err);
/* Only an empty one. */
MUST_USE bool project_remove(Store *store, const char *id, Error *err);
/* On the store's connection, which the caller has taken. Fails with ERR_MISSING. */
MUST_USE bool project_check(Store *store, Arena *arena, const char *id, Error *err);
