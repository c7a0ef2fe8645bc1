/* The SQL sink: exact mirrors, exactly once. Rows and the position commit in one transaction that
 * ends on a source commit. A copy goes to a staging table, and takes its place in one transaction
 * with the other tables' copies. Two tables of the destination keep the books:
 *
 *   _zb_pipelines   each pipeline's position, and the token of its latest owner
 *   _zb_tables      the generation of each table's last published copy
 *
 * Where a statement that defines a table commits by itself, that transaction only notes which
 * tables are to be renamed or dropped, and they are settled after it.
 *
 * What differs between databases is behind SqlDialect. */
#pragma once

#include "client/db.h"
#include "plan/sink.h"

typedef struct SqlSink SqlSink;

typedef struct {
    size_t *indexes;
    size_t count;
} ColumnList;

typedef enum {
    STEP_INSERT, /* a keyed row replaces one of its key */
    STEP_UPDATE, /* of the row with the old key; unsent columns keep their values */
    STEP_DELETE, /* by key; of a keyless table, exactly one matching row each */
    STEP_KINDS,
} StepKind;

/* A table that statements are run against: the mirror, or its staging table. */
typedef struct {
    const char *name;           /* unquoted */
    const char *sql_name;       /* quoted, with its schema */
    const char *from;           /* as UPDATE and DELETE name it */
    bool *computed;             /* by column: the destination fills it itself */
    void *prepared[STEP_KINDS]; /* the dialect's */
} SqlRelation;

typedef struct {
    Target *target;
    const Table *table;
    const char *schema; /* NULL if the database has none */
    SqlRelation mirror, staging;
    bool is_referenced; /* by a foreign key */
    bool key_is_fixed;  /* the mirror refuses an UPDATE of its key */
    bool *needs_type;   /* by column, and */
    bool needs_key;     /* for the key: what a rebuild has to change */
    void *detail;       /* the dialect's */
} SqlTable;

/* One statement's worth of changes, of which no two have the same key. */
typedef struct {
    StepKind kind;
    SqlTable *table;
    SqlRelation *relation;
    const Image *images; /* new rows, or for a delete the old ones */
    const Image *olds;   /* for an update */
    size_t count;
} Step;

struct Loader {
    SqlSink *sink;
    Db db;
    Arena arena;
    Buffer buffer;
    const SqlTable *loading; /* between the first write and the flush */
};

/* In each but the first, $1 is the pipeline's uid. */
typedef enum {
    BOOKS_CREATE,
    BOOKS_RAISE_TOKEN,  /* of pipeline $2 to $3; gives the position, unless the token is higher */
    BOOKS_PUT_POSITION, /* $3, if the token is $2; gives a row if so */
    BOOKS_PUT_STAGING,  /* of table $2 is $3 */
} BooksStatement;

