/* QuerySource: the answer to one statement that only reads. */
#include "base/text.h"
#include "client/catalog.h"
#include "client/pg_value.h"
#include "client/scan.h"
#include "plan/reader.h"
#include "source/query/confine.h"
#include "source/query/latest.h"

static const Option OPTIONS[] = {
    {"sql", OPTION_TEXT, "SQL", NULL, "The query", .is_required = true},
    CONNECTION_OPTION,
    {0},
};

typedef struct {
    const char *sql;
    Table table;
} Query;

static bool add_column(Arena *arena, DbKind kind, Table *table, Column column, Error *err) {
    if (text_after(column.name, LATEST_RANK) != NULL)
        return true;
    if (catalog_find_column(kind, table, column.name) >= 0) {
        error_set(err, ERR_CONFIG, "its answer has two columns named \"%.100s\"", column.name);
        return error_hint(err, "Name one of them otherwise, with AS.");
    }
    table_add_column(arena, table, column);
    return true;
}

static bool expect_result(Pg *pg, int sent, PGresult **result, Error *err) {
    *result = NULL;
    return (sent == 1 || pg_fail(pg, NULL, err)) && pg_next_result(pg, result, err) &&
           (PQresultStatus(*result) == PGRES_COMMAND_OK || pg_fail(pg, *result, err)) &&
           pg_finish(pg, err);
}

/* Preparing it shows that it is one whole statement, which can then stand in parentheses. */
static bool describe_postgres(Db *db, Arena *arena, Query *query, Error *err) {
    Pg *pg = &db->pg;
    PGresult *prepared, *shape = NULL;
    bool going =
        expect_result(pg, PQsendPrepare(pg->conn, "", query->sql, 0, NULL), &prepared, err) &&
        expect_result(pg, PQsendDescribePrepared(pg->conn, ""), &shape, err);
    for (int i = 0; going && i < PQnfields(shape); i++) {
        Rows type = {0};
        going = db_query(
            db, arena, "SELECT format_type($1, $2), typtype = 'e' FROM pg_type WHERE oid = $1",
            PARAMS(param_int(PQftype(shape, i)), param_int(PQfmod(shape, i))), &type, err);
        Column column = {arena_strdup(arena, PQfname(shape, i)), .sql_type = rows_text(&type, 0, 0),
                         .comparable = ""};
        pg_type_column(&column, PQftype(shape, i), PQfmod(shape, i), rows_bool(&type, 0, 1));
        going = going && add_column(arena, DB_POSTGRES, &query->table, column, err);
    }
    PQclear(prepared);
    PQclear(shape);
    return going;
}

static bool describe_sqlite(Db *db, Arena *arena, Query *query, Error *err) {
    sqlite3_stmt *statement;
    const char *rest;
    if (sqlite3_prepare_v2(db->sqlite.db, query->sql, -1, &statement, &rest) != SQLITE_OK)
        return sqlite_fail(&db->sqlite, err);
    bool going = (*rest == '\0' && sqlite3_stmt_readonly(statement)) ||
                 error_set(err, ERR_CONFIG, "it must be one statement, which only reads");
    for (int i = 0; going && i < sqlite3_column_count(statement); i++) {
        const char *declared = sqlite3_column_decltype(statement, i);
        going =
            add_column(arena, DB_SQLITE, &query->table,
                       catalog_sqlite_column(arena_strdup(arena, sqlite3_column_name(statement, i)),
                                             arena_strdup(arena, declared ? declared : "")),
                       err);
    }
    sqlite3_finalize(statement);
    return going;
}

static const Table *describe(const ReaderSetup *setup, void **state, Error *err) {
    Arena *arena = setup->arena;
    Db *db = setup->db;
    Query *query = *state = ARENA_NEW(arena, Query, 1);
    query->table.label = setup->node->id;
    bool is_guests = setup->node->is_guests;
    bool described =
        latest_rewrite(arena, config_text(&setup->node->config, "sql"), &query->sql, err) &&
        (!is_guests || confine_begin(db, arena, query->sql, err)) &&
        (db->kind == DB_POSTGRES ? describe_postgres : describe_sqlite)(db, arena, query, err);
    if (is_guests)
        confine_end(db);
    if (!described)
        return NULL;
    if (query->table.column_count == 0) {
        error_set(err, ERR_CONFIG, "it must be a query that gives columns");
        return NULL;
    }
    return &query->table;
}

/* COPY takes a query that writes, but not as a subquery. */
static bool read_rows(const ReaderSetup *setup, void *state, const Reception *reception,
                      Error *err) {
    const Query *query = state;
    Db *db = setup->db;
    bool is_guests = setup->node->is_guests;
    bool was_read =
        (!is_guests || confine_begin(db, setup->arena, query->sql, err)) &&
        (db->kind != DB_POSTGRES ||
         db_exec(db, PG_PLAN_FREELY("on") ", set_config('enable_bitmapscan', 'on', true)",
                 NO_PARAMS, err)) &&
        scan_table(db, &query->table, arena_printf(setup->arena, "(%s) answer", query->sql),
                   reception->take, reception->context, err);
    if (is_guests)
        confine_end(db);
    return was_read;
}

static void check(const Config *config, const char *path, Findings *findings) {
    const char *sql;
    Error err;
    if (latest_rewrite(findings->arena, config_text(config, "sql"), &sql, &err))
        return;
    findings_at(findings, "dsl.illegal-value", arena_printf(findings->arena, "%s/sql", path), "%s",
                err.message);
    findings_hint(findings, "%s", err.hint);
}

const ReaderDriver reader_query = {
    .base = {"QuerySource", ROLE_READER, .options = OPTIONS, .check = check},
    .has_database = true,
    .is_complete = true,
    .describe = describe,
    .read = read_rows,
};
