/* The PostgreSQL source: what its files share. plan/source.h has the contracts. */
#pragma once

#include "base/text.h"
#include "client/pg.h"
#include "plan/source.h"

enum { PG_FIRST_TO_PUBLISH_GENERATED = 180000 };

/* A connection that is opened on first use, for answers that come a row at a time. */
typedef struct {
    Pg pg;
    PGresult *row;
} PgAnswer;

typedef struct {
    Source base;
    Arena arena;
    const Node *node;
    const Owner *owner;
    int version;             /* as server_version_num */
    bool is_standby;         /* as of the last survey */
    const char *slot;        /* needs no quoting */
    const char *publication; /* unquoted; the slot's name, unless the user gave one */
    Pg pg;                   /* for the catalog */
    Pg replication; /* from inspect on; it holds the snapshot open, or becomes the stream */
    const char *snapshot_name;
    int64_t snapshot_ms;     /* since 1970, by the server's clock */
    const char *forked_slot; /* see fork_log */
    Position confirmed;      /* the slot's, as read_log found it; else 0 */
    PgAnswer lookup, derivation;
    size_t lookups_left;
    char blockers[256]; /* transactions that were last found in the way of a snapshot */
} PgSource;

/* A table that holds rows: the table itself, or each partition at the bottom of its tree. */
typedef struct {
    uint32_t oid, filenode;
    const char *sql_name;
    char kind, persistence, identity; /* as in pg_class */
    const char *identity_columns;     /* the root's column numbers, as " 1 3 " */
    const char *lineage;              /* changes when it, or a table above it, is attached again */
    bool readable;
} PgLeaf;

/* A Column's detail. */
typedef struct {
    const char *name; /* the Column may have a former one */
    int number;
    uint32_t type_oid;
    int32_t type_modifier;
    char generated;         /* as in pg_attribute */
    const char *expression; /* of a generated column */
    const char *collate;    /* " COLLATE name" if it has one of its own, else "" */
    const char *equals;     /* its equality operator, with the schema */
    const char *altered_by; /* the transaction that last wrote its definition */
} PgColumn;

/* A Table's detail. */
typedef struct {
    uint32_t oid;
    const char *sql_name;
    const char *from; /* the name, with ONLY unless the table is partitioned */
    bool partitioned;
    bool full_identity;                       /* old rows are sent whole */
    const char *primary_key, *identity_index; /* column numbers, in order; "" for none */
    bool key_is_deferrable;
    const char *declared_key; /* the primary key, even if it is deferrable */
    bool is_read_whole;       /* under its own name, as its leaves cannot be read by pages */
    uint32_t key_oids;        /* changes when a key is dropped and made again */
    const PgColumn **columns; /* all, though the Table may pass over some */
    size_t column_count;
    int highest_number; /* of any column that it has had */
    int64_t membership; /* changes if it is ever out of the publication; 0 while it is */
    PgLeaf *leaves;
    size_t leaf_count;
} PgTable;

static inline PgSource *pg_source(Source *source) {
    return (PgSource *)source;
}

static inline const PgTable *pg_table(const Table *table) {
    return table->detail;
}

static inline const PgColumn *pg_column(const Column *column) {
    return column->detail;
}

/* driver.c */
MUST_USE bool pg_source_connect(const PgSource *source, Pg *pg, PgMode mode, Error *err);
#define PG_NOW_MS "floor(extract(epoch FROM statement_timestamp()) * 1000)::int8"

/* survey.c */
bool pg_survey(Source *base, Survey *survey, Findings *findings, Error *err);

/* catalog.c: fills in tables that have a name, and a detail with an oid. They are in oid order. */
MUST_USE bool pg_describe_tables(PgSource *source, Arena *arena, Table *tables, size_t count,
                                 Error *err);

/* identity.c: sets the key. False if the table cannot be carried, with the reason and the fix. */
bool pg_choose_key(const PgSource *source, Arena *arena, Table *table, Error *why);
/* Whether every leaf's old rows have the column. */
bool pg_leaves_send(const PgTable *detail, long number);

/* origin.c */
const char *pg_origin_of(Arena *arena, const Table *table);
/* The columns that an origin records: name, number, type_oid and generated. */
void pg_origin_columns(Arena *arena, const char *origin, const PgColumn ***columns, size_t *count);
bool pg_compare(Source *base, Arena *arena, const char *origin, const Table *table, Drift *drift,
                const char **what, Error *err);

