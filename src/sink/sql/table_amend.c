/* Updates that create no row, and leave alone one that has changed since it was read. */
#include "client/bulk.h"
#include "client/pg_value.h"
#include "sink/sql/table_parts.h"

/* The written values as the table would round them. A cast would cut text that is too long. */
static const char *as_stored_sql(const TableSink *sink, Arena *arena, const Amendment *amendment) {
    Buffer sql = {0};
    for (size_t i = 0; i < amendment->written.count; i++) {
        size_t index = amendment->written.indexes[i];
        const Column *column = &amendment->part->table->columns[index];
        int found = table_find_column(&sink->found.table, column->name);
        const char *type =
            found >= 0 ? sink->found.table.columns[found].sql_type : column->sql_type;
        if (column->kind == TYPE_TEXT)
            buffer_item(&sql, ", ",
                        "CASE WHEN sent.c%zu::%s = sent.c%zu THEN sent.c%zu::%s ELSE sent.c%zu END",
                        index + 1, type, index + 1, index + 1, type, index + 1);
        else
            buffer_item(&sql, ", ", "sent.c%zu::%s", index + 1, type);
    }
    return buffer_finish(&sql, arena);
}

/* Rows are compared by their text, which every type has. */
static bool amend_postgres(TableSink *sink, Arena *arena, const Amendment *amendment, Error *err) {
    const Table *table = amendment->part->table;
    const ColumnList lists[] = {sql_key(table), amendment->written, amendment->guarded};
    Param *params = NULL;
    size_t count = 0;
    Buffer sent = {0};
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        bool is_old = list + 1 == COUNT_OF(lists);
        for (size_t i = 0; i < lists[list].count; i++) {
            size_t column = lists[list].indexes[i];
            ARENA_PUSH(arena, params, count,
                       bulk_array(arena, table->columns[column].kind,
                                  is_old ? amendment->olds : amendment->images, amendment->count,
                                  column));
            buffer_item(&sent, ", ", "%s AS %s%zu",
                        pg_unnest_sql(arena, &table->columns[column], count), is_old ? "old" : "c",
                        column + 1);
        }
    }
    const char *sql =
        arena_printf(arena,
                     "UPDATE %s AS mirror SET %s FROM (SELECT %s) sent WHERE %s AND ROW(%s)::text "
                     "= ROW(%s)::text"
                     " AND ROW(%s)::text <> ROW(%s)::text",
                     amendment->part->mirror.from,
                     sql_each(arena, table, amendment->written, "@ = sent.c#", ", "),
                     buffer_finish(&sent, arena),
                     sql_each(arena, table, sql_key(table), "mirror.@~ = sent.c#~", " AND "),
                     sql_each(arena, table, amendment->guarded, "mirror.@", ", "),
                     sql_each(arena, table, amendment->guarded, "sent.old#", ", "),
                     sql_each(arena, table, amendment->written, "mirror.@", ", "),
                     as_stored_sql(sink, arena, amendment));
    return db_exec(sink->sql->db, sql, (Params){params, count}, err);
}

/* The parameters are each column's new value, then each old one, then whether that is unsent. */
static const char *sqlite_sql(Arena *arena, const Amendment *amendment) {
    const Table *table = amendment->part->table;
    Buffer olds = {0};
    for (size_t i = 0; i < amendment->guarded.count; i++) {
        size_t column = amendment->guarded.indexes[i];
        buffer_item(&olds, ", ", "iif(?%zu, %s, ?%zu)", 2 * table->column_count + column + 1,
                    sql_name(arena, table->columns[column].name), table->column_count + column + 1);
    }
    return arena_printf(arena, "UPDATE %s SET %s WHERE %s AND (%s) IS (%s) AND (%s) IS NOT (%s)",
                        amendment->part->mirror.sql_name,
                        sql_each(arena, table, amendment->written, "@ = ?#", ", "),
                        sql_each(arena, table, sql_key(table), "@ = ?#", " AND "),
                        sql_each(arena, table, amendment->guarded, "@ COLLATE BINARY", ", "),
                        buffer_finish(&olds, arena),
                        sql_each(arena, table, amendment->written, "@ COLLATE BINARY", ", "),
                        sql_each(arena, table, amendment->written, "?#", ", "));
}

static bool amend_sqlite(TableSink *sink, Arena *arena, const Amendment *amendment, Error *err) {
    Sqlite *sqlite = &sink->sql->db->sqlite;
    const Table *table = amendment->part->table;
    size_t count = table->column_count;
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(sqlite->db, sqlite_sql(arena, amendment), -1, &statement, NULL) !=
        SQLITE_OK)
        return sqlite_fail(sqlite, err);
    bool going = true;
    for (size_t row = 0; going && row < amendment->count; row++) {
        for (size_t i = 0; i < count; i++)
            sqlite_bind_cell(statement, i + 1, &table->columns[i], amendment->images[row], i,
                             &sink->sql->buffer);
        for (size_t j = 0; j < amendment->guarded.count; j++) {
            size_t i = amendment->guarded.indexes[j];
            sqlite_bind_cell(statement, count + i + 1, &table->columns[i], amendment->olds[row], i,
                             &sink->sql->buffer);
            sqlite3_bind_int(statement, (int)(2 * count + i + 1),
                             image_state(amendment->olds[row], i) == CELL_UNSENT);
        }
        going = sqlite3_step(statement) == SQLITE_DONE || sqlite_fail(sqlite, err);
        sqlite3_reset(statement);
    }
    sqlite3_finalize(statement);
    return going;
}

bool table_sink_amend(TableSink *sink, const Amendment *amendment, Error *err) {
    Arena arena = {0};
    bool amended = amendment->count == 0 || amendment->written.count == 0 ||
                   (sink->sql->db->kind == DB_POSTGRES ? amend_postgres : amend_sqlite)(
                       sink, &arena, amendment, err);
    arena_free(&arena);
    return amended || error_wrap(err, "writing to %s", sink->name);
}
