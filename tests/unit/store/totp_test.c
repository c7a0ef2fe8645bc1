#include "store/accounts/totp.h"

#include "unit.h"

/* The SHA-1 vectors of RFC 6238, appendix B, less their first two digits. */
static void a_code_holds_for_its_step_and_the_two_beside_it(void **state) {
    (void)state;
    static const struct {
        int64_t seconds;
        const char *code;
    } cases[] = {{59, "287082"},         {1111111109, "081804"}, {1111111111, "050471"},
                 {1234567890, "005924"}, {2000000000, "279037"}, {20000000000, "353130"}};
    Slice key = slice_of("12345678901234567890");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (int64_t steps = -2; steps <= 2; steps++)
            if (cases[i].seconds + steps * 30 >= 0 &&
                totp_match(key, cases[i].code, cases[i].seconds + steps * 30) !=
                    (steps == -2 || steps == 2 ? 0 : cases[i].seconds / 30))
                fail_msg("%s, %d steps away", cases[i].code, (int)steps);
    assert_int_equal(totp_match(key, "2870820", 59), 0);
    assert_int_equal(totp_match(key, "28708", 59), 0);
    assert_int_equal(totp_match(key, "", 59), 0);
}

/* RFC 4648, section 10. */
static void keys_are_written_in_base32(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"", ""},
                                           {"f", "MY"},
                                           {"fo", "MZXQ"},
                                           {"foo", "MZXW6"},
                                           {"foob", "MZXW6YQ"},
                                           {"fooba", "MZXW6YTB"},
                                           {"foobar", "MZXW6YTBOI"}};
    Arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(totp_base32(&arena, slice_of(cases[i][0])), cases[i][1]);
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_code_holds_for_its_step_and_the_two_beside_it),
        cmocka_unit_test(keys_are_written_in_base32)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
