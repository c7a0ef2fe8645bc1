#pragma once

#include "base/buffer.h"

/* The compressed part of one of MariaDB's events or values, in place of what out holds. False if it
 * is malformed. */
MUST_USE bool my_inflate(Slice packed, Buffer *out);
