/* The PostgreSQL source: what its files share. plan/source.h has the contracts. */
#pragma once

#include "client/pg.h"
#include "plan/source.h"

/* An answer that comes a row at a time. */
typedef struct {
    Pg *pg;
    PGresult *row;
} PgAnswer;

typedef struct {
    Source base;
    Arena arena;
    const Node *node;
    const Owner *owner;
    int version;      /* as server_version_num */
    const char *slot; /* also the publication's name; needs no quoting */
    Pg pg;            /* for the catalog, and for look-ups by key */
    Pg replication;   /* from inspect on; it holds the snapshot open, or becomes the stream */
    const char *snapshot_name;
    Pg deriver; /* opened on first use, since a look-up may be under way */
    PgAnswer lookup, derivation;
    size_t lookups_left;
} PgSource;

/* A table that holds rows: the table itself, or each partition at the bottom of its tree. */
typedef struct {
    uint32_t oid, filenode;
    const char *sql_name;
    char kind, persistence, identity; /* as in pg_class */
    const char *identity_columns;     /* the root's column numbers, as " 1 3 " */
    bool readable;
} PgLeaf;

typedef struct {
    uint32_t type_oid;
    int32_t type_modifier;
    char generated;         /* as in pg_attribute */
    const char *expression; /* of a generated column */
    const char *collate;    /* " COLLATE name" if it has one of its own, else "" */
    const char *equals;     /* its equality operator, with the schema */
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
    PgColumn *columns; /* beside the Table's */
    PgLeaf *leaves;
    size_t leaf_count;
} PgTable;

static inline PgSource *pg_source(Source *source) {
    return (PgSource *)source;
}

static inline const PgTable *pg_table(const Table *table) {
    return table->detail;
}

/* driver.c */
MUST_USE bool pg_source_connect(const PgSource *source, Pg *pg, PgMode mode, Error *err);

/* survey.c */
bool pg_survey(Source *base, Survey *survey, Findings *findings, Error *err);

/* catalog.c: fills in tables that have a name, and a detail with an oid. They are in oid order. */
MUST_USE bool pg_describe_tables(PgSource *source, Arena *arena, Table *tables, size_t count,
                                 Error *err);

/* identity.c: sets the key. False if the table cannot be published, with the reason and the fix. */
bool pg_choose_key(const PgSource *source, Arena *arena, Table *table, Error *why);

/* Whether every leaf's old rows have the column. */
bool pg_leaves_send(const PgTable *detail, long number);

/* origin.c */
const char *pg_origin_of(Arena *arena, const Table *table);
bool pg_compare(Source *base, Arena *arena, const char *origin, const Table *table, Drift *drift,
                const char **what, Error *err);

/* inspect.c */
bool pg_inspect(Source *base, const Survey *survey, Findings *findings, Error *err);

/* slot.c */
typedef enum { PUBLICATION_MISSING, PUBLICATION_OURS, PUBLICATION_FOREIGN } PgPublication;

typedef struct {
    PgPublication publication;
    bool slot_exists, slot_is_ours, slot_is_lost;
    Position confirmed;
} PgSlotState;

const char *pg_slot_name(Arena *arena, const char *pipeline);
MUST_USE bool pg_read_slot(PgSource *source, PgSlotState *state, Error *err);
Position pg_parse_lsn(const char *text);
bool pg_read_log(Source *base, const Survey *survey, Position checkpoint, const char *log_id,
                 LogState *log, Error *err);
bool pg_attach(Source *base, const Survey *survey, Error *err);
bool pg_release(Source *base, Error *err);
const char *pg_leftovers(Arena *arena, const char *pipeline);
bool pg_head(Source *base, Position *position, Error *err);
bool pg_snapshot(Source *base, bool restart_log, Position *position, Error *err);
void pg_snapshot_done(Source *base);

/* copy.c */
/* What to select so that the column arrives in the binary form of its kind. */
const char *pg_select_item(Arena *arena, const Column *column);
bool pg_plan_ranges(Source *base, Arena *arena, const Table *table, size_t copier_count,
                    const char ***specs, size_t *count, Error *err);
Copier *pg_copier_open(Source *base, Error *err);
bool pg_copier_start(Copier *copier, const Table *table, const char *spec, Error *err);
bool pg_copier_read(Copier *copier, Batch *batch, Version version, size_t limit_bytes, bool *done,
                    Error *err);
void pg_copier_close(Copier *copier);

/* stream.c */
Stream *pg_stream_open(Source *base, const StreamTable *tables, size_t table_count, Position from,
                       Error *err);
bool pg_stream_next(Stream *stream, Changes *changes, StreamPlace *place, StreamEvent *event,
                    Error *err);
bool pg_stream_wait(Stream *stream, const Event *wake, int timeout_ms, Error *err);
bool pg_stream_acknowledge(Stream *stream, Position durable, Error *err);
void pg_stream_close(Stream *stream, Position durable);

/* complete.c */
bool pg_lookup_start(Source *base, const Batch *batch, const uint32_t *rows, size_t count,
                     Error *err);
bool pg_lookup_next(Source *base, Batch *batch, size_t row, Error *err);
bool pg_derive(Source *base, Batch *batch, Error *err);
