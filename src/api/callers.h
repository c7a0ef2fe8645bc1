/* Watches the server's connections. The HTTP library only ends one that is silent, so a caller who
 * sends a byte now and then, or opens many, would keep others out. */
#pragma once

#include <stdint.h>

#include "base/event.h"

enum { MAX_CALLERS = 256 };

typedef struct Callers Callers;
typedef struct Caller Caller;

Callers *callers_new(void);
void callers_free(Callers *callers);
/* Ends those that are overdue, and stops the work of those that have hung up; or with all,
 * everyone's. */
void callers_sweep(Callers *callers, bool all);

/* When they are nearly too many, this ends the one that has waited longest. */
Caller *caller_arrive(Callers *callers, int fd);
void caller_leave(Caller *caller);
/* It is up to the caller now, to send or to read, and it has a few seconds. */
void caller_await(Caller *caller);
/* It is up to us. Gives what cuts that work short: a hang-up, or the end of most_ms, unless that is
 * 0. */
const Event *caller_serve(Caller *caller, int64_t most_ms);
