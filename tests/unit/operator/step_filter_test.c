#include "operator/steps.h"

typedef struct {
    const char *expr, *given, *want;
} Case;

static void expect_cases(Arena *arena, const OperatorDriver *driver, const Table *table,
                         const Case *cases, size_t count) {
    for (const Case *one = cases; one < cases + count; one++) {
        Step step = step_open(arena, driver, json_pack("{ss}", "expr", one->expr), table, false);
        expect_text(one->expr, step_run(arena, &step, one->given), one->want);
    }
}

TEST(after_alone_says_which_rows_belong) {
    static const Case cases[] = {
        {"after.state == 'on'", "r:1,on,1 r:2,off,1 i:3,on,1 i:4,off,1 i:5,~,1",
         "r:1,on,1 i:3,on,1"},
        {"after.state == 'on'", "u:1,on,2 u:2,off,2 u:3,~,2 d:4,?,? d:5,off,1",
         "u:1,on,2 d:2,?,? d:3,?,? d:4,?,? d:5,off,1"},
        {"after['n'] > 1.5", "i:1,a,1 i:2,a,2 u:2,a,~", "i:2,a,2 d:2,?,?"},
        {"has(after.n) && 'n' in after && !has(after.m)", "i:1,a,~ d:1,?,?", "i:1,a,~ d:1,?,?"},
        {"after.n == null", "i:1,a,~ i:2,a,2", "i:1,a,~"},
        {"after.exists(name, after[name] == 'x')", "i:1,x,1 i:2,y,2", "i:1,x,1"},
        {"[1, 2].exists(after, after == 2) && size(after) == 3", "i:1,x,1", "i:1,x,1"},
    };
    expect_cases(arena, &step_filter, orders_table(arena, true), cases, COUNT_OF(cases));
}

TEST(op_and_before_are_asked_as_written) {
    static const char SAFE[] = "op == 'd' ? before.state == 'on' : after.state == 'on'";
    static const Case cases[] = {
        {"op != 'd'", "r:1,a,1 i:2,a,1 u:2,b,1 d:2,?,?", "r:1,a,1 i:2,a,1 u:2,b,1"},
        {"op == 'i' || op == 'r'", "r:1,a,1 i:2,a,1 u:2,b,1 d:2,?,?", "r:1,a,1 i:2,a,1"},
        {"ts > 1001", "u:1,a,1 d:1,?,? i:2,a,1", "i:2,a,1"},
        {"op == 'd' || after.n > 1", "u:1,a,1 u:2,a,2 d:3,?,?", "d:1,?,? u:2,a,2 d:3,?,?"},
        {SAFE, "u:1,off,2<1,on,1 u:2,off,2<2,off,1 u:3,on,2<3,off,1 u:4,off,2",
         "d:1,on,1 u:3,on,2<3,off,1 d:4,?,?"},
        {SAFE, "d:1,on,1 d:2,off,1", "d:1,on,1"},
        {SAFE, "d:1,?,?",
         "transform.expression-failed: *old value of \"state\"*REPLICA IDENTITY FULL*"
         "binlog_row_image*"},
        {"op != 'd' && has(after.n) && after.n > 1", "u:1,a,1", "d:1,?,?"},
        {"op == 'u' && before.n != after.n", "u:1,a,2<1,a,1 u:2,b,1<2,a,1 i:3,a,1 d:3,a,1",
         "u:1,a,2<1,a,1"},
        {"op == 'u' && before.id == 1", "u:1,a,1", "*old value of \"id\"*"},
        {"has(before.n)", "i:1,a,1 u:1,a,2 u:1,a,3<1,a,~ d:1,?,? d:2,a,1", "u:1,a,3<1,a,~ d:2,a,1"},
        {"op == 'd' && !has(after.id) && after == {} && before == {'id': 1}", "d:1,?,?", "d:1,?,?"},
        {"size(before) + size(schema) == 0", "r:1,a,1 u:1,a,1<1,a,0 d:1,?,?", "r:1,a,1"},
        {"op == 'ddl' ? schema.origin != '' : true", "i:1,a,1", "i:1,a,1"},
        {"op != 'r' && after.n > 0", "d:1,a,1", "*after.n is read, but a delete has no new row*"},
        {"before.n > 0", "i:1,a,1", "*before.n is read, but an insert has no old row*"},
    };
    expect_cases(arena, &step_filter, orders_table(arena, true), cases, COUNT_OF(cases));
}

TEST(an_insert_that_may_replace_a_row_retracts_it) {
    static const Case cases[] = {
        {"after.n > 1", "r:1,a,1 i:2,a,1", "d:2,?,?"},
        {"op == 'd' || after.n > 1", "i:2,a,1", "d:2,?,?"},
        {"op == 'd'", "i:2,a,1", ""},
    };
    Table *table = orders_table(arena, true);
    table->inserts_replace = true;
    expect_cases(arena, &step_filter, table, cases, COUNT_OF(cases));
}

