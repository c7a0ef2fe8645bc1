/* The view of a table's current rows. scan.c picks the same rows without SQL. */
#include "base/text.h"
#include "sink/bigquery/bigquery.h"

typedef struct {
    Arena arena;
    const BqTable *table;
    const char *log; /* quoted */
} Query;

static const char *version_sql(Query *query, Version version) {
    return arena_printf(&query->arena, "CAST('%s' AS BIGNUMERIC)",
                        bq_version_text(&query->arena, version));
}

static const char *below(Query *query, uint32_t generation) {
    if (generation > VERSION_MAX_GENERATION)
        return "TRUE";
    return arena_printf(&query->arena, "_zb_lsn < %s",
                        version_sql(query, version_make(generation, 0, 0)));
}

/* The row is not older than the last of the barriers that meet the condition. */
static const char *past_barriers(Query *query, const char *condition) {
    return arena_printf(&query->arena,
                        "_zb_lsn >= (SELECT COALESCE(MAX(_zb_lsn), 0) FROM %s AS _zb_log"
                        " WHERE _zb_op = 'truncate' AND %s)",
                        query->log, condition);
}

/* The row is not between a barrier and its floor. BigQuery may refuse a correlated subquery that
 * has no equality, so the versions that are hidden are listed. */
static const char *outside_spans(Query *query) {
    return arena_printf(&query->arena,
                        "_zb_lsn NOT IN (\n"
                        "  SELECT DISTINCT _zb_log._zb_lsn FROM %s AS _zb_log CROSS JOIN (\n"
                        "    SELECT _zb_floor, MAX(_zb_lsn) AS _zb_lsn FROM %s AS _zb_log"
                        " WHERE _zb_op = 'truncate' GROUP BY _zb_floor\n"
                        "  ) AS _zb_barrier\n"
                        "  WHERE _zb_log._zb_lsn >= _zb_barrier._zb_floor"
                        " AND _zb_log._zb_lsn < _zb_barrier._zb_lsn\n"
                        ")",
                        query->log, query->log);
}

/* Orders rows of one version: the last that was written comes first. But an earlier owner may write
 * a change late and without a column that has been added since, which must not blank its default.
 * Copied rows and deletes count as blank, so that among those only the time decides. */
static const char *tiebreak_sql(Query *query) {
    Buffer blanks = {0};
    for (size_t i = 0; i < query->table->table->column_count; i++)
        if (query->table->columns[i].fill != NULL)
            buffer_item(&blanks, " + ",
                        "CASE WHEN _zb_op = 'snapshot' OR `%s` IS NULL THEN 1 ELSE 0 END",
                        query->table->columns[i].field);
    buffer_item(&blanks, ", ", "_zb_synced_at DESC");
    return buffer_finish(&blanks, &query->arena);
}

static const char *column_sql(Query *query, size_t index) {
    Arena *arena = &query->arena;
    const Column *column = &query->table->table->columns[index];
    const BqColumn *own = &query->table->columns[index];
    if (own->since == 0)
        return text_equal(own->field, own->name)
                   ? arena_printf(arena, "`%s`", own->name)
                   : arena_printf(arena, "`%s` AS `%s`", own->field, own->name);
    Value fill;
    BqFit fit;
    bool has_fill = bq_fill_of(arena, column, own, &fill, &fit);
    return arena_printf(arena, "CASE WHEN _zb_lsn >= %s THEN `%s` ELSE %s END AS `%s`",
                        version_sql(query, own->since), own->field,
                        has_fill ? bq_value_sql(arena, column->kind, own->type, fill) : "NULL",
                        own->name);
}

/* BigQuery cannot partition by a float. Under a dataset's collation, keys that differ in case would
 * be taken for one. */
static const char *key_sql(Query *query) {
    const BqTable *table = query->table;
    Buffer key = {0};
    for (size_t i = 0; i < table->table->key_count; i++) {
        const BqColumn *column = &table->columns[table->table->key[i]];
        bool is_collated = field_text(bq_field(table->log, column->field), "collation")[0] != '\0';
        if (is_collated || column->type == BQ_FLOAT64)
            buffer_item(&key, ", ", "CAST(`%s` AS %s)", column->field,
                        is_collated ? "BYTES" : "STRING");
        else
            buffer_item(&key, ", ", "`%s`", column->field);
    }
    return buffer_finish(&key, &query->arena);
}

/* A key's row is that of its highest version. It is picked before the barriers that have a floor
 * apply, or they would bring back a row that it had replaced. */
static const char *keyed_sql(Query *query, const char *shown, const char *not_swept) {
    return arena_printf(&query->arena,
                        "FROM (\n"
                        "  SELECT *, ROW_NUMBER() OVER (PARTITION BY %s"
                        " ORDER BY _zb_lsn DESC, %s) AS _zb_rank\n"
                        "  FROM %s AS _zb_log\n"
                        "  WHERE %s\n"
                        ")\n"
                        "WHERE _zb_rank = 1 AND NOT _zb_deleted%s",
                        key_sql(query), tiebreak_sql(query), query->log, shown, not_swept);
}

