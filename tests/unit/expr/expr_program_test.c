#include "expr/sample.h"

static const Program *must_compile(Arena *arena, const char *text, const Table *table) {
    Error err = {0};
    const Program *program = compiled(arena, slice_of(text), table, &err);
    if (program == NULL)
        fail_msg("%s: %s", text, err.message);
    return program;
}

/* The result as text, "(null)", or the error's message. */
static const char *outcome(Arena *arena, const Batch *batch, const Program *program, uint32_t row) {
    Vector results = sample_results(arena);
    Error err = {0};
    size_t done;
    if (!program_run(program, (ImageSet){batch->after, &row, 1}, arena, &results, &done, &err)) {
        assert_int_equal(err.code, ERR_DATA);
        return arena_strdup(arena, err.message);
    }
    return results.states[row] == CELL_NULL
               ? "(null)"
               : formatted(arena, program_kind(program), results.values[row]);
}

static void expect_outcome(Arena *arena, const Batch *batch, const char *text, uint32_t row,
                           const char *want) {
    const char *got = outcome(arena, batch, must_compile(arena, text, batch->table), row);
    if (!text_matches(got, want))
        fail_msg("%s, row %u: got %s, not %s", text, row, got, want);
}

TEST(results_have_their_kind_and_value) {
    static const struct {
        const char *text;
        TypeKind kind;
        const char *ordinary, *of_nulls;
    } cases[] = {
        {"n * 2 + 1", TYPE_INT64, "15", "(null)"},
        {"n / 2", TYPE_INT64, "3", "(null)"},
        {"abs(n - x) * 2", TYPE_FLOAT64, "29", "(null)"},
        {"small", TYPE_FLOAT64, "0.1", "(null)"},
        {"uint(n) + 18446744073709551608u", TYPE_DECIMAL, "18446744073709551615", "(null)"},
        {"price * 1.1", TYPE_DECIMAL, "21.890", "(null)"},
        {"price + -0.10000000000000000001", TYPE_DECIMAL, "19.79999999999999999999", "(null)"},
        {"price * small + big", TYPE_DECIMAL, "9007199254740994.990", "(null)"},
        {"round(price / 3, 2)", TYPE_DECIMAL, "6.63", "(null)"},
        {"price == 19.9", TYPE_BOOL, "t", "(null)"},
        {"ok ? 1 : 2.5", TYPE_FLOAT64, "1", "(null)"},
        {"(ok ? 1 : 2.5) / 2", TYPE_FLOAT64, "0.5", "(null)"},
        {"coalesce(price, 0.1) * 3", TYPE_DECIMAL, "59.70", "0.3"},
        {"coalesce(x, 1) / 2", TYPE_FLOAT64, "10.75", "0.5"},
        {"!ok ? name : null", TYPE_TEXT, "(null)", "(null)"},
        {"ok ? name : n", TYPE_JSON, "\"Zoë\"", "(null)"},
        {"null", TYPE_TEXT, "(null)", "(null)"},
        {"max(n, x, 3)", TYPE_FLOAT64, "21.5", "(null)"},
        {"day", TYPE_TIMESTAMPTZ, "1969-12-31 00:00:00+00:00", "(null)"},
        {"at + duration('1999ns')", TYPE_TIMESTAMPTZ, "1999-12-31 23:59:59.500001+00:00", "(null)"},
        {"at - day", TYPE_TEXT, "946771199.5s", "(null)"},
        {"ts.getHours('Europe/Paris')", TYPE_INT64, "14", "(null)"},
        {"ts.getHours(type)", TYPE_INT64, "21", "(null)"},
        {"ts < now()", TYPE_BOOL, "t", "(null)"},
        {"clock + ' ' + id", TYPE_TEXT, "08:30:00.25 a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
         "(null)"},
        {"id", TYPE_TEXT, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "(null)"},
        {"data + b'a'", TYPE_BYTES, "\\x00ff61", "(null)"},
        {"upper(name)", TYPE_TEXT, "ZOË", "(null)"},
        {"name.matches('^Z..$')", TYPE_BOOL, "t", "(null)"},
        {"type.split('/')[1]", TYPE_TEXT, "Tokyo", "(null)"},
        {"type(name) == string && type != ''", TYPE_BOOL, "t", "(null)"},
        {"{7: 'seven', 8: 'eight'}[n]", TYPE_TEXT, "seven", "(null)"},
        {"[1, 2].map(i, i * n)", TYPE_JSON, "[7,14]", "[null,null]"},
        {"{'text': name + '!', 'ts': ts}", TYPE_JSON,
         "{\"text\":\"Zoë!\",\"ts\":\"2024-07-01T12:00:00Z\"}", "{\"text\":null,\"ts\":null}"},
        {"doc.a.b", TYPE_JSON, "9007199254740993", "(null)"},
        {"doc.a.b + 1", TYPE_DECIMAL, "9007199254740994", "(null)"},
        {"[doc.f, doc.long, doc.huge]", TYPE_JSON,
         "[1.5,0.12345678901234567891,18446744073709551616]", "[null,null,null]"},
        {"doc.tags.join()", TYPE_TEXT, "x😀\n", "(null)"},
        {"doc.none", TYPE_JSON, "(null)", "(null)"},
        {"has(doc.a) && !has(doc.z)", TYPE_BOOL, "t", "f"},
        {"raw", TYPE_JSON, "{\"k\": 1, \"k\": \"\\ud800\"}", "(null)"},
        {"[raw]", TYPE_JSON, "[{\"k\":\"\xef\xbf\xbd\"}]", "[null]"},
        {"`unit ``price``` + 1", TYPE_INT64, "4", "(null)"},
        {"name == null", TYPE_BOOL, "f", "t"},
        {"null != doc", TYPE_BOOL, "t", "f"},
        {"n > 0 || true", TYPE_BOOL, "t", "t"},
        {"n > 0 && false", TYPE_BOOL, "f", "f"},
    };
    const Batch *batch = sample_batch(arena);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        TypeKind kind = program_kind(must_compile(arena, cases[i].text, batch->table));
        if (kind != cases[i].kind)
            fail_msg("%s: the kind is %d", cases[i].text, (int)kind);
        expect_outcome(arena, batch, cases[i].text, ROW_FULL, cases[i].ordinary);
        expect_outcome(arena, batch, cases[i].text, ROW_NULL, cases[i].of_nulls);
    }
}

