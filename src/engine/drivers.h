#pragma once

#include "plan/driver.h"

/* Every source and sink, and then NULL. */
extern const Driver *const engine_drivers[];
