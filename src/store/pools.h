/* The inputs of a pipeline's pools. Each belongs to a table that a leg carries. These take any
 * connection to the store. */
#pragma once

#include "data/version.h"
#include "store/lease.h"

typedef struct {
    uint32_t table_id;
    const char *node;
    const char *staged, *shelf; /* of an unfinished and of the last finished copy; or "" */
    const char *layout;         /* of that; see engine/pool/pool.h. "" before it */
    uint32_t generation;
    Version high_water; /* of the last change that it has taken */
    bool is_removed;    /* its table is no longer carried */
} PoolRecord;

/* In order of table_id. node may be NULL, for all. */
MUST_USE bool pools_list(Db *db, Arena *arena, const char *pipeline, const char *node,
                         PoolRecord **records, size_t *count, Error *err);
MUST_USE bool pools_put(Db *db, const char *pipeline, const PoolRecord *record, Error *err);
MUST_USE bool pools_put_high_water(Db *db, const char *pipeline, const PoolRecord *record,
                                   Error *err);
/* Whose memos an input's operator keeps. */
const char *pools_writer_name(Arena *arena, const char *pipeline, uint32_t table_id);
/* Removes the inputs that are no longer carried, or all, with what they have stored. */
MUST_USE bool pools_sweep(const Lease *lease, bool takes_all, Error *err);
/* Marks an input's table as no longer carried. Its leg must not be running. */
MUST_USE bool pools_abandon(const Lease *lease, uint32_t table_id, Error *err);