TEST(odd_values_are_carried_or_refused_by_name) {
    static const char *const cases[][2] = {
        {"x + 1", "NaN"},
        {"price * 2", "NaN"},
        {"decimal(small) - 1", "-Infinity"},
        {"big + 1", "the integer result overflows 64 bits"},
        {"1 / n", "division by zero"},
        {"n == 0 || 1 / n > 0", "t"},
        {"day", "column \"day\": infinity is outside the years 1 to 9999*"},
        {"at > now()", "column \"at\": 10000-01-01 00:00:00 is outside*"},
        {"ts.getHours()", "column \"ts\": -infinity is outside*"},
        {"day != null && has(ts)", "t"},
        {"doc == null", "t"},
        {"doc.a", "a value of type null has no fields"},
        {"raw[0]", "column \"raw\": the JSON is malformed"},
        {"'a'.matches(name)", "\"(\" is not a valid pattern*"},
        {"now().getHours(type)", "there is no time zone \"../../etc/passwd\""},
    };
    const Batch *batch = sample_batch(arena);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_outcome(arena, batch, cases[i][0], ROW_ODD, cases[i][1]);
}

TEST(an_unsent_cell_is_an_error_if_it_matters) {
    const Batch *batch = sample_batch(arena);
    static const char *const texts[] = {"name", "name == null", "has(name)", "coalesce(name, '')"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect_outcome(arena, batch, texts[i], ROW_UNSENT, "*did not send*column \"name\"");
    expect_outcome(arena, batch, "name == '' && false", ROW_UNSENT, "f");
}

TEST(what_can_never_work_is_refused_early) {
    static const char *const cases[][3] = {
        {"pirce * 2", "there is no column \"pirce\" (at character 1)", "Did you mean \"price\"?"},
        {"1 +\n  weight", "there is no column \"weight\" (at line 2, character 3)", ""},
        {"name + n", "cannot apply \"+\" to string and int (at character 6)", ""},
        {"n + 1u", "cannot apply \"+\" to int and uint*", ""},
        {"x % 2", "cannot apply \"%\" to double and int*", ""},
        {"n + null", "cannot apply \"+\" to int and null*", ""},
        {"ts == '2024-01-01'", "values of type timestamp and string are never equal*", ""},
        {"n in ['1', '2']", "values of type int and string are never equal*", ""},
        {"ok && n", "cannot apply \"&&\" to int*", ""},
        {"name ? 1 : 2", "cannot apply \"?\" to string*", ""},
        {"n.all(i, i > 0)", "cannot apply \"all\" to int*", ""},
        {"[n].filter(i, i)", "cannot apply \"filter\" to int*", ""},
        {"[name].map(s, s * 2)", "cannot apply \"*\" to string and int*", ""},
        {"name.first", "a value of type string has no fields*", ""},
        {"{x: 1}", "a map's key cannot be of type double*", ""},
        {"n + 1 / 0", "division by zero (at character 7)", ""},
        {"ts > timestamp('yesterday')", "\"yesterday\" is not a timestamp*", ""},
        {"name.matches('[')", "\"[\" is not a valid pattern*", ""},
        {"ts.getHours('Mars/Olympus')", "there is no time zone*", ""},
    };
    const Table *table = sample_batch(arena)->table;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error err = {0};
        const Expr *expr = expr_parse(arena, slice_of(cases[i][0]), &err);
        if (expr == NULL || expr_compile(arena, expr, table, &err) != NULL ||
            err.code != ERR_CONFIG || !text_matches(err.message, cases[i][1]) ||
            !text_equal(err.hint, cases[i][2]))
            fail_msg("%s: got \"%s\" and \"%s\"", cases[i][0], err.message, err.hint);
    }
}

