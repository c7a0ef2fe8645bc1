/* What a push sends of one table's changes: their rows, those rows as rules shape them, or the
 * value of an expression, which is a request by itself. */
#pragma once

#include "data/view.h"
#include "plan/driver.h"

/* It does not change once it is made, so threads share it. */
typedef struct Format Format;

void format_check(const Config *config, const char *path, Findings *findings);
/* Not to be applied if a problem was added. */
const Format *format_open(Arena *arena, const Node *node, const Table *table, Findings *findings);
bool format_gives_bodies(const Format *format);
/* Takes a batch of events; see view_events_of. Gives by row its "row" as JSON, or its body, or NULL
 * if it has none. A truncate has none. Fails with ERR_DATA. */
MUST_USE bool format_apply(const Format *format, Arena *arena, const Batch *events,
                           const char ***texts, Error *err);
