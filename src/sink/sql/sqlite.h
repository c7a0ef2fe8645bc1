/* The SQLite dialect: what its files share. SqlDialect has the contracts. */
#pragma once

#include "client/bulk.h"
#include "sink/sql/sql_sink.h"

/* sqlite_schema.c */
MUST_USE bool sqlite_sink_open_file(SqlSink *sink, Error *err);
bool sqlite_sink_inspect(SqlSink *sink, Findings *findings, Error *err);
bool sqlite_sink_create(SqlSink *sink, const SqlTable *table, const SqlRelation *relation,
                        Error *err);
bool sqlite_sink_list_columns(SqlSink *sink, const SqlTable *table, Rows *columns, Error *err);
bool sqlite_sink_move(SqlSink *sink, const SqlTable *former, const SqlTable *table, Error *err);
bool sqlite_sink_add_column(SqlSink *sink, const SqlTable *table, const Column *column, Error *err);
bool sqlite_sink_rename(SqlSink *sink, const SqlTable *table, Error *err);
/* NULL if the table needs no index. */
const char *sqlite_sink_index_sql(Arena *arena, const SqlTable *table, const SqlRelation *relation);
bool sqlite_sink_rebuild(SqlSink *sink, SqlTable *table, Error *err);

/* sqlite_values.c */
bool sqlite_sink_scan(SqlSink *sink, const Table *table, const char *from, BatchVisitor *visit,
                      void *context, Error *err);
void sqlite_sink_approximate(const Sink *sink, Batch *batch);
