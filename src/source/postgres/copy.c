/* Copies ranges of pages with binary COPY. A range's spec is "leaf's oid, first page, end page",
 * where an end of 0 leaves it open. */
#include <inttypes.h>

#include "base/memory.h"
#include "client/pg_value.h"
#include "source/postgres/postgres.h"

/* A range is the unit of parallel work, and of what a restart keeps. */
enum { MIN_RANGE_PAGES = 512, MAX_RANGE_PAGES = 32768 };

struct Copier {
    Pg pg;
    Arena arena; /* of the range */
    bool header_read;
};

static bool plan_leaf(PgSource *source, Arena *arena, const PgLeaf *leaf, size_t copier_count,
                      const char ***specs, size_t *count, Error *err) {
    Rows size;
    if (!pg_query(&source->pg, arena,
                  "SELECT pg_relation_size($1::oid) / current_setting('block_size')::int",
                  PARAMS(param_int(leaf->oid)), &size, err))
        return false;
    int64_t pages = rows_int(&size, 0, 0);
    int64_t step = pages / (int64_t)copier_count + 1;
    step = step < MIN_RANGE_PAGES ? MIN_RANGE_PAGES : step;
    step = step > MAX_RANGE_PAGES ? MAX_RANGE_PAGES : step;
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
    for (size_t i = 0; i < detail->leaf_count; i++)
        if (!plan_leaf(pg_source(base), arena, &detail->leaves[i], copier_count, specs, count, err))
            return false;
    return true;
}

Copier *pg_copier_open(Source *base, Error *err) {
    PgSource *source = pg_source(base);
    Copier *copier = memory_zeroed(sizeof *copier);
    /* Rolling back to the savepoint frees each table's lock, and keeps the snapshot. */
    const char *sql = arena_printf(&copier->arena,
                                   "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
                                   "SET TRANSACTION SNAPSHOT %s;"
                                   "SET max_parallel_workers_per_gather = 0; SAVEPOINT unlocked",
                                   sql_literal(&copier->arena, source->snapshot_name));
    if (pg_source_connect(source, &copier->pg, PG_ORDINARY, err) && pg_exec(&copier->pg, sql, err))
        return copier;
    pg_copier_close(copier);
    return NULL;
}

void pg_copier_close(Copier *copier) {
    pg_close(&copier->pg);
    arena_free(&copier->arena);
    free(copier);
}

const char *pg_select_item(Arena *arena, const Column *column) {
    const char *name = sql_name(arena, column->name);
    /* format calls the type's output function, as the log does; a cast to text may not. And
     * IS NULL is true of a row whose fields are all NULL. */
    return column->kind == TYPE_OTHER
               ? arena_printf(arena, "CASE num_nulls(%s) WHEN 0 THEN format('%%s', %s) END", name,
                              name)
               : name;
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
           (rows_int(&rows, 0, 0) == leaf->filenode ||
            error_set(err, ERR_TRANSIENT, "%s was truncated or rewritten during its copy",
                      leaf->sql_name));
}

bool pg_copier_start(Copier *copier, const Table *table, const char *spec, Error *err) {
    Arena *arena = &copier->arena;
    arena_reset(arena);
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
    for (size_t i = 0; i < table->column_count; i++)
        buffer_printf(&sql, "%s%s", i ? ", " : "COPY (SELECT ",
                      pg_select_item(arena, &table->columns[i]));
    buffer_printf(&sql, " FROM ONLY %s WHERE ctid >= '(%lu,0)'", leaf->sql_name, first);
    if (end != 0)
        buffer_printf(&sql, " AND ctid < '(%lu,0)'", end);
    buffer_add_text(&sql, ") TO STDOUT (FORMAT binary)");
    const char *copy_sql = buffer_finish(&sql, arena);
    copier->header_read = false;
    return lock_unmoved(copier, leaf, err) && pg_copy_start(&copier->pg, copy_sql, err);
}

static bool skip_header(Scanner *in) {
    static const char signature[] = "PGCOPY\n\377\r\n";
    bool known =
        slice_equal(scan_bytes(in, sizeof signature), (Slice){signature, sizeof signature});
    uint32_t flags = scan_be32(in);
    scan_bytes(in, scan_be32(in));
    return known && flags >> 16 == 0 && !in->failed;
}

/* The server sends each row as one message. */
static bool decode_row(Scanner *in, Batch *batch, Version version) {
    uint16_t field_count = scan_be16(in);
    if (field_count == UINT16_MAX)
        return scanner_done(in);
    if (field_count != batch->table->column_count)
        return false;
    size_t row = batch_add_row(batch, OP_SNAPSHOT, version, 0);
    for (size_t i = 0; i < field_count; i++) {
        uint32_t size_bytes = scan_be32(in);
        Vector *vector = &batch->after[i];
        vector->states[row] = size_bytes == UINT32_MAX ? CELL_NULL : CELL_PRESENT;
        if (size_bytes != UINT32_MAX &&
            !pg_value_decode(batch->arena, batch->table->columns[i].kind,
                             scan_bytes(in, size_bytes), &vector->values[row]))
            return false;
    }
    return scanner_done(in);
}

bool pg_copier_read(Copier *copier, Batch *batch, Version version, size_t limit_bytes, bool *done,
                    Error *err) {
    *done = false;
    do {
        Slice message;
        if (!pg_copy_read(&copier->pg, &message, err))
            return false;
        if (message.data == NULL) {
            *done = true;
            return pg_exec(&copier->pg, "ROLLBACK TO unlocked", err);
        }
        Scanner in = scanner_of(message);
        bool valid = (copier->header_read || skip_header(&in)) && decode_row(&in, batch, version);
        copier->header_read = true;
        PQfreemem((void *)message.data);
        if (!valid)
            return error_set(err, ERR_DATA, "the source sent a malformed row");
    } while (batch->arena->used_bytes < limit_bytes && batch->row_count < batch->capacity);
    return true;
}
