#include "operator/steps.h"

/* fields is JSON with ` for its quotes. */
static Step open_map(Arena *arena, const Table *table, const char *fields, bool is_strict,
                     bool keeps_before) {
    char *text = arena_strdup(arena, fields);
    for (char *at = text; (at = strchr(at, '`')) != NULL;)
        *at = '"';
    json_t *config =
        json_pack("{so sb}", "fields", json_loads(text, 0, NULL), "is_strict", is_strict);
    return step_open(arena, &step_map, config, table, keeps_before);
}

/* Each column's name, with its number if that is a source's, and a ! if it is in the key. */
static const char *layout(Arena *arena, const Table *table) {
    Buffer text = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        buffer_item(&text, " ", "%s", column->name);
        if (column->number < 1000)
            buffer_printf(&text, "#%d", column->number);
        buffer_add_text(&text, column->is_key ? "!" : "");
        assert_int_equal(column->identity > 0, column->is_key);
        for (size_t j = 0; j < i; j++)
            assert_int_not_equal(table->columns[j].number, column->number);
    }
    return buffer_finish(&text, arena);
}

TEST(rules_come_first_and_read_the_input) {
    static const struct {
        const char *fields, *layout, *row;
    } cases[] = {
        {"{}", "id#1! state#2 n#3", "i:1,on,5"},
        {"{`count`: `$n`, `state`: false}", "count#3 id#1!", "i:5,1"},
        {"{`n`: `$state`, `state`: `$n`}", "n#2 state#3 id#1!", "i:on,5,1"},
        {"{`n`: `$state`}", "n#2 id#1!", "i:on,1"},
        {"{`n`: `$gone`, `x`: `$gone`, `y`: false}", "id#1! state#2 n#3", "i:1,on,5"},
        {"{`n`: `=after.n * 2`, `m`: `=after.n + 1`}", "n m id#1! state#2", "i:10,6,1,on"},
        {"{`a`: `$id`, `b`: `$id`}", "a#1! b state#2 n#3", "i:1,1,on,5"},
        {"{`a`: `=after.id`}", "a id#1! state#2 n#3", "i:1,1,on,5"},
        {"{`a`: `=after.id`, `id`: false}", "a#1! state#2 n#3", "i:1,on,5"},
        {"{`id`: `=after.id + 1`}", "id state#2 n#3", "i:2,on,5"},
        {"{`id`: false}", "state#2 n#3", "i:on,5"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Step step = open_map(arena, orders_table(arena, true), cases[i].fields, false, false);
        expect_text(cases[i].fields, step_run(arena, &step, "i:1,on,5"), cases[i].row);
        expect_text(cases[i].fields, layout(arena, step.output), cases[i].layout);
        assert_int_equal(step.output->identity_count, 1);
        assert_int_equal(step.output->key_count, strchr(cases[i].layout, '!') != NULL);
    }
}

TEST(results_and_literals_have_types) {
    static const struct {
        const char *rule, *type, *value;
    } cases[] = {
        {"true", "boolean", "t"},
        {"`=false`", "boolean", "f"},
        {"-9007199254740993", "bigint", "-9007199254740993"},
        {"0.30000000000000004", "double precision", "0.30000000000000004"},
        {"null", "text", "~"},
        {"`$`", "text", "$"},
        {"`after.n`", "text", "after.n"},
        {"[0.1, `$n`, {`a`: false, `b`: 0.30000000000000004}]", "json",
         "[0.1,\"$n\",{\"a\":false,\"b\":0.30000000000000004}]"},
        {"`=after.n`", "integer", "5"},
        {"`=decimal('0.10') * after.n`", "numeric", "0.50"},
        {"`=after.n / 2.0`", "double precision", "2.5"},
        {"`=timestamp(ts)`", "timestamp with time zone", "1970-01-01 00:16:40+00:00"},
        {"`=bytes(after.state)`", "bytea", "\\x6f6e"},
        {"`=src + '/' + op`", "text", "orders/i"},
        {"`=[after.n, after.state]`", "json", "[5,\"on\"]"},
        {"`=after`", "json", "{\"id\":1,\"state\":\"on\",\"n\":5}"},
        {"`=has(after.m) ? after.m : 0`", "bigint", "0"},
        {"`=src == 'orders' ? after.n : 0.5`", "double precision", "5"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Step step = open_map(arena, orders_table(arena, true),
                             arena_printf(arena, "{`x`: %s}", cases[i].rule), false, false);
        assert_string_equal(step_run(arena, &step, "i:1,on,5"),
                            arena_printf(arena, "i:%s,1,on,5", cases[i].value));
        assert_string_equal(step.output->columns[0].sql_type, cases[i].type);
    }
}

TEST(old_rows_are_projected_as_far_as_they_are_known) {
    static const struct {
        const char *rule, *given, *want;
    } cases[] = {
        {"10 / after.n", "d:1,?,? d:2,a,5 d:3,a,0 d:4,a,~", "d:?,1 d:2,2 d:?,3 d:~,4"},
        {"10 / after.n", "u:1,a,1<1,a,2 u:2,a,1 u:3,a,1<3,a,0", "u:10,1<5,1 u:10,2<?,? u:10,3<?,3"},
        {"after.id + 1", "u:1,a,1<1,?,? d:2,?,?", "u:2,1<2,1 d:3,2"},
        {"has(after.n) ? 1 : 0", "d:1,?,? d:2,a,1", "d:?,1 d:1,2"},
        {"size(after)", "d:1,?,? d:2,a,1", "d:?,1 d:3,2"},
        {"op", "r:1,a,1 d:1,?,?", "r:r,1 d:d,1"},
        {"after.n - before.n", "u:1,a,7<1,a,2 d:1,a,7", "u:5,1<0,1 d:0,1"},
        {"after.n - before.n", "u:1,a,7", "transform.expression-failed: the field \"x\": *FULL*"},
        {"int(after.state)", "i:1,secret,7", "*\"x\": cannot convert <value> to int"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *fields = arena_printf(
            arena, "{`x`: `=%s`, `key`: `$id`, `state`: false, `n`: false}", cases[i].rule);
        Step step = open_map(arena, orders_table(arena, true), fields, false, true);
        expect_text(cases[i].rule, step_run(arena, &step, cases[i].given), cases[i].want);
    }
}

TEST(a_keyless_delete_needs_all_of_its_row) {
    Step step =
        open_map(arena, orders_table(arena, false), "{`n`: `=10 / after.n`, `k`: 7}", false, false);
    assert_string_equal(step_run(arena, &step, "d:1,a,5"), "d:2,7,1,a");
    expect_text("", step_run(arena, &step, "d:1,a,0"), "transform.expression-failed: *zero*");
    step = open_map(arena, orders_table(arena, false), "{`n`: `=now()`}", true, false);
    expect_text("", step_findings(arena, &step), "dsl.upsert-needs-key at */n: *");
}

TEST(a_strict_map_keeps_the_order_and_takes_bare_names) {
    const Table *table = orders_table(arena, true);
    Step step = open_map(arena, table, "{`n`: `=n + after.id`, `state`: false}", true, false);
    assert_string_equal(step_run(arena, &step, "i:1,on,5"), "i:1,6");
    assert_string_equal(layout(arena, step.output), "id#1! n");

    step = open_map(arena, table, "{`stat`: false, `m`: `=1`, `n`: `=idd`}", true, false);
    expect_text("", step_findings(arena, &step),
                "dsl.missing-reference at /it/config/fields/stat: *Did you mean \"state\"?;"
                "dsl.missing-reference at /it/config/fields/m: *;"
                "dsl.unknown-column at /it/config/fields/n: *Did you mean \"id\"?;");
}

TEST(each_mistake_has_its_place) {
    Step step =
        open_map(arena, NULL, "{`a`: `=n`, `b`: `=after.b`, `c`: `=`, ``: 1}", false, false);
    expect_text("", step_findings(arena, &step),
                "dsl.illegal-expression at /it/config/fields/a: *;"
                "dsl.illegal-expression at /it/config/fields/c: *;dsl.illegal-value at *");
    const Table *table = orders_table(arena, true);
    step = open_map(arena, table, "{`a`: `=after.state * 2`}", false, false);
    expect_text("", step_findings(arena, &step), "dsl.row-expression-type-unsupported at */a: *");
    step = open_map(arena, table, "{`id`: false, `state`: false, `n`: false}", false, false);
    expect_text("", step_findings(arena, &step), "*no column of public.orders is left*");
}

TEST(numbers_outlast_other_edits_and_never_clash) {
    const Table *table = orders_table(arena, true);
    const Table *one = open_map(arena, table, "{`x`: 1}", false, false).output;
    const Table *two = open_map(arena, table, "{`w`: 1, `x`: `=2`}", false, false).output;
    assert_int_equal(one->columns[0].number, two->columns[1].number);
    const Table *next = open_map(arena, one, "{`x`: 2, `y`: `$x`}", false, false).output;
    assert_string_equal(layout(arena, next), "x y id#1! state#2 n#3");
    assert_int_equal(next->columns[1].number, one->columns[0].number);
}

TEST(unique_keys_and_fills_follow_their_columns) {
    Table *table = orders_table(arena, true);
    table->columns[2].fill = "0";
    table->unique_keys =
        (ColumnNames[]){{(const char *[]){"state", "n"}, 2}, {(const char *[]){"n"}, 1}};
    table->unique_key_count = 2;

    const Table *output = open_map(arena, table, "{`m`: `$n`, `state`: `x`}", false, false).output;
    assert_int_equal(output->unique_key_count, 1);
    assert_string_equal(output->unique_keys[0].names[0], "m");
    assert_string_equal(output->columns[0].fill, "0");

    output = open_map(arena, table, "{`s`: `$state`, `n`: `=after.n + 1`}", false, false).output;
    assert_int_equal(output->unique_key_count, 0);
    assert_null(output->columns[1].fill);
}

RUN_TESTS(cmocka_unit_test(rules_come_first_and_read_the_input),
          cmocka_unit_test(results_and_literals_have_types),
          cmocka_unit_test(old_rows_are_projected_as_far_as_they_are_known),
          cmocka_unit_test(a_keyless_delete_needs_all_of_its_row),
          cmocka_unit_test(a_strict_map_keeps_the_order_and_takes_bare_names),
          cmocka_unit_test(each_mistake_has_its_place),
          cmocka_unit_test(numbers_outlast_other_edits_and_never_clash),
          cmocka_unit_test(unique_keys_and_fills_follow_their_columns))
