/* The PostgreSQL dialect: what its files share. SqlDialect has the contracts. */
#pragma once

#include "sink/sql/sql_sink.h"

/* postgres_inspect.c */
bool pg_sink_inspect(SqlSink *sink, Findings *findings, Error *err);

/* postgres_schema.c */
bool pg_sink_prepare(SqlSink *sink, Error *err);
bool pg_sink_create(SqlSink *sink, const SqlTable *table, const SqlRelation *relation, Error *err);
MUST_USE bool pg_sink_ensure_schema(SqlSink *sink, const char *schema, Error *err);
bool pg_sink_seal(Loader *loader, const SqlTable *table, Error *err);
bool pg_sink_rename(SqlSink *sink, const SqlTable *table, Error *err);

/* postgres_alter.c */
bool pg_sink_list_columns(SqlSink *sink, const SqlTable *table, Rows *columns, Error *err);
bool pg_sink_move(SqlSink *sink, const SqlTable *former, const SqlTable *table, Error *err);
bool pg_sink_add_column(SqlSink *sink, const SqlTable *table, const Column *column, Error *err);
bool pg_sink_adapt_columns(SqlSink *sink, SqlTable *table, Error *err);
bool pg_sink_rebuild(SqlSink *sink, SqlTable *table, Error *err);

/* postgres_scan.c */
bool pg_sink_scan(SqlSink *sink, const Table *table, const char *from, BatchVisitor *visit,
                  void *context, Error *err);
const char *pg_sink_span_sql(Arena *arena, const SqlTable *table);
const char *pg_sink_between_sql(Arena *arena, const SqlTable *table, int64_t lowest,
                                int64_t highest);

/* postgres_nul.c */
bool pg_sink_may_get_nul(const Table *table);
/* Gives an image that has one another, in the arena. Counts that if it is new; fails for a key. */
MUST_USE bool pg_sink_replace_nul(Arena *arena, const SqlTable *table, Image *image, bool is_new,
                                  Error *err);
void pg_sink_approximate(const Sink *sink, Batch *batch);

/* postgres_load.c */
/* What the data of a binary COPY starts with. */
void pg_sink_add_copy_header(Buffer *out);
bool pg_sink_load(Loader *loader, SqlTable *table, const Batch *batch, Error *err);
bool pg_sink_load_end(Loader *loader, Error *err);

/* postgres_apply.c */
bool pg_sink_apply(SqlSink *sink, const Step *step, Error *err);
bool pg_sink_drain(SqlSink *sink, Error *err);
bool pg_sink_recover(SqlSink *sink, Error *err);
bool pg_sink_run_together(SqlSink *sink, const char **statements, size_t count, Error *err);
