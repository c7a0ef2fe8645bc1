#include "api/listener.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

static struct addrinfo *resolve(const char *place, Error *err) {
    const char *colon = strrchr(place, ':');
    int64_t port;
    if (colon == NULL || !text_to_int(slice_of(colon + 1), &port) || port < 0 ||
        port > UINT16_MAX) {
        error_set(err, ERR_USAGE, "--listen takes HOST:PORT, such as 127.0.0.1:7420");
        return NULL;
    }
    Arena arena = {0};
    size_t bracket = place[0] == '[' && colon[-1] == ']';
    const char *host =
        arena_text(&arena, (Slice){place + bracket, (size_t)(colon - place) - 2 * bracket});
    struct addrinfo *found = NULL, wanted = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
    int status = getaddrinfo(host[0] ? host : NULL, colon + 1, &wanted, &found);
    if (status != 0)
        error_set(err, ERR_CONFIG, "cannot listen on %s: %s", place, gai_strerror(status));
    arena_free(&arena);
    return found;
}

bool listener_open(Arena *arena, const char *place, Listener *listener, Error *err) {
    if (strrchr(place, ':') == place)
        place = arena_printf(arena, "0.0.0.0%s", place);
    struct addrinfo *address = resolve(place, err);
    if (address == NULL)
        return false;
    struct sockaddr_storage bound;
    socklen_t size_bytes = sizeof bound;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), on = 1;
    bool is_open = fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                   bind(fd, address->ai_addr, address->ai_addrlen) == 0 &&
                   listen(fd, SOMAXCONN) == 0 &&
                   getsockname(fd, (struct sockaddr *)&bound, &size_bytes) == 0 &&
                   getnameinfo((struct sockaddr *)&bound, size_bytes, host, sizeof host, port,
                               sizeof port, NI_NUMERICHOST | NI_NUMERICSERV) == 0;
    if (is_open) {
        *listener =
            (Listener){fd, (int)strtol(port, NULL, 10),
                       arena_text(arena, (Slice){place, (size_t)(strrchr(place, ':') - place)}),
                       text_after(host, "127.") != NULL || text_equal(host, "::1"),
                       text_equal(host, "0.0.0.0") || text_equal(host, "::")};
    } else {
        error_set(err, ERR_CONFIG, "cannot listen on %s: %s", place, strerror(errno));
        error_hint(err, "Choose another address with --listen.");
    }
    if (!is_open && fd >= 0)
        close(fd);
    freeaddrinfo(address);
    return is_open;
}
