/* The ClickHouse sink. Each table is a ReplacingMergeTree in which a key's highest version wins, so
 * repeated and late inserts do no harm. A delete, a truncate and a re-copy all write tombstones. */
#pragma once

#include "plan/sink.h"
#include "sink/clickhouse/connection.h"

typedef struct {
    int64_t lowest, highest; /* in the units of data/value.h */
} Span;

/* A removal from a keyless table, which waits for the inserts before it. */
typedef struct {
    Uint128 hash;
    Version version;
} Removal;

typedef struct {
    Target *target;
    const Table *table;
    const char *name, *sql_name;
    const char **types; /* by column, as they are sent */
    bool *nullable;     /* by column */
    const char *insert_sql;
    atomic_uint_fast64_t copied_count; /* numbers the copied rows of a keyless table */
    Buffer body;                       /* the next insert, compressed */
    Buffer removals;                   /* of Removal */
} ChTable;

typedef struct {
    Sink base;
    const Node *node;
    const Owner *owner;
    Arena arena, scratch;
    ChConnection connection;
    Span dates, timestamps; /* what this server handles */
    ChTable *tables;
    size_t table_count;
    size_t pending_bytes;
} ChSink;

/* One row of a block. */
typedef struct {
    Image image; /* without columns, the row is all NULL */
    Version version;
    Op op;
    bool deleted;
    Uint128 hash, id; /* of a keyless table's row */
} ChRow;

/* schema.c */
bool ch_inspect(Sink *base, Target *targets, size_t count, Findings *findings, Error *err);
MUST_USE bool ch_create_table(ChSink *sink, const ChTable *table, Error *err);
/* The names in ORDER BY. */
const char *ch_key_sql(Arena *arena, const Table *table);

/* native.c: appends the rows to body as one compressed block. */
MUST_USE bool ch_add_block(const ChSink *sink, ChConnection *connection, const ChTable *table,
                           const ChRow *rows, size_t count, Buffer *body, Error *err);

/* write.c */
bool ch_write(Sink *base, const Changes *changes, Error *err);
bool ch_commit(Sink *base, Position position, Error *err);
/* Writes a tombstone of this version for every live row below it. May be repeated. */
MUST_USE bool ch_sweep(ChConnection *connection, const ChTable *table, Version version, Op op,
                       Error *err);
