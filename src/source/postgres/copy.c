/* Copies ranges of pages with binary COPY. A range's spec is "leaf's oid, first page, end page",
 * where an end of 0 leaves it open; or WHOLE. */
#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"
#include "client/pg_rows.h"
#include "source/postgres/postgres.h"

/* A range is the unit of parallel work, and of what a restart keeps. */
enum { MIN_RANGE_PAGES = 128, MAX_RANGE_PAGES = 4096, RANGES_PER_COPIER = 4, MAX_RANGES = 4096 };

static const char WHOLE[] = "whole";

struct Copier {
    Pg pg;
    Arena arena; /* of the range */
    PgRows rows;
    int64_t time_ms; /* of its snapshot */
};

static bool plan_leaf(PgSource *source, Arena *arena, const PgLeaf *leaf, size_t copier_count,
                      const char ***specs, size_t *count, Error *err) {
    Rows size;
    if (!pg_query(&source->pg, arena,
                  "SELECT pg_relation_size($1::oid) / current_setting('block_size')::int",
                  PARAMS(param_int(leaf->oid)), &size, err))
        return false;
    int64_t pages = rows_int(&size, 0, 0);
    int64_t step = pages / (int64_t)(copier_count * RANGES_PER_COPIER) + 1;
    step = step < MIN_RANGE_PAGES ? MIN_RANGE_PAGES : step;
    step = step > MAX_RANGE_PAGES ? MAX_RANGE_PAGES : step;
    step = pages / step > MAX_RANGES ? pages / MAX_RANGES : step;
    for (int64_t first = 0; first == 0 || first < pages; first += step)
        ARENA_PUSH(arena, *specs, *count,
                   arena_printf(arena, "%u %" PRId64 " %" PRId64, leaf->oid, first,
                                first + step < pages ? first + step : 0));
    return true;
}

bool pg_plan_ranges(Source *base, Arena *arena, const Table *table, size_t copier_count,
                    const char ***specs, size_t *count, Error *err) {
    const PgTable *detail = pg_table(table);
    *specs = NULL;
    *count = 0;
    if (detail->is_read_whole)
        ARENA_PUSH(arena, *specs, *count, WHOLE);
    for (size_t i = 0; !detail->is_read_whole && i < detail->leaf_count; i++)
        if (!plan_leaf(pg_source(base), arena, &detail->leaves[i], copier_count, specs, count, err))
            return false;
    return true;
}

Copier *pg_copier_open(Source *base, Error *err) {
    PgSource *source = pg_source(base);
    Copier *copier = memory_zeroed(sizeof *copier);
    const char *snapshot = source->snapshot_name
                               ? arena_printf(&copier->arena, "SET TRANSACTION SNAPSHOT %s",
                                              sql_literal(&copier->arena, source->snapshot_name))
                               : "SELECT";
    const char *sql = arena_printf(&copier->arena,
                                   "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; %s;"
                                   "SET max_parallel_workers_per_gather = 0; SAVEPOINT unlocked;"
                                   "SELECT " PG_NOW_MS,
                                   snapshot);
    Rows now;
    if (!pg_source_connect(source, &copier->pg, PG_ORDINARY, err) ||
        !pg_query(&copier->pg, &copier->arena, sql, NO_PARAMS, &now, err)) {
        pg_copier_close(copier);
        return NULL;
    }
    copier->time_ms = source->snapshot_name ? source->snapshot_ms : rows_int(&now, 0, 0);
    return copier;
}

void pg_copier_close(Copier *copier) {
    pg_close(&copier->pg);
    arena_free(&copier->arena);
    free(copier);
}

/* Frees the table's lock, and keeps the snapshot. */
static bool unlock(Copier *copier, Error *err) {
    return pg_exec(&copier->pg, "ROLLBACK TO unlocked", err);
}

static bool refuse_moved(Copier *copier, const char *name, Error *err) {
    return unlock(copier, err) &&
           error_set(err, ERR_OUTDATED, "%s was truncated or rewritten during its copy", name);
}

