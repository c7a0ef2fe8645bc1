/* iceberg:DIR, or iceberg+http[s]://… for a REST catalog whose tables are on S3. */
#pragma once

#include "base/arena.h"
#include "client/address.h"

/* What is not given is "". */
typedef struct {
    const char *endpoint, *region, *access_key, *secret_key, *session_token;
} S3Access;

typedef struct {
    const char *folder; /* absolute; NULL for a catalog, which has all the rest */
    const char *url;    /* up to /v1 */
    const char *prefix, *warehouse, *space;
    const char *token, *client_id, *client_secret, *token_url, *scope;
    const char *sigv4; /* the service for which requests to the catalog are signed */
    const char *ca_file;
    S3Access s3;
    bool is_guests; /* see client/fence.h */
} IceAddress;

/* From the catalog, for a time. */
static inline bool ice_borrows_key(const IceAddress *address) {
    return address->folder == NULL && address->s3.access_key[0] == '\0';
}

bool ice_is_address(const char *text);
bool ice_resolve_address(Arena *arena, const char *text, Address *address, Error *err);
bool ice_resolve_guest(Arena *arena, const char *text, Address *address, Error *err);
MUST_USE bool ice_parse_address(Arena *arena, const char *text, IceAddress *address, Error *err);
/* Whether it can stand in a header, or in a URL. */
bool ice_is_one_word(const char *text);
