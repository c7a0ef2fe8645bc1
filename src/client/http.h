/* One keep-alive HTTP or HTTPS connection. Certificates and host names are always verified, and
 * redirects are never followed. One thread uses it at a time. */
#pragma once

#include "base/buffer.h"
#include "base/event.h"

typedef struct Http Http;

typedef struct {
    const char *user, *password; /* for Basic authentication; user may be NULL */
    const char *ca_file;         /* NULL for the system's authorities */
    const Event *stop;
    int timeout_ms;       /* of a whole request; 0 for none */
    const char *signing;  /* as "aws:amz:REGION:s3": user and password sign with SigV4 instead */
    bool plain_is_direct; /* http:// ignores the environment's proxy, which could read it */
    bool is_guests;       /* see client/fence.h. No proxy is used, since it would hide the host */
} HttpOptions;

typedef struct {
    long status;
    Slice body; /* ends in a NUL; valid until the next request */
} HttpReply;

Http *http_open(const HttpOptions *options);
void http_close(Http *http);
/* True if a whole reply came, whatever its status. encoding is the body's, or NULL. */
MUST_USE bool http_post(Http *http, const char *url, Slice body, const char *encoding,
                        HttpReply *reply, Error *err);
/* The same, with these lines of headers, among them the body's Content-Type. */
MUST_USE bool http_post_with(Http *http, const char *url, Slice body, const char *const *headers,
                             size_t header_count, HttpReply *reply, Error *err);
/* The same, by any method but HEAD. A body whose data is NULL is none. */
MUST_USE bool http_send(Http *http, const char *method, const char *url, Slice body,
                        const char *const *headers, size_t header_count, HttpReply *reply,
                        Error *err);
/* The same, but a reply of status 200 goes to receive as it comes; false from that ends it. */
typedef bool HttpReceiver(void *context, Slice data);
MUST_USE bool http_fetch(Http *http, const char *url, Slice body, HttpReceiver *receive,
                         void *context, HttpReply *reply, Error *err);
/* The same, for a body that is sent as it is made. */
void http_begin(Http *http, const char *url, const char *encoding);
/* The same, as a PUT of a known size. */
void http_begin_put(Http *http, const char *url, size_t size_bytes, const char *const *headers,
                    size_t header_count);
/* *refused: the request is over already, and http_end tells why. */
MUST_USE bool http_write(Http *http, Slice data, bool *refused, Error *err);
MUST_USE bool http_end(Http *http, HttpReply *reply, Error *err);
/* A header of the last reply, or NULL. */
const char *http_reply_header(Http *http, const char *name);
