#include "unit.h"

#include "base/json.h"
#include "operator/join/join.h"

static const char *const ALIASES[] = {"o", "c", "Products"};

static const char *first_problem(const Findings *findings) {
    assert_int_equal(findings->count, 1);
    return arena_printf(findings->arena, "%s: %s", findings->items[0].code,
                        findings->items[0].message);
}

/* The tree with ' for ", or the problem. */
static const char *tree_of(Arena *arena, const char *sql) {
    Findings findings = {arena};
    json_t *tree = join_tree(sql, ALIASES, COUNT_OF(ALIASES), "", &findings);
    if (tree == NULL)
        return first_problem(&findings);
    char *text = (char *)json_finish(arena, tree);
    for (char *quote; (quote = strchr(text, '"')) != NULL;)
        *quote = '\'';
    return text;
}

static void expect(const char *sql, const char *got, const char *wanted) {
    if (text_after(got, wanted) == NULL)
        fail_msg("%.200s\n  gave %s\n  not  %s", sql, got, wanted);
}

#define ON " JOIN c ON c.id = o.c"
#define REFUSED "dsl.join-sql-unsupported: a join cannot have "
#define UNPARSED "dsl.join-sql-not-parsable: "
#define INVALID "actuation.join-sql-invalid: "

TEST(a_query_gives_its_tree_or_says_what_it_cannot_have) {
    static const char *const cases[][2] = {
        {"select * from o;", "{'from':'o','embed':[]}"},
        {"SELECT 1 /* , */ FROM O INNER JOIN `c` ON (o.a = c.x) AND C.\"y y\" = o.b -- end",
         "{'from':'o','embed':[{'from':'c','on':{'x':'a','y y':'b'},'as':'inner'}]}"},
        {"SELECT 1 FROM c RIGHT OUTER JOIN o AS x ON c.id = x.c LEFT JOIN products ON products.id "
         "= x.p",
         "{'from':'o','name':'x','embed':[{'from':'c','on':{'id':'c'},'as':'left'},"
         "{'from':'Products','on':{'id':'p'},'as':'left'}]}"},
        {"SELECT 1 FROM c JOIN c boss ON boss.id = c.boss",
         "{'from':'c','embed':[{'from':'c','name':'boss','on':{'id':'boss'},'as':'inner'}]}"},
        {"SELECT DISTINCT 1 FROM o", REFUSED "DISTINCT"},
        {"SELECT 1 FROM o" ON " GROUP BY 1", REFUSED "GROUP BY"},
        {"SELECT 1 FROM o HAVING 1 = 1", REFUSED "HAVING"},
        {"SELECT count(*) FROM o", REFUSED "the aggregate count"},
        {"SELECT rank() OVER (ORDER BY 1) FROM o", REFUSED "the window function rank"},
        {"SELECT left(a, 1) FROM o", REFUSED "the function left"},
        {"SELECT (SELECT 1) FROM o", REFUSED "a subquery"},
        {"SELECT 1 FROM o WHERE a NOT IN (SELECT 1)", REFUSED "a subquery"},
        {"SELECT 1 FROM o WHERE EXISTS (SELECT 1)", REFUSED "a subquery"},
        {"SELECT 1 FROM (SELECT 1) o", REFUSED "a subquery"},
        {"WITH x AS (SELECT 1) SELECT 1 FROM x", REFUSED "WITH"},
        {"SELECT 1 FROM o WHERE a\n ORDER BY 1", REFUSED "ORDER BY (line 2, column 2 of"},
        {"SELECT 1 FROM o LIMIT 1", REFUSED "LIMIT"},
        {"SELECT 1 FROM o UNION SELECT 1 FROM c", REFUSED "UNION"},
        {"SELECT 1 FROM o FULL" ON, REFUSED "FULL JOIN"},
        {"SELECT 1 FROM o CROSS JOIN c", REFUSED "CROSS JOIN"},
        {"SELECT 1 FROM o, c", REFUSED "a comma"},
        {"SELECT 1 FROM o NATURAL JOIN c", REFUSED "NATURAL JOIN"},
        {"SELECT 1 FROM o JOIN c USING (id)", REFUSED "USING"},
        {"SELECT 1 FROM o JOIN c", REFUSED "a JOIN without ON"},
        {"SELECT 1 FROM o JOIN c ON c.id < o.c", REFUSED "an ON that is not an equality"},
        {"SELECT 1 FROM o" ON " OR c.id = o.d", REFUSED "OR in ON"},
        {"SELECT 1 FROM o" ON " AND c.a = 1", REFUSED "a literal"},
        {"SELECT 1 FROM o" ON " AND o.a = o.b", REFUSED "an ON that does not tie"},
        {"SELECT 1 FROM o" ON " AND c.id = o.b", REFUSED "a column that ON equates"},
        {"SELECT 1 FROM o JOIN c ON id = o.c", REFUSED "an unqualified column"},
        {"SELECT 1 FROM o" ON " JOIN products p ON p.id = c.p", REFUSED "a chain"},
        {"SELECT 1 FROM o" ON " RIGHT JOIN products p ON p.id = o.p", REFUSED "a RIGHT JOIN"},
        {"DELETE FROM o", REFUSED "a statement other than SELECT"},
        {"", UNPARSED},
        {"SELEC 1 FROM o", UNPARSED},
        {"SELECT FROM o", UNPARSED},
        {"SELECT 'a FROM o", UNPARSED "a quote has no end"},
        {"SELECT 1 FROM o /*", UNPARSED "a comment has no end"},
        {"SELECT upper(a, b) FROM o", UNPARSED},
        {"SELECT 1 FROM o; SELECT 2", UNPARSED},
        {"SELECT 1 FROM orders", "actuation.join-source-not-declared"},
        {"SELECT x.a FROM o", INVALID},
        {"SELECT 1 FROM o JOIN o ON o.a = o.b", INVALID},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i][0], tree_of(arena, cases[i][0]), cases[i][1]);
}

