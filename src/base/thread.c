#include "base/thread.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"

static void *enter(void *argument) {
    Thread *thread = argument;
    log_set_organization(thread->log_subject.organization);
    log_set_subject(thread->log_subject.pipeline);
    thread->run(thread->argument);
    return NULL;
}

void thread_start(Thread *thread, const char *name, void (*run)(void *), void *argument) {
    thread->run = run;
    thread->argument = argument;
    thread->log_subject = log_subject();
    sigset_t blocked, before;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    if (pthread_create(&thread->handle, NULL, enter, thread) != 0) {
        fputs("error: cannot start a thread\n", stderr);
        abort();
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_setname_np(thread->handle, name);
}

void thread_join(Thread *thread) {
    if (thread->run == NULL)
        return;
    pthread_join(thread->handle, NULL);
    thread->run = NULL;
}