TEST(only_the_given_rows_are_set_until_one_fails) {
    const Batch *batch = sample_batch(arena);
    const Program *program = must_compile(arena, "14 / n", batch->table);
    const uint32_t rows[] = {ROW_NULL, ROW_ODD, ROW_FULL};
    Vector results = sample_results(arena);
    Error err = {0};
    size_t done;
    assert_false(
        program_run(program, (ImageSet){batch->after, rows, 3}, arena, &results, &done, &err));
    assert_int_equal(done, 1);
    assert_memory_equal(results.states,
                        ((uint8_t[]){CELL_UNSENT, CELL_NULL, CELL_UNSENT, CELL_UNSENT}), 4);
    assert_true(
        program_run(program, (ImageSet){batch->after, rows + 2, 1}, arena, &results, &done, &err));
    assert_int_equal(done, 1);
    assert_int_equal(results.values[ROW_FULL].integer, 2);
}

TEST(a_condition_matches_only_when_true) {
    const Batch *batch = sample_batch(arena);
    const uint32_t rows[] = {ROW_FULL, ROW_NULL, ROW_ODD};
    ImageSet images = {batch->after, rows, COUNT_OF(rows)};
    bool matches[] = {true, true, true, true};
    Error err = {0};
    size_t done;
    assert_true(
        program_test(must_compile(arena, "!ok", batch->table), images, matches, &done, &err));
    assert_memory_equal(matches, ((bool[]){false, false, true, true}), sizeof matches);
    assert_false(
        program_test(must_compile(arena, "doc.f", batch->table), images, matches, &done, &err));
    assert_string_equal(err.message, "the condition gave a value of type double, not bool");
    assert_int_equal(done, 0);
}

