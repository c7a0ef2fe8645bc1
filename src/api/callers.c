#include "api/callers.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/memory.h"

enum { PATIENCE_MS = 10000, CROWD = MAX_CALLERS * 3 / 4 };

struct Caller {
    Callers *all;
    Caller *next;
    int fd;
    int64_t due_ms;
    bool is_served, is_ended;
    Event stop;
};

struct Callers {
    pthread_mutex_t lock;
    Caller *first;
    bool is_closing;
};

Callers *callers_new(void) {
    Callers *callers = memory_zeroed(sizeof *callers);
    pthread_mutex_init(&callers->lock, NULL);
    return callers;
}

void callers_free(Callers *callers) {
    pthread_mutex_destroy(&callers->lock);
    free(callers);
}

/* The library closes the socket only after caller_leave. */
static void end(Caller *caller) {
    caller->is_ended = true;
    shutdown(caller->fd, SHUT_RDWR);
}

void callers_sweep(Callers *callers, bool all) {
    int64_t now_ms = clock_monotonic_ms();
    pthread_mutex_lock(&callers->lock);
    callers->is_closing |= all;
    for (Caller *caller = callers->first; caller != NULL; caller = caller->next) {
        bool is_due = all || now_ms >= caller->due_ms;
        if (caller->is_served &&
            (is_due || poll(&(struct pollfd){caller->fd, POLLRDHUP}, 1, 0) > 0))
            event_set(&caller->stop);
        else if (is_due)
            end(caller);
    }
    pthread_mutex_unlock(&callers->lock);
}

Caller *caller_arrive(Callers *callers, int fd) {
    Caller *caller = memory_zeroed(sizeof *caller), *oldest = NULL;
    size_t count = 0;
    event_init(&caller->stop);
    caller->all = callers;
    caller->fd = fd;
    caller->due_ms = clock_monotonic_ms() + PATIENCE_MS;
    pthread_mutex_lock(&callers->lock);
    for (Caller *other = callers->first; other != NULL; other = other->next) {
        count += !other->is_ended;
        if (!other->is_ended && !other->is_served &&
            (oldest == NULL || other->due_ms <= oldest->due_ms))
            oldest = other;
    }
    if (count >= CROWD && oldest != NULL)
        end(oldest);
    caller->next = callers->first;
    callers->first = caller;
    pthread_mutex_unlock(&callers->lock);
    return caller;
}

void caller_leave(Caller *caller) {
    Callers *callers = caller->all;
    pthread_mutex_lock(&callers->lock);
    Caller **link = &callers->first;
    while (*link != caller)
        link = &(*link)->next;
    *link = caller->next;
    pthread_mutex_unlock(&callers->lock);
    event_destroy(&caller->stop);
    free(caller);
}

void caller_await(Caller *caller) {
    pthread_mutex_lock(&caller->all->lock);
    caller->is_served = false;
    caller->due_ms = clock_monotonic_ms() + PATIENCE_MS;
    pthread_mutex_unlock(&caller->all->lock);
}

const Event *caller_serve(Caller *caller, int64_t most_ms) {
    pthread_mutex_lock(&caller->all->lock);
    caller->is_served = true;
    caller->due_ms = most_ms > 0 ? clock_monotonic_ms() + most_ms : INT64_MAX;
    if (caller->all->is_closing)
        event_set(&caller->stop);
    else
        event_clear(&caller->stop);
    pthread_mutex_unlock(&caller->all->lock);
    return &caller->stop;
}
