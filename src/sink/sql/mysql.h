/* The MySQL and MariaDB dialect: what its files share. SqlDialect has the contracts. */
#pragma once

#include "sink/sql/sql_sink.h"

typedef enum {
    FAMILY_INTEGER,
    FAMILY_BITS, /* BIT and YEAR, which are read and written as integers */
    FAMILY_REAL,
    FAMILY_DECIMAL,
    FAMILY_TEMPORAL,
    FAMILY_CHARS, /* CHAR and VARCHAR */
    FAMILY_TEXT,
    FAMILY_BYTES, /* BINARY and VARBINARY */
    FAMILY_BLOB,
    FAMILY_LABELS, /* ENUM and SET */
    FAMILY_JSON,
    FAMILY_CODED,  /* MariaDB's UUID, INET4 and INET6 */
    FAMILY_OPAQUE, /* geometry and vectors, which are read and written as bytes */
} Family;

/* A column's type in the destination. */
typedef struct {
    const char *text;      /* as information_schema spells it */
    const char *word;      /* its first */
    const char *collation; /* or "" */
    Family family;
    int64_t bytes;         /* the most that a value takes */
    int64_t length, scale; /* the numbers in its brackets, or 0 */
    bool is_unsigned;
    bool is_narrowed; /* to fit in a key */
    bool is_compressed;
    bool replaces_null; /* the mirror would store the time or a serial number instead */
} ColumnType;

/* A SqlTable's detail. */
typedef struct {
    ColumnType *types; /* by column: the mirror's own where that fits, in the staging table too */
    bool has_uniques;  /* the mirror has unique indexes besides the key */
} MyTable;

/* A SqlSink's detail. */
typedef struct {
    Rows collations;
    size_t packet_bytes; /* the most that the server takes at once */
    Arena step_arena;    /* reset by each step */
} MyServer;

static inline MyTable *my_sink_table(const SqlTable *table) {
    return table->detail;
}

#define MY_SINK_ROW_INDEX "_zb_rows"

/* mysql_types.c */
ColumnType my_sink_parse_type(Arena *arena, const char *text, const char *collation);
/* By column, the least type that keeps its values. */
ColumnType *my_sink_choose_types(SqlSink *sink, const Table *table);
/* Moves the strings that would make a row too wide out of it, but for those that are settled. */
void my_sink_fit_row(Arena *arena, const Table *table, ColumnType *types, const bool *is_settled);
/* Whether a column of this type can stand in for one of the needed type. With is_lenient it may be
 * a shorter string, if the source sets no bound that MySQL could follow. */
bool my_sink_type_fits(const Column *column, const ColumnType *type, const ColumnType *needed,
                       bool is_lenient);
const char *my_sink_type_sql(Arena *arena, const ColumnType *type);
bool my_sink_key_fits(const Table *table, const ColumnType *types);
/* Whether it tells apart all different strings, even by a trailing space. */
bool my_sink_is_exact(const char *collation);

/* mysql_values.c */
typedef enum { FIT_EXACT, FIT_CHANGED, FIT_NULL } Fit;
/* Changes a value to the nearest that the type holds. */
Fit my_sink_fit_value(const Column *column, const ColumnType *type, Value *value);
/* Whether each value that the former type needed a substitute for gets the same one now. */
bool my_sink_keeps_substitutes(const ColumnType *former, const ColumnType *type);
/* A FLOAT(9,3) stores 999999.999 as 1000000, which it neither takes nor finds through an index. */
bool my_sink_is_past_bound(const ColumnType *type, Value value);
void my_sink_add_string(Buffer *out, const char *introducer, Slice bytes);
/* Of a value that fits. */
void my_sink_add_literal(Buffer *out, const Column *column, const ColumnType *type, Value value);
/* Appends what a cell is stored as, and counts a substitution. ERR_DATA if it cannot be stored. */
MUST_USE bool my_sink_add_cell(Buffer *out, const SqlTable *table, Image image, size_t column,
                               Error *err);
size_t my_sink_count_characters(Slice text);
void my_sink_approximate(const Sink *base, Batch *batch);

/* mysql_json.c: an expression for the document that MySQL prints as this text. */
void my_sink_add_json(Buffer *out, Slice text);

/* mysql_inspect.c */
bool my_sink_inspect(SqlSink *sink, Findings *findings, Error *err);
bool my_sink_list_columns(SqlSink *sink, const SqlTable *table, Rows *columns, Error *err);
enum {
    LISTED_NAME,
    LISTED_TYPE,
    LISTED_COLLATION,
    LISTED_NOT_NULL,
    LISTED_GENERATED,
    LISTED_REQUIRED,
    LISTED_STAMPED,
    LISTED_SERIAL
};
/* Of the unique indexes, in order of name: each one's name, column, and whether it has only a part
 * of that. */
MUST_USE bool my_sink_list_uniques(SqlSink *sink, const SqlTable *table, Rows *parts, Error *err);
/* The index of the source's column that has this name or is about to lose it, or -1. */
int my_sink_find_column(const SqlTable *table, const char *name);

/* mysql_grants.c */
MUST_USE bool my_sink_check_grants(SqlSink *sink, Findings *findings, bool *suffice, Error *err);

/* mysql_schema.c */
bool my_sink_create(SqlSink *sink, const SqlTable *table, const SqlRelation *relation, Error *err);
bool my_sink_seal(Loader *loader, const SqlTable *table, Error *err);
bool my_sink_move(SqlSink *sink, const SqlTable *former, const SqlTable *table, Error *err);
bool my_sink_add_column(SqlSink *sink, const SqlTable *table, const Column *column, Error *err);
bool my_sink_adapt_columns(SqlSink *sink, SqlTable *table, Error *err);
/* What follows ALTER TABLE, to give an empty table like the mirror its new types and key. */
MUST_USE bool my_sink_rebuilding_sql(SqlSink *sink, const SqlTable *table, const char **actions,
                                     Error *err);

/* mysql_publish.c */
const char *my_sink_fill_sql(SqlSink *sink, const SqlTable *table, const char *condition);
const char *my_sink_span_sql(Arena *arena, const SqlTable *table);
const char *my_sink_between_sql(Arena *arena, const SqlTable *table, int64_t lowest,
                                int64_t highest);
bool my_sink_rebuild(SqlSink *sink, SqlTable *table, Error *err);
bool my_sink_retire(SqlSink *sink, SqlTable *table, Error *err);
bool my_sink_settle(SqlSink *sink, Error *err);
bool my_sink_discard(SqlSink *sink, const char *sql_name, Error *err);

/* mysql_apply.c */
bool my_sink_apply(SqlSink *sink, const Step *step, Error *err);
bool my_sink_drain(SqlSink *sink, Error *err);
bool my_sink_recover(SqlSink *sink, Error *err);
bool my_sink_run_together(SqlSink *sink, const char **statements, size_t count, Error *err);
bool my_sink_load(Loader *loader, SqlTable *table, const Batch *batch, Error *err);

/* mysql_scan.c */
bool my_sink_scan(SqlSink *sink, const Table *table, const char *from, BatchVisitor *visit,
                  void *context, Error *err);