/* inspect.c */
#define PG_WOULD_WAIT_FOR_US                                                                       \
    "EXISTS (SELECT FROM regexp_split_to_table("                                                   \
    " lower(current_setting('synchronous_standby_names')), '[\\s,()\"]+') name"                    \
    " WHERE name IN ('*', lower(current_setting('application_name'))) AND name <> '')"
bool pg_inspect(Source *base, const Survey *survey, Findings *findings, Error *err);

/* publication.c */
typedef enum {
    PUBLICATION_MISSING,
    PUBLICATION_OURS,
    PUBLICATION_GIVEN,   /* the user's, which we leave alone */
    PUBLICATION_FOREIGN, /* of another store's pipeline */
} PgOwnership;

typedef struct {
    PgOwnership ownership;
    uint32_t oid;
    bool has_all_operations;
} PgPublication;

typedef struct {
    uint32_t oid;
    int64_t membership;
    bool is_filtered; /* by rows or by columns */
} PgMember;

bool pg_publication_is_named(const PgSource *source);
MUST_USE bool pg_read_publication(PgSource *source, PgPublication *publication, Error *err);
/* The tables under whose names it sends changes. */
MUST_USE bool pg_read_members(PgSource *source, Arena *arena, const PgPublication *publication,
                              PgMember **members, size_t *count, Error *err);
bool pg_attach(Source *base, const Survey *survey, Error *err);
bool pg_protect(Source *base, Error *err);
bool pg_release(Source *base, Error *err);
const char *pg_leftovers(Arena *arena, const char *pipeline);

/* slot.c */
typedef struct {
    PgPublication publication;
    bool exists, is_ours;
    Retention retention;
} PgSlotState;

const char *pg_slot_name(Arena *arena, const char *pipeline);
Position pg_parse_lsn(const char *text);
ShortText pg_lsn_text(Position position);
MUST_USE bool pg_read_slot(PgSource *source, PgSlotState *state, Error *err);
/* Marks an owner's connection, so that its successor can end it. */
MUST_USE bool pg_enlist(PgSource *source, Pg *pg, Error *err);
/* Those so marked, and whoever uses the slot: we hold the lease, so they are dead or frozen. */
MUST_USE bool pg_evict_predecessors(PgSource *source, Error *err);
MUST_USE bool pg_drop_slot(PgSource *source, Error *err);
/* Adds to the error that pg has just given. Returns false. */
bool pg_slot_creation_failed(const Pg *pg, Error *err);
bool pg_retention(Source *base, Retention *retention, Error *err);
bool pg_drop_log(Source *base, int64_t limit_bytes, bool *dropped, Error *err);
bool pg_fork_log(Source *base, Position *position, Error *err);
bool pg_head(Source *base, Position *position, Error *err);

/* snapshot.c */
bool pg_snapshot_obstacle(Source *base, const char **why, bool *is_lasting, Error *err);
bool pg_snapshot(Source *base, const Table *const *tables, size_t table_count, bool restart_log,
                 Position *position, Error *err);
void pg_snapshot_done(Source *base);

/* continuity.c */
bool pg_read_log(Source *base, Position checkpoint, const char *log_id, LogState *log, Error *err);

/* copy.c */
bool pg_plan_ranges(Source *base, Arena *arena, const Table *table, size_t copier_count,
                    const char ***specs, size_t *count, Error *err);
Copier *pg_copier_open(Source *base, Error *err);
bool pg_copier_start(Copier *copier, const Table *table, const char *spec, Error *err);
bool pg_copier_read(Copier *copier, Batch *batch, Version version, bool *done, Error *err);
void pg_copier_close(Copier *copier);

/* stream.c */
Stream *pg_stream_open(Source *base, const StreamTable *tables, size_t table_count,
                       const StreamPlace *from, Error *err);
bool pg_stream_next(Stream *stream, Changes *changes, StreamPlace *place, StreamEvent *event,
                    Error *err);
bool pg_stream_wait(Stream *stream, const Event *wake, int timeout_ms, Error *err);
bool pg_stream_acknowledge(Stream *stream, Position durable, Error *err);
void pg_stream_close(Stream *stream, Position durable);

/* complete.c */
bool pg_lookup_start(Source *base, const Batch *batch, const uint32_t *rows, size_t count,
                     Error *err);
bool pg_lookup_next(Source *base, Batch *batch, size_t row, bool *found, Error *err);
bool pg_derive(Source *base, Batch *batch, Error *err);
