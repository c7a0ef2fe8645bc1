/* A workspace's pipeline, in the form of plan/plan.h with "language": "workspace". The front end
 * has resolved its references, and found it free of cycles. A draft has no nodes. Each node has a
 * "use":
 *
 * A source, whose id is "source." and its own, and whose type is a SourceDriver's:
 *   "name"        its own id
 *   "schema"      where bare names are looked for, if not in the default schema
 *   "tables"      [{"name": a name, schema.name or /pattern/, "expr": CEL, "pk": [columns]}], or
 *                 absent for all. The config's "tables" selects at least these
 *   "has_no_tail", "skips_copy"   true, or absent
 *   "start_from"  with skips_copy: microseconds since 1970, or 0 for the earliest; else absent
 *   "schedule"    with has_no_tail: a Schedule's config, or absent
 * A step, whose type is one of engine_steps:
 *   "key"         [columns] that identify the rows of a script, or absent
 * An output, whose type is a SinkDriver's. A view's is "view", and it has no address:
 *   "kind"        view, sync or push
 *   "write_mode", "ddl", "on_full_load"   with the defaults filled in
 *   "rename"      {"map", "case", "prefix", "suffix"}, or absent
 *   "schema"      for all its tables, or absent
 *   "collection", "primary_key": [columns], "indexes": [columns]   of a view
 * Any of them:
 *   "parallelism", "max_records", "max_wait_ms"   where they are given. A batch has both of
 *                 the last two
 *
 * An edge is {"from": id, "to": id}. One from a source may have "tables", as in "name" above, and
 * then "is_optional" if it is no fault that the source lacks that table. One that "prefers" a name
 * gets that as its "tables" on publish, if the source has such a table. One to a nest or a join has
 * the "alias". Their configs have "root", the tree as a nest is written, with column lists always
 * as lists. A join's embeds are {"from", "on", "as": "inner" or "left"}. Where the rows of a union
 * are to be one alias, a step of type "merge" comes between. */
#pragma once

#include "plan/plan.h"

void workspace_wire(Plan *plan, const json_t *edges, Findings *findings);

/* A table's name as a workspace has it: with its schema, unless that is the source's own. */
const char *workspace_src(Arena *arena, const Node *source, const char *schema, const char *name,
                          bool in_default_schema);
/* Whether a name or /pattern/ stands for that table. */
bool workspace_selects(const char *selector, const char *src, const char *schema, const char *name);
static inline bool workspace_is_pattern(const char *selector) {
    size_t size = strlen(selector);
    return size > 1 && selector[0] == '/' && selector[size - 1] == '/';
}
/* Of a /pattern/, which has to match all of a name. Fails with ERR_CONFIG. */
MUST_USE bool workspace_check_pattern(const char *selector, Error *err);
bool workspace_pattern_matches(const char *selector, const char *name);

/* Changes when the node's settings change what it gives. */
uint64_t workspace_node_recipe(const Node *node, uint64_t seed);
/* The same, for it and all that is upstream of it. */
uint64_t workspace_recipe(const Plan *plan, const Node *node);
