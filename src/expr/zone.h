/* Time zones, read from the system's tz database, since libc has one zone for all threads. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

typedef struct Zone Zone;

/* By a name such as Europe/Paris; NULL if there is none. Any thread may call it. A zone is read
 * once, and kept until the process ends. */
const Zone *zone_find(Slice name);
/* Seconds east of UTC at that time. */
int zone_offset(const Zone *zone, int64_t unix_seconds);
/* The same of a fixed zone such as +05:30. */
MUST_USE bool zone_parse_offset(Slice text, int *offset);
