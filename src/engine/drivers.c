#include "engine/drivers.h"

#include "engine/steps.h"
#include "operator/buckets/bucket.h"
#include "plan/operator.h"
#include "plan/reader.h"
#include "plan/sink.h"
#include "plan/source.h"
#include "sink/empty/empty.h"
#include "sink/sql/table_sink.h"
#include "sink/webhook/webhook.h"
#include "source/csv/csv.h"
#include "source/feed/feed.h"
#include "source/schedule/schedule.h"

extern const SourceDriver source_mysql, source_postgres;
extern const SinkDriver sink_bigquery, sink_clickhouse, sink_iceberg, sink_jsonl, sink_mysql,
    sink_postgres, sink_sqlite;

const Driver *const engine_drivers[] = {
    &source_postgres.base, &source_mysql.base,
    &sink_clickhouse.base, &sink_postgres.base,
    &sink_mysql.base,      &sink_sqlite.base,
    &sink_bigquery.base,   &sink_iceberg.base,
    &sink_jsonl.base,      NULL,
};

extern const OperatorDriver operator_calc, operator_filter, operator_lua, operator_map,
    operator_gate;
extern const ReaderDriver reader_query;

const Driver *const engine_nodes[] = {
    &feed_trigger,         &operator_calc.base,
    &operator_filter.base, &operator_lua.base,
    &operator_map.base,    &table_sink_driver,
    &operator_gate.base,   &operator_buckets.base,
    &reader_query.base,    &reader_csv.base,
    &schedule_driver,      &empty_table_driver,
    &webhook_sink.base,    NULL,
};

extern const SourceDriver source_csv;
extern const SinkDriver sink_push;
extern const OperatorDriver step_filter, step_map, step_unwind, step_join;

const Driver *const engine_steps[] = {
    &source_postgres.base,
    &source_mysql.base,
    &source_csv.base,
    &sink_clickhouse.base,
    &sink_postgres.base,
    &sink_mysql.base,
    &sink_sqlite.base,
    &sink_jsonl.base,
    &sink_push.base,
    &view_output,
    &step_filter.base,
    &step_map.base,
    &step_union.base,
    &step_merge.base,
    &step_unwind.base,
    &step_nest.base,
    &step_join.base,
    &operator_lua.base,
    &operator_gate.base,
    &step_buckets.base,
    &sink_bigquery.base,
    &sink_iceberg.base,
    NULL,
};
