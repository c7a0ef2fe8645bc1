#include "base/event.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

void event_init(Event *event) {
    atomic_init(&event->set, false);
    event->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (event->fd < 0) {
        perror("error: eventfd");
        abort();
    }
}

void event_destroy(Event *event) {
    close(event->fd);
}

void event_set(Event *event) {
    atomic_store(&event->set, true);
    eventfd_write(event->fd, 1);
}

void event_clear(Event *event) {
    eventfd_t count;
    atomic_store(&event->set, false);
    eventfd_read(event->fd, &count);
}

bool event_wait_fd(const Event *event, const Event *other, int fd, short events, int timeout_ms) {
    struct pollfd fds[] = {
        {fd, events, 0},
        {event ? event->fd : -1, POLLIN, 0},
        {other ? other->fd : -1, POLLIN, 0},
    };
    return poll(fds, COUNT_OF(fds), timeout_ms) > 0 && fds[0].revents != 0;
}

bool event_wait(const Event *event, const Event *other, int timeout_ms) {
    event_wait_fd(event, other, -1, 0, timeout_ms);
    return event_is_set(event) || event_is_set(other);
}

bool event_check_stop(const Event *stop, Error *err) {
    return !event_is_set(stop) || error_set(err, ERR_STOPPED, "stopped");
}
