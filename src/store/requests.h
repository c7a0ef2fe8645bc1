/* What the pipeline's owner is asked to deliver afresh: one key's row, or a whole table. A request
 * stays until it is done, so it does not matter whether the pipeline runs when it is made. */
#pragma once

#include "store/legs.h"

#define REQUEST_WHOLE_TABLE ""

typedef struct {
    uint32_t table_id;
    const char *key; /* see key_to_json, or REQUEST_WHOLE_TABLE */
} Request;

MUST_USE bool requests_add(Store *store, const char *pipeline, const Request *requests,
                           size_t count, Error *err);
/* Those of a leg, or of ALL_LEGS. Whole tables come first, and then keys by table. */
MUST_USE bool requests_list(Store *store, Arena *arena, const char *pipeline, uint32_t leg,
                            size_t limit, Request **requests, size_t *count, Error *err);
/* Removes them, and their keys' dead letters up to that id. */
MUST_USE bool requests_finish(const Lease *lease, const Request *requests, size_t count,
                              int64_t last_letter, Error *err);

/* On any connection to the store: a table's first requests, with the highest id of a letter. */
MUST_USE bool requests_of_table(Db *db, Arena *arena, const char *pipeline, uint32_t table_id,
                                Request **requests, size_t *count, int64_t *last_letter,
                                Error *err);
/* As requests_add, on such a connection. */
MUST_USE bool requests_put(Db *db, const char *pipeline, const Request *request, Error *err);
/* As requests_finish, on such a connection. */
MUST_USE bool requests_remove(Db *db, const char *pipeline, const Request *requests, size_t count,
                              int64_t last_letter, Error *err);

/* What stands for a key in an index, which cannot hold one of any length. */
Param param_key_hash(const char *key);
