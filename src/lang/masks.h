/* replicate's --drop-column and --set, as rules of a map step for each table. */
#pragma once

#include "plan/driver.h"

extern const Option mask_options[];

/* Gives an object of each table's "fields" by its name, in an order that is not that of the flags.
 * The caller owns it. Fails with ERR_USAGE. */
json_t *masks_parse(Arena *arena, const json_t *values, const char *default_schema, Error *err);
/* The id of a table's step. */
const char *masks_step_id(Arena *arena, const char *table);
