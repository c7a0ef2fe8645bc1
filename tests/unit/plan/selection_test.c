#include "plan/selection.h"
#include "unit.h"

static const Option OPTIONS[] = {
    {.name = "tables", .kind = OPTION_LIST}, {.name = "exclude", .kind = OPTION_LIST}, {0}};

TEST(tables_are_picked_as_deliberately_as_they_were_named) {
    static const struct {
        const char *tables, *exclude, *schema, *name;
        Pick pick;
    } cases[] = {
        {NULL, NULL, "auth", "users", PICK_BY_DEFAULT},
        {"a, b", NULL, "public", "b", PICK_BY_NAME},
        {"a", NULL, "other", "a", PICK_NONE},
        {"A", NULL, "public", "a", PICK_NONE},
        {"s.*", NULL, "s", "t", PICK_BY_SCHEMA},
        {"*.*", NULL, "s", "t", PICK_BY_DEFAULT},
        {"s.*", "t", "s", "t", PICK_NONE},
        {"\"a.b\".\"c,\"\"d\"", NULL, "a.b", "c,\"d", PICK_BY_NAME},
        {"\"*\"", NULL, "public", "t", PICK_NONE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *values = json_object();
        Selection selection;
        Error err;
        assert_true(!cases[i].tables || option_parse(&OPTIONS[0], cases[i].tables, values, &err));
        assert_true(!cases[i].exclude || option_parse(&OPTIONS[1], cases[i].exclude, values, &err));
        assert_true(selection_parse(arena, &(Config){OPTIONS, values}, NULL, &selection, &err));
        Pick pick = selection_pick(&selection, cases[i].schema, cases[i].name,
                                   text_equal(cases[i].schema, "public"));
        if (pick != cases[i].pick)
            fail_msg("case %zu: got %d", i, (int)pick);
        json_decref(values);
    }
}

TEST(a_malformed_name_is_refused_with_a_hint) {
    static const char *const cases[] = {"a.b.c", ".a", "a.", "\"a", "\"a\"b"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *values = json_pack("{s[s]}", "tables", cases[i]);
        Selection selection;
        Error err = {0};
        if (selection_parse(arena, &(Config){OPTIONS, values}, NULL, &selection, &err) ||
            !err.hint[0])
            fail_msg("%s was accepted", cases[i]);
        json_decref(values);
    }
}

RUN_TESTS(cmocka_unit_test(tables_are_picked_as_deliberately_as_they_were_named),
          cmocka_unit_test(a_malformed_name_is_refused_with_a_hint))
