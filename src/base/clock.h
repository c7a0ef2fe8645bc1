#pragma once

#include <stdint.h>

/* For deadlines: never jumps. */
int64_t clock_monotonic_ms(void);
/* Since 1970, for what people read. Never used to order changes. */
int64_t clock_wall_us(void);
int64_t clock_wall_ms(void);
