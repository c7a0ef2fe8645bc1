#include "engine/drivers.h"

#include "plan/sink.h"
#include "plan/source.h"

extern const SourceDriver source_postgres;
extern const SinkDriver sink_clickhouse, sink_jsonl, sink_postgres, sink_sqlite;

const Driver *const engine_drivers[] = {
    &source_postgres.base, &sink_clickhouse.base, &sink_postgres.base,
    &sink_sqlite.base,     &sink_jsonl.base,      NULL,
};
