#include "base/fault.h"

#ifdef TAILRACE_FAULTS
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/text.h"

static bool is_due(const char *variable, const char *name, atomic_long *visits) {
    const char *setting = getenv(variable), *rest = setting ? text_after(setting, name) : NULL;
    return rest != NULL && rest[0] == ':' &&
           atomic_fetch_add(visits, 1) + 1 == strtol(rest + 1, NULL, 10);
}

void fault_point(const char *name) {
    static atomic_long crash_visits, freeze_visits;
    if (is_due("TAILRACE_CRASH_AT", name, &crash_visits))
        raise(SIGKILL);
    if (is_due("TAILRACE_FREEZE_AT", name, &freeze_visits))
        raise(SIGSTOP);
}

bool fault_has_bug(const char *name) {
    const char *bug = getenv("TAILRACE_BUG");
    return bug != NULL && text_equal(bug, name);
}
#endif
