#pragma once

#include "plan/driver.h"

/* Every source and sink, and then NULL. */
extern const Driver *const engine_drivers[];
/* The same for a blueprint's nodes. */
extern const Driver *const engine_nodes[];
/* What a workspace's pipeline is made of. */
extern const Driver *const engine_steps[];
