/* Runs steps as prepared statements whose parameters are whole columns, as binary arrays. They are
 * sent in a pipeline, without waiting for answers. */
#include "base/memory.h"
#include "client/pg_value.h"
#include "sink/sql/postgres.h"

enum { MAX_QUEUED = 1024 };

/* A statement's parameters: columns of the images, then of the old images, then for an update a
 * string per row with a 'u' for each unsent column. */
typedef struct {
    const char *name;
    ColumnList columns, old_columns;
    bool exists; /* in the server */
} Prepared;

static const char *rows_sql(Arena *arena, const Step *step, const Prepared *prepared) {
    const Column *columns = step->table->table->columns;
    Buffer items = {0};
    size_t number = 0;
    for (size_t i = 0; i < prepared->columns.count; i++) {
        size_t column = prepared->columns.indexes[i];
        buffer_item(&items, ", ", "%s AS c%zu", pg_unnest_sql(arena, &columns[column], ++number),
                    column + 1);
    }
    for (size_t i = 0; i < prepared->old_columns.count; i++) {
        size_t column = prepared->old_columns.indexes[i];
        buffer_item(&items, ", ", "%s AS old%zu", pg_unnest_sql(arena, &columns[column], ++number),
                    column + 1);
    }
    if (step->kind == STEP_UPDATE)
        buffer_printf(&items, ", unnest($%zu::text[]) AS gaps", ++number);
    return arena_printf(arena, "SELECT %s", buffer_finish(&items, arena));
}

/* Rows are matched by their text: every type has one, and it tells 1.0 from 1.00. */
static const char *keyless_delete_sql(Arena *arena, const Step *step, ColumnList columns,
                                      const char *rows) {
    const Table *table = step->table->table;
    /* One cheap comparison first saves printing most rows. */
    const char *filter = "true";
    for (size_t i = columns.count; i-- > 0;) {
        const Column *column = &table->columns[columns.indexes[i]];
        if (column->kind >= TYPE_INT16 && column->kind <= TYPE_UUID)
            filter =
                arena_printf(arena, "(mirror.%s IS NULL OR mirror.%s IN (SELECT c%zu FROM sent))",
                             sql_name(arena, column->name), sql_name(arena, column->name),
                             columns.indexes[i] + 1);
    }
    return arena_printf(
        arena,
        "WITH sent AS (%s), gone AS (SELECT ROW(%s)::text AS image, count(*) AS copies FROM sent"
        " GROUP BY 1), found AS (SELECT mirror.tableoid AS part, mirror.ctid AS place, gone.copies,"
        " row_number() OVER (PARTITION BY gone.image) AS nth FROM %s AS mirror"
        " JOIN gone ON ROW(%s)::text = gone.image WHERE %s)"
        " DELETE FROM %s WHERE ctid = ANY (ARRAY(SELECT place FROM found WHERE nth <= copies))"
        " AND (tableoid, ctid) IN (SELECT part, place FROM found WHERE nth <= copies)",
        rows, sql_each(arena, table, columns, "c#", ", "), step->relation->from,
        sql_each(arena, table, columns, "mirror.@", ", "), filter, step->relation->from);
}

static bool has_plain_key(const Table *table) {
    for (size_t i = 0; i < table->key_count; i++)
        if (table->columns[table->key[i]].kind >= TYPE_JSON)
            return false;
    return table->key_count > 0;
}

/* A plan made while the table was nearly empty would read its whole index for each key. With ANY
 * the planner has no such choice, but not every type has an array. */
static const char *same_key_sql(Arena *arena, const Table *table, const char *prefix) {
    const char *pattern = has_plain_key(table)
                              ? arena_printf(arena, "mirror.@~ = ANY (ARRAY[sent.%s#~])", prefix)
                              : arena_printf(arena, "mirror.@~ = sent.%s#~", prefix);
    return sql_each(arena, table, sql_key(table), pattern, " AND ");
}

