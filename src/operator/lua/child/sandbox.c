/* The library gives a script no way out. These guards hold if a fault in Lua should. */
#include <errno.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "operator/lua/child/parts.h"

/* Beside Lua's heap there are the request, the reply and one JSON value, each with room to grow. */
enum { MEMORY_FACTOR = 5, SPARE_BYTES = 1 << 30 };

static const int HARMLESS_CALLS[] = {
    SCMP_SYS(brk),           SCMP_SYS(munmap),         SCMP_SYS(mremap),
    SCMP_SYS(madvise),       SCMP_SYS(futex),          SCMP_SYS(sched_yield),
    SCMP_SYS(rt_sigreturn),  SCMP_SYS(rt_sigprocmask), SCMP_SYS(sigaltstack),
    SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday),   SCMP_SYS(time),
    SCMP_SYS(getpid),        SCMP_SYS(gettid),         SCMP_SYS(restart_syscall),
    SCMP_SYS(exit),          SCMP_SYS(exit_group),     SCMP_SYS(sysinfo), /* for qsort */
};

/* A sanitizer has reserved terabytes by now. */
static size_t mapped_bytes(void) {
    char pages[32] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (file != NULL) {
        if (fgets(pages, sizeof pages, file) == NULL)
            pages[0] = '\0';
        fclose(file);
    }
    return strtoull(pages, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

static bool lower_limit(__rlimit_resource_t resource, rlim_t most) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 &&
           (limit.rlim_max <= most || setrlimit(resource, &(struct rlimit){most, most}) == 0);
}

static bool set_limits(size_t memory_bytes) {
    return lower_limit(RLIMIT_AS, mapped_bytes() + MEMORY_FACTOR * memory_bytes + SPARE_BYTES) &&
           lower_limit(RLIMIT_CORE, 0) && lower_limit(RLIMIT_NOFILE, 0) &&
           lower_limit(RLIMIT_NPROC, 0);
}

static int allow_on(scmp_filter_ctx filter, int call, int descriptor) {
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 1,
                            SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)descriptor));
}

static int allow_unless_executable(scmp_filter_ctx filter, int call) {
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 1,
                            SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
}

/* Any other call raises SIGSYS, which is reported as a crash. */
static bool filter_calls(void) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_TRAP);
    bool going = filter != NULL && allow_on(filter, SCMP_SYS(read), STDIN_FILENO) == 0 &&
                 allow_on(filter, SCMP_SYS(sendto), STDIN_FILENO) == 0 &&
                 allow_on(filter, SCMP_SYS(write), STDERR_FILENO) == 0 &&
                 allow_unless_executable(filter, SCMP_SYS(mmap)) == 0 &&
                 allow_unless_executable(filter, SCMP_SYS(mprotect)) == 0;
    for (size_t i = 0; going && i < COUNT_OF(HARMLESS_CALLS); i++)
        going = seccomp_rule_add(filter, SCMP_ACT_ALLOW, HARMLESS_CALLS[i], 0) == 0;
    going = going && seccomp_load(filter) == 0;
    seccomp_release(filter);
    return going;
}

bool child_lock_down(size_t memory_bytes, Error *err) {
    /* Without a zone, each use of the calendar would look for /etc/localtime. */
    setenv("TZ", "UTC0", true);
    tzset();
    prctl(PR_SET_NAME, "tailrace-lua");
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || !set_limits(memory_bytes))
        return error_set(err, ERR_CONFIG, "its process cannot be limited: %s", strerror(errno));
    return filter_calls() ||
           error_set(err, ERR_CONFIG, "it needs seccomp filters, which this system refuses");
}
