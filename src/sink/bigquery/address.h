/* bigquery://project/dataset?key_file=PATH. The key is read as the address is resolved, and the
 * secret is a JSON object with all that a daemon needs. */
#pragma once

#include "base/arena.h"
#include "client/address.h"

#define BQ_ADDRESS_FORM "bigquery://project/dataset?key_file=PATH"
#define BQ_TOKEN_URL "https://oauth2.googleapis.com/token"

typedef struct {
    const char *project, *dataset;
    const char *endpoint, *token_url;
    const char *ca_file; /* NULL for the system's authorities */
    const char *email, *key_id, *private_key;
    bool is_guests; /* see client/fence.h */
} BqAddress;

bool bq_is_address(const char *text);
/* A workspace gives an object in place of the address, in which only "url" is required:
 * {"url", "folder" that paths start from, and for what the url lacks, "table_set" and "key"}. The
 * last is the key's JSON or the path of its file. */
MUST_USE bool bq_resolve_address(Arena *arena, const char *text, Address *address, Error *err);
MUST_USE bool bq_resolve_guest(Arena *arena, const char *text, Address *address, Error *err);
MUST_USE bool bq_read_secret(Arena *arena, const char *secret, BqAddress *address, Error *err);
