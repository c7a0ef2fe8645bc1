/* Holds the threads of a copy to one rate between them. */
#pragma once

#include <pthread.h>

#include "base/event.h"
#include "data/batch.h"
#include "plan/option.h"

typedef struct {
    double rate; /* a second; 0 for no limit */
    bool counts_bytes;
    pthread_mutex_t lock;
    double free_at_ms;
} Throttle;

void throttle_init(Throttle *throttle, const Config *settings);
/* How many rows a batch may have, for the rate to be even. */
size_t throttle_batch_rows(const Throttle *throttle);
/* Waits until the batch is paid for. */
MUST_USE bool throttle_pay(Throttle *throttle, const Batch *batch, const Event *stop, Error *err);
