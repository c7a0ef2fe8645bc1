/* Reads rows back. */
#include <inttypes.h>

#include "client/pg_rows.h"
#include "client/scan.h"
#include "sink/sql/postgres.h"

/* A row's number is its page times this, plus its place on the page. */
enum { PLACES_PER_PAGE = 2048 };

bool pg_sink_scan(SqlSink *sink, const Table *table, const char *from, BatchVisitor *visit,
                  void *context, Error *err) {
    Arena *arena = &sink->scratch;
    /* An existing table's integers may be wider than the source's. */
    Table wide = *table;
    wide.columns = ARENA_NEW(arena, Column, table->column_count);
    Buffer items = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        Column *column = &wide.columns[i];
        *column = table->columns[i];
        bool is_narrow = column->kind == TYPE_INT16 || column->kind == TYPE_INT32;
        buffer_item(&items, ", ", "%s%s", pg_select_item(arena, column->name, column->kind),
                    is_narrow ? "::int8" : "");
        column->kind = is_narrow ? TYPE_INT64 : column->kind;
    }
    return scan_select(sink->db, &wide,
                       arena_printf(arena, "SELECT %s FROM %s", buffer_finish(&items, arena), from),
                       visit, context, err);
}

const char *pg_sink_span_sql(Arena *arena, const SqlTable *table) {
    return arena_printf(arena,
                        "SELECT 0, pg_relation_size(%s) / current_setting('block_size')::int * %d",
                        sql_literal(arena, table->staging.sql_name), PLACES_PER_PAGE);
}

const char *pg_sink_between_sql(Arena *arena, const SqlTable *table, int64_t lowest,
                                int64_t highest) {
    (void)table;
    return arena_printf(arena,
                        "ctid BETWEEN '(%" PRId64 ",%" PRId64 ")' AND '(%" PRId64 ",%" PRId64 ")'",
                        lowest / PLACES_PER_PAGE, lowest % PLACES_PER_PAGE,
                        highest / PLACES_PER_PAGE, highest % PLACES_PER_PAGE);
}
