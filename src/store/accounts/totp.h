/* Time-based one-time passwords (RFC 6238), as authenticator apps have them by default: SHA-1, six
 * digits and steps of 30 seconds. */
#pragma once

#include "base/arena.h"

enum { TOTP_KEY_BYTES = 20 };

/* Without padding. */
const char *totp_base32(Arena *arena, Slice key);
/* The step whose code it is, of that time's and the one to either side; or 0. */
int64_t totp_match(Slice key, const char *code, int64_t unix_seconds);
