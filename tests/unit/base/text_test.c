#include "base/url.h"
#include "unit.h"

TEST(patterns_match_whole_names) {
    static const struct {
        const char *text, *pattern;
        bool matches;
    } cases[] = {
        {"orders", "*", true},   {"", "*", true},      {"orders", "order", false},
        {"orders", "o*s", true}, {"aab", "*ab", true}, {"abab", "*ab*c", false},
        {"a", "", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (text_matches(cases[i].text, cases[i].pattern) != cases[i].matches)
            fail_msg("\"%s\" against \"%s\"", cases[i].text, cases[i].pattern);
}

TEST(integers_are_read_exactly_or_refused) {
    int64_t value;
    assert_true(text_to_int(slice_of("-9223372036854775808"), &value) && value == INT64_MIN);
    assert_true(text_to_int(slice_of("9223372036854775807"), &value) && value == INT64_MAX);
    static const char *const bad[] = {"",   "-",  "9223372036854775808", "1x",
                                      " 1", "+1", "18446744073709551617"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (text_to_int(slice_of(bad[i]), &value))
            fail_msg("\"%s\" was accepted", bad[i]);
}

TEST(printable_text_cannot_forge_a_line_or_steer_a_terminal) {
    char text[] = "a\nb\033[2J \xc3\xa9 \xff \xc2\x9b \xed\xa0\x80";
    text_make_printable(text);
    assert_string_equal(text, "a b?[2J \xc3\xa9 ? ?? ???");
}

TEST(figures_are_short) {
    assert_string_equal(text_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(text_count(999).text, "999");
    assert_string_equal(text_size(1536).text, "1.5 KiB");
    assert_string_equal(text_duration(125).text, "2m05s");
}

TEST(an_address_is_split_and_decoded) {
    Url url;
    Error err;
    assert_true(url_parse(arena, "x+y://me:p%40ss%2F@[::1]:81/d%20b?a=1&b=%26", &url, &err));
    assert_string_equal(url.scheme, "x+y");
    assert_string_equal(url.user, "me");
    assert_string_equal(url.password, "p@ss/");
    assert_string_equal(url.host, "[::1]");
    assert_int_equal(url.port, 81);
    assert_string_equal(url.path, "d b");
    assert_int_equal(url.parameter_count, 2);
    assert_string_equal(url.parameters[1].value, "&");
}

TEST(a_malformed_address_is_refused_without_its_password) {
    static const char *const cases[] = {
        "x://me:hunter2/x@host/db", "x://me:hunter2?x@host/db", "x://me:hunter2%@host",
        "x://me:hunter2@host:0",    "x://me:hunter2@/db",       "x://me:hunter2",
        "x://me:hunter2%00@host",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Url url;
        Error err = {0};
        if (url_parse(arena, cases[i], &url, &err) || strstr(err.message, "hunter2") ||
            !err.hint[0])
            fail_msg("%s: %s", cases[i], err.message);
    }
}

TEST(a_scanner_gives_zeros_past_its_end) {
    Scanner in = scanner_of((Slice){"\1\2\3", 3});
    assert_int_equal(scan_be16(&in), 0x102);
    assert_false(in.failed);
    assert_int_equal(scan_be32(&in), 0);
    assert_false(scanner_done(&in));
    in = scanner_of((Slice){"abc", 3});
    assert_string_equal(scan_string(&in), "");
    assert_true(in.failed);
}

RUN_TESTS(cmocka_unit_test(patterns_match_whole_names),
          cmocka_unit_test(integers_are_read_exactly_or_refused),
          cmocka_unit_test(printable_text_cannot_forge_a_line_or_steer_a_terminal),
          cmocka_unit_test(figures_are_short), cmocka_unit_test(an_address_is_split_and_decoded),
          cmocka_unit_test(a_malformed_address_is_refused_without_its_password),
          cmocka_unit_test(a_scanner_gives_zeros_past_its_end))
