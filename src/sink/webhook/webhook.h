/* WebhookSink, and what it shares with a workspace's push. Its rows become messages in an outbox,
 * which commits with their cursor. They are posted from there, outside any transaction. */
#pragma once

#include "plan/operator.h"
#include "store/outbox.h"

enum { WEBHOOK_MOST_MESSAGES = 500, WEBHOOK_MOST_BYTES = 1 << 20 }; /* in one request */

/* clang-format off */
#define WEBHOOK_OPTIONS                                                                            \
    {"headers", OPTION_OBJECT, NULL, NULL, "Further headers, by name", .is_secret = true},         \
    {"secret", OPTION_TEXT, "TEXT", NULL, "The key for Tailrace-Signature", .is_secret = true},    \
    {"timeout", OPTION_DURATION, "TIME", "30s", "How long a request may take", 100, 600000},       \
    {"ca_file", OPTION_TEXT, "PATH", NULL, "The authorities to trust, in place of the system's",   \
     .is_path = true}
/* clang-format on */

/* messages.c */
extern const OperatorDriver webhook_sink;

bool webhook_is_address(const char *url);
void webhook_check(const Config *config, const char *path, Findings *findings);
/* Appends an item of "changes" up to its row, which the caller adds with the closing brace. */
void webhook_begin_change(Buffer *out, const char *id, Op op, const char *table);

/* post.c */
typedef struct Poster Poster;

/* The node's secret is an object with its "url", and any "headers" and "secret". */
Poster *poster_open(const Node *node, const char *pipeline, const Event *stop);
void poster_close(Poster *poster);
/* One request: of a whole message, or of a list of others. Fails with ERR_DATA if the receiver
 * refuses it for good. *wait_ms is how long that has asked to be left alone, or 0. */
MUST_USE bool poster_send(Poster *poster, const Message *messages, size_t count, int64_t *wait_ms,
                          Error *err);
/* Whether the last request was refused for its size. */
bool poster_sent_too_much(const Poster *poster);
