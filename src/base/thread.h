#pragma once

#include <pthread.h>

#include "base/log.h"

typedef struct {
    pthread_t handle;
    void (*run)(void *argument);
    void *argument;
    LogSubject log_subject;
} Thread;

/* The thread takes no signals. Aborts if it cannot be started. name has 15 bytes at most. */
void thread_start(Thread *thread, const char *name, void (*run)(void *), void *argument);
/* Does nothing to a zeroed or already joined Thread. */
void thread_join(Thread *thread);
