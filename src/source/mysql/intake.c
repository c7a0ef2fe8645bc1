#include "source/mysql/intake.h"

#include "base/clock.h"
#include "base/memory.h"

/* The server sends a heartbeat each second, but one large event may take long to arrive. */
enum { AHEAD_BYTES = 512 << 10, SILENCE_MS = 60000 };

struct MyIntake {
    MyLog log;
    Thread thread;
    Event arrived;

    pthread_mutex_t lock;
    pthread_cond_t has_room;
    Buffer filling; /* each event is followed by its body */
    bool is_awaited, is_stopping;
    Error failure;

    /* The taker's. */
    Buffer taken;
    Scanner left;
    int64_t dry_since_ms;
};

/* event is NULL after a failure. False if no more is wanted. */
static bool hand_over(MyIntake *intake, const MyEvent *event, const Error *err) {
    pthread_mutex_lock(&intake->lock);
    if (event != NULL) {
        buffer_add(&intake->filling, event, sizeof *event);
        buffer_add_slice(&intake->filling, event->body);
    } else {
        intake->failure = *err;
    }
    if (intake->is_awaited)
        event_set(&intake->arrived);
    intake->is_awaited = false;
    while (intake->filling.size_bytes >= AHEAD_BYTES && !intake->is_stopping)
        pthread_cond_wait(&intake->has_room, &intake->lock);
    bool going = event != NULL && !intake->is_stopping;
    pthread_mutex_unlock(&intake->lock);
    return going;
}

static void run(void *argument) {
    MyIntake *intake = argument;
    MyEvent event;
    Error err;
    bool has_ended, read;
    do
        read = my_log_next(&intake->log, &event, &has_ended, &err) &&
               (!has_ended || error_set(&err, ERR_TRANSIENT, "the server ended the stream"));
    while (hand_over(intake, read ? &event : NULL, &err));
}

MyIntake *my_intake_start(const MySource *source, const MyPlace *from, Error *err) {
    MyIntake *intake = memory_zeroed(sizeof *intake);
    if (!my_log_open(&intake->log, source, from, LOG_FOLLOWED, err)) {
        my_log_close(&intake->log);
        free(intake);
        return NULL;
    }
    event_init(&intake->arrived);
    pthread_mutex_init(&intake->lock, NULL);
    pthread_cond_init(&intake->has_room, NULL);
    thread_start(&intake->thread, "intake", run, intake);
    return intake;
}

static bool take_more(MyIntake *intake, Error *err) {
    Buffer used = intake->taken;
    buffer_clear(&used);
    pthread_mutex_lock(&intake->lock);
    intake->taken = intake->filling;
    intake->filling = used;
    bool is_dry = intake->taken.size_bytes == 0,
         has_failed = is_dry && intake->failure.code != ERR_NONE;
    if (is_dry && !intake->is_awaited)
        event_clear(&intake->arrived);
    intake->is_awaited = is_dry;
    if (has_failed)
        *err = intake->failure;
    pthread_cond_signal(&intake->has_room);
    pthread_mutex_unlock(&intake->lock);
    intake->left = scanner_of(buffer_slice(&intake->taken));
    int64_t now_ms = is_dry ? clock_monotonic_ms() : 0;
    intake->dry_since_ms = is_dry && intake->dry_since_ms != 0 ? intake->dry_since_ms : now_ms;
    return !has_failed &&
           (now_ms - intake->dry_since_ms < SILENCE_MS ||
            error_set(err, ERR_TRANSIENT, "the server has been silent for a minute"));
}

bool my_intake_next(MyIntake *intake, MyEvent *event, bool *is_dry, Error *err) {
    if (scanner_left(&intake->left) == 0 && !take_more(intake, err))
        return false;
    *is_dry = scanner_left(&intake->left) == 0;
    if (*is_dry)
        return true;
    scan_into(&intake->left, event, sizeof *event);
    event->body = scan_bytes(&intake->left, event->body.size_bytes);
    return true;
}

void my_intake_wait(MyIntake *intake, const Event *wake, int timeout_ms) {
    event_wait(&intake->arrived, wake, timeout_ms);
}

void my_intake_stop(MyIntake *intake) {
    if (intake == NULL)
        return;
    pthread_mutex_lock(&intake->lock);
    intake->is_stopping = true;
    pthread_cond_signal(&intake->has_room);
    pthread_mutex_unlock(&intake->lock);
    my_interrupt(&intake->log.my);
    thread_join(&intake->thread);
    my_log_close(&intake->log);
    buffer_free(&intake->filling);
    buffer_free(&intake->taken);
    pthread_cond_destroy(&intake->has_room);
    pthread_mutex_destroy(&intake->lock);
    event_destroy(&intake->arrived);
    free(intake);
}
