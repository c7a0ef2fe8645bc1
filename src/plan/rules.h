/* A workspace's expressions, and its maps of rules: `$old` renames, false drops, "=CEL" computes,
 * and all else is a literal. Of a Setup these need only the arena, the findings and keeps_before.
 * path is that of the expression or of the map. */
#pragma once

#include "expr/event.h"
#include "plan/operator.h"

/* For Driver.check, with a scope that has no table, and for open. NULL if it has a problem, which
 * is added, or if the table's columns are not all known. */
const EventProgram *rules_compile(const Setup *setup, const char *text, EventScope scope,
                                  const char *path);

typedef struct Rules Rules;

/* is_strict: every rule must name a column, columns keep their order, and names may be bare. */
void rules_check(const json_t *fields, bool is_strict, const char *path, Findings *findings);
bool rules_read_before(const json_t *fields);
/* Never NULL, but not to be applied if a problem was added or the input is partial. */
const Rules *rules_open(const Setup *setup, const json_t *fields, bool is_strict,
                        const Table *input, const char *path);
const Table *rules_output(const Rules *rules);
/* Projects the view, its old rows too. times_ms is the batch's. Fails with ERR_DATA. */
MUST_USE bool rules_apply(const Rules *rules, Arena *arena, const int64_t *times_ms, View *view,
                          Error *err);
