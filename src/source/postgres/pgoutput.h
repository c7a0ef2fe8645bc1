/* Decodes version 1 of the pgoutput protocol: whole transactions, in commit order. */
#pragma once

#include "source/postgres/relation.h"

typedef struct {
    Arena arena;
    PgRelation *relations; /* in order of oid */
    size_t relation_count;
    uint32_t announced;  /* the relation last described, until a change follows */
    const Table *misfit; /* after ERR_SCHEMA */
    bool in_transaction;
    Position commit;      /* of the open transaction */
    Position end;         /* just past the last one that has closed */
    int64_t commit_time;  /* of the latest, in microseconds since 2000 by the server's clock */
    uint32_t transaction; /* its xid */
    uint64_t ordinal;
    /* Neither unique nor in commit order. Only the planted bug version_by_change reads it. */
    Position change_position;
} PgOutput;

/* The tables' details are PgTables. */
void pgoutput_init(PgOutput *decoder, const StreamTable *tables, size_t count);
void pgoutput_free(PgOutput *decoder);
MUST_USE bool pgoutput_decode(PgOutput *decoder, Slice message, Changes *changes, Error *err);

/* A replication origin can give a commit any time, infinity too. This one is safe to add to. */
static inline int64_t pg_scan_time(Scanner *in) {
    const int64_t most = INT64_MAX / 4, time = (int64_t)scan_be64(in);
    return time > most ? most : time < -most ? -most : time;
}
