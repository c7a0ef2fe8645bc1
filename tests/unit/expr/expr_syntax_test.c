#include "base/suggest.h"
#include "expr/sample.h"

TEST(mistakes_are_located_without_a_table) {
    static const char *const cases[][3] = {
        {"", "the expression ends before a value (at character 1)", ""},
        {"(1 + 2", "the expression ends before \")\" (at character 7)", ""},
        {"'é' b", "expected an operator or the end, but found \"b\" (at character 5)", ""},
        {"a = 1", "the character = is not expected (at character 3)", "Did you mean ==?"},
        {"'abc", "the string is not closed (at character 1)", ""},
        {"'\\d'", "the escape is not valid (at character 2)", "Double the backslash*"},
        {"9223372036854775808", "the integer is too large*", ""},
        {"1 + if", "\"if\" is a reserved word (at character 5)", "For a column, write `if`."},
        {"has(1)", "has() takes a column*", ""},
        {"a.all(1, true)", "expected a name, but found a literal*", ""},
        {"1 + rnoud(a)", "there is no function \"rnoud\" (at character 5)", "*\"round\"?"},
        {"a.startswith('b')", "there is no function \"startswith\"*", "*\"startsWith\"?"},
        {"a.exist(b, b)", "there is no function \"exist\"*", "*\"exists\"?"},
        {"frobnicate() || true", "there is no function \"frobnicate\"*", ""},
        {"sqrt(1, 2)", "there is no function \"sqrt\" that takes 2 arguments*", ""},
        {"a.abs()", "there is no method \"abs\" that takes 0 arguments*", "Write abs(x)*"},
        {"\xff", "the expression is not valid UTF-8", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error err = {0};
        if (expr_parse(arena, slice_of(cases[i][0]), &err) != NULL || err.code != ERR_CONFIG ||
            !text_matches(err.message, cases[i][1]) || !text_matches(err.hint, cases[i][2]))
            fail_msg("%s: got \"%s\" and \"%s\"", cases[i][0], err.message, err.hint);
    }
}

TEST(names_are_those_that_it_does_not_bind) {
    static const char *const cases[][2] = {
        {"b + a.c + b", "b a"},
        {"items.all(i, i > low) && i", "items low i"},
        {"l.map(x, .x + x)", "l x"},
        {"type(a) in [int, google.protobuf.Duration] && type == `a b`", "a type a b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error err = {0};
        const Expr *expr = expr_parse(arena, slice_of(cases[i][0]), &err);
        assert_non_null(expr);
        size_t count;
        const char *const *names = expr_names(expr, &count);
        Buffer list = {0};
        for (size_t n = 0; n < count; n++)
            buffer_item(&list, " ", "%s", names[n]);
        assert_string_equal(buffer_finish(&list, arena), cases[i][1]);
    }
}

TEST(suggestions_are_near_or_absent) {
    static const char *const names[] = {"id", "price", "prices", "TableSink", "x"};
    static const char *const cases[][2] = {
        {"pirce", "price"}, {"PRICES", "prices"}, {"tabelsnk", "TableSink"},
        {"di", "id"},       {"y", "(none)"},      {"weight", "(none)"},
        {"", "(none)"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *nearest = suggest_nearest(cases[i][0], names, COUNT_OF(names));
        assert_string_equal(nearest ? nearest : "(none)", cases[i][1]);
    }
}

static const char *const ORIGINALS[] = {
    "ok ? price * 1.1e0 / (n - int(7u)) : -big % 0x1F",
    "round(price / n, n) + floor(x) - ceil(doc.long) * min(n, x, price) / max([big, small])",
    "[1, 2.5, 'a', b'\\xff', null].map(i, i != n, [i, {name: i}]).exists_one(i, size(i) > 1)",
    "doc.tags.all(t, t.matches('^(a|\\\\w+)*$')) || has(doc.a.b) && raw['k'] in {1: 2, true: 3}",
    "(ts - duration('1h2.5m')).getHours(type) + int(timestamp('2020-02-29T00:00:00.1+01:00'))",
    "name.replace('', r'''\\''', n).split('o', big).join(\"\\u00e9\\101\").substring(1, n) // c",
    "-x / n + sqrt(abs(x - big)) * 2 >= 1 && ok || x != 0.5",
    "coalesce(doc.none, `unit ``price```, decimal(string(x)), double(uint(big)))",
    "sha256(lower(trim(name))).charAt(n) + string(name.lastIndexOf(clock, 0)) + string(day - at)",
};

/* Replaces a few bytes by a piece of an original, or by any byte. */
static void mutate(Buffer *text, uint64_t *seed) {
    const char *donor = ORIGINALS[next_random(seed) % COUNT_OF(ORIGINALS)];
    donor += next_random(seed) % strlen(donor);
    char byte = (char)next_random(seed);
    Slice piece = next_random(seed) % 8 == 0
                      ? (Slice){&byte, 1}
                      : (Slice){donor, strnlen(donor, next_random(seed) % 6)};
    size_t at = next_random(seed) % (text->size_bytes + 1), end = at + next_random(seed) % 5;
    end = end < text->size_bytes ? end : text->size_bytes;
    buffer_reserve(text, piece.size_bytes);
    memmove(text->data + at + piece.size_bytes, text->data + end, text->size_bytes - end);
    memcpy(text->data + at, piece.data, piece.size_bytes);
    text->size_bytes += piece.size_bytes - (end - at);
}

/* Whatever it gives must be a value of the kind that the checker promised. */
static void run_each_row(Arena *arena, const Batch *batch, const Program *program) {
    Vector results = sample_results(arena);
    TypeKind kind = program_kind(program);
    for (uint32_t row = 0; row < SAMPLE_ROWS; row++) {
        Error err = {0};
        size_t done;
        Value again;
        if (!program_run(program, (ImageSet){batch->after, &row, 1}, arena, &results, &done, &err))
            assert_true(err.code == ERR_DATA && err.message[0] != '\0');
        else if (results.states[row] == CELL_PRESENT)
            assert_true(value_parse(arena, kind,
                                    slice_of(formatted(arena, kind, results.values[row])), &again));
    }
}

TEST(mutated_expressions_fail_cleanly) {
    const Batch *batch = sample_batch(arena);
    json_t *row = json_pack("{sb si sf ss sn}", "ok", 1, "n", 7, "x", 0.5, "name", "Zoë", "price");
    Arena scratch = {0};
    Buffer text = {0}, out = {0};
    uint64_t seed = 1;
    size_t compiled_count = 0;
    for (size_t i = 0; i < 8000; i++) {
        buffer_add_text(&text, ORIGINALS[i % COUNT_OF(ORIGINALS)]);
        for (uint64_t edits = 1 + next_random(&seed) % 2; edits > 0; edits--)
            mutate(&text, &seed);
        Error err = {0};
        const Program *program = compiled(&scratch, buffer_slice(&text), batch->table, &err);
        if (program != NULL)
            run_each_row(&scratch, batch, program);
        else
            assert_int_equal(err.code, ERR_CONFIG);
        compiled_count += program != NULL;
        const Expr *expr = expr_parse_unchecked(&scratch, buffer_slice(&text), &err);
        if (expr != NULL && !expr_eval_json(expr, row, &out, &err))
            assert_int_equal(err.code, ERR_DATA);
        buffer_clear(&text);
        buffer_clear(&out);
        arena_reset(&scratch);
    }
    assert_true(compiled_count > 200);
    json_decref(row);
    buffer_free(&text);
    buffer_free(&out);
    arena_free(&scratch);
}

RUN_TESTS(cmocka_unit_test(mistakes_are_located_without_a_table),
          cmocka_unit_test(names_are_those_that_it_does_not_bind),
          cmocka_unit_test(suggestions_are_near_or_absent),
          cmocka_unit_test(mutated_expressions_fail_cleanly))
