#include "source/mysql/gtid.h"

#include "unit.h"

#define A "11111111-1111-1111-1111-111111111111"
#define B "abcdef00-0000-0000-0000-000000000000"

static const char *printed(Arena *arena, const GtidSet *set, bool is_mariadb) {
    Buffer text = {0};
    gtid_set_format(&text, set, is_mariadb);
    return buffer_finish(&text, arena);
}

TEST(sets_are_read_as_servers_print_them) {
    static const struct {
        const char *given, *printed;
        bool is_mariadb;
        uint64_t total;
    } cases[] = {
        {"", "", false, 0},
        {B ":5,\n" A ":1-3:7", A ":1-3:7-7," B ":5-5", false, 5},
        {A ":1-2:x:4-5:y:1", A ":1-2," A ":x:4-5," A ":y:1-1", false, 5},
        {"7-2-10,0-1-42,0-3-40", "0-1-42,7-2-10", true, 52},
        {A ":3-1", NULL, false},
        {"1111:1", NULL, false},
        {"0-1", NULL, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        GtidSet set = {0};
        if (gtid_set_parse(&set, cases[i].given, cases[i].is_mariadb) != (cases[i].printed != NULL))
            fail_msg("\"%s\" was misjudged", cases[i].given);
        if (cases[i].printed != NULL) {
            assert_string_equal(printed(arena, &set, cases[i].is_mariadb), cases[i].printed);
            assert_int_equal(set.total, cases[i].total);
        }
        gtid_set_free(&set);
    }
}

TEST(an_encoded_set_is_read_back_unless_it_is_cut_short) {
    static const char *const texts[] = {"", A ":1-3:7-7," B ":5-5", A ":1-2," A ":tag:4-5"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        GtidSet set = {0}, read = {0};
        Buffer encoded = {0};
        assert_true(gtid_set_parse(&set, texts[i], false));
        gtid_set_encode(&encoded, &set);
        assert_true(gtid_set_decode(&read, buffer_slice(&encoded)));
        assert_string_equal(printed(arena, &read, false), texts[i]);
        for (size_t size = 0; size < encoded.size_bytes; size++)
            assert_false(gtid_set_decode(&read, (Slice){encoded.data, size}));
        buffer_free(&encoded);
        gtid_set_free(&read);
        gtid_set_free(&set);
    }
}

static GtidRange random_range(uint64_t *seed, uint64_t *bits) {
    uint64_t origin = next_random(seed) % 2, first = next_random(seed) % 28 + 1,
             size = next_random(seed) % 3 + 1;
    *bits = ((UINT64_C(1) << size) - 1) << (first + 32 * origin);
    return (GtidRange){{(uint8_t)origin}, .first = first, .last = first + size - 1};
}

TEST(a_set_agrees_with_a_word_of_bits) {
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        GtidSet set = {0};
        for (uint64_t held = 0, bits, step = 0; step < 30; step++) {
            GtidRange range = random_range(&seed, &bits);
            assert_int_equal(gtid_set_covers(&set, &(GtidSet){&range, 1}), (held & bits) == bits);
            gtid_set_add(&set, &range);
            held |= bits;
            assert_int_equal(set.total, __builtin_popcountll(held));
            assert_int_equal(set.count, __builtin_popcountll(held & ~(held << 1)));
        }
        gtid_set_free(&set);
    }
}

RUN_TESTS(cmocka_unit_test(sets_are_read_as_servers_print_them),
          cmocka_unit_test(an_encoded_set_is_read_back_unless_it_is_cut_short),
          cmocka_unit_test(a_set_agrees_with_a_word_of_bits))
