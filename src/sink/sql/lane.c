/* A further writer: a SqlSink with a connection of its own, which goes by its parent's tables. Like
 * a loader it enlists before it checks the token, so a new owner ends it. */
#include <mysqld_error.h>

#include "base/memory.h"
#include "sink/sql/sql_sink.h"

enum { MOST_TRIES = 20 };

typedef struct {
    Sink base;
    const SqlSink *parent;
    SqlSink *sink;
} SqlLane;

/* The end of a copy changes a table, and prepared statements are of one connection. */
static void refresh_table(const SqlLane *lane, size_t index) {
    SqlTable *table = &lane->sink->tables[index];
    SqlRelation former = table->mirror;
    *table = lane->parent->tables[index];
    memcpy(table->mirror.prepared, former.prepared, sizeof former.prepared);
}

/* InnoDB locks the rows that a scan passes, so lanes can deadlock over different keys. It then
 * rolls one back whole. */
static bool was_rolled_back(const Db *db) {
    return db->kind == DB_MYSQL && db->my.error_number == ER_LOCK_DEADLOCK;
}

static bool write_changes(Sink *base, const Changes *changes, Error *err) {
    const SqlLane *lane = (SqlLane *)base;
    SqlSink *sink = lane->sink;
    for (size_t i = 0; i < changes->batch_count; i++)
        refresh_table(lane, changes->batches[i]->table->index);
    for (int tries = 1; !sql_write(&sink->base, changes, err); tries++) {
        if (tries == MOST_TRIES || err->code != ERR_TRANSIENT || !was_rolled_back(sink->db) ||
            !sink->dialect->recover(sink, err))
            return false;
        atomic_store(&sink->in_transaction, false);
    }
    return true;
}

static bool commit(Sink *base, Position position, Error *err) {
    (void)position;
    SqlSink *sink = ((SqlLane *)base)->sink;
    atomic_store(&sink->in_transaction, false);
    return sql_check_token(sink, sink->db, err) && db_commit(sink->db, err);
}

static void close_lane(Sink *base) {
    sql_close(&((SqlLane *)base)->sink->base);
    free(base);
}

Sink *sql_open_lane(Sink *base, Error *err) {
    static const SinkDriver driver = {
        .write = write_changes, .commit = commit, .close = close_lane};
    SqlSink *parent = (SqlSink *)base;
    SqlSink *sink = (SqlSink *)base->driver->open(parent->node, parent->owner, err);
    if (sink == NULL)
        return NULL;
    parent->has_lanes = true;
    sink->pipelines = parent->pipelines;
    sink->skips_unchanged = parent->skips_unchanged;
    /* With no tables yet, prepare only readies the connection. */
    if (!sink->dialect->enlist(sink, sink->db, err) || !sql_check_token(sink, sink->db, err) ||
        !sink->dialect->prepare(sink, err)) {
        sql_close(&sink->base);
        return NULL;
    }
    sink->tables = ARENA_NEW(&sink->arena, SqlTable, parent->table_count);
    sink->table_count = parent->table_count;
    SqlLane *lane = memory_zeroed(sizeof *lane);
    *lane = (SqlLane){{&driver}, parent, sink};
    return &lane->base;
}
