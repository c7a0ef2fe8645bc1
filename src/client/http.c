#include "client/http.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

enum {
    MAX_REPLY_BYTES = 64 << 20,
    CONNECT_SECONDS = 15,
    SILENCE_SECONDS = 600, /* a server may work this long before it answers */
};

struct Http {
    CURL *curl;
    const Event *stop;
    Buffer reply;
    char problem[CURL_ERROR_SIZE];
};

static size_t take_reply(char *data, size_t size, size_t count, void *context) {
    Http *http = context;
    if (http->reply.size_bytes + size * count > MAX_REPLY_BYTES)
        return 0;
    buffer_add(&http->reply, data, size * count);
    return size * count;
}

static int should_stop(void *context, curl_off_t down_total, curl_off_t down, curl_off_t up_total,
                       curl_off_t up) {
    (void)down_total, (void)down, (void)up_total, (void)up;
    return event_is_set(((Http *)context)->stop);
}

static void start_library(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

Http *http_open(const HttpOptions *options) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    Http *http = memory_zeroed(sizeof *http);
    CURL *curl = http->curl = memory_check(curl_easy_init());
    http->stop = options->stop;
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
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, should_stop);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, http);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    if (options->user != NULL) {
        curl_easy_setopt(curl, CURLOPT_USERNAME, options->user);
        curl_easy_setopt(curl, CURLOPT_PASSWORD, options->password);
    }
    if (options->ca_file != NULL)
        curl_easy_setopt(curl, CURLOPT_CAINFO, options->ca_file);
    return http;
}

void http_close(Http *http) {
    if (http == NULL)
        return;
    curl_easy_cleanup(http->curl);
    buffer_free(&http->reply);
    free(http);
}

static bool transfer_failed(const Http *http, CURLcode code, Error *err) {
    if (!event_check_stop(http->stop, err))
        return false;
    bool untrusted = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    error_set(err, untrusted ? ERR_CONFIG : ERR_TRANSIENT, "%s",
              http->problem[0] ? http->problem : curl_easy_strerror(code));
    if (untrusted)
        return error_hint(err, "Use the host name that is in the server's certificate. If a "
                               "private authority signed it, add ?ca_file=PATH to the address.");
    return error_hint(err, "Check the host and port in the address, whether it needs HTTPS, and "
                           "that the server runs.");
}

bool http_post(Http *http, const char *url, Slice body, const char *encoding, HttpReply *reply,
               Error *err) {
    char line[64];
    struct curl_slist *headers = memory_check(curl_slist_append(NULL, "Expect:"));
    headers = memory_check(curl_slist_append(headers, "Content-Type: application/octet-stream"));
    if (encoding != NULL) {
        snprintf(line, sizeof line, "Content-Encoding: %s", encoding);
        headers = memory_check(curl_slist_append(headers, line));
    }
    buffer_clear(&http->reply);
    http->problem[0] = '\0';
    curl_easy_setopt(http->curl, CURLOPT_URL, url);
    curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(http->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size_bytes);
    curl_easy_setopt(http->curl, CURLOPT_POSTFIELDS, body.data);
    CURLcode code = curl_easy_perform(http->curl);
    curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, NULL);
    curl_slist_free_all(headers);
    if (code != CURLE_OK)
        return transfer_failed(http, code, err);
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &reply->status);
    reply->body = (Slice){buffer_text(&http->reply), http->reply.size_bytes};
    return true;
}

const char *http_reply_header(Http *http, const char *name) {
    struct curl_header *header;
    return curl_easy_header(http->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : NULL;
}
