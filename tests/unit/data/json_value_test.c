#include "unit.h"

#include "data/document.h"

static void values_are_what_to_json_gives(void **state) {
    (void)state;
    static const struct {
        TypeKind kind;
        const char *sql_type, *text, *want;
    } cases[] = {
        {TYPE_BOOL, NULL, "t", "true"},
        {TYPE_INT64, NULL, "-9223372036854775808", "-9223372036854775808"},
        {TYPE_FLOAT64, NULL, "-12.05", "-12.05"},
        {TYPE_FLOAT64, NULL, "0.0001", "0.0001"},
        {TYPE_FLOAT64, NULL, "0.00001", "1e-05"},
        {TYPE_FLOAT64, NULL, "0.30000000000000004", "0.30000000000000004"},
        {TYPE_FLOAT32, NULL, "0.1", "0.1"},
        {TYPE_FLOAT64, NULL, "-Infinity", "\"-Infinity\""},
        {TYPE_DECIMAL, NULL, "1.50", "1.50"},
        {TYPE_DECIMAL, NULL, "NaN", "\"NaN\""},
        {TYPE_DATE, NULL, "0044-03-15 BC", "\"0044-03-15 BC\""},
        {TYPE_TIME, NULL, "24:00:00", "\"24:00:00\""},
        {TYPE_TIMESTAMP, NULL, "2024-02-29 01:02:03.5", "\"2024-02-29T01:02:03.5\""},
        {TYPE_TIMESTAMP, NULL, "infinity", "\"infinity\""},
        {TYPE_TIMESTAMPTZ, NULL, "0044-03-15 01:00:00+01 BC", "\"0044-03-15T00:00:00+00:00 BC\""},
        {TYPE_BYTES, NULL, "\\x00ff", "\"\\\\x00ff\""},
        {TYPE_TEXT, NULL, "plain for long\t\"é\"\\\x01",
         "\"plain for long\\t\\\"é\\\"\\\\\\u0001\""},
        {TYPE_JSONB, NULL, "{\"a\": [1]}", "{\"a\": [1]}"},
        {TYPE_OTHER, "interval", "1 day", "\"1 day\""},
        {TYPE_OTHER, "line", "{1,2,3}", "\"{1,2,3}\""},
        {TYPE_OTHER, "integer[]", "{}", "[]"},
        {TYPE_OTHER, "integer[]", "[0:1][1:2]={{1,NULL},{3,4}}", "[[1,null],[3,4]]"},
        {TYPE_OTHER, "integer[]", "{1,2", "\"{1,2\""},
        {TYPE_OTHER, "numeric(5,2)[]", "{1.50,NaN}", "[1.50,\"NaN\"]"},
        {TYPE_OTHER, "boolean[]", "{t,f}", "[true,false]"},
        {TYPE_OTHER, "text[]", "{\"\",\"NULL\",NULL,\"a\\\"}\\\\\",1}",
         "[\"\",\"NULL\",null,\"a\\\"}\\\\\",\"1\"]"},
        {TYPE_OTHER, "jsonb[]", "{\"{\\\"a\\\": 1}\",2}", "[{\"a\": 1},2]"},
        {TYPE_OTHER, "timestamp(3) with time zone[]", "{\"2024-01-01 00:00:00+00\"}",
         "[\"2024-01-01T00:00:00+00:00\"]"},
        {TYPE_OTHER, "box[]", "{(1,1),(0,0);(2,2),(1,1)}", "[\"(1,1),(0,0)\",\"(2,2),(1,1)\"]"},
    };
    Arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Column column = {"c", .kind = cases[i].kind, .sql_type = cases[i].sql_type};
        Value value;
        Buffer out = {0};
        assert_true(value_parse(&arena, column.kind, slice_of(cases[i].text), &value));
        document_add_value(&out, &column, value);
        assert_string_equal(buffer_finish(&out, &arena), cases[i].want);
    }
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(values_are_what_to_json_gives)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