static const char *repeated(Arena *arena, const char *text, size_t count) {
    Buffer all = {0};
    while (count-- > 0)
        buffer_add_text(&all, text);
    return buffer_finish(&all, arena);
}

/* A NULL text is NULL. */
static const struct {
    Column column;
    const char *text;
} CELLS[] = {
    {{"o.id", 1, TYPE_INT32, .sql_type = "integer", .identity = 1}, "7"},
    {{"o.c", 2, TYPE_INT64, .sql_type = "bigint"}, "9223372036854775807"},
    {{"o.Total", 3, TYPE_DECIMAL, 6, 2, "numeric(6,2)"}, "10.50"},
    {{"o.rate", 4, TYPE_FLOAT64, .sql_type = "double precision"}, "0.1"},
    {{"o.day", 5, TYPE_DATE, .sql_type = "date"}, "2024-02-29"},
    {{"c.id", 6, TYPE_INT32, .sql_type = "integer"}, NULL},
    {{"c.name", 7, TYPE_TEXT, .sql_type = "text"}, "Zoë 5%"},
    {{"c.code", 8, TYPE_TEXT, .sql_type = "character(3)"}, "US "},
    {{"c.span", 9, TYPE_OTHER, .sql_type = "interval"}, "1 day"},
};

/* Each row as its op and cells, and then the last column's type; or the problem. */
static const char *answer(Arena *arena, const char *sql, const Op *ops, size_t op_count) {
    Findings findings = {arena};
    json_t *root = join_tree(sql, ALIASES, COUNT_OF(ALIASES), "", &findings);
    if (root == NULL)
        return first_problem(&findings);
    json_t *values = json_pack("{ss so}", "sql", sql, "root", root);
    Node node = {"j", &step_join.base, .config = {step_join.base.options, values}, .path = ""};
    Table wide = {.identity_count = 1, .inserts_replace = true};
    for (size_t i = 0; i < COUNT_OF(CELLS); i++)
        table_add_column(arena, &wide, CELLS[i].column);
    void *state;
    const Table *table =
        step_join.open(&(Setup){arena, &node, .findings = &findings}, &wide, &state);
    json_decref(values);
    if (findings.count > 0)
        return first_problem(&findings);

    Batch *batch = batch_new(arena, &wide);
    for (size_t n = 0; n < op_count; n++) {
        size_t row = batch_add_row(batch, ops[n], version_make(1, 1, n), 0);
        for (size_t i = 0; i < (ops[n] == OP_DELETE ? 1 : COUNT_OF(CELLS)); i++) {
            batch->after[i].states[row] = CELLS[i].text ? CELL_PRESENT : CELL_NULL;
            assert_true(!CELLS[i].text ||
                        value_parse(arena, wide.columns[i].kind, slice_of(CELLS[i].text),
                                    &batch->after[i].values[row]));
        }
    }
    View view = view_of(arena, batch, 0, op_count);
    Error err;
    if (!step_join.apply(state, &(Turn){arena, .batch = batch}, &view, &err))
        return arena_strdup(arena, err.message);
    Buffer out = {0};
    for (size_t n = 0; n < view.row_count; n++) {
        buffer_add_char(&out, "riud"[view.ops[view.rows[n]]]);
        for (size_t i = 0; i < table->column_count; i++)
            buffer_printf(&out, " %s",
                          cell_text(arena, (Image){view.columns, view.rows[n]}, table, i));
        buffer_add_text(&out, "; ");
    }
    buffer_add_text(&out, table->columns[table->column_count - 1].sql_type);
    return buffer_finish(&out, arena);
}

