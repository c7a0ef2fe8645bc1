/* Schedule: when a blueprint's readers run. */
#pragma once

#include "plan/driver.h"

extern const Driver schedule_driver;

/* When it is next due, if it last fired then. Both are in milliseconds since 1970. */
int64_t schedule_next_ms(const Config *config, int64_t last_ms);
