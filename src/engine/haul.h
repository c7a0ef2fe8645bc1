/* Runs one leg in the background, through outages, until it is stopped or needs a person. */
#pragma once

#include "engine/report.h"

typedef struct Haul Haul;

/* All that the stint points to, and the report, outlive it. */
Haul *haul_start(const Stint *stint, Report *report);
/* These are as a runner's. */
void haul_stop(Haul *haul);
void haul_abort(Haul *haul);
bool haul_has_ended(const Haul *haul);
MUST_USE bool haul_finish(Haul *haul, Error *err);