typedef struct {
    DbKind kind;
    size_t max_name_bytes;
    bool applies_sets; /* else rows are applied one by one, and merging them gains little */
    int (*compare_names)(const char *a, const char *b);

    /* Sets the schema and the mirror's unquoted name. */
    void (*place)(SqlSink *sink, SqlTable *table, const char *prefix);
    bool (*inspect)(SqlSink *sink, Findings *findings, Error *err);
    /* Opens sink->db for writing, and finds the books' schema, or with create makes it. */
    bool (*open_books)(SqlSink *sink, bool create, bool *found, Error *err);
    /* Ends the connections of earlier owners. Those of later ones get here after the token. */
    bool (*evict)(SqlSink *sink, Error *err);
    /* Readies a connection, before its first check of the token. */
    bool (*enlist)(SqlSink *sink, Db *db, Error *err);
    /* Creates schemas and types that the tables need. */
    bool (*prepare)(SqlSink *sink, Error *err);
    bool (*create)(SqlSink *sink, const SqlTable *table, const SqlRelation *relation, Error *err);
    bool (*load)(Loader *loader, SqlTable *table, const Batch *batch, Error *err);
    /* NULL if load commits each batch. */
    bool (*load_end)(Loader *loader, Error *err);
    bool (*seal)(Loader *loader, const SqlTable *table, Error *err);
    /* May only queue the step; its images are borrowed for this call. */
    bool (*apply)(SqlSink *sink, const Step *step, Error *err);
    /* Finishes what apply has queued. */
    bool (*drain)(SqlSink *sink, Error *err);
    /* Called when a write has failed with ERR_DATA, before it is rolled back. */
    bool (*recover)(SqlSink *sink, Error *err);
    /* Runs statements that change one table each, with foreign keys checked after the last. */
    bool (*run_together)(SqlSink *sink, const char **statements, size_t count, Error *err);
    /* Puts those staged rows in the mirror that meet the condition. */
    const char *(*fill_sql)(SqlSink *sink, const SqlTable *table, const char *condition);
    /* With the next commit the staging table goes, or becomes the mirror if there is none. */
    bool (*retire)(SqlSink *sink, SqlTable *table, Error *err);
    /* Does what retire has left for after a commit, be it an earlier owner's. May be NULL. */
    bool (*settle)(SqlSink *sink, Error *err);
    /* Drops a staging table if it is there, and whatever was made along with it. */
    bool (*discard)(SqlSink *sink, const char *sql_name, Error *err);
    /* For sql_retire: gives a staging table the mirror's name. */
    bool (*rename)(SqlSink *sink, const SqlTable *table, Error *err);
    /* The mirror's column names; none if it does not exist. */
    bool (*list_columns)(SqlSink *sink, const SqlTable *table, Rows *columns, Error *err);
    bool (*move)(SqlSink *sink, const SqlTable *former, const SqlTable *table, Error *err);
    /* The rows that are there get its fill. */
    bool (*add_column)(SqlSink *sink, const SqlTable *table, const Column *column, Error *err);
    /* Frees dropped columns of NOT NULL, and widens types. */
    bool (*adapt_columns)(SqlSink *sink, SqlTable *table, Error *err);
    /* Empties the mirror, and gives it the staging table's types and key; or points its from at
     * such a table, which retire puts in its place. */
    bool (*rebuild)(SqlSink *sink, SqlTable *table, Error *err);

    /* from is what follows FROM. */
    bool (*scan)(SqlSink *sink, const Table *table, const char *from, BatchVisitor *visit,
                 void *context, Error *err);
    /* A staging table's rows each have a number. SQL for the lowest and the highest, and for those
     * in between. */
    const char *(*span_sql)(Arena *arena, const SqlTable *table);
    const char *(*between_sql)(Arena *arena, const SqlTable *table, int64_t lowest,
                               int64_t highest);

    const char *(*books_sql)(Arena *arena, const SqlSink *sink, BooksStatement statement);
    const char *begin_sql;
    const char *scan_sql; /* readies a connection for scans, and nothing else */
    /* These two are for sql_insert. A condition: an upsert would change one of these columns, if
     * only from 1.0 to 1.00. */
    const char *(*differs_sql)(Arena *arena, const Table *table, ColumnList columns);
    const char *overriding; /* lets an INSERT set identity columns */
    void (*close)(SqlSink *sink);
} SqlDialect;

/* A statement that the server has yet to answer. */
typedef struct {
    const SqlTable *table;
    size_t expected_rows; /* 0 if any number will do */
    bool *exists; /* of a statement that is being prepared: cleared if that is passed over */
} Queued;

struct SqlSink {
    Sink base;
    const SqlDialect *dialect;
    int (*compare_tables)(const char *a, const char *b); /* their names; it may be a setting */
    const Node *node;
    const Owner *owner;
    Arena arena;
    Arena scratch; /* reset by each write */
    Buffer buffer;
    Db *db; /* own_db, unless it writes in another's transaction */
    Db own_db;
    unsigned serial;      /* keeps its prepared statements apart from others on the connection */
    bool skips_unchanged; /* an upsert that changes nothing fires no trigger */
    /* Then a table may be ahead of the changes, and a row has gaps only if a later change replaces
     * or removes it. */
    bool has_lanes;
    const char *books_schema, *default_schema;
    const char *pipelines, *copies; /* the books' quoted names */
    SqlTable *tables;
    size_t table_count;
    atomic_bool in_transaction, is_sealing; /* SQLite has one writer, so each waits for the other */
    bool is_unsettled;                      /* a table was retired since the last commit */
    bool has_lazy_commit;                   /* its statement is prepared */
    void *detail;                           /* the dialect's */
    Queued *queued;
    size_t queued_count, unflushed_bytes;
};

extern const SqlDialect sql_dialect_postgres, sql_dialect_sqlite;

/* sql_sink.c */
SqlSink *sql_open(const SqlDialect *dialect, const Node *node, const Owner *owner);
void sql_close(Sink *base);
bool sql_inspect(Sink *base, Target *targets, size_t count, Findings *findings, Error *err);
bool sql_attach(Sink *base, Position *position, Error *err);
bool sql_rehearse(Sink *base, Error *err);
bool sql_scan(Sink *base, const Target *target, BatchVisitor *visit, void *context, Error *err);
bool sql_release(Sink *base, Error *err);
bool sql_commit(Sink *base, Position position, Error *err);
/* Names the table's mirror. */
void sql_place(SqlSink *sink, SqlTable *table);
/* The place of a dialect that has no schemas. */
void sql_place_without_schema(SqlSink *sink, SqlTable *table, const char *prefix);
/* Begins the transaction, unless it is open. */
MUST_USE bool sql_begin(SqlSink *sink, Error *err);
/* For a CREATE ... IF NOT EXISTS that another pipeline may run too. Losing to it is transient. */
MUST_USE bool sql_create_shared(SqlSink *sink, const char *sql, Error *err);
MUST_USE bool sql_check_token(const SqlSink *sink, Db *db, Error *err);
const char *sql_books_sql(Arena *arena, const SqlSink *sink, BooksStatement statement);