/* Equal rows share a hash, and each of them that is not a repeat adds a copy or takes one away. A
 * delete that found no copy must not take a later one, so there are as many as the highest sum,
 * counting from the newest row back. */
static const char *keyless_sql(Query *query, const char *shown, const char *not_swept) {
    return arena_printf(
        &query->arena,
        "FROM (\n"
        "  SELECT *, MAX(_zb_sum) OVER (PARTITION BY _zb_row_hash) AS _zb_copies,\n"
        "    ROW_NUMBER() OVER (PARTITION BY _zb_row_hash ORDER BY _zb_deleted, _zb_lsn DESC)"
        " AS _zb_rank\n"
        "  FROM (\n"
        "    SELECT *, SUM(CASE WHEN _zb_deleted THEN -1 ELSE 1 END) OVER (PARTITION BY "
        "_zb_row_hash"
        " ORDER BY _zb_lsn DESC, _zb_row_id DESC, _zb_deleted ROWS UNBOUNDED PRECEDING) AS "
        "_zb_sum\n"
        "    FROM (\n"
        "      SELECT *, ROW_NUMBER() OVER (PARTITION BY _zb_lsn, _zb_row_id, _zb_op"
        " ORDER BY %s) AS _zb_repeat\n"
        "      FROM %s AS _zb_log\n"
        "      WHERE %s%s\n"
        "    )\n"
        "    WHERE _zb_repeat = 1\n"
        "  )\n"
        ")\n"
        "WHERE _zb_rank <= _zb_copies",
        tiebreak_sql(query), query->log, shown, not_swept);
}

/* In a shared table a pipeline's barriers hide only its own rows, and no generation is held back.
 */
static const char *view_sql(Query *query, const BqSink *sink, BqScope scope) {
    Arena *arena = &query->arena;
    const char *shown, *not_swept = "";
    if (scope.first == 0) {
        const char *bound = below(query, scope.generation + 1);
        shown = arena_printf(arena, "%s AND %s", bound, past_barriers(query, bound));
    } else {
        shown = past_barriers(query, "_zb_floor IS NULL");
        not_swept = arena_printf(arena, " AND %s", outside_spans(query));
    }
    Buffer columns = {0};
    for (size_t i = 0; i < query->table->table->column_count; i++)
        buffer_item(&columns, ", ", "%s", column_sql(query, i));
    return arena_printf(arena, BQ_RECORD_MARK "%s\nSELECT %s\n%s",
                        bq_record_text(arena, sink, query->table, scope),
                        buffer_finish(&columns, arena),
                        query->table->table->key_count > 0 ? keyed_sql(query, shown, not_swept)
                                                           : keyless_sql(query, shown, not_swept));
}

/* The etag is from the session's start, so an owner that has lost its lease cannot put back an
 * older view. A conflict is none if it was with our own call, whose reply was lost. */
static bool send_view(const BqSink *sink, BqClient *client, BqTable *table, const char *sql,
                      Error *err) {
    const BqAddress *address = &sink->service.address;
    json_t *body = json_pack("{s{ss ss ss} s{ss sb}}", "tableReference", "projectId",
                             address->project, "datasetId", address->dataset, "tableId",
                             table->view_name, "view", "query", sql, "useLegacySql", false);
    BqCall call = {"POST", NULL, "/tables"};
    if (table->view != NULL)
        call = (BqCall){"PATCH", table->view_name, .etag = field_text(table->view, "etag")};
    json_t *reply = bq_call_with(client, call, body, err);
    if (reply != NULL) {
        json_decref(table->view);
        table->view = reply;
        return true;
    }
    if (client->status == BQ_NOT_FOUND && table->view != NULL)
        err->code = ERR_OUTDATED;
    Error ignored;
    return err->code == ERR_OUTDATED &&
           bq_get_table(client, table->view_name, &table->view, &ignored) &&
           text_equal(bq_view_query(table->view), sql);
}

bool bq_put_view(BqSink *sink, BqClient *client, BqTable *table, Error *err) {
    Query query = {.table = table};
    Arena *arena = &query.arena;
    query.log = bq_table_sql(arena, sink, table->name);
    BqScope scope = bq_own_scope(table);
    /* Only a dry run comes here before the copy has its generation. */
    scope.generation += table->target->state->phase == PHASE_PENDING;
    const char *sql = view_sql(&query, sink, scope);
    bool is_put = text_equal(bq_view_query(table->view), sql) ||
                  owner_rehearses(sink->owner,
                                  arena_printf(arena, "CREATE OR REPLACE VIEW %s AS\n%s",
                                               bq_table_sql(arena, sink, table->view_name), sql)) ||
                  send_view(sink, client, table, sql, err) ||
                  error_wrap(err, "defining the view %s", table->view_name);
    arena_free(arena);
    return is_put;
}
