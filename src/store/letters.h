/* Dead letters: rows that the destination refused, each with the reason. */
#pragma once

#include "data/batch.h"
#include "store/lease.h"

typedef struct {
    int64_t id; /* rises within the pipeline */
    uint32_t table_id;
    const char *table, *op, *lsn;
    const char *key, *row; /* see data/row_json.h */
    const char *old_key;   /* of a row that moved, or else "" */
    bool is_keyed;
    const char *reason;
    int64_t stored_at_ms;
} Letter;

/* Without a table_id. */
Letter letter_of_row(Arena *arena, const Batch *batch, size_t row, const char *reason);
/* The caller owns it. */
json_t *letter_to_json(const Letter *letter);
/* Gives it its id and time. A change that is replayed is stored once. */
MUST_USE bool letters_add(const Lease *lease, const Letter *letter, Error *err);
/* The same, on any connection to the store. */
MUST_USE bool letters_put(Db *db, const char *pipeline, const Letter *letter, Error *err);
/* The row of the last letter under that key; "" if there is none. */
MUST_USE bool letters_row_of(Db *db, Arena *arena, const char *pipeline, uint32_t table_id,
                             const char *key, const char **row, Error *err);
/* Removes a table's letters. */
MUST_USE bool letters_clear(Db *db, const char *pipeline, uint32_t table_id, Error *err);
/* The next few, in order, whose ids are above after. */
MUST_USE bool letters_page(Store *store, Arena *arena, const char *pipeline, int64_t after,
                           Letter **letters, size_t *count, Error *err);
/* The highest id, or 0. */
MUST_USE bool letters_last_id(Store *store, const char *pipeline, int64_t *id, Error *err);
/* Requests each letter's keys, or its table if that has no key. */
MUST_USE bool letters_request_replay(Store *store, const char *pipeline, size_t *count, Error *err);
