#include "sink/bigquery/client.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/url.h"

enum {
    TIMEOUT_MS = 180000,
    FIRST_WAIT_MS = 100,
    MAX_WAIT_MS = 16000,
    QUOTA_WAIT_MS = 2000,
    WARNING_GAP_MS = 30000,
    MAX_UNANSWERED = 5, /* a server that cannot be reached is soon reported */
    MAX_RENEWALS = 2,
};

bool bq_service_open(BqService *service, Arena *arena, const char *secret, const Event *stop,
                     Error *err) {
    bool is_read = bq_read_secret(arena, secret, &service->address, err);
    service->options =
        (HttpOptions){.ca_file = service->address.ca_file, .stop = stop, .timeout_ms = TIMEOUT_MS};
    service->options.plain_is_direct = true;
    service->options.is_guests = service->address.is_guests;
    bq_token_init(&service->token, &service->address, &service->options);
    return is_read;
}

void bq_service_close(BqService *service) {
    bq_token_destroy(&service->token);
}

bool bq_hint_role(const BqService *service, Error *err) {
    return error_hint(err,
                      "Grant %s the role BigQuery Data Editor (roles/bigquery.dataEditor) on the "
                      "dataset %s:%s.",
                      service->address.email, service->address.project, service->address.dataset);
}

static bool wait_at_least(BqClient *client, BqBackoff *backoff, int least_ms, Error *err) {
    BqService *service = client->service;
    if (backoff->waited_ms >= backoff->patience_ms)
        return false;
    int wait_ms = FIRST_WAIT_MS << (backoff->count < 10 ? backoff->count : 10);
    wait_ms = wait_ms < least_ms ? least_ms : wait_ms < MAX_WAIT_MS ? wait_ms : MAX_WAIT_MS;
    wait_ms += (int)randombytes_uniform((uint32_t)wait_ms / 2);
    backoff->count++;
    backoff->waited_ms += wait_ms;
    int64_t now_ms = clock_monotonic_ms(), warned_ms = atomic_load(&service->warned_ms);
    if (backoff->waited_ms >= 1000 && (warned_ms == 0 || now_ms - warned_ms > WARNING_GAP_MS) &&
        atomic_compare_exchange_strong(&service->warned_ms, &warned_ms, now_ms))
        log_warning("waiting for BigQuery: %s", err->message);
    event_wait(service->options.stop, NULL, wait_ms);
    return event_check_stop(service->options.stop, err);
}

bool bq_back_off(BqClient *client, BqBackoff *backoff, Error *err) {
    return wait_at_least(client, backoff, 0, err);
}

static const char *reason_of(const json_t *reply) {
    return field_text(json_array_get(json_object_get(json_object_get(reply, "error"), "errors"), 0),
                      "reason");
}

/* By the reason, since a 403 may be a passing fault or a lasting one. */
static ErrorCode code_of(long status, const char *reason, const char *message) {
    if (status == 200 || status == 408 || status == 429 || status >= 500 ||
        text_equal(reason, "rateLimitExceeded") || text_equal(reason, "quotaExceeded"))
        return ERR_TRANSIENT;
    if (status == 413 || text_after(message, "Request payload size exceeds") != NULL)
        return ERR_DATA;
    return status == BQ_CHANGED || status == BQ_EXISTS ? ERR_OUTDATED : ERR_CONFIG;
}

static void explain(const BqClient *client, const json_t *reply, Error *err) {
    const char *reason = reason_of(reply);
    const char *message = field_text(json_object_get(reply, "error"), "message");
    error_set(err, code_of(client->status, reason, message), "%.600s (%.40s%sHTTP %ld)",
              message[0] ? message : "the answer is not one of BigQuery's", reason,
              reason[0] ? ", " : "", client->status);
    text_make_printable(err->message);
    if (text_equal(reason, "billingNotEnabled") || strstr(message, "free tier") != NULL)
        error_hint(err, "Enable billing for the project: BigQuery's sandbox takes no streaming.");
    else if (text_equal(reason, "accessDenied"))
        bq_hint_role(client->service, err);
    else if (text_equal(reason, "quotaExceeded"))
        error_hint(err, "Ask Google for more quota, or slow a copy with --copy-rate.");
    else if (client->status == 401)
        error_hint(err, "Check that the service account is enabled.");
    else if (message[0] == '\0')
        error_hint(err, "Check any endpoint in the address, and any proxy.");
}

/* The fastest level: the names that each row repeats are most of what there is to gain. */
static Slice compress_body(BqClient *client, Slice body) {
    enum { GZIP_WINDOW = 16 + 15, MEMORY_LEVEL = 8 };
    z_stream *deflater = &client->deflater;
    if (deflater->state == NULL)
        deflateInit2(deflater, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY);
    memory_check(deflater->state);
    deflateReset(deflater);
    deflater->next_in = (Bytef *)body.data;
    deflater->avail_in = (uInt)body.size_bytes;
    deflater->avail_out = (uInt)deflateBound(deflater, body.size_bytes);
    deflater->next_out = (Bytef *)buffer_reserve(&client->compressed, deflater->avail_out);
    deflate(deflater, Z_FINISH); /* which cannot fail, with that much room */
    return (Slice){client->compressed.data, deflater->total_out};
}