/* MERGE looks a key up once and takes no lock first, which saves a sixth of a batch's time. But
 * it fails if another writer inserts the same key meanwhile. */
static bool can_merge(const SqlSink *sink, const Step *step) {
    const Target *target = step->table->target;
    return PQserverVersion(sink->db->pg.conn) >= 150000 && sink->node != NULL &&
           has_plain_key(step->table->table) && !target->keeps_order && !target_is_shared(target);
}

static const char *merge_sql(Arena *arena, const Step *step, ColumnList columns, const char *rows) {
    const Table *table = step->table->table;
    ColumnList payload = sql_columns(arena, step->table, step->relation, COLUMNS_PAYLOAD);

    return arena_printf(arena,
                        "MERGE INTO %s AS mirror USING (%s) sent ON %s WHEN MATCHED THEN %s%s"
                        " WHEN NOT MATCHED THEN INSERT (%s) OVERRIDING SYSTEM VALUE VALUES (%s)",
                        step->relation->from, rows, same_key_sql(arena, table, "c"),
                        payload.count > 0 ? "UPDATE SET " : "DO NOTHING",
                        sql_each(arena, table, payload, "@ = sent.c#", ", "),
                        sql_each(arena, table, columns, "@", ", "),
                        sql_each(arena, table, columns, "sent.c#", ", "));
}

static const char *step_sql(SqlSink *sink, const Step *step, const Prepared *prepared) {
    Arena *arena = &sink->scratch;
    const Table *table = step->table->table;
    const char *rows = rows_sql(arena, step, prepared);
    if (step->kind == STEP_INSERT)
        return can_merge(sink, step) ? merge_sql(arena, step, prepared->columns, rows)
                                     : sql_insert(arena, sink, step->table, step->relation, rows);
    if (step->kind == STEP_UPDATE) {
        bool fixed = step->table->key_is_fixed && step->relation == &step->table->mirror;
        ColumnList set = sql_columns(arena, step->table, step->relation,
                                     fixed ? COLUMNS_PAYLOAD : COLUMNS_WRITTEN);
        return arena_printf(
            arena, "UPDATE %s AS mirror SET %s FROM (%s) sent WHERE %s", step->relation->from,
            sql_each(arena, table, set,
                     "@ = CASE substr(sent.gaps, #, 1) WHEN 'u' THEN mirror.@ ELSE sent.c# END",
                     ", "),
            rows, same_key_sql(arena, table, "old"));
    }
    if (table->key_count == 0)
        return keyless_delete_sql(arena, step, prepared->columns, rows);
    return arena_printf(arena, "DELETE FROM %s AS mirror USING (%s) sent WHERE %s",
                        step->relation->from, rows, same_key_sql(arena, table, "c"));
}

static bool note_sent(SqlSink *sink, int sent, const SqlTable *table, size_t expected_rows,
                      Error *err) {
    sink->queued[sink->queued_count++] = (Queued){table, expected_rows, NULL};
    return sent == 1 || pg_fail(&sink->db->pg, NULL, err);
}

static bool send_plain(SqlSink *sink, const SqlTable *table, const char *sql, Error *err) {
    return note_sent(sink, PQsendQueryParams(sink->db->pg.conn, sql, 0, NULL, NULL, NULL, NULL, 0),
                     table, 0, err);
}

static Prepared *describe(SqlSink *sink, const Step *step) {
    Prepared *prepared = step->relation->prepared[step->kind];
    if (prepared != NULL)
        return prepared;
    Arena *arena = &sink->arena;
    prepared = step->relation->prepared[step->kind] = ARENA_NEW(arena, Prepared, 1);
    prepared->name =
        arena_printf(arena, "%c%zu_%d_%u", step->relation == &step->table->mirror ? 'm' : 's',
                     step->table->table->index, (int)step->kind, sink->serial);
    prepared->columns = sql_columns(arena, step->table, step->relation,
                                    step->kind == STEP_DELETE ? COLUMNS_IDENTITY : COLUMNS_WRITTEN);
    if (step->kind == STEP_UPDATE)
        prepared->old_columns = sql_key(step->table->table);
    return prepared;
}

