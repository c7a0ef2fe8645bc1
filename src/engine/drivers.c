#include "engine/drivers.h"

#include "plan/operator.h"
#include "plan/sink.h"
#include "plan/source.h"
#include "sink/sql/table_sink.h"
#include "source/csv/csv.h"
#include "source/feed/feed.h"

extern const SourceDriver source_postgres;
extern const SinkDriver sink_clickhouse, sink_jsonl, sink_postgres, sink_sqlite;

const Driver *const engine_drivers[] = {
    &source_postgres.base, &sink_clickhouse.base, &sink_postgres.base,
    &sink_sqlite.base,     &sink_jsonl.base,      NULL,
};

extern const OperatorDriver operator_calc, operator_filter, operator_map;

const Driver *const engine_nodes[] = {
    &feed_trigger,
    &operator_calc.base,
    &operator_filter.base,
    &operator_map.base,
    &table_sink_driver,
    &reader_csv.base,
    NULL,
};
