/* The MySQL and MariaDB source: what its files share. It creates nothing in the server. */
#pragma once

#include "client/mysql.h"
#include "plan/source.h"
#include "source/mysql/place.h"
#include "source/mysql/statement.h"
#include "source/mysql/values.h"

typedef struct MyOrigin MyOrigin;
typedef struct MySurveyor MySurveyor;

/* A Table's detail. */
typedef struct {
    MyName name; /* in the server; the Table may bear an older one, and so may its columns */
    const char *sql_name;
    bool is_transactional;
    uint64_t size_bytes; /* an estimate */
    const MyOrigin *origin;
} MyTable;

typedef struct {
    Source base;
    const Node *node;
    const Owner *owner;
    Arena arena;
    My my;
    const char *database;
    bool folds_names; /* of tables and databases: their case does not matter */
    MyLogKind log_kind;
    uint32_t server_id;
    const char *server;                 /* its uuid, or MariaDB's server_id */
    MyPlace checkpoint, snapshot, head; /* the stored one, and the last that were taken */
    MySurveyor *surveyor;               /* what survey.c keeps between surveys, in the arena */

    int64_t snapshot_ms; /* since 1970, by the server's clock; 0 until one is taken */

    /* Tables that need it are read from one snapshot, by one copier at a time. */
    bool has_exact;
    My exact;
    size_t exact_count; /* of those that are yet to be read */
    pthread_mutex_t exact_lock;

    MyDecoder *lookup_decoder;
    bool lookup_has_waited;
} MySource;

static inline MySource *my_source(Source *source) {
    return (MySource *)source;
}

static inline const MyTable *my_table(const Table *table) {
    return table->detail;
}

/* Whether its copy has to show one moment, as no changes will settle its keys afterwards. */
static inline bool my_copies_exactly(const MySource *source, const Table *table) {
    return table->key_count == 0 || table->needs_exact_copy || source->owner->has_no_tail;
}

/* driver.c */
/* A connection that reads tables. */
MUST_USE bool my_source_connect(const MySource *source, My *my, Error *err);
/* The server's time since 1970. */
MUST_USE bool my_read_clock(My *my, int64_t *now_us, Error *err);

/* survey.c */
bool my_survey(Source *base, Survey *survey, Findings *findings, Error *err);
/* The tables of the first survey. Fails with ERR_OUTDATED if they are not the same now. */
MUST_USE bool my_survey_unchanged(MySource *source, Arena *arena, Survey *survey, Error *err);

/* origin.c and follow.c */
/* The name that a column of a surveyed table has in the server, unquoted. */
const char *my_column_name(const Table *table, const Column *column);
bool my_compare(Source *base, Arena *arena, const char *origin, const Table *table, Drift *drift,
                const char **what, Error *err);
/* These three are of a transaction that committed at a position, and may be called from any thread.
 */
bool my_table_was_named(const MySource *source, const Table *table, Position commit, MyName name);
/* Gives for each logged name the index of its column, or -1. False if one of the table's columns is
 * missing, though it existed then. */
MUST_USE bool my_table_find_columns(const Table *table, Position commit, const char *const *names,
                                    size_t count, int *columns);
/* Why DDL calls for a new survey, or else a new copy; NULL if it does neither. A literal. */
const char *my_table_disturbed_by(const MySource *source, const Table *table, Position commit,
                                  const MyStatement *statement);
/* The same for DDL from before the survey: whether rows that were logged ahead of it may be of
 * another table, or in other columns. */
bool my_table_was_shaped_by(const MySource *source, const Table *table,
                            const MyStatement *statement);

/* inspect.c */
bool my_inspect(Source *base, const Survey *survey, Findings *findings, Error *err);

/* cascades.c */
/* Of the foreign keys that the surveyed tables of one database have. */
MUST_USE bool my_warn_of_cascades(My *my, const Survey *survey, const char *database,
                                  Findings *findings, Error *err);

/* continuity.c */
/* Asks for the binlog's present file, its size, and the filters. */
const char *my_status_sql(const My *my);
/* In place of what place had. */
MUST_USE bool my_read_head(const MySource *source, My *my, MyPlace *place, Error *err);
/* Adds those that a query has given. */
MUST_USE bool my_place_take_gtids(MyPlace *place, const Rows *answer, Error *err);
/* Of the event that is at the place's witness_offset now; 0 if there is none. */
MUST_USE bool my_read_witness(const MySource *source, const MyPlace *place, uint64_t *hash,
                              Error *err);
bool my_head(Source *base, Position *position, Error *err);
bool my_read_log(Source *base, Position checkpoint, const char *log_id, LogState *log, Error *err);
bool my_fork_log(Source *base, Position *position, Error *err);

/* skim.c */
typedef void MyDdlVisitor(void *context, Position commit, const MyStatement *statement);
/* Visits all DDL from the checkpoint to the end of the log, which is *end. That is 0 if there is no
 * checkpoint, or the log from there is gone. */
MUST_USE bool my_skim_ddl(MySource *source, MyDdlVisitor *visit, void *context, Position *end,
                          Error *err);

/* On a promoted server: the position before its first own transaction since the checkpoint. Past
 * that, positions mean other transactions than on the server that was read. */
MUST_USE bool my_skim_to_fork(MySource *source, Position *fork, Error *err);

/* snapshot.c */
bool my_snapshot(Source *base, const Table *const *tables, size_t table_count, bool restart_log,
                 Position *position, Error *err);

/* rewind.c */
bool my_rewind(Source *base, int64_t since_us, Position *position, Error *err);

/* ranges.c */
bool my_plan_ranges(Source *base, Arena *arena, const Table *table, size_t copier_count,
                    const char ***specs, size_t *count, Error *err);

/* copy.c */
/* The table with only that column, and no key. */
Table my_single_column(Arena *arena, const Table *table, size_t index);
/* "SELECT its columns FROM it", and then rest. */
const char *my_select_sql(Arena *arena, const Table *table, const char *rest);
/* Adds the rows of such a statement, which are few, to the batch. */
MUST_USE bool my_select(My *my, MyDecoder *decoder, const char *sql, Batch *batch, Error *err);
Copier *my_copier_open(Source *base, Error *err);
bool my_copier_start(Copier *copier, const Table *table, const char *spec, Error *err);
bool my_copier_read(Copier *copier, Batch *batch, Version version, bool *done, Error *err);
void my_copier_close(Copier *copier);

/* lookup.c */
bool my_lookup_start(Source *base, const Batch *batch, const uint32_t *rows, size_t count,
                     Error *err);
bool my_lookup_next(Source *base, Batch *batch, size_t row, bool *found, Error *err);

/* stream.c */
Stream *my_stream_open(Source *base, const StreamTable *tables, size_t table_count,
                       const StreamPlace *from, Error *err);
bool my_stream_next(Stream *stream, Changes *changes, StreamPlace *place, StreamEvent *event,
                    Error *err);
bool my_stream_wait(Stream *stream, const Event *wake, int timeout_ms, Error *err);
void my_stream_bookmark(Stream *stream, Buffer *out);
void my_stream_close(Stream *stream, Position durable);
