#include "engine/throttle.h"

#include "base/clock.h"

enum { BATCHES_PER_SECOND = 20, TYPICAL_ROW_BYTES = 200, CREDIT_MS = 100 };

void throttle_init(Throttle *throttle, const Config *settings) {
    *throttle =
        (Throttle){.lock = PTHREAD_MUTEX_INITIALIZER, .free_at_ms = (double)clock_monotonic_ms()};
    throttle->rate = (double)config_size(settings, "copy_rate", &throttle->counts_bytes);
}

size_t throttle_batch_rows(const Throttle *throttle) {
    double row_count =
        1 + throttle->rate / BATCHES_PER_SECOND / (throttle->counts_bytes ? TYPICAL_ROW_BYTES : 1);
    return throttle->rate > 0 && row_count < BATCH_BULK_ROWS ? (size_t)row_count : BATCH_BULK_ROWS;
}

bool throttle_pay(Throttle *throttle, const Batch *batch, const Event *stop, Error *err) {
    if (throttle->rate == 0)
        return event_check_stop(stop, err);
    size_t amount = throttle->counts_bytes ? 0 : batch->row_count;
    for (size_t row = 0; throttle->counts_bytes && row < batch->row_count; row++)
        amount += image_size_bytes(batch->table, batch_new_image(batch, row));
    double now_ms = (double)clock_monotonic_ms();
    pthread_mutex_lock(&throttle->lock);
    if (throttle->free_at_ms < now_ms - CREDIT_MS)
        throttle->free_at_ms = now_ms - CREDIT_MS;
    throttle->free_at_ms += (double)amount * 1000 / throttle->rate;
    double wait_ms = throttle->free_at_ms - now_ms;
    pthread_mutex_unlock(&throttle->lock);
    if (wait_ms >= 1)
        event_wait(stop, NULL, wait_ms < INT32_MAX ? (int)wait_ms : INT32_MAX);
    return event_check_stop(stop, err);
}
