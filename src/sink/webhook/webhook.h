/* WebhookSink. Its rows become messages in an outbox, which commits with their cursor. They are
 * posted from there, outside any transaction. */
#pragma once

#include "plan/operator.h"
#include "store/outbox.h"

extern const OperatorDriver webhook_sink;

/* post.c */
typedef struct Poster Poster;

Poster *poster_open(const Node *node, const char *pipeline, const Event *stop);
void poster_close(Poster *poster);
/* One request: of a whole message, or of a list of others. Fails with ERR_DATA if the receiver
 * refuses it for good. *wait_ms is how long that has asked to be left alone, or 0. */
MUST_USE bool poster_send(Poster *poster, const Message *messages, size_t count, int64_t *wait_ms,
                          Error *err);