/* staging.c */
bool sql_discard(SqlSink *sink, const char *sql_name, Error *err);
bool sql_copy_begin(Sink *base, Target *target, uint32_t *generation, Error *err);
Loader *sql_loader_open(Sink *base, Error *err);
bool sql_loader_write(Loader *loader, const Batch *batch, Error *err);
bool sql_loader_flush(Loader *loader, Error *err);
bool sql_loader_seal(Loader *loader, Target *target, Error *err);
void sql_loader_close(Loader *loader);
/* publish.c */
const char *sql_fill_sql(SqlSink *sink, const SqlTable *table, const char *condition);
bool sql_retire(SqlSink *sink, SqlTable *table, Error *err);
bool sql_copy_publish(Sink *base, const Refusals *refusals, Error *err);

/* reshape.c */
/* Runs a statement that a dry run only prints. */
MUST_USE bool sql_change(SqlSink *sink, const char *sql, Error *err);
MUST_USE bool sql_rename_tables(SqlSink *sink, Error *err);
MUST_USE bool sql_alter_tables(SqlSink *sink, bool *any, Error *err);

/* apply.c */
bool sql_write(Sink *base, const Changes *changes, Error *err);
bool sql_try_write(Sink *base, const Changes *changes, Error *err);
/* Around work that may be refused. After ERR_DATA, end undoes just that work. */
MUST_USE bool sql_try_begin(SqlSink *sink, Error *err);
MUST_USE bool sql_try_end(SqlSink *sink, bool succeeded, Error *err);

/* lane.c */
Sink *sql_open_lane(Sink *base, Error *err);

/* statements.c: pieces of statements that the dialects share. */
typedef enum {
    COLUMNS_WRITTEN,  /* those that the relation does not compute */
    COLUMNS_PAYLOAD,  /* written, and not in the key */
    COLUMNS_IDENTITY, /* the key, or without one all that are not derived */
} ColumnSet;

ColumnList sql_columns(Arena *arena, const SqlTable *table, const SqlRelation *relation,
                       ColumnSet set);

static inline ColumnList sql_key(const Table *table) {
    return (ColumnList){table->key, table->key_count};
}

/* The key's quoted names, with commas between them. */
const char *sql_key_names(Arena *arena, const Table *table);
/* Joins pattern once per column. In it @ is the quoted name, # the column's index plus one, and ~
 * the cast that makes it comparable. */
const char *sql_each(Arena *arena, const Table *table, ColumnList columns, const char *pattern,
                     const char *separator);
/* "INSERT INTO relation (columns) <rows>", and for a keyed table what makes it replace. */
const char *sql_insert(Arena *arena, const SqlSink *sink, const SqlTable *table,
                       const SqlRelation *relation, const char *rows);
/* from is what follows FROM. */
MUST_USE bool sql_has_rows(SqlSink *sink, const char *from, bool *has_rows, Error *err);
/* The new image of each row. */
Image *sql_new_images(Arena *arena, const Batch *batch);

/* For a dialect that has ON CONFLICT and RETURNING, and defines tables inside a transaction. */
#define SQL_COMMON_HOOKS                                                                           \
    .books_sql = sql_books_sql, .fill_sql = sql_fill_sql, .retire = sql_retire,                    \
    .discard = sql_discard

#define SQL_SINK_METHODS                                                                           \
    .stores_position = true, .updates_in_place = true, .close = sql_close, .inspect = sql_inspect, \
    .attach = sql_attach, .release = sql_release, .copy_begin = sql_copy_begin,                    \
    .loader_open = sql_loader_open, .loader_write = sql_loader_write,                              \
    .loader_flush = sql_loader_flush, .loader_seal = sql_loader_seal,                              \
    .loader_close = sql_loader_close, .copy_publish = sql_copy_publish, .write = sql_write,        \
    .commit = sql_commit, .try_write = sql_try_write, .rehearse = sql_rehearse, .scan = sql_scan

/* sharing.c */
/* Sets each target's was_joined. */
MUST_USE bool sql_read_notices(SqlSink *sink, Error *err);
/* Sets is_claimed of each target that awaits its first copy. */
MUST_USE bool sql_read_claims(SqlSink *sink, Error *err);
/* Gives ERR_OUTDATED if another pipeline has published a copy since then. */
MUST_USE bool sql_check_unclaimed(SqlSink *sink, const SqlTable *table, Error *err);
/* Before a table is emptied. Fails with ERR_OUTDATED if it has been joined since those were read.
 */
MUST_USE bool sql_check_unjoined(SqlSink *sink, const SqlTable *table, Error *err);
/* At each end of a copy: one that appends tells the others, one that replaces drops its notice. */
MUST_USE bool sql_settle_notices(SqlSink *sink, const SqlTable *table, Error *err);
MUST_USE bool sql_drop_notices(SqlSink *sink, Error *err);
