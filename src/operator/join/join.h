/* A join. Its pool gives a row for each of the driving table's, with every column of every alias as
 * alias.column. The step makes the answer of that. */
#pragma once

#include "plan/operator.h"

extern const OperatorDriver step_join;

/* The "root" of plan/workspace.h, which the caller owns; or NULL, with a problem added at path.
 * aliases are those that the step's from gives, and the tree spells them so. */
json_t *join_tree(const char *sql, const char *const *aliases, size_t alias_count, const char *path,
                  Findings *findings);
