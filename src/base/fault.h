/* Faults on demand, for tests. Only the sanitizer builds have them; elsewhere these do nothing. */
#pragma once

#include <stdbool.h>

#ifdef TAILRACE_FAULTS
/* With TAILRACE_CRASH_AT=name:n the process kills itself the nth time that it gets here, and with
 * TAILRACE_FREEZE_AT=name:n it stops itself as by SIGSTOP. */
void fault_point(const char *name);
/* TAILRACE_BUG=name turns on a known mistake, to show that the tests would catch it. */
bool fault_has_bug(const char *name);
#else
static inline void fault_point(const char *name) {
    (void)name;
}

static inline bool fault_has_bug(const char *name) {
    (void)name;
    return false;
}
#endif
