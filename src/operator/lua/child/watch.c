/* A timer on the process's own clock, so that a busy machine fails no row. A row that is overdue
 * ends the process: an error could be caught, and would not interrupt a call into C. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "operator/lua/child/parts.h"

enum { TICK_MS = 10, MOST_LEVELS = 200 };
/* ThreadSanitizer holds back most other signals for as long as the code is inside Lua. */
enum { TICK_SIGNAL = SIGPIPE };

static lua_State *volatile working;
static volatile sig_atomic_t current_row, ticks;
static int most_ticks;
static char overdue[80];

void child_watch_thread(lua_State *thread) {
    ticks = 0;
    working = thread;
}

void child_watch_row(uint32_t row) {
    ticks = 0;
    current_row = (sig_atomic_t)row;
}

uint32_t child_watched_row(void) {
    return (uint32_t)current_row;
}

void child_report(FrameType type, lua_State *thread, uint32_t row, const char *message) {
    lua_Debug frame = {.currentline = 0};
    working = NULL;
    for (int level = 0;
         frame.currentline <= 0 && level < MOST_LEVELS && lua_getstack(thread, level, &frame);
         level++)
        lua_getinfo(thread, "l", &frame);
    child_send_failure(type, row, frame.currentline > 0 ? frame.currentline : 0, message);
}

static _Noreturn void give_up(const char *message) {
    lua_State *thread = working;
    if (thread != NULL)
        child_report(FRAME_STUCK, thread, child_watched_row(), message);
    _exit(EXIT_FAILURE);
}

static void on_instruction(lua_State *thread, lua_Debug *frame) {
    (void)frame;
    if (ticks > most_ticks)
        give_up(overdue);
    lua_sethook(thread, NULL, 0, 0); /* the row has ended just in time */
}

/* Only a hook knows the exact line. If none has run by the next tick, the thread is inside a C
 * function or a coroutine, and its stack stands still. */
static void on_tick(int number) {
    (void)number;
    int saved = errno;
    if (working != NULL) {
        if (++ticks > most_ticks + 1)
            give_up(overdue);
        if (ticks > most_ticks)
            lua_sethook(working, on_instruction, LUA_MASKCOUNT, 1);
        child_send_message(FRAME_ALIVE, slice_of(""));
    }
    errno = saved;
}

static void on_crash(int number) {
    give_up(number == SIGSYS ? "its process made a system call that is not allowed"
                             : "its process crashed");
}

static bool handle(int number, void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    return sigaction(number, &action, NULL) == 0;
}

bool child_watch_start(int64_t timeout_ms, Error *err) {
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS};
    most_ticks = (int)((timeout_ms + TICK_MS - 1) / TICK_MS);
    snprintf(overdue, sizeof overdue, "it has run for more than its timeout of %g s",
             (double)timeout_ms / 1000);
    bool going = true;
    for (size_t i = 0; going && i < COUNT_OF(crashes); i++)
        going = handle(crashes[i], on_crash);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = TICK_SIGNAL};
    struct timespec tick = {.tv_nsec = TICK_MS * 1000000L};
    return (going && handle(TICK_SIGNAL, on_tick) &&
            timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0 &&
            timer_settime(timer, 0, &(struct itimerspec){tick, tick}, NULL) == 0) ||
           error_set(err, ERR_CONFIG, "its process cannot be timed: %s", strerror(errno));
}