static const Prepared *prepare(SqlSink *sink, const Step *step, Error *err) {
    Prepared *prepared = describe(sink, step);
    if (prepared->exists)
        return prepared;
    prepared->exists = true;
    int sent =
        PQsendPrepare(sink->db->pg.conn, prepared->name, step_sql(sink, step, prepared), 0, NULL);
    if (!note_sent(sink, sent, step->table, 0, err))
        return NULL;
    sink->queued[sink->queued_count - 1].exists = &prepared->exists;
    return prepared;
}

static void add_gaps(Buffer *out, const Step *step) {
    size_t column_count = step->table->table->column_count;
    pg_array_begin(out, TYPE_TEXT, step->count);
    for (size_t row = 0; row < step->count; row++) {
        buffer_add_be32(out, (uint32_t)column_count);
        for (size_t i = 0; i < column_count; i++)
            buffer_add_char(out, image_state(step->images[row], i) == CELL_UNSENT ? 'u' : '-');
    }
}

static bool send_step(SqlSink *sink, const Step *step, const Prepared *prepared, Error *err) {
    enum { MAX_PARAMS = 1600 + 32 + 1 }; /* PostgreSQL's limits on a table's columns, and a key's */
    const Column *columns = step->table->table->columns;
    const char *values[MAX_PARAMS];
    int sizes[MAX_PARAMS], formats[MAX_PARAMS];
    size_t new_count = prepared->columns.count, old_count = prepared->old_columns.count;
    size_t count = new_count + old_count + (step->kind == STEP_UPDATE);
    Buffer *out = &sink->buffer;
    if (count > MAX_PARAMS)
        return error_set(err, ERR_CONFIG, "%s has too many columns", step->table->target->name);
    buffer_clear(out);
    for (size_t i = 0; i < count; i++) {
        size_t start = out->size_bytes;
        if (i < new_count + old_count) {
            bool is_old = i >= new_count;
            size_t column = is_old ? prepared->old_columns.indexes[i - new_count]
                                   : prepared->columns.indexes[i];
            pg_array_encode(out, columns[column].kind, is_old ? step->olds : step->images,
                            step->count, column);
        } else {
            add_gaps(out, step);
        }
        if (out->size_bytes > INT32_MAX)
            return error_set(err, ERR_DATA, "a row of %s is too large", step->table->target->name);
        sizes[i] = (int)(out->size_bytes - start);
        formats[i] = 1;
    }
    for (size_t i = 0, start = 0; i < count; start += (size_t)sizes[i++])
        values[i] = out->data + start;
    bool must_match = step->kind == STEP_UPDATE ||
                      (step->kind == STEP_DELETE && step->table->table->key_count == 0);
    int sent = PQsendQueryPrepared(sink->db->pg.conn, prepared->name, (int)count, values, sizes,
                                   formats, 0);
    return note_sent(sink, sent, step->table, must_match ? step->count : 0, err);
}

static bool queue_step(SqlSink *sink, const Step *step, Error *err) {
    enum { MOST_STATEMENTS_PER_STEP = 4, FLUSH_BYTES = 256 * 1024 };
    Pg *pg = &sink->db->pg;
    if (sink->queued == NULL)
        sink->queued = memory_zeroed(MAX_QUEUED * sizeof(Queued));
    if (sink->queued_count + MOST_STATEMENTS_PER_STEP > MAX_QUEUED && !pg_sink_drain(sink, err))
        return false;
    if (sink->queued_count == 0 && PQenterPipelineMode(pg->conn) != 1)
        return pg_fail(pg, NULL, err);
    bool scans = step->kind == STEP_DELETE && step->table->table->key_count == 0;
    const Prepared *prepared = prepare(sink, step, err);
    if (prepared == NULL || (scans && !send_plain(sink, step->table, PG_PLAN_FREELY("on"), err)) ||
        !send_step(sink, step, prepared, err) ||
        (scans && !send_plain(sink, step->table, PG_PLAN_FREELY("off"), err)))
        return false;
    /* libpq would buffer without bound what the server is not ready to take. */
    sink->unflushed_bytes += sink->buffer.size_bytes;
    if (sink->unflushed_bytes < FLUSH_BYTES)
        return true;
    sink->unflushed_bytes = 0;
    return pg_flush(pg, err);
}

