/* Asks the source for what the log leaves out: unchanged TOAST values, and generated columns. */
#include "client/pg_rows.h"
#include "client/pg_value.h"
#include "source/postgres/postgres.h"

enum { VISIBILITY_POLL_MS = 5 };

/* A statement whose parameters are arrays of columns, and whose answer comes a row at a time. */
typedef struct {
    Arena arena;
    Buffer inputs; /* the select list that unnests the parameters */
    const char **values;
    int *sizes, *formats;
    size_t count;
} ArrayQuery;

static const char *select_item(Arena *arena, const Column *column) {
    return pg_select_item(arena, pg_column(column)->name, column->kind);
}

static void query_begin(ArrayQuery *query, const Table *table) {
    *query = (ArrayQuery){0};
    query->values = ARENA_NEW(&query->arena, const char *, table->column_count);
    query->sizes = ARENA_NEW(&query->arena, int, table->column_count);
    query->formats = ARENA_NEW(&query->arena, int, table->column_count);
}

static void query_add(ArrayQuery *query, const Table *table, size_t column, const Image *images,
                      size_t count, const char *alias) {
    Buffer array = {0};
    pg_array_encode(&array, table->columns[column].kind, images, count, column);
    query->sizes[query->count] = (int)array.size_bytes;
    query->formats[query->count] = 1;
    query->values[query->count++] = buffer_finish(&array, &query->arena);
    buffer_printf(&query->inputs, ", %s%s AS %s",
                  pg_unnest_sql(&query->arena, &table->columns[column], query->count),
                  pg_column(&table->columns[column])->collate, alias);
}

static bool query_send(PgAnswer *answer, ArrayQuery *query, Buffer *sql, Error *err) {
    bool sent = PQsendQueryParams(answer->pg.conn, buffer_text(sql), (int)query->count, NULL,
                                  query->values, query->sizes, query->formats, 1) &&
                PQsetSingleRowMode(answer->pg.conn);
    buffer_free(sql);
    buffer_free(&query->inputs);
    arena_free(&query->arena);
    return sent || pg_fail(&answer->pg, NULL, err);
}

/* Replaces answer->row by the next row, or by NULL at the end. */
static bool next_row(PgAnswer *answer, Error *err) {
    PQclear(answer->row);
    answer->row = NULL;
    PGresult *result;
    if (!pg_next_result(&answer->pg, &result, err))
        return false;
    if (PQresultStatus(result) == PGRES_SINGLE_TUPLE) {
        answer->row = result;
        return true;
    }
    bool ended = PQresultStatus(result) == PGRES_TUPLES_OK || pg_fail(&answer->pg, result, err);
    PQclear(result);
    return ended && pg_finish(&answer->pg, err);
}

static Slice field_bytes(const PGresult *result, int field) {
    return (Slice){PQgetvalue(result, 0, field), (size_t)PQgetlength(result, 0, field)};
}

static bool take_field(const PGresult *result, int field, Batch *batch, size_t row, size_t column,
                       Error *err) {
    Vector *vector = &batch->after[column];
    bool is_null = PQgetisnull(result, 0, field);
    vector->states[row] = is_null ? CELL_NULL : CELL_PRESENT;
    return is_null ||
           pg_value_decode(batch->arena, batch->table->columns[column].kind,
                           field_bytes(result, field), &vector->values[row]) ||
           error_set(err, ERR_SCHEMA, "the column \"%s\" of %s is no longer a %s",
                     batch->table->columns[column].name, batch->table->label,
                     batch->table->columns[column].sql_type);
}

/* snapshot is "xmin:xmax:running,running". The log has only the low 32 bits of an id. */
static bool snapshot_sees(const char *snapshot, uint32_t transaction) {
    if (transaction == 0)
        return true;
    char *rest;
    strtoull(snapshot, &rest, 10);
    uint32_t first_unseen = (uint32_t)strtoull(rest + (*rest != '\0'), &rest, 10);
    while (*rest != '\0')
        if ((uint32_t)strtoull(rest + 1, &rest, 10) == transaction)
            return false;
    return (int32_t)(transaction - first_unseen) < 0;
}

/* A commit is in the log before it is visible, for as long as it waits for a standby. */
static bool await_visible(PgSource *source, const Batch *batch, const uint32_t *rows, size_t count,
                          Error *err) {
    Arena arena = {0};
    bool going = true;
    for (size_t seen = 0; going && seen < count;) {
        Rows answer;
        arena_reset(&arena);
        going =
            pg_query(&source->pg, &arena, "SELECT pg_current_snapshot()", NO_PARAMS, &answer, err);
        while (going && seen < count &&
               snapshot_sees(rows_text(&answer, 0, 0), batch->transactions[rows[seen]]))
            seen++;
        if (going && seen < count)
            event_wait(source->owner->stop, NULL, VISIBILITY_POLL_MS);
    }
    arena_free(&arena);
    return going;
}

static bool any_unsent(const Batch *batch, const uint32_t *rows, size_t count, size_t column) {
    for (size_t i = 0; i < count && !batch->table->columns[column].is_derived; i++)
        if (batch->after[column].states[rows[i]] == CELL_UNSENT)
            return true;
    return false;
}

