/* The forms of the API's replies, as JSON Schemas. The caller owns what these give. */
#pragma once

#include <jansson.h>

json_t *shape_schema(const char *shape);
/* Those that have names. */
json_t *shapes_named(void);