bool pg_sink_apply(SqlSink *sink, const Step *step, Error *err) {
    if (!pg_sink_may_get_nul(step->table->table))
        return queue_step(sink, step, err);
    Step mended = *step;
    Image *images = arena_alloc(&sink->scratch, step->count * sizeof *images);
    mended.images = memcpy(images, step->images, step->count * sizeof *images);
    for (size_t i = 0; i < step->count; i++)
        if (!pg_sink_replace_nul(&sink->scratch, step->table, &images[i], step->kind != STEP_DELETE,
                                 err))
            return false;
    return queue_step(sink, &mended, err);
}

static bool read_answer(Pg *pg, const Queued *queued, Error *err) {
    PGresult *result;
    if (!pg_next_result(pg, &result, err))
        return false;
    ExecStatusType status = PQresultStatus(result);
    bool done = status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || pg_fail(pg, result, err);
    size_t row_count = done ? strtoul(PQcmdTuples(result), NULL, 10) : 0;
    PQclear(result);
    if (done && row_count < queued->expected_rows)
        target_count_missing(queued->table->target, queued->expected_rows - row_count);
    return done && pg_finish(pg, err);
}

/* After an error the server passes over the rest, up to the sync. */
static bool leave_pipeline(Pg *pg, Error *err) {
    for (bool synced = false; !synced;) {
        PGresult *result;
        if (!pg_next_result(pg, &result, err))
            return false;
        synced = PQresultStatus(result) == PGRES_PIPELINE_SYNC;
        PQclear(result);
        if (PQstatus(pg->conn) != CONNECTION_OK)
            return pg_fail(pg, NULL, err);
    }
    return PQexitPipelineMode(pg->conn) == 1 || pg_fail(pg, NULL, err);
}

bool pg_sink_drain(SqlSink *sink, Error *err) {
    Pg *pg = &sink->db->pg;
    size_t count = sink->queued_count, answered = 0;
    sink->queued_count = 0;
    if (PQpipelineStatus(pg->conn) == PQ_PIPELINE_OFF)
        return true;
    if (PQpipelineSync(pg->conn) != 1)
        return pg_fail(pg, NULL, err);
    while (answered < count && read_answer(pg, &sink->queued[answered], err))
        answered++;
    if (answered == count)
        return leave_pipeline(pg, err);
    for (size_t i = answered; i < count; i++)
        if (sink->queued[i].exists != NULL)
            *sink->queued[i].exists = false;
    return (err->code != ERR_DATA || leave_pipeline(pg, err)) &&
           error_wrap(err, "writing to %s", sink->queued[answered].table->target->name);
}

bool pg_sink_recover(SqlSink *sink, Error *err) {
    return pg_sink_drain(sink, err) || err->code == ERR_DATA;
}

/* Foreign keys are checked at the end of a statement, so one statement does it all. */
bool pg_sink_run_together(SqlSink *sink, const char **statements, size_t count, Error *err) {
    if (count == 0)
        return true;
    Buffer sql = {0};
    buffer_add_text(&sql, PG_PLAN_FREELY("on") ";");
    for (size_t i = 0; i < count; i++)
        buffer_printf(&sql, "%s step%zu AS (%s)", i ? "," : "WITH", i, statements[i]);
    buffer_add_text(&sql, " SELECT;" PG_PLAN_FREELY("off"));
    return db_exec(sink->db, buffer_finish(&sql, &sink->scratch), NO_PARAMS, err);
}
