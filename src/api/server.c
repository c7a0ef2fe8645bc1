#include "api/server.h"

#include <microhttpd.h>
#include <netinet/in.h>
#include <signal.h>
#include <strings.h>

#include "api/listener.h"
#include "api/route.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/thread.h"
#include "lang/document.h"

enum { SWEEP_MS = 500 };

struct Server {
    Arena arena;
    Site site;
    Callers *callers;
    bool trusts_proxy;
    struct MHD_Daemon *daemon;
    Thread sweeper;
};

static const Pair FIXED_HEADERS[] = {
    {"Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src "
                                "'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
                                "frame-ancestors 'none'; require-trusted-types-for 'script'"},
    {"X-Content-Type-Options", "nosniff"},
    {"X-Frame-Options", "DENY"},
    {"Referrer-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

static enum MHD_Result take_pair(void *context, enum MHD_ValueKind kind, const char *name,
                                 const char *value) {
    Request *request = context;
    Pair pair = {name, value ? value : ""};
    if (kind == MHD_HEADER_KIND)
        ARENA_PUSH(&request->arena, request->headers, request->header_count, pair);
    else if (name[0] != '\0')
        ARENA_PUSH(&request->arena, request->parameters, request->parameter_count, pair);
    return MHD_YES;
}

/* One subscriber has a whole /64 of IPv6. */
static const char *client_of(Arena *arena, struct MHD_Connection *connection) {
    const struct sockaddr *address =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    const struct in6_addr *long_form =
        &((const struct sockaddr_in6 *)(const void *)address)->sin6_addr;
    Buffer text = {0};
    buffer_add_hex(
        &text,
        address->sa_family == AF_INET
            ? (Slice){(const char *)&((const struct sockaddr_in *)(const void *)address)->sin_addr,
                      4}
            : (Slice){(const char *)long_form, IN6_IS_ADDR_V4MAPPED(long_form) ? 16 : 8});
    return buffer_finish(&text, arena);
}

static Request *begin(Server *server, struct MHD_Connection *connection, const char *method,
                      const char *path) {
    Request *request = memory_zeroed(sizeof *request);
    request->site = &server->site;
    request->caller =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    request->method = text_equal(method, "HEAD") ? "GET" : method;
    request->path = path;
    request->client = client_of(&request->arena, connection);
    request->cookie = MHD_lookup_connection_value(connection, MHD_COOKIE_KIND, SESSION_COOKIE);
    MHD_get_connection_values(connection, MHD_HEADER_KIND | MHD_GET_ARGUMENT_KIND, take_pair,
                              request);
    for (size_t i = 0; server->trusts_proxy && i < request->header_count; i++) {
        const char *list = request->headers[i].value, *last = strrchr(list, ',');
        if (strcasecmp(request->headers[i].name, "X-Forwarded-For") == 0)
            request->client = arena_printf(&request->arena, "for %.64s",
                                           last ? last + 1 + strspn(last + 1, " ") : list);
    }
    caller_await(request->caller);
    return request;
}

static enum MHD_Result send_answer(Request *request, struct MHD_Connection *connection) {
    caller_await(request->caller);
    struct MHD_Response *response = MHD_create_response_from_buffer(
        request->raw.size_bytes, request->raw.data, MHD_RESPMEM_MUST_COPY);
    if (response == NULL)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type",
                            request->media_type ? request->media_type : "application/json");
    for (size_t i = 0; i < COUNT_OF(FIXED_HEADERS); i++)
        MHD_add_response_header(response, FIXED_HEADERS[i].name, FIXED_HEADERS[i].value);
    for (size_t i = 0; i < request->reply_header_count; i++)
        MHD_add_response_header(response, request->reply_headers[i].name,
                                request->reply_headers[i].value);
    enum MHD_Result result = MHD_queue_response(
        connection, request->status ? (unsigned)request->status : MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result refuse_size(Request *request, struct MHD_Connection *connection) {
    Error err;
    error_set(&err, ERR_USAGE, "a request's body has %s at most", text_size(MAX_BODY_BYTES).text);
    request_refuse(request, 413, "too_large");
    api_answer_error(request, &err);
    return send_answer(request, connection);
}

/* It is called for the headers, for each piece of the body, and once more. */
static enum MHD_Result take_request(void *context, struct MHD_Connection *connection,
                                    const char *path, const char *method, const char *version,
                                    const char *piece, size_t *piece_bytes, void **state) {
    Request *request = *state;
    (void)version;
    if (request == NULL) {
        *state = request = begin(context, connection, method, path);
        return strtoull(request_header(request, "Content-Length"), NULL, 10) > MAX_BODY_BYTES
                   ? refuse_size(request, connection)
                   : MHD_YES;
    }
    /* The library sends nothing in the middle of a body, so one in chunks is read to its end. */
    if (*piece_bytes > 0) {
        if (request->content.size_bytes <= MAX_BODY_BYTES)
            buffer_add(&request->content, piece, *piece_bytes);
        *piece_bytes = 0;
        return MHD_YES;
    }
    if (request->content.size_bytes > MAX_BODY_BYTES)
        return refuse_size(request, connection);
    api_answer(request);
    return send_answer(request, connection);
}

static void end_request(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode why) {
    Request *request = *state;
    (void)context, (void)connection, (void)why;
    if (request == NULL)
        return;
    caller_await(request->caller);
    request_free(request);
    *state = NULL;
}

static void note_connection(void *context, struct MHD_Connection *connection, void **caller,
                            enum MHD_ConnectionNotificationCode what) {
    Server *server = context;
    if (what == MHD_CONNECTION_NOTIFY_STARTED)
        *caller = caller_arrive(
            server->callers,
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    else
        caller_leave(*caller);
}

/* A path is split before it is decoded, so that a name can have a slash. */
static size_t leave_encoded(void *context, struct MHD_Connection *connection, char *text) {
    (void)context, (void)connection;
    return strlen(text);
}

static void sweep(void *argument) {
    Server *server = argument;
    while (!event_wait(&server->site.stop, NULL, SWEEP_MS)) {
        callers_sweep(server->callers, false);
        site_tidy(&server->site);
    }
}

static bool read_pem(Server *server, const char *file, const char **text, Error *err) {
    Findings findings = {&server->arena};
    Document document;
    bool was_read = document_load(file, NULL, &document, &findings);
    *text = document.text.data;
    return was_read || error_set(err, ERR_CONFIG, "%s: %s", file, findings.items[0].message);
}

static bool start_daemon(Server *server, int fd, const char *cert, const char *key, Error *err) {
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)cert},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END}};
    sigset_t all, former;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &former);
    server->daemon =
        MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
                             MHD_USE_ITC | (cert ? MHD_USE_TLS : 0),
                         0, NULL, NULL, take_request, server, MHD_OPTION_LISTEN_SOCKET, fd,
                         MHD_OPTION_CONNECTION_LIMIT, MAX_CALLERS, MHD_OPTION_NOTIFY_COMPLETED,
                         end_request, server, MHD_OPTION_NOTIFY_CONNECTION, note_connection, server,
                         MHD_OPTION_UNESCAPE_CALLBACK, leave_encoded, server, MHD_OPTION_ARRAY,
                         cert ? tls : &tls[COUNT_OF(tls) - 1], MHD_OPTION_END);
    pthread_sigmask(SIG_SETMASK, &former, NULL);
    if (server->daemon != NULL)
        return true;
    error_set(err, ERR_CONFIG, "cannot start the HTTP server");
    return cert != NULL && error_hint(err, "The certificate and its key must be in PEM, belong "
                                           "together, and need no passphrase.");
}

