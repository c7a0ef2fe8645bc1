/* Gathers rows into requests for tabledata.insertAll, and sends several at a time. They may arrive
 * in any order, and more than once. One thread uses a sender. */
#pragma once

#include "sink/bigquery/client.h"

enum { BQ_MAX_ROW_BYTES = 10 * 1000 * 1000 - 64 }; /* with the rest of a request, 10 MB */

typedef struct {
    const char *table;
    Buffer body;
    Buffer ends; /* of uint32_t: where each row ends in the body */
} BqRequest;

typedef struct {
    BqCrew crew;
    Buffer requests; /* of BqRequest; those from count on only keep their memory */
    size_t count, size_bytes;
    bool makes_few; /* requests: they are filled as far as is safe */
} BqSender;

void bq_sender_init(BqSender *sender, BqService *service, size_t width);
void bq_sender_close(BqSender *sender);
/* Adds a row, as the JSON of one item of a request's "rows". *place is the table's own, for the
 * sender to find its request by; any value will do at first. The name is borrowed. */
void bq_sender_add(BqSender *sender, const char *table, size_t *place, Slice row);
/* There is enough for all its clients. */
bool bq_sender_is_full(const BqSender *sender);
/* True: BigQuery has stored every row. It is left empty either way. */
MUST_USE bool bq_sender_flush(BqSender *sender, Error *err);
void bq_sender_discard(BqSender *sender);

/* Sends one row at once. */
MUST_USE bool bq_insert_row(BqClient *client, const char *table, Slice row, Error *err);