TEST(a_keyless_delete_follows_its_insert) {
    static const char BOTH[] = "d:1,a,1 d:2,a,2";
    static const Case cases[] = {
        {"after.n > 1", BOTH, "d:2,a,2"},
        {"op == 'd' || after.n > 1", BOTH, "d:2,a,2"},
        {"op != 'd' && after.n > 1", BOTH, ""},
        {"op == 'd'", BOTH, BOTH},
        {"op == 'd' || op == 'u' && after.n > 1", BOTH, BOTH},
        {"after.n > int(now())", BOTH, BOTH},
    };
    expect_cases(arena, &step_filter, orders_table(arena, false), cases, COUNT_OF(cases));
}

TEST(one_filter_serves_tables_with_other_columns) {
    static const char SOME[] = "i:1,a,1 u:2,a,2 d:3,?,?";
    static const Case cases[] = {
        {"src != 'people' || after.age > 1", SOME, SOME},
        {"after.age > 1 && src == 'people'", SOME, ""},
        {"src in ['people', 'pets'] ? after.n == 'x' : after.n > 1", SOME, "u:2,a,2 d:3,?,?"},
        {"!has(after.age) || after.age > 1", SOME, SOME},
        {"src == 'people'", SOME, ""},
        {"src == 'orders' && after.age > 1", SOME, "dsl.unknown-column at *\"age\"*"},
    };
    expect_cases(arena, &step_filter, orders_table(arena, true), cases, COUNT_OF(cases));
}

TEST(a_selector_has_bare_names) {
    static const Case cases[] = {
        {"state == 'on' && ts > 1", "i:1,on,2 u:2,on,1 d:3,?,?", "i:1,on,2 d:2,?,? d:3,?,?"},
        {"after.state == 'on' && has(ts)", "i:1,on,~ i:2,on,1", "i:2,on,1"},
        {"stat == 'on'", "", "dsl.unknown-column at *Did you mean \"state\"?;"},
    };
    Table *table = orders_table(arena, true);
    table->columns[2].name = "ts";
    expect_cases(arena, &operator_filter, table, cases, COUNT_OF(cases));
}

TEST(mistakes_are_found_before_any_row) {
    static const Case offline[] = {
        {"after.n >", "", "dsl.illegal-expression at /it/config/expr: *ends before a value*"},
        {"state == 'on'", "", "dsl.illegal-expression at *no variable \"state\"*after.state*"},
        {"true || afer.n", "", "dsl.illegal-expression at *Did you mean \"after\"?;"},
        {"after.n + 1", "", "dsl.illegal-expression at *neither true nor false*"},
        {"after", "", "dsl.illegal-expression at *neither true nor false*"},
        {"src", "", "dsl.illegal-expression at *neither true nor false*"},
        {"op == 1", "", "dsl.illegal-expression at *never equal*"},
        {"=after.ok", "", "dsl.illegal-expression at *Leave out the =*"},
        {"frob(after.n)", "", "dsl.illegal-expression at *no function*"},
    };
    static const Case opened[] = {
        {"after.stat == 'on'", "",
         "dsl.unknown-column at /it/config/expr: *orders*character 7*Did you mean \"state\"?;"},
        {"before['type'] == 1", "", "dsl.unknown-column at *\"type\"*"},
        {"after.state > 1", "", "dsl.row-expression-type-unsupported at *string and int*"},
        {"after.state", "", "dsl.row-expression-type-unsupported at *neither true nor false*"},
        {"after.state > 1 || after.nope", "", "dsl.row-expression-type-unsupported at *"},
    };
    expect_cases(arena, &step_filter, NULL, offline, COUNT_OF(offline));
    expect_cases(arena, &step_filter, orders_table(arena, true), opened, COUNT_OF(opened));
}

TEST(errors_quote_no_value) {
    static const char *const failing[] = {
        "int(after.state) > 0",
        "decimal(after.state) > 0",
        "timestamp(after.state) > now()",
        "duration(after.state) > duration('1s')",
        "{'a': true}[after.state]",
        "[true][after.n]",
        "'a'.charAt(after.n) == ''",
        "'a'.matches(after.state)",
        "now().getHours(after.state) > 0",
        "size({after.state: 1, after.state: 2}) > 0",
        "after.day < now()",
    };
    Table *table = orders_table(arena, true);
    table_add_column(arena, table, (Column){"day", 4, TYPE_DATE});
    for (size_t i = 0; i < COUNT_OF(failing); i++) {
        Step step =
            step_open(arena, &step_filter, json_pack("{ss}", "expr", failing[i]), table, false);
        const char *got = step_run(arena, &step, "i:1,(77777,77777,77777-01-01");
        expect_text(failing[i], got, "transform.expression-failed: *<value>*");
        assert_null(strstr(got, "77777"));
    }
}

RUN_TESTS(cmocka_unit_test(after_alone_says_which_rows_belong),
          cmocka_unit_test(op_and_before_are_asked_as_written),
          cmocka_unit_test(an_insert_that_may_replace_a_row_retracts_it),
          cmocka_unit_test(a_keyless_delete_follows_its_insert),
          cmocka_unit_test(one_filter_serves_tables_with_other_columns),
          cmocka_unit_test(a_selector_has_bare_names),
          cmocka_unit_test(mistakes_are_found_before_any_row),
          cmocka_unit_test(errors_quote_no_value))
