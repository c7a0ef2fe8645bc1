/* The replicate command's way to a definition: two addresses, and options by name. */
#pragma once

#include "lang/definition.h"

/* Appends every option that some part of a mirror takes, once. */
void replicate_list_options(Arena *arena, Option **options, size_t *count);
/* Takes from values what those options name. name may be NULL. definition_free must follow. */
MUST_USE bool replicate_compile(const char *source, const char *destination, const char *name,
                                const json_t *values, Definition *definition, Error *err);
/* Where that source has the tables that are named without a schema. */
const char *replicate_default_schema(Arena *arena, const Address *source);
