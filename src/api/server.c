#include "api/server.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"

enum { IDLE_SECONDS = 30, MAX_CONNECTIONS = 64 };

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body,
                              size_t *body_bytes, void **request) {
    (void)context, (void)version, (void)body, (void)body_bytes, (void)request;
    bool is_read = text_equal(method, "GET") || text_equal(method, "HEAD");
    bool is_found = is_read && text_equal(path, "/healthz");
    const char *text = is_found ? "ok\n" : "not found\n";
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_PERSISTENT);
    if (response == NULL)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; charset=utf-8");
    enum MHD_Result result =
        MHD_queue_response(connection, is_found ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, response);
    MHD_destroy_response(response);
    return result;
}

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

static int listen_on(const char *place, Error *err) {
    struct addrinfo *address = resolve(place, err);
    if (address == NULL)
        return -1;
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), on = 1;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, MAX_CONNECTIONS) != 0) {
        error_set(err, ERR_CONFIG, "cannot listen on %s: %s", place, strerror(errno));
        error_hint(err, "Choose another address with --listen.");
        if (fd >= 0)
            close(fd);
        fd = -1;
    }
    freeaddrinfo(address);
    return fd;
}

Server *server_start(const char *place, Error *err) {
    int fd = listen_on(place, err);
    if (fd < 0)
        return NULL;
    struct MHD_Daemon *daemon =
        MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, NULL,
                         MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
                         MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_END);
    if (daemon == NULL) {
        error_set(err, ERR_CONFIG, "cannot start the HTTP server");
        return NULL;
    }
    const union MHD_DaemonInfo *bound = MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT);
    log_info("listening on http://%.*s:%u", (int)(strrchr(place, ':') - place), place,
             bound ? bound->port : 0);
    return (Server *)daemon;
}

void server_stop(Server *server) {
    if (server != NULL)
        MHD_stop_daemon((struct MHD_Daemon *)server);
}