static void aim(BqClient *client, const BqCall *call) {
    const BqAddress *address = &client->service->address;
    Buffer *url = &client->url;
    buffer_clear(url);
    buffer_printf(url, "%s/bigquery/v2/projects/%s/datasets/%s%s", address->endpoint,
                  address->project, address->dataset, call->table ? "/tables/" : "");
    url_encode(url, call->table ? call->table : "");
    buffer_add_text(url, call->rest ? call->rest : "");
    buffer_add_text(url,
                    strchr(buffer_text(url), '?') ? "&prettyPrint=false" : "?prettyPrint=false");
    buffer_clear(&client->condition);
    if (call->etag != NULL && text_is_name(call->etag, 1024))
        buffer_printf(&client->condition, "If-Match: %s", call->etag);
}

/* Gives the reply's JSON, if it has any, whatever its status. */
static json_t *send_once(BqClient *client, const BqCall *call, Slice body, Error *err) {
    bool was_refused = client->status == 401;
    client->status = 0;
    if (!bq_token_get(&client->service->token, was_refused, &client->authorization, err))
        return NULL;
    const char *headers[4] = {buffer_text(&client->authorization)};
    size_t count = 1;
    if (body.data != NULL)
        headers[count++] = "Content-Type: application/json";
    if (call->compresses)
        headers[count++] = "Content-Encoding: gzip";
    if (client->condition.size_bytes > 0)
        headers[count++] = buffer_text(&client->condition);
    HttpReply reply;
    if (!http_send(client->http, call->method, buffer_text(&client->url), body, headers, count,
                   &reply, err))
        return NULL;
    client->status = reply.status;
    return json_loadb(reply.body.data, reply.body.size_bytes, JSON_ALLOW_NUL, NULL);
}

static int wait_asked_for_ms(BqClient *client, const json_t *reply) {
    const char *header = http_reply_header(client->http, "Retry-After");
    int64_t seconds;
    if (header != NULL && text_to_int(slice_of(header), &seconds) && seconds > 0)
        return seconds < 60 ? (int)seconds * 1000 : 60000;
    return text_equal(reason_of(reply), "quotaExceeded") ? QUOTA_WAIT_MS : 0;
}

json_t *bq_call(BqClient *client, const BqCall *call, Error *err) {
    if (client->http == NULL)
        client->http = http_open(&client->service->options);
    aim(client, call);
    Slice body = call->compresses ? compress_body(client, call->body) : call->body;
    BqBackoff backoff = {call->patience_ms ? call->patience_ms : BQ_FAULT_PATIENCE_MS};
    for (int unanswered = 0, renewals = 0;;) {
        json_t *reply = send_once(client, call, body, err);
        if (client->status == 200 && json_is_object(reply) && !json_object_get(reply, "error"))
            return reply;
        int least_ms = 0;
        if (client->status != 0) {
            explain(client, reply, err);
            least_ms = wait_asked_for_ms(client, reply);
        }
        json_decref(reply);
        if (client->status == 401 && renewals++ < MAX_RENEWALS)
            continue;
        if (err->code != ERR_TRANSIENT || (client->status == 0 && ++unanswered == MAX_UNANSWERED) ||
            !wait_at_least(client, &backoff, least_ms, err))
            return NULL;
    }
}

json_t *bq_call_with(BqClient *client, BqCall call, json_t *body, Error *err) {
    Arena arena = {0};
    call.body = slice_of(json_finish(&arena, body));
    json_t *reply = bq_call(client, &call, err);
    arena_free(&arena);
    return reply;
}

bool bq_get_table(BqClient *client, const char *name, json_t **resource, Error *err) {
    json_decref(*resource);
    *resource = bq_call(client, &(BqCall){"GET", name}, err);
    return *resource != NULL || client->status == BQ_NOT_FOUND ||
           error_wrap(err, "looking at %s", name);
}

void bq_crew_init(BqCrew *crew, BqService *service, size_t width) {
    *crew = (BqCrew){.width = width};
    for (size_t i = 0; i < width; i++)
        crew->clients[i].service = service;
}

void bq_crew_close(BqCrew *crew) {
    team_close(crew->team);
    for (BqClient *client = crew->clients; client < crew->clients + crew->width; client++) {
        http_close(client->http);
        deflateEnd(&client->deflater);
        buffer_free(&client->url);
        buffer_free(&client->authorization);
        buffer_free(&client->condition);
        buffer_free(&client->compressed);
    }
}

typedef struct {
    BqCrew *crew;
    size_t count;
    BqWork *work;
    void *context;
    Error *err; /* for the first failure */
    atomic_size_t next;
    atomic_bool has_failed;
} Round;

static void take_turns(void *context, size_t part) {
    Round *round = context;
    Error err;
    for (size_t index; !atomic_load(&round->has_failed) &&
                       (index = atomic_fetch_add(&round->next, 1)) < round->count;)
        if (!round->work(round->context, &round->crew->clients[part], index, &err) &&
            !atomic_exchange(&round->has_failed, true))
            *round->err = err;
}

bool bq_crew_run(BqCrew *crew, size_t count, BqWork *work, void *context, Error *err) {
    Round round = {crew, count, work, context, err};
    if (count > 0)
        team_run(&crew->team, "bigquery", count < crew->width ? count : crew->width, take_turns,
                 &round);
    return !atomic_load(&round.has_failed);
}
