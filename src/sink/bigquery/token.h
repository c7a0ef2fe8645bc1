/* A service account's access token, which all the sink's threads share. It is had in exchange for a
 * JWT that the account's key has signed. */
#pragma once

#include <pthread.h>

#include "client/http.h"
#include "sink/bigquery/address.h"

typedef struct {
    const BqAddress *address;
    pthread_mutex_t lock;
    Http *http;
    Buffer header; /* the line to send; empty while there is no token */
    int64_t renew_ms;
} BqToken;

bool bq_key_is_usable(const char *private_key);

void bq_token_init(BqToken *token, const BqAddress *address, const HttpOptions *options);
void bq_token_destroy(BqToken *token);
/* Sets header to the line for a request, and renews the token first if it is nearly over. With
 * was_refused, also if it is still the one in header. */
MUST_USE bool bq_token_get(BqToken *token, bool was_refused, Buffer *header, Error *err);
