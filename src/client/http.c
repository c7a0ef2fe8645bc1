#include "client/http.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "client/fence.h"

enum {
    MAX_REPLY_BYTES = 64 << 20,
    BUFFER_BYTES = 256 << 10,
    CONNECT_SECONDS = 15,
    SILENCE_SECONDS = 600, /* a server may work this long before it answers */
};

struct Http {
    CURLM *multi;
    CURL *curl;
    const Event *stop;
    struct curl_slist *headers; /* while a request is under way */
    Slice unsent;
    bool is_guests, is_plain, is_fenced_out;
    Reach reach; /* of the address that was fenced out */
    bool signs, plain_is_direct, body_is_complete, ended;
    CURLcode outcome;
    HttpReceiver *receive;
    void *context;
    Buffer reply;
    char problem[CURL_ERROR_SIZE];
};

static size_t take_reply(char *data, size_t size, size_t count, void *context) {
    Http *http = context;
    long status = 0;
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &status);
    if (http->receive != NULL && status == 200)
        return http->receive(http->context, (Slice){data, size * count}) ? size * count : 0;
    if (http->reply.size_bytes + size * count > MAX_REPLY_BYTES)
        return 0;
    buffer_add(&http->reply, data, size * count);
    return size * count;
}

static size_t give_body(char *out, size_t size, size_t count, void *context) {
    Http *http = context;
    size_t size_bytes =
        size * count < http->unsent.size_bytes ? size * count : http->unsent.size_bytes;
    if (size_bytes == 0)
        return http->body_is_complete ? 0 : CURL_READFUNC_PAUSE;
    memcpy(out, http->unsent.data, size_bytes);
    http->unsent = (Slice){http->unsent.data + size_bytes, http->unsent.size_bytes - size_bytes};
    return size_bytes;
}

static curl_socket_t open_fenced(void *context, curlsocktype purpose, struct curl_sockaddr *to) {
    Http *http = context;
    (void)purpose;
    http->reach = fence_reach(&to->addr);
    http->is_fenced_out = http->reach < (http->is_plain ? REACH_ANYHOW : REACH_BY_TLS);
    return http->is_fenced_out ? CURL_SOCKET_BAD
                               : socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
}

static void start_library(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

Http *http_open(const HttpOptions *options) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    Http *http = memory_zeroed(sizeof *http);
    CURL *curl = http->curl = memory_check(curl_easy_init());
    http->multi = memory_check(curl_multi_init());
    http->stop = options->stop;
    http->plain_is_direct = options->plain_is_direct;
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "tailrace");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)SILENCE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->problem);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, http);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, give_body);
    curl_easy_setopt(curl, CURLOPT_READDATA, http);
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)BUFFER_BYTES);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)options->timeout_ms);
    if (options->user != NULL) {
        curl_easy_setopt(curl, CURLOPT_USERNAME, options->user);
        curl_easy_setopt(curl, CURLOPT_PASSWORD, options->password);
    }
    http->is_guests = options->is_guests;
    if (http->is_guests) {
        curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_fenced);
        curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, http);
    }
    http->signs = options->signing != NULL;
    if (http->signs)
        curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, options->signing);
    if (options->ca_file != NULL)
        curl_easy_setopt(curl, CURLOPT_CAINFO, options->ca_file);
    return http;
}

static void drop_request(Http *http) {
    if (http->headers == NULL)
        return;
    curl_multi_remove_handle(http->multi, http->curl);
    curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, NULL);
    curl_slist_free_all(http->headers);
    http->headers = NULL;
}

void http_close(Http *http) {
    if (http == NULL)
        return;
    drop_request(http);
    curl_easy_cleanup(http->curl);
    curl_multi_cleanup(http->multi);
    buffer_free(&http->reply);
    free(http);
}

static bool transfer_failed(const Http *http, CURLcode code, Error *err) {
    if (code == CURLE_COULDNT_CONNECT && http->is_fenced_out)
        return fence_refuse(http->reach, err);
    bool untrusted = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    error_set(err, untrusted ? ERR_CONFIG : ERR_TRANSIENT, "%s",
              http->problem[0] ? http->problem : curl_easy_strerror(code));
    if (untrusted)
        return error_hint(err, "Use the host name that is in the server's certificate. If a "
                               "private authority signed it, add ?ca_file=PATH to the address.");
    return error_hint(err, "Check the host and port in the address, whether it needs HTTPS, and "
                           "that the server runs.");
}

