/* The BigQuery sink. Its role allows no job, so a table is a log that is only ever added to, and a
 * view picks the current rows. Repeated and late rows do no harm, since they have their versions.
 *
 * A column of the log, a *field*, can be neither renamed, retyped nor dropped. So the view maps
 * fields to the source's columns, and a comment in it, the *record*, tells the next session how. It
 * also shows no generation above its own, so that a copy takes its place when the view is replaced.
 */
#pragma once

#include "plan/sink.h"
#include "sink/bigquery/resource.h"
#include "sink/bigquery/sender.h"

/* A log's labels. */
#define BQ_LABEL_GENERATION "zb_generation" /* no row of ours has a higher one */
#define BQ_LABEL_OWNER "zb_owner"
#define BQ_LABEL_MAPPED "zb_mapped" /* the fields' names have not always told what they hold */

#define BQ_RECORD_MARK "-- Tailrace keeps this view. Do not edit it. "

typedef enum {
    BQ_BOOL,
    BQ_INT64,
    BQ_FLOAT64,
    BQ_NUMERIC,
    BQ_BIGNUMERIC,
    BQ_DATE,
    BQ_TIME,
    BQ_DATETIME,
    BQ_TIMESTAMP,
    BQ_BYTES,
    BQ_STRING,
} BqType;

/* The log's own fields. Only a keyless table has the hash and id. Only a shared one has the floor,
 * which is the lowest version that a barrier hides; one without it hides all that is below it. */
enum { BQ_OP, BQ_LSN, BQ_DELETED, BQ_SYNCED_AT, BQ_ROW_HASH, BQ_ROW_ID, BQ_FLOOR, BQ_OWN_COUNT };

typedef struct {
    const char *name;  /* in the view */
    const char *field; /* in the log */
    Slice opening;     /* of its member in a row: ,"field": */
    BqType type;
    Version since;    /* rows below it are older than the column, */
    const char *fill; /* and have this value; see Column */
} BqColumn;

/* Which of the log's rows the view shows. */
typedef struct {
    uint32_t generation;
    uint32_t first; /* 0, or in a shared table the first generation that is ours */
} BqScope;

/* Counts the rows that one change to a keyless table comes to. */
typedef struct {
    Version version;
    uint64_t count;
} BqRepeat;

typedef struct {
    Target *target;
    const Table *table;
    const char *name, *view_name;
    json_t *log, *view; /* as BigQuery last described them */
    json_t *record;     /* of the view that was there at the start, or NULL */
    BqColumn *columns;
    uint32_t former_generation; /* ours, before copy_begin raised it */
    bool is_empty;              /* as far as that was looked at */
    bool is_reformed;           /* the log's rows lack the key or the types that the view needs */
    atomic_uint_fast64_t copied_count; /* numbers the copied rows of a keyless table */
    size_t place;                      /* see bq_sender_add */
    BqRepeat repeat;
} BqTable;

/* Turns one thread's rows into requests. */
typedef struct {
    BqSender sender;
    Buffer row;
    Buffer ending; /* of the last row, which the next may share */
} BqWriter;

typedef struct {
    Sink base;
    const Node *node;
    const Owner *owner;
    const char *owner_label;
    Arena arena;
    BqService service;
    json_t *dataset;
    BqWriter writer;
    BqTable *tables;
    size_t table_count;
    atomic_int_fast64_t stamp_us; /* the last _zb_synced_at */
} BqSink;

/* For the calls of the sink's own thread. */
static inline BqClient *bq_client(BqSink *sink) {
    return sink->writer.sender.crew.clients;
}

static inline bool bq_needs_own(const BqTable *table, size_t own) {
    return own == BQ_FLOOR ? target_is_shared(table->target)
                           : own < BQ_ROW_HASH || table->table->key_count == 0;
}

/* names.c */
extern const char *const bq_own_names[]; /* the own fields, then the view's; ends with NULL */
extern const BqType bq_own_types[BQ_OWN_COUNT];
const char *bq_table_name(BqSink *sink, const Table *table);
const char *bq_column_name(Arena *arena, const char *name);
void bq_check_names(BqSink *sink, Findings *findings);
/* With its project and dataset, and quoted. */
const char *bq_table_sql(Arena *arena, const BqSink *sink, const char *name);

