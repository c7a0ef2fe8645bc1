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
