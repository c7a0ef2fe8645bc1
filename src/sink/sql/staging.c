/* Copies, as far as their staging tables. */
#include "base/memory.h"
#include "sink/sql/sql_sink.h"

static SqlTable *table_of(const SqlSink *sink, const Table *table) {
    return &sink->tables[table->index];
}

bool sql_discard(SqlSink *sink, const char *sql_name, Error *err) {
    return db_exec(sink->db, arena_printf(&sink->scratch, "DROP TABLE IF EXISTS %s", sql_name),
                   NO_PARAMS, err);
}

bool sql_copy_begin(Sink *base, Target *target, uint32_t *generation, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    Arena *arena = &sink->scratch;
    SqlTable *table = table_of(sink, target->table);
    if (target->published_generation > *generation)
        *generation = target->published_generation;
    Db *db = sink->db;
    /* The books name the staging table, so that it can be dropped if its copy never ends. */
    const char *note = sink->dialect->books_sql(arena, sink, BOOKS_PUT_STAGING);
    return db_begin(db, err) && sql_check_token(sink, db, err) &&
           db_exec(db, note,
                   PARAMS(param_text(sink->owner->uid), param_text(table->mirror.sql_name),
                          param_text(table->staging.sql_name)),
                   err) &&
           sql_settle_notices(sink, table, err) &&
           sink->dialect->discard(sink, table->staging.sql_name, err) &&
           sink->dialect->create(sink, table, &table->staging, err) && db_commit(db, err);
}

Loader *sql_loader_open(Sink *base, Error *err) {
    SqlSink *sink = (SqlSink *)base;
    Loader *loader = memory_zeroed(sizeof *loader);
    loader->sink = sink;
    if (db_open(&loader->db, sink->dialect->kind, sink->node->address.secret, sink->owner->stop,
                err) &&
        sink->dialect->enlist(sink, &loader->db, err) && sql_check_token(sink, &loader->db, err))
        return loader;
    sql_loader_close(loader);
    return NULL;
}

bool sql_loader_write(Loader *loader, const Batch *batch, Error *err) {
    arena_reset(&loader->arena);
    return loader->sink->dialect->load(loader, table_of(loader->sink, batch->table), batch, err);
}

bool sql_loader_flush(Loader *loader, Error *err) {
    const SqlDialect *dialect = loader->sink->dialect;
    return dialect->load_end == NULL || dialect->load_end(loader, err);
}

bool sql_loader_seal(Loader *loader, Target *target, Error *err) {
    return loader->sink->dialect->seal(loader, table_of(loader->sink, target->table), err);
}

void sql_loader_close(Loader *loader) {
    db_close(&loader->db);
    buffer_free(&loader->buffer);
    arena_free(&loader->arena);
    free(loader);
}
