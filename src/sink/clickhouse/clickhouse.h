/* The ClickHouse sink. Each table is a ReplacingMergeTree in which a key's highest version wins, so
 * repeated and late inserts do no harm. A delete, a truncate and a re-copy all write tombstones. */
#pragma once

#include "base/team.h"
#include "plan/sink.h"
#include "sink/clickhouse/connection.h"

enum { CH_MOST_HELPERS = 3 };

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
    const char *name, *mirror; /* unquoted, and quoted */
    const char *sql_name;      /* where rows go: the mirror, or during a rebuild the table that will
                                  replace it */
    const char *unfed_columns; /* definitions that a rebuild keeps, each after a comma */
    const char **types;        /* by column, as they are sent */
    bool *nullable;            /* by column */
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
    ChConnection helpers[CH_MOST_HELPERS]; /* for the further threads of the team */
    size_t helper_count;
    Team *team;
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

/* driver.c */
void ch_close_sink(Sink *base);

/* lane.c */
Sink *ch_open_lane(Sink *base, Error *err);

/* schema.c */
bool ch_inspect(Sink *base, Target *targets, size_t count, Findings *findings, Error *err);
/* notice may be NULL. */
MUST_USE bool ch_create_table(ChSink *sink, const ChTable *table, const char *notice, Error *err);
const char *ch_table_name(ChSink *sink, const Table *table);
const char *ch_column_type(Arena *arena, const ChTable *table, size_t column);
/* Sets sql_name and insert_sql. */
void ch_aim(ChSink *sink, ChTable *table, const char *sql_name);
bool ch_is_own_column(const char *name);

enum {
    CH_COLUMN_NAME,
    CH_COLUMN_TYPE,
    CH_COLUMN_IN_KEY,
    CH_COLUMN_IN_PARTITION,
    CH_COLUMN_ENGINE,
    CH_COLUMN_TABLE,
    CH_COLUMN_TABLE_IS_EMPTY,
    CH_COLUMN_FIELDS
};

/* Of one table, of which there are none if it does not exist; or with NULL, of all. */
MUST_USE bool ch_read_columns(ChSink *sink, const char *name, Rows *columns, Error *err);
/* Why the table cannot take the source's rows, or NULL. Sets nullable. */
const char *ch_misfit(Arena *arena, ChTable *table, const Rows *columns);
/* The names in ORDER BY. */
const char *ch_key_sql(Arena *arena, const Table *table);

/* reshape.c */
MUST_USE bool ch_reshape(ChSink *sink, ChTable *table, Error *err);
/* Aims the table at the one that will replace it. */
void ch_aim_at_staging(ChSink *sink, ChTable *table, uint32_t generation);
/* Notes which unfinished rebuilds can go on, and drops the others. */
MUST_USE bool ch_sort_out_staging(ChSink *sink, Error *err);
bool ch_copy_publish(Sink *base, const Refusals *refusals, Error *err);

/* sharing.c */
typedef struct {
    uint32_t generation; /* of the last copy into the table; 0 if it does not say */
    bool is_anothers;
    bool is_later; /* it is another's, and came after our last */
} ChNotice;

MUST_USE bool ch_read_notice(ChSink *sink, const ChTable *table, ChNotice *notice, Error *err);
/* As a literal. */
const char *ch_notice(ChSink *sink, uint32_t generation);
/* Creates it for the generation after this. Gives ERR_OUTDATED if another pipeline was quicker. */
MUST_USE bool ch_claim_new_table(ChSink *sink, const ChTable *table, uint32_t generation,
                                 Error *err);
/* Raises the generation to the table's highest, and leaves a notice of the next. */
MUST_USE bool ch_claim_generation(ChSink *sink, const ChTable *table, uint32_t *generation,
                                  Error *err);
/* Gives a rebuild up, with ERR_OUTDATED, if another pipeline has joined the table meanwhile. */
MUST_USE bool ch_check_unjoined(ChSink *sink, const ChTable *table, Error *err);

/* values.c */
/* The bytes of a value of the column, or 0 for a String. */
size_t ch_width_of(const Column *column, const char *type);
typedef enum { FITS, CLAMPED, NO_VALUE } Fit;
Fit ch_put_fixed(const ChSink *sink, const Column *column, const Value *value, char *out,
                 size_t width);
bool ch_may_not_fit(const Column *column, const char *type);
/* False if it has a value that the table cannot hold, and so is no row of the table. */
bool ch_key_fits(const ChSink *sink, const ChTable *table, Image image);
/* SQL for a value that is present. */
const char *ch_value_sql(ChSink *sink, const ChTable *table, size_t index, const Value *value);
void ch_approximate(const Sink *base, Batch *batch);

/* scan.c */
bool ch_scan(Sink *base, const Target *target, BatchVisitor *visit, void *context, Error *err);
bool ch_highest_version(Sink *base, const Target *target, Version *version, Error *err);

/* native.c: appends the rows to body as one compressed block. */
MUST_USE bool ch_add_block(const ChSink *sink, ChConnection *connection, const ChTable *table,
                           const ChRow *rows, size_t count, Buffer *body, Error *err);

/* write.c */
bool ch_write(Sink *base, const Changes *changes, Error *err);
bool ch_try_write(Sink *base, const Changes *changes, Error *err);
bool ch_make_way(Sink *base, const Batch *batch, Error *err);
const char *ch_version_sql(Arena *arena, Version version);
bool ch_commit(Sink *base, Position position, Error *err);
/* Writes a tombstone of this version for every live row of ours below it. May be repeated. */
MUST_USE bool ch_sweep(ChConnection *connection, const ChTable *table, Version version, Op op,
                       Error *err);