/* dyn() keeps a formula from being evaluated many rows at a time. */
TEST(formulas_of_doubles_give_the_same_either_way) {
    enum { ROW_COUNT = 300 };
    static const char *const formulas[][2] = {
        {"double", "-x / n + sqrt(abs(x - big)) * 2"},
        {"double", "x - 20.0"},
        {"bool", "x < 21.5 || x > 21.5 || n * 1.0 >= 7 && ok"},
        {"bool", "x <= 21.5 && x == x"},
        {"bool", "x != x || false"},
        {"bool", "x > 0 || true"},
        {"bool", "big == 9007199254740992 || x < 0"},
    };
    const Batch *sample = sample_batch(arena);
    Batch *batch = batch_new(arena, sample->table);
    uint32_t rows[ROW_COUNT];
    uint64_t seed = 1;
    for (uint32_t i = 0; i < ROW_COUNT; i++) {
        static const size_t choices[] = {ROW_FULL, ROW_NULL, ROW_ODD};
        batch_borrow_row(batch, sample, choices[next_random(&seed) % COUNT_OF(choices)]);
        rows[i] = ROW_COUNT - 1 - i;
    }
    Vector results = {ARENA_NEW(arena, uint8_t, ROW_COUNT), ARENA_NEW(arena, Value, ROW_COUNT)};
    for (size_t i = 0; i < COUNT_OF(formulas); i++) {
        const Program *fast = must_compile(arena, formulas[i][1], batch->table);
        const Program *slow =
            must_compile(arena, arena_printf(arena, "%s(dyn(%s))", formulas[i][0], formulas[i][1]),
                         batch->table);
        Error err = {0};
        size_t done;
        assert_true(program_run(fast, (ImageSet){batch->after, rows, ROW_COUNT}, arena, &results,
                                &done, &err));
        for (size_t row = 0; row < ROW_COUNT; row++) {
            Batch *single = batch_new(arena, batch->table);
            batch_borrow_row(single, batch, row);
            assert_string_equal(results.states[row] == CELL_NULL
                                    ? "(null)"
                                    : formatted(arena, program_kind(fast), results.values[row]),
                                outcome(arena, single, slow, 0));
        }
    }
}

TEST(each_row_has_a_budget_of_its_own) {
    const Batch *batch = sample_batch(arena);
    Buffer text = {0};
    buffer_add_text(&text, "[name]");
    for (int i = 0; i < 21; i++)
        buffer_add_text(&text, ".map(s, s + s)");
    buffer_add_text(&text, "[0].contains('!') || doc.f == 1.5");
    const Program *program = must_compile(arena, buffer_finish(&text, arena), batch->table);
    /* Each row takes 16 MiB and half a million steps. */
    const uint32_t rows[24] = {ROW_FULL};
    bool matches[SAMPLE_ROWS] = {false};
    Error err = {0};
    size_t done;
    assert_true(program_test(program, (ImageSet){batch->after, rows, COUNT_OF(rows)}, matches,
                             &done, &err));
    assert_true(matches[ROW_FULL]);
}

TEST(deep_json_is_refused) {
    enum { DEPTH = 1000000 };
    Batch *batch = sample_batch(arena);
    Blob *deep = blob_new(arena, DEPTH);
    memset(deep->data, '[', DEPTH);
    vector_set(&batch->after[table_find_column(batch->table, "raw")], ROW_ODD,
               (Value){.blob = deep});
    expect_outcome(arena, batch, "size(raw) > 0 || true", ROW_ODD, "*limit of 1,000 levels");
}

RUN_TESTS(cmocka_unit_test(results_have_their_kind_and_value),
          cmocka_unit_test(odd_values_are_carried_or_refused_by_name),
          cmocka_unit_test(an_unsent_cell_is_an_error_if_it_matters),
          cmocka_unit_test(what_can_never_work_is_refused_early),
          cmocka_unit_test(only_the_given_rows_are_set_until_one_fails),
          cmocka_unit_test(a_condition_matches_only_when_true),
          cmocka_unit_test(formulas_of_doubles_give_the_same_either_way),
          cmocka_unit_test(each_row_has_a_budget_of_its_own),
          cmocka_unit_test(deep_json_is_refused))