static const char *value_of(Arena *arena, const char *expression) {
    const char *got = answer(arena, arena_printf(arena, "SELECT o.id, %s v FROM o" ON, expression),
                             (Op[]){OP_INSERT}, 1);
    return text_after(got, "i 7 ") ? text_after(got, "i 7 ") : got;
}

TEST(values_follow_sql) {
    static const char *const cases[][2] = {
        {"total * 2 + 0.125", "21.125; numeric(9,3)"},
        {"1 - 2 * -3 - 4", "3; bigint"},
        {"rate + 0.2", "0.3; double precision"},
        {"o.c * 4 - o.c * 3", "9223372036854775807; bigint"},
        {"o.c + 1", "column \"v\": 9223372036854775808 does not fit bigint"},
        {"o.id / 2", "3.5000000000000000; numeric(27,16)"},
        {"-2 / 3", "-0.6666666666666667;"},
        {"1 / 2e16", "0.0000000000000001;"},
        {"0.00000000000000004999999999999999999999999999999999999999 / 1", "0.0000000000000000;"},
        {"total / 0", "(null);"},
        {"rate / (total - 10.5)", "(null);"},
        {"c.id + 1", "(null); bigint"},
        {"c.id = 1 OR TRUE", "t;"},
        {"c.id = 1 AND FALSE", "f;"},
        {"NOT c.id = 1 AND TRUE", "(null);"},
        {"c.id = NULL IS NULL", "t;"},
        {"o.id IN (7, NULL)", "t;"},
        {"o.id NOT IN (8, NULL)", "(null);"},
        {"total BETWEEN 10.5 AND '11'", "t;"},
        {"CASE WHEN c.id > 0 THEN 1 WHEN o.id THEN total END", "10.50; numeric(6,2)"},
        {"CASE c.id WHEN NULL THEN 'a' ELSE 'it''s' END", "it's; text"},
        {"COALESCE(c.id, NULL, 0)", "0; integer"},
        {"COALESCE(NULL, day, TIMESTAMP '2000-01-01 01:00:00')", "2024-02-29 00:00:00; timestamp"},
        {"COALESCE(span, NULL)", "1 day; interval"},
        {"day > '2024-02-28' AND day < TIMESTAMP '2024-02-29 00:00:01'", "t;"},
        {"UPPER(name) || '/' || total || code || day", "ZOË 5%/10.50US2024-02-29; text"},
        {"name || c.id", "(null);"},
        {"CHAR_LENGTH(name)", "6; integer"},
        {"SUBSTRING(name FROM 0 FOR 4) || SUBSTRING(name, 6) || SUBSTRING(name, 9, 1)", "Zoë%;"},
        {"name LIKE 'Z%_ _\\%' AND name NOT LIKE 'z%' AND name LIKE '%%5!%%' ESCAPE '!'", "t;"},
        {"name LIKE '%5' OR name LIKE '' OR name LIKE 'Zoë 5%__'", "f;"},
        {"CAST(total AS INT)", "11; integer"},
        {"CAST(name AS VARCHAR(3)) || rate::numeric(3,2)", "Zoë0.10;"},
        {"CAST(total AS DECIMAL(2,1))", "column \"v\": 10.50 does not fit numeric(2,1)"},
        {"CAST('NaN' AS DOUBLE PRECISION) > 1", "t;"},
        {"id", INVALID "the join has several columns"},
        {"o.totl", INVALID "o has no column"},
        {"name + 1", INVALID},
        {"name = 1", INVALID},
        {"span = '24 hours'", INVALID},
        {"day = 'soon'", INVALID},
        {"c.id, 1", INVALID "the join gives two columns named \"id\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i][0], value_of(arena, cases[i][0]), cases[i][1]);
}

TEST(a_row_that_fails_where_is_deleted_by_its_key_alone) {
    static const Op ops[] = {OP_SNAPSHOT, OP_INSERT, OP_UPDATE, OP_DELETE};
    assert_string_equal(answer(arena, "SELECT name, o.id k FROM o" ON " WHERE c.id <> 1", ops, 4),
                        "d (unsent) 7; d (unsent) 7; d (unsent) 7; integer");
    assert_string_equal(answer(arena, "SELECT o.id, 1 FROM o" ON " WHERE total > 1", ops, 4),
                        "r 7 1; i 7 1; u 7 1; d 7 (unsent); integer");
    expect("", answer(arena, "SELECT o.id + 0 FROM o", ops, 4),
           "actuation.join-output-key-not-published");
}

TEST(size_and_depth_are_limited) {
    const char *const cases[] = {
        repeated(arena, "(", 5000),
        repeated(arena, "NOT ", 5000),
        repeated(arena, "- ", 5000),
        repeated(arena, "1+", 5000),
        repeated(arena, " ", 70000),
        arena_printf(arena, "CASE %s END", repeated(arena, "WHEN TRUE THEN 1 ", 2000)),
        arena_printf(arena, "%sTRUE%s", repeated(arena, "(", 60),
                     repeated(arena, " IN (TRUE, TRUE))", 60)),
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i], value_of(arena, cases[i]), REFUSED);
}

TEST(no_mix_of_tokens_goes_wrong) {
    static const char *const tokens[] = {
        "total", "name",   "day",       "span",       "c.id",      "rate", "1",
        "0.5",   "'1'",    "NULL",      "TRUE",       "+",         "/",    "||",
        "=",     "(",      ")",         ",",          "AND",       "NOT",  "IS NULL",
        "IN (",  "LIKE",   "COALESCE(", "SUBSTRING(", "CASE WHEN", "THEN", "END",
        "::int", "::text", "::date",    "'",          "."};
    uint64_t seed = 1;
    size_t answered = 0;
    for (size_t i = 0; i < 20000; i++) {
        const char *text = "";
        for (uint64_t left = 1 + next_random(&seed) % 5; left > 0; left--)
            text =
                arena_printf(arena, "%s %s", text, tokens[next_random(&seed) % COUNT_OF(tokens)]);
        answered += strchr(value_of(arena, text), ';') != NULL;
        arena_reset(arena);
    }
    assert_in_range(answered, 1000, 10000);
}

RUN_TESTS(cmocka_unit_test(a_query_gives_its_tree_or_says_what_it_cannot_have),
          cmocka_unit_test(values_follow_sql),
          cmocka_unit_test(a_row_that_fails_where_is_deleted_by_its_key_alone),
          cmocka_unit_test(size_and_depth_are_limited),
          cmocka_unit_test(no_mix_of_tokens_goes_wrong))
