#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "client/pg_value.h"
#include "data/calendar.h"
#include "data/decimal.h"
#include "unit.h"

static const struct {
    TypeKind kind;
    const char *given, *printed;
} SAMPLES[] = {
    {TYPE_BOOL, "t", NULL},
    {TYPE_INT16, "-32768", NULL},
    {TYPE_INT64, "-9223372036854775808", NULL},
    {TYPE_FLOAT32, "0.1", NULL},
    {TYPE_FLOAT32, "1e-45", NULL},
    {TYPE_FLOAT64, "5e-324", NULL},
    {TYPE_FLOAT64, "0.30000000000000004", NULL},
    {TYPE_FLOAT64, "-Infinity", NULL},
    {TYPE_FLOAT64, "NaN", NULL},
    {TYPE_DATE, "0044-03-15 BC", NULL},
    {TYPE_DATE, "5874897-12-31", NULL},
    {TYPE_DATE, "infinity", NULL},
    {TYPE_TIME, "24:00:00", NULL},
    {TYPE_TIMESTAMP, "294276-12-31 23:59:59.999999", NULL},
    {TYPE_TIMESTAMP, "-infinity", NULL},
    {TYPE_TIMESTAMPTZ, "2026-01-01 00:30:00.5+01", "2025-12-31 23:30:00.5+00:00"},
    {TYPE_DECIMAL, "-0.00000000000000000000000000000000000000000000000001", NULL},
    {TYPE_DECIMAL, "100000000.00", NULL},
    {TYPE_DECIMAL, "0", NULL},
    {TYPE_DECIMAL, "NaN", NULL},
    {TYPE_DECIMAL, "-Infinity", NULL},
    {TYPE_UUID, "00112233-4455-6677-8899-aabbccddeeff", NULL},
    {TYPE_BYTES, "\\x00ff", NULL},
    {TYPE_JSONB, "{\"a\": 1}", NULL},
    {TYPE_TEXT, "", NULL},
};

TEST(values_survive_text_and_the_binary_form) {
    for (size_t i = 0; i < COUNT_OF(SAMPLES); i++) {
        TypeKind kind = SAMPLES[i].kind;
        const char *wanted = SAMPLES[i].printed ? SAMPLES[i].printed : SAMPLES[i].given;
        Value value, decoded;
        if (!value_parse(arena, kind, slice_of(SAMPLES[i].given), &value))
            fail_msg("%s was refused", SAMPLES[i].given);
        assert_string_equal(formatted(arena, kind, value), wanted);

        Buffer wire = {0};
        Vector vector = {&(uint8_t){CELL_PRESENT}, &value};
        pg_cell_encode(&wire, kind, (Image){&vector, 0}, 0);
        assert_true(
            pg_value_decode(arena, kind, (Slice){wire.data + 4, wire.size_bytes - 4}, &decoded));
        assert_string_equal(formatted(arena, kind, decoded), wanted);
        buffer_free(&wire);
    }
}

TEST(malformed_text_is_refused) {
    static const struct {
        TypeKind kind;
        const char *text;
    } cases[] = {
        {TYPE_BOOL, ""},   {TYPE_INT64, "1.0"},   {TYPE_FLOAT64, "1x"}, {TYPE_DATE, "2026-01"},
        {TYPE_TIME, "12"}, {TYPE_DECIMAL, "1e5"}, {TYPE_UUID, "0011"},  {TYPE_BYTES, "\\x0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Value value;
        if (value_parse(arena, cases[i].kind, slice_of(cases[i].text), &value))
            fail_msg("\"%s\" was accepted", cases[i].text);
    }
}

TEST(short_numbers_are_read_as_the_c_library_does) {
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        char text[32];
        double real = (double)(next_random(&seed) >> (14 + i % 50)) / pow(10, i % 13);
        snprintf(text, sizeof text, "%.*f", i % 11, i % 2 ? real : -real);
        Value value, wanted = {.real = strtod(text, NULL)};
        assert_true(value_parse(arena, TYPE_FLOAT64, slice_of(text), &value));
        assert_int_equal(value.integer, wanted.integer);
    }
}

TEST(timestamps_agree_with_the_c_library) {
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        /* The years 1000 to 9999, which strftime prints as we do. */
        time_t seconds = (time_t)(next_random(&seed) % 284012524800) - 30610224000;
        char wanted[32];
        struct tm parts;
        strftime(wanted, sizeof wanted, "%Y-%m-%d %H:%M:%S", gmtime_r(&seconds, &parts));
        Value value = {.integer = seconds * 1000000 - CALENDAR_UNIX_US}, parsed;
        assert_string_equal(formatted(arena, TYPE_TIMESTAMP, value), wanted);
        assert_true(value_parse(arena, TYPE_TIMESTAMP, slice_of(wanted), &parsed));
        assert_int_equal(parsed.integer, value.integer);
    }
}

TEST(a_decimal_is_scaled_exactly_or_not_at_all) {
    Int256 scaled;
    assert_true(decimal_to_scaled(slice_of("-1.5"), 38, 2, &scaled));
    assert_int_equal(scaled.words[0], (uint64_t)-150);
    assert_int_equal(scaled.words[3], UINT64_MAX);
    assert_true(decimal_to_scaled(slice_of("18446744073709551616"), 20, 0, &scaled));
    assert_true(scaled.words[0] == 0 && scaled.words[1] == 1);
    assert_false(decimal_to_scaled(slice_of("0.001"), 10, 2, &scaled));
    assert_false(decimal_to_scaled(slice_of("100"), 4, 2, &scaled));
    assert_false(decimal_to_scaled(slice_of("NaN"), 10, 2, &scaled));
}

TEST(versions_order_by_generation_then_commit_then_ordinal) {
    assert_true(version_make(2, 0, 0) > version_make(1, UINT64_MAX, (UINT64_C(1) << 40) - 1));
    assert_true(version_make(1, 6, 0) > version_make(1, 5, (UINT64_C(1) << 40) - 1));
    Buffer text = {0};
    version_format(&text, version_make(1, 0, 1));
    assert_string_equal(buffer_finish(&text, arena), "20282409603651670423947251286017");
}

RUN_TESTS(cmocka_unit_test(values_survive_text_and_the_binary_form),
          cmocka_unit_test(malformed_text_is_refused),
          cmocka_unit_test(short_numbers_are_read_as_the_c_library_does),
          cmocka_unit_test(timestamps_agree_with_the_c_library),
          cmocka_unit_test(a_decimal_is_scaled_exactly_or_not_at_all),
          cmocka_unit_test(versions_order_by_generation_then_commit_then_ordinal))
