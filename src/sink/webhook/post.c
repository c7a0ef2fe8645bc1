/* The requests, and what their answers mean. Neither the address nor an answer's body, which may
 * repeat it, goes into a message. */
#include <curl/curl.h>
#include <sodium.h>
#include <strings.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "client/fence.h"
#include "client/http.h"
#include "data/row_json.h"
#include "sink/webhook/webhook.h"

enum { MAX_WAIT_SECONDS = 3600 };

struct Poster {
    Http *http;
    const char *pipeline, *topic;
    json_t *secrets;
    long status; /* of the last answer */
    Arena arena; /* of one request */
};

Poster *poster_open(const Node *node, const char *pipeline, const Event *stop) {
    Poster *poster = memory_zeroed(sizeof *poster);
    const char *ca_file = config_text(&node->config, "ca_file");
    json_t *secrets = json_loads(node->address.secret, 0, NULL);
    HttpOptions options = {.ca_file = ca_file[0] ? ca_file : NULL,
                           .stop = stop,
                           .timeout_ms = (int)config_duration_ms(&node->config, "timeout"),
                           .is_guests = field_is(secrets, FENCE_MEMBER)};
    *poster =
        (Poster){http_open(&options), pipeline, field_text(node->config.values, "topic"), secrets};
    return poster;
}

void poster_close(Poster *poster) {
    http_close(poster->http);
    json_decref(poster->secrets);
    arena_free(&poster->arena);
    free(poster);
}

static const char *body_of(Poster *poster, const Message *messages, size_t count) {
    if (messages->is_whole)
        return messages->body;
    Buffer body = {0};
    buffer_add_text(&body, "{\"pipeline\":");
    row_json_add_string(&body, slice_of(poster->pipeline));
    if (poster->topic[0] != '\0') {
        buffer_add_text(&body, ",\"topic\":");
        row_json_add_string(&body, slice_of(poster->topic));
    }
    for (size_t i = 0; i < count; i++)
        buffer_printf(&body, "%s%s", i ? "," : ",\"changes\":[", messages[i].body);
    buffer_add_text(&body, "]}");
    return buffer_finish(&body, &poster->arena);
}

static const char *signature_of(Arena *arena, const char *key, const char *body) {
    crypto_auth_hmacsha256_state state;
    uint8_t digest[crypto_auth_hmacsha256_BYTES];
    char hex[2 * sizeof digest + 1];
    crypto_auth_hmacsha256_init(&state, (const uint8_t *)key, strlen(key));
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)body, strlen(body));
    crypto_auth_hmacsha256_final(&state, digest);
    return arena_printf(arena, "Tailrace-Signature: sha256=%s",
                        sodium_bin2hex(hex, sizeof hex, digest, sizeof digest));
}

static const char **list_headers(Poster *poster, const Message *first, const char *body,
                                 size_t *count) {
    Arena *arena = &poster->arena;
    const char **lines = NULL, *name, *key = field_text(poster->secrets, "secret");
    json_t *value;
    bool has_type = false;
    json_object_foreach(json_object_get(poster->secrets, "headers"), name, value) {
        /* libcurl leaves out a header with nothing after its colon. */
        const char *text = json_string_value(value);
        ARENA_PUSH(arena, lines, *count,
                   arena_printf(arena, "%s%s%s", name, text[0] ? ": " : ";", text));
        has_type |= strcasecmp(name, "Content-Type") == 0;
    }
    if (!has_type)
        ARENA_PUSH(arena, lines, *count, "Content-Type: application/json");
    if (first->is_whole)
        ARENA_PUSH(arena, lines, *count, arena_printf(arena, "Tailrace-Id: %s", first->id));
    if (poster->topic[0] != '\0')
        ARENA_PUSH(arena, lines, *count, arena_printf(arena, "Tailrace-Topic: %s", poster->topic));
    if (key[0] != '\0')
        ARENA_PUSH(arena, lines, *count, signature_of(arena, key, body));
    return lines;
}

/* It is a number of seconds, or a date. */
static int64_t retry_after_ms(const char *header) {
    int64_t seconds = 0;
    if (header != NULL && !text_to_int(slice_of(header), &seconds))
        seconds = curl_getdate(header, NULL) - clock_wall_us() / 1000000;
    return 1000 * (seconds < 0 ? 0 : seconds > MAX_WAIT_SECONDS ? MAX_WAIT_SECONDS : seconds);
}

bool poster_send(Poster *poster, const Message *messages, size_t count, int64_t *wait_ms,
                 Error *err) {
    arena_reset(&poster->arena);
    HttpReply reply;
    size_t header_count = 0;
    const char *body = body_of(poster, messages, count);
    const char **headers = list_headers(poster, messages, body, &header_count);
    if (!http_post_with(poster->http, field_text(poster->secrets, "url"), slice_of(body), headers,
                        header_count, &reply, err))
        return err->code == ERR_CONFIG &&
               error_hint(
                   err,
                   "Use the host name that is in the certificate, or give the node a \"ca_file\".");
    long status = poster->status = reply.status;
    if (status / 100 == 2)
        return true;
    bool may_pass = status >= 500 || status == 408 || status == 425 || status == 429;
    error_set(err,
              may_pass        ? ERR_TRANSIENT
              : status >= 400 ? ERR_DATA
                              : ERR_CONFIG,
              "the receiver answered %ld", status);
    if (may_pass)
        *wait_ms = retry_after_ms(http_reply_header(poster->http, "Retry-After"));
    return !may_pass &&
           error_hint(err, "%s",
                      status >= 400
                          ? "Correct the address or the receiver. A message that waits keeps its "
                            "body; \"error_policy\": \"dead_letter\" sets it aside."
                          : "Redirects are not followed. Give the node the final \"url\".");
}

bool poster_sent_too_much(const Poster *poster) {
    return poster->status == 413;
}
