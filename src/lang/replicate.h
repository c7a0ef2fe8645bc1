/* The replicate command's way to a definition: two addresses, and options by name. */
#pragma once

#include "lang/author.h"

/* Appends every option that some part of a mirror takes, once. */
void replicate_list_options(Arena *arena, Option **options, size_t *count);
/* Takes from values what those options name. name may be NULL. definition_free must follow. */
MUST_USE bool replicate_compile(const Author *author, const char *source, const char *destination,
                                const char *name, const json_t *values, Definition *definition,
                                Error *err);
/* The same, from one object with a name, a source, a destination and the options, which is also the
 * form of its text. Adds what is wrong with that. */
void replicate_read(const Author *author, const json_t *given, Definition *definition,
                    Findings *findings);
/* The options of that object. */
const Option *replicate_form(Arena *arena);
/* The one of that role that takes the address, or NULL. */
const Driver *replicate_driver(Arena *arena, Role role, const char *address, Error *err);
