/* The clauses of a SELECT. What is SQL, but not of the subset, is refused by its name. */
#include "base/text.h"
#include "operator/join/lexer.h"

static const char ROW_FOR_ROW[] = "A join gives at most one row for each row of its first table.";
static const char USE_ON[] =
    "Write JOIN or LEFT JOIN with ON, as in: JOIN c ON c.id = o.customer_id";
static const char ONLY_ALIASES[] = "FROM and JOIN take the aliases of the step's from.";

typedef struct {
    const char *words, *construct, *hint;
} Refusal;

static const Refusal STARTS[] = {
    {"WITH", "WITH, or any other subquery", ONLY_ALIASES},
    {"INSERT UPDATE DELETE MERGE CREATE DROP ALTER TRUNCATE VALUES",
     "a statement other than SELECT", "Write one SELECT."},
    {0},
};

static const Refusal JOINS[] = {
    {"FULL", "FULL JOIN", ROW_FOR_ROW},  {"CROSS", "CROSS JOIN", USE_ON},
    {"NATURAL", "NATURAL JOIN", USE_ON}, {",", "a comma between tables", USE_ON},
    {"USING", "USING", USE_ON},          {0},
};

static const Refusal CLAUSES[] = {
    {"GROUP", "GROUP BY", ROW_FOR_ROW},
    {"HAVING", "HAVING", "Use WHERE."},
    {"WINDOW QUALIFY", "a window", ROW_FOR_ROW},
    {"ORDER", "ORDER BY", "Sort when you read the output."},
    {"LIMIT", "LIMIT", ROW_FOR_ROW},
    {"OFFSET", "OFFSET", ROW_FOR_ROW},
    {"FETCH", "FETCH", ROW_FOR_ROW},
    {"UNION", "UNION", "Use a step of type union."},
    {"INTERSECT", "INTERSECT", ROW_FOR_ROW},
    {"EXCEPT", "EXCEPT", ROW_FOR_ROW},
    {"FOR", "a FOR clause", "Leave it out."},
    {"INTO", "INTO", "Name the output in the pipeline's view or serve."},
    {0},
};

static void refuse(SqlLexer *in, const Refusal *refusals) {
    for (; refusals->words != NULL; refusals++)
        if (lex_at(in, refusals->words))
            query_refuse(in->query, in->text.data, refusals->construct, refusals->hint);
}

static const char *parse_name(SqlLexer *in) {
    if (lex_take(in, "AS"))
        return lex_expect_name(in);
    return lex_at_name(in) ? lex_take_text(in) : NULL;
}

static void parse_items(SqlLexer *in, Query *query) {
    if (lex_at(in, "DISTINCT"))
        query_refuse(query, in->text.data, "DISTINCT", ROW_FOR_ROW);
    lex_take(in, "ALL");
    do {
        SqlItem item = {parse_sql_item(in)};
        if (item.value->form != SQL_STAR)
            item.name = parse_name(in);
        ARENA_PUSH(in->arena, query->items, query->item_count, item);
    } while (lex_take(in, ","));
}

static void parse_relation(SqlLexer *in, Query *query, SqlJoin join) {
    SqlRelation relation = {.join = join, .at = in->text.data};
    if (lex_at(in, "( LATERAL"))
        query_refuse(query, relation.at, "a subquery, or tables in brackets", ONLY_ALIASES);
    if (query->relation_count == SQL_MAX_TABLES)
        query_refuse(query, relation.at, "more than 64 tables", "Split it into several joins.");
    if (!lex_at_name(in))
        lex_miss(in, "a table");
    relation.alias = lex_take_text(in);
    if (lex_at(in, ". ("))
        query_refuse(query, relation.at,
                     lex_at(in, ".") ? "a table with a schema" : "a table function", ONLY_ALIASES);
    relation.name = parse_name(in);
    if (join != SQL_FROM) {
        refuse(in, JOINS);
        if (in->kind == LEX_END || lex_at(in, "JOIN INNER LEFT RIGHT WHERE ;"))
            query_refuse(query, relation.at, "a JOIN without ON", USE_ON);
        lex_expect(in, "ON");
        relation.on = parse_sql_value(in);
    }
    ARENA_PUSH(in->arena, query->relations, query->relation_count, relation);
}

static void parse_from(SqlLexer *in, Query *query) {
    if (in->kind == LEX_END)
        query_refuse(query, query->sql, "a SELECT without FROM", ONLY_ALIASES);
    refuse(in, CLAUSES);
    lex_expect(in, "FROM");
    parse_relation(in, query, SQL_FROM);
    for (refuse(in, JOINS); lex_at(in, "JOIN INNER LEFT RIGHT"); refuse(in, JOINS)) {
        SqlJoin join = lex_take(in, "LEFT")    ? SQL_LEFT
                       : lex_take(in, "RIGHT") ? SQL_RIGHT
                                               : SQL_INNER;
        lex_take(in, join == SQL_INNER ? "INNER" : "OUTER");
        lex_expect(in, "JOIN");
        parse_relation(in, query, join);
    }
}

Query *query_parse(const char *sql, const char *path, Findings *findings) {
    Query *query = ARENA_NEW(findings->arena, Query, 1);
    *query = (Query){.sql = sql, .path = path, .findings = findings};
    if (strlen(sql) > SQL_MAX_BYTES)
        query_refuse(query, sql, "more than 64 KiB of SQL", "Compute some columns in a later map.");
    if (!text_is_utf8(slice_of(sql)))
        query_fail(query, SQL_NOT_PARSABLE, sql, "the join's SQL is not UTF-8");
    SqlLexer in = lex_open(query);
    refuse(&in, STARTS);
    lex_expect(&in, "SELECT");
    parse_items(&in, query);
    parse_from(&in, query);
    if (lex_take(&in, "WHERE"))
        query->where = parse_sql_value(&in);
    refuse(&in, CLAUSES);
    lex_take(&in, ";");
    if (in.kind != LEX_END)
        lex_miss(&in, "its end");
    return query->has_failed ? NULL : query;
}