bool pg_lookup_start(Source *base, const Batch *batch, const uint32_t *rows, size_t count,
                     Error *err) {
    PgSource *source = pg_source(base);
    const Table *table = batch->table;
    if (!await_visible(source, batch, rows, count, err) ||
        (source->lookup.pg.conn == NULL &&
         !pg_source_connect(source, &source->lookup.pg, PG_ORDINARY, err)))
        return false;
    ArrayQuery query;
    query_begin(&query, table);
    Arena *arena = &query.arena;
    Image *keys = ARENA_NEW(arena, Image, count);
    for (size_t i = 0; i < count; i++)
        keys[i] = batch_new_image(batch, rows[i]);

    Buffer sql = {0}, match = {0};
    for (size_t i = 0; i < table->key_count; i++) {
        size_t column = table->key[i];
        const Column *part = &table->columns[column];
        query_add(&query, table, column, keys, count, arena_printf(arena, "k%zu", i));
        buffer_item(&match, " AND ", "t.%s%s %s wanted.k%zu%s",
                    sql_name(arena, pg_column(part)->name), part->comparable,
                    pg_column(part)->equals, i, part->comparable);
    }
    /* One answer for each key, in order: whether it was found, and then every column. LIMIT keeps
     * the planner to one index probe per key, which needs no sort. */
    buffer_add_text(&sql, "SELECT found.* FROM (SELECT NULL");
    buffer_add_slice(&sql, buffer_slice(&query.inputs));
    buffer_add_text(&sql, ") wanted LEFT JOIN LATERAL (SELECT true");
    for (size_t i = 0; i < table->column_count; i++)
        buffer_printf(&sql, ", %s",
                      table->columns[i].is_key || any_unsent(batch, rows, count, i)
                          ? select_item(arena, &table->columns[i])
                          : "NULL");
    buffer_printf(&sql, " FROM %s t WHERE %s LIMIT 1) found ON true", pg_table(table)->from,
                  buffer_finish(&match, arena));
    source->lookups_left = count;
    return query_send(&source->lookup, &query, &sql, err);
}

static bool expect_row(PgAnswer *answer, Error *err) {
    return next_row(answer, err) &&
           (answer->row != NULL || error_set(err, ERR_DATA, "an answer lacks rows"));
}

/* The source takes 1.0 and 1.00 for one key, and we do not. */
static bool is_same_key(const PGresult *result, Batch *batch, size_t row) {
    const Table *table = batch->table;
    for (size_t i = 0; i < table->key_count; i++) {
        size_t column = table->key[i];
        TypeKind kind = table->columns[column].kind;
        Value value;
        if (!pg_value_decode(batch->arena, kind, field_bytes(result, (int)column + 1), &value) ||
            !slice_equal(value_bytes(kind, &value),
                         value_bytes(kind, &batch->after[column].values[row])))
            return false;
    }
    return true;
}

bool pg_lookup_next(Source *base, Batch *batch, size_t row, bool *found, Error *err) {
    PgSource *source = pg_source(base);
    if (!expect_row(&source->lookup, err))
        return false;
    *found = !PQgetisnull(source->lookup.row, 0, 0) && is_same_key(source->lookup.row, batch, row);
    for (size_t i = 0; *found && i < batch->table->column_count; i++)
        if (batch->after[i].states[row] == CELL_UNSENT && !batch->table->columns[i].is_derived &&
            !take_field(source->lookup.row, (int)i + 1, batch, row, i, err))
            return false;
    return --source->lookups_left > 0 || next_row(&source->lookup, err);
}

/* The expressions are immutable, so over the row's own values they give what the table stored. */
static bool send_derivation(PgSource *source, const Table *table, const Image *images, size_t count,
                            Error *err) {
    ArrayQuery query;
    query_begin(&query, table);
    Arena *arena = &query.arena;
    Buffer items = {0}, values = {0}, sql = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        if (!column->is_derived)
            continue;
        buffer_item(&items, ", ", "%s", select_item(arena, column));
        buffer_item(&values, ", ", "(%s)::%s AS %s", pg_column(column)->expression,
                    column->sql_type, sql_name(arena, pg_column(column)->name));
    }
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].feeds_derived)
            query_add(&query, table, i, images, count,
                      sql_name(arena, pg_column(&table->columns[i])->name));
    buffer_printf(&sql,
                  "SELECT %s FROM (SELECT %s FROM (SELECT generate_series(1, %zu) AS ctid%s) sent)"
                  " derived",
                  buffer_finish(&items, arena), buffer_finish(&values, arena), count,
                  buffer_text(&query.inputs));
    return query_send(&source->derivation, &query, &sql, err);
}

static bool take_derived(PgSource *source, Batch *batch, size_t row, Error *err) {
    if (!expect_row(&source->derivation, err))
        return false;
    int field = 0;
    for (size_t i = 0; i < batch->table->column_count; i++)
        if (batch->table->columns[i].is_derived &&
            !take_field(source->derivation.row, field++, batch, row, i, err))
            return false;
    return true;
}

bool pg_derive(Source *base, Batch *batch, Error *err) {
    PgSource *source = pg_source(base);
    Image *images = ARENA_NEW(batch->arena, Image, batch->row_count);
    size_t count = 0;
    for (size_t row = 0; row < batch->row_count; row++)
        if (op_has_new_image(batch->ops[row]) && !batch_row_lacks_inputs(batch, row))
            images[count++] = batch_new_image(batch, row);
    if (count == 0)
        return true;
    /* The role's own search path stays, since the user's functions may rely on it. */
    Pg *pg = &source->derivation.pg;
    if ((pg->conn == NULL &&
         !pg_connect(pg, source->node->address.secret, PG_ORDINARY, source->owner->stop, err)) ||
        !send_derivation(source, batch->table, images, count, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!take_derived(source, batch, images[i].row, err))
            return false;
    return next_row(&source->derivation, err);
}