/* After a rewrite or a truncate, an older snapshot sees an empty table and no error. The file was
 * surveyed before the snapshot, so if it is the same under our lock, there has been neither. */
static bool lock_unmoved(Copier *copier, const PgLeaf *leaf, Error *err) {
    Arena *arena = &copier->arena;
    Rows rows;
    const char *sql = arena_printf(
        arena, "SELECT FROM ONLY %s LIMIT 0; SELECT pg_relation_filenode(%s::regclass)",
        leaf->sql_name, sql_literal(arena, leaf->sql_name));
    return pg_query(&copier->pg, arena, sql, NO_PARAMS, &rows, err) &&
           (rows_int(&rows, 0, 0) == leaf->filenode || refuse_moved(copier, leaf->sql_name, err));
}

/* The same for all that a view or a partitioned table reads, which the query has then locked.
 * pg_class shows the files as of the snapshot, and the function as they are now. */
static bool lock_all_unmoved(Copier *copier, const char *select, Error *err) {
    Arena *arena = &copier->arena;
    Rows moved;
    const char *sql = arena_printf(
        arena,
        "%s LIMIT 0; SELECT c.oid::regclass FROM pg_locks l JOIN pg_class c ON c.oid = l.relation"
        " WHERE l.pid = pg_backend_pid() AND c.relkind IN ('r', 'm') AND c.oid >= 16384"
        " AND c.relfilenode <> pg_relation_filenode(c.oid)",
        select);
    return pg_query(&copier->pg, arena, sql, NO_PARAMS, &moved, err) &&
           (moved.count == 0 || refuse_moved(copier, rows_text(&moved, 0, 0), err));
}

static const char *select_all(Arena *arena, const Table *table) {
    Buffer sql = {0};
    for (size_t i = 0; i < table->column_count; i++)
        buffer_printf(
            &sql, "%s%s", i ? ", " : "SELECT ",
            pg_select_item(arena, pg_column(&table->columns[i])->name, table->columns[i].kind));
    return buffer_finish(&sql, arena);
}

/* A view may call a function that counts on the usual search path. Unlocking restores ours. */
static bool start_whole(Copier *copier, const Table *table, Error *err) {
    Arena *arena = &copier->arena;
    const char *select =
        arena_printf(arena, "%s FROM %s", select_all(arena, table), pg_table(table)->from);
    return (pg_table(table)->partitioned ||
            pg_exec(&copier->pg, "SET LOCAL search_path TO DEFAULT", err)) &&
           lock_all_unmoved(copier, select, err) &&
           pg_rows_start(&copier->rows, &copier->pg, arena, select, err);
}

bool pg_copier_start(Copier *copier, const Table *table, const char *spec, Error *err) {
    Arena *arena = &copier->arena;
    arena_reset(arena);
    if (text_equal(spec, WHOLE))
        return start_whole(copier, table, err);
    char *rest;
    unsigned long oid = strtoul(spec, &rest, 10), first = strtoul(rest, &rest, 10);
    unsigned long end = strtoul(rest, NULL, 10);
    const PgTable *detail = pg_table(table);
    const PgLeaf *leaf = NULL;
    for (size_t i = 0; i < detail->leaf_count; i++)
        if (detail->leaves[i].oid == oid)
            leaf = &detail->leaves[i];
    if (leaf == NULL)
        return error_set(err, ERR_DATA, "a stored range is not of %s", table->label);

    Buffer sql = {0};
    buffer_printf(&sql, "%s FROM ONLY %s WHERE ctid >= '(%lu,0)'", select_all(arena, table),
                  leaf->sql_name, first);
    if (end != 0)
        buffer_printf(&sql, " AND ctid < '(%lu,0)'", end);
    const char *select = buffer_finish(&sql, arena);
    return lock_unmoved(copier, leaf, err) &&
           pg_rows_start(&copier->rows, &copier->pg, arena, select, err);
}

bool pg_copier_read(Copier *copier, Batch *batch, Version version, bool *done, Error *err) {
    batch->time_ms = copier->time_ms;
    return pg_rows_read(&copier->rows, batch, version, done, err) &&
           (!*done || unlock(copier, err));
}