static void add_host(Server *server, const char *name) {
    char *lower = arena_text(&server->arena, (Slice){name, strcspn(name, ":")});
    text_make_lower(lower);
    if (lower[0] != '\0')
        json_object_set_new(server->site.hosts, lower, json_true());
}

static void announce(const Server *server, const ServerOptions *options, const Listener *listener) {
    const char *scheme = server->site.is_secure ? "https" : "http";
    const char *name = json_string_value(json_array_get(options->hosts, 0));
    log_info("listening on %s://%s:%d", scheme, listener->host, listener->port);
    if (!listener->is_loopback && !server->site.is_secure)
        log_warning("passwords and tokens reach this address unencrypted, unless a proxy adds TLS; "
                    "see --tls-cert");
    if (options->first_secret != NULL)
        log_info("to make the first account, open %s://%s:%d" INVITATION_PATH "%s", scheme,
                 name && !listener->is_loopback ? name
                 : listener->is_everywhere      ? "localhost"
                                                : listener->host,
                 listener->port, options->first_secret);
}

static bool start(Server *server, const ServerOptions *options, Error *err) {
    const char *cert = NULL, *key = NULL;
    Listener listener;
    server->site.is_secure = options->cert_file[0] != '\0';
    if (server->site.is_secure != (options->key_file[0] != '\0'))
        return error_set(err, ERR_USAGE, "--tls-cert and --tls-key go together");
    if ((server->site.is_secure && (!read_pem(server, options->cert_file, &cert, err) ||
                                    !read_pem(server, options->key_file, &key, err))) ||
        !listener_open(&server->arena, options->listen, &listener, err))
        return false;
    add_host(server, "localhost");
    add_host(server, listener.host);
    for (size_t i = 0; i < json_array_size(options->hosts); i++)
        add_host(server, json_string_value(json_array_get(options->hosts, i)));
    if (!start_daemon(server, listener.fd, cert, key, err))
        return false;
    thread_start(&server->sweeper, "callers", sweep, server);
    announce(server, options, &listener);
    return true;
}

Server *server_start(Store *root, const ServerOptions *options, Error *err) {
    Server *server = memory_zeroed(sizeof *server);
    site_init(&server->site, root);
    server->callers = callers_new();
    server->trusts_proxy = options->trusts_proxy;
    if (start(server, options, err))
        return server;
    server_stop(server);
    return NULL;
}

void server_stop(Server *server) {
    if (server == NULL)
        return;
    event_set(&server->site.stop);
    thread_join(&server->sweeper);
    callers_sweep(server->callers, true);
    if (server->daemon != NULL)
        MHD_stop_daemon(server->daemon);
    callers_free(server->callers);
    site_free(&server->site);
    arena_free(&server->arena);
    free(server);
}
