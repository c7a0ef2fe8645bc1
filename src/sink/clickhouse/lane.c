/* A further writer: a ChSink with a connection of its own, which goes by its parent's tables. What
 * an earlier owner's lanes still send is harmless, since it has its versions. */
#include "base/memory.h"
#include "sink/clickhouse/clickhouse.h"

typedef struct {
    ChSink sink;
    const ChSink *parent;
} ChLane;

/* The end of a copy may aim a table elsewhere. */
static bool write_changes(Sink *base, const Changes *changes, Error *err) {
    ChLane *lane = (ChLane *)base;
    for (size_t i = 0; i < changes->batch_count; i++) {
        size_t index = changes->batches[i]->table->index;
        const ChTable *from = &lane->parent->tables[index];
        ChTable *table = &lane->sink.tables[index];
        *table = (ChTable){from->target,     from->table,         from->name,  from->mirror,
                           from->sql_name,   from->unfed_columns, from->types, from->nullable,
                           from->insert_sql, .body = table->body};
    }
    return ch_write(base, changes, err);
}

Sink *ch_open_lane(Sink *base, Error *err) {
    static const SinkDriver driver = {
        .write = write_changes, .commit = ch_commit, .close = ch_close_sink};
    const ChSink *parent = (ChSink *)base;
    ChLane *lane = memory_zeroed(sizeof *lane);
    ChSink *sink = &lane->sink;
    *lane = (ChLane){{{&driver},
                      parent->node,
                      parent->owner,
                      .dates = parent->dates,
                      .timestamps = parent->timestamps,
                      .table_count = parent->table_count},
                     parent};
    sink->tables = ARENA_NEW(&sink->arena, ChTable, parent->table_count);
    if (ch_open(&sink->connection, parent->node->address.secret, parent->owner, err))
        return &sink->base;
    ch_close_sink(&sink->base);
    return NULL;
}
