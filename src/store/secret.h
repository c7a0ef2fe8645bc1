/* Seals secrets for the store, under TAILRACE_KEY or else a key file in the store's folder. */
#pragma once

#include "store/store.h"

/* Creates the key file if that is needed. "" stays as it is, and needs no key. */
MUST_USE bool secret_seal(const Store *store, Arena *arena, const char *plain, const char **sealed,
                          Error *err);
MUST_USE bool secret_open(const Store *store, Arena *arena, const char *sealed, const char **plain,
                          Error *err);
/* Unguessable, in hexadecimal. */
const char *secret_random_id(Arena *arena, size_t size_bytes);
/* What is stored of such a secret, by which it is known again. */
const char *secret_digest(Arena *arena, const char *secret);

/* For bulk data, where deriving the key each time would be too slow. A zeroed one is ready. */
typedef struct {
    bool is_derived;
    uint8_t bytes[32];
} BulkKey;

/* The arena owns the results. Opening fails with ERR_DATA under another key. */
MUST_USE bool secret_seal_bulk(const Store *store, Arena *arena, BulkKey *key, Slice plain,
                               Slice *sealed, Error *err);
MUST_USE bool secret_open_bulk(const Store *store, Arena *arena, BulkKey *key, Slice sealed,
                               Slice *plain, Error *err);
