/* A flag that threads can wait for, together with a socket. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"

typedef struct {
    atomic_bool set;
    int fd; /* readable while set */
} Event;

void event_init(Event *event);
void event_destroy(Event *event);
/* Safe in a signal handler. */
void event_set(Event *event);
/* A waiter clears first and then looks for what it was waiting for, or it could miss a set. */
void event_clear(Event *event);

/* A NULL event is never set. */
static inline bool event_is_set(const Event *event) {
    return event != NULL && atomic_load(&event->set);
}

/* Waits for either event, or timeout_ms (-1: no limit). True if one of them is set. */
bool event_wait(const Event *event, const Event *other, int timeout_ms);
/* The same, and also until fd has one of poll's events. True if it has. */
bool event_wait_fd(const Event *event, const Event *other, int fd, short events, int timeout_ms);
/* Fails with ERR_STOPPED if stop is set. */
MUST_USE bool event_check_stop(const Event *stop, Error *err);