/* values.c */
BqType bq_type_of(const Column *column);
const char *bq_type_name(BqType type);
/* Whether a field, as BigQuery describes it, keeps the values that we send for this type. */
bool bq_field_holds(const json_t *field, BqType type, int scale);
typedef enum { BQ_FITS, BQ_CLAMPED, BQ_NO_VALUE } BqFit;
/* Makes the value one that the type has. */
BqFit bq_fit(const Column *column, BqType type, Value *value);
/* What the type lacks, for people; NULL if it has every value. */
const char *bq_type_lacks(BqType type);
/* As insertAll takes it. The value fits. */
void bq_add_value(Buffer *out, TypeKind kind, Value value);
/* As tabledata.list gives it. */
CellState bq_read_value(Arena *arena, const Column *column, const json_t *cell, Value *value);
/* The value of rows that are older than the column. False for NULL. */
bool bq_fill_of(Arena *arena, const Column *column, const BqColumn *own, Value *value, BqFit *fit);
const char *bq_value_sql(Arena *arena, TypeKind kind, BqType type, Value value);
const char *bq_version_text(Arena *arena, Version version);
MUST_USE bool bq_parse_version(const char *text, Version *version);
void bq_approximate(const Sink *base, Batch *batch);

/* layout.c */
/* Reads the view's record, gives each column its field, and tells the target what that takes. */
void bq_lay_out(BqSink *sink, BqTable *table);
/* The JSON of the table's record, on one line. */
const char *bq_record_text(Arena *arena, const BqSink *sink, const BqTable *table, BqScope scope);
/* That which the view has, or else that which it is to get. */
BqScope bq_present_scope(const BqTable *table);
BqScope bq_own_scope(const BqTable *table);
/* Another pipeline has appended to the table since, and the view is that one's. */
bool bq_view_is_anothers(const BqTable *table);
/* The last copy into the log was begun by another pipeline. */
bool bq_log_is_anothers(const BqSink *sink, const BqTable *table);
uint32_t bq_labelled_generation(const BqTable *table);

/* inspect.c */
bool bq_inspect(Sink *base, Target *targets, size_t count, Findings *findings, Error *err);

/* log.c */
bool bq_log_lacks_fields(const BqTable *table);
/* Creates the log, or adds the fields that it lacks. With a generation, raises that to any in the
 * labels, and labels the log with the next. */
MUST_USE bool bq_put_log(BqSink *sink, BqClient *client, BqTable *table, uint32_t *generation,
                         Error *err);

/* view.c */
/* Creates or replaces the view, unless it is right already. */
MUST_USE bool bq_put_view(BqSink *sink, BqClient *client, BqTable *table, Error *err);

/* write.c */
void bq_writer_init(BqWriter *writer, BqService *service, size_t width);
void bq_writer_close(BqWriter *writer);
/* Takes a batch of a copy. With is_whole it sends none of it yet. */
MUST_USE bool bq_write_copied(BqSink *sink, BqWriter *writer, const Batch *batch, bool is_whole,
                              size_t *place, Error *err);
/* Sends the row that hides all earlier generations; or in a shared table, those from first on. */
MUST_USE bool bq_write_barrier(BqSink *sink, BqClient *client, const BqTable *table, BqScope scope,
                               Error *err);
bool bq_write(Sink *base, const Changes *changes, Error *err);
bool bq_try_write(Sink *base, const Changes *changes, Error *err);
bool bq_commit(Sink *base, Position position, Error *err);

/* scan.c */
MUST_USE bool bq_is_empty(BqClient *client, const BqTable *table, bool *is_empty, Error *err);
/* Of the rows that can be listed. */
MUST_USE bool bq_highest_listed(BqSink *sink, const BqTable *table, Version *version, Error *err);
bool bq_highest_version(Sink *base, const Target *target, Version *version, Error *err);
bool bq_scan(Sink *base, const Target *target, BatchVisitor *visit, void *context, Error *err);
