/* All that a destination or an expression needs to know of a table. The form is stored. */
#pragma once

#include <jansson.h>

#include "data/table.h"

/* The caller owns the object. */
json_t *table_to_json(const Table *table);
/* The table borrows nothing from json. */
Table *table_from_json(Arena *arena, const json_t *json);