/* With a NULL body, it follows in chunks; with NULL data, so many bytes follow. */
static void start_with(Http *http, const char *method, const char *url, const char *const *lines,
                       size_t line_count, const Slice *body) {
    drop_request(http);
    /* libcurl would sign even a header that is only there to be removed. */
    struct curl_slist *headers =
        memory_check(curl_slist_append(NULL, http->signs ? "Accept: */*" : "Expect:"));
    for (size_t i = 0; i < line_count; i++)
        headers = memory_check(curl_slist_append(headers, lines[i]));
    buffer_clear(&http->reply);
    http->problem[0] = '\0';
    http->headers = headers;
    http->receive = NULL;
    http->unsent = (Slice){0};
    http->body_is_complete = http->ended = false;
    curl_easy_setopt(http->curl, CURLOPT_URL, url);
    http->is_plain = strncasecmp(url, "https:", strlen("https:")) != 0;
    http->is_fenced_out = false;
    bool is_direct = http->is_guests || (http->plain_is_direct && http->is_plain);
    curl_easy_setopt(http->curl, CURLOPT_PROXY, is_direct ? "" : NULL);
    curl_easy_setopt(http->curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(http->curl, CURLOPT_POSTFIELDSIZE_LARGE,
                     body ? (curl_off_t)body->size_bytes : -1);
    curl_easy_setopt(http->curl, CURLOPT_POSTFIELDS, body ? body->data : NULL);
    bool has_none = body != NULL && body->data == NULL && body->size_bytes == 0;
    curl_easy_setopt(http->curl, has_none ? CURLOPT_HTTPGET : CURLOPT_POST, 1L);
    curl_multi_add_handle(http->multi, http->curl);
}

static void start_request(Http *http, const char *url, const char *encoding, const Slice *body) {
    char line[64];
    snprintf(line, sizeof line, "Content-Encoding: %s", encoding ? encoding : "");
    const char *lines[] = {"Content-Type: application/octet-stream", line};
    start_with(http, "POST", url, lines, encoding ? 2 : 1, body);
}

/* Until the request has ended, or wants more of its body. */
static bool drive(Http *http, Error *err) {
    curl_easy_pause(http->curl, CURLPAUSE_CONT);
    while (!http->ended) {
        int count;
        CURLMcode code = curl_multi_perform(http->multi, &count);
        if (code != CURLM_OK)
            return error_set(err, ERR_TRANSIENT, "%s", curl_multi_strerror(code));
        const CURLMsg *message = curl_multi_info_read(http->multi, &count);
        http->ended = message != NULL;
        if (http->ended)
            http->outcome = message->data.result;
        if (http->ended || (!http->body_is_complete && http->unsent.size_bytes == 0))
            break;
        struct curl_waitfd stop = {http->stop ? http->stop->fd : -1, CURL_WAIT_POLLIN, 0};
        curl_multi_poll(http->multi, &stop, 1, 1000, NULL);
        if (!event_check_stop(http->stop, err))
            return false;
    }
    return true;
}

void http_begin(Http *http, const char *url, const char *encoding) {
    start_request(http, url, encoding, NULL);
}

void http_begin_put(Http *http, const char *url, size_t size_bytes, const char *const *headers,
                    size_t header_count) {
    start_with(http, "PUT", url, headers, header_count, &(Slice){NULL, size_bytes});
}

bool http_write(Http *http, Slice data, bool *refused, Error *err) {
    http->unsent = data;
    bool driven = drive(http, err);
    http->unsent = (Slice){0};
    *refused = http->ended;
    return driven;
}

bool http_end(Http *http, HttpReply *reply, Error *err) {
    http->body_is_complete = true;
    bool ended = drive(http, err);
    drop_request(http);
    if (!ended || http->outcome != CURLE_OK)
        return ended && transfer_failed(http, http->outcome, err);
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &reply->status);
    reply->body = (Slice){buffer_text(&http->reply), http->reply.size_bytes};
    return true;
}

bool http_post(Http *http, const char *url, Slice body, const char *encoding, HttpReply *reply,
               Error *err) {
    start_request(http, url, encoding, &body);
    return http_end(http, reply, err);
}

bool http_post_with(Http *http, const char *url, Slice body, const char *const *headers,
                    size_t header_count, HttpReply *reply, Error *err) {
    return http_send(http, "POST", url, body, headers, header_count, reply, err);
}

bool http_send(Http *http, const char *method, const char *url, Slice body,
               const char *const *headers, size_t header_count, HttpReply *reply, Error *err) {
    start_with(http, method, url, headers, header_count, &body);
    return http_end(http, reply, err);
}

bool http_fetch(Http *http, const char *url, Slice body, HttpReceiver *receive, void *context,
                HttpReply *reply, Error *err) {
    start_request(http, url, NULL, &body);
    http->receive = receive;
    http->context = context;
    return http_end(http, reply, err);
}

const char *http_reply_header(Http *http, const char *name) {
    struct curl_header *header;
    return curl_easy_header(http->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : NULL;
}
