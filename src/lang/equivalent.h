/* The workspace that does a mirror's job. */
#pragma once

#include "plan/plan.h"

/* Appends it as YAML. The addresses are as they were typed; their passwords become variables. */
void equivalent_print(Arena *arena, const Plan *mirror, const char *source, const char *destination,
                      Buffer *out);
