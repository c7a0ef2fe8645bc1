#include "source/mysql/decoder.h"
#include "source/mysql/events.h"
#include "unit.h"

#define BYTES(bytes)                                                                               \
    { bytes, sizeof(bytes) - 1 }

static const MyColumnFacts COLUMNS[] = {
    {"i", "int unsigned", "", ""},
    {"n", "decimal(14,4)", "", ""},
    {"d", "datetime(3)", "", ""},
    {"t", "time(2)", "", ""},
    {"s", "varchar(9)", "utf16", "utf16_general_ci"},
    {"b", "binary(3)", "", ""},
    {"e", "set('x','y')", "utf8mb4", "utf8mb4_bin"},
    {"j", "json", "", ""},
};

/* A table map and a partial update, written out from the format's description. */
static const Slice MAP = BYTES("\x08\x03\xf6\x12\x13\x0f\xfe\xfe\xf5"
                               "\x0b\x0e\x04\x03\x02\x24\0\xfe\x03\xf8\x01\x04"
                               "\xff"
                               "\x01\x01\x80"
                               "\x03\x02\x36\x3f"
                               "\x04\x10\1i\1n\1d\1t\1s\1b\1e\1j"
                               "\x0a\x01\x2e"
                               "\x05\x05\2\1x\1y");
#define SCALARS                                                                                    \
    "\0\xff\xff\xff\xff\x7e\xf2\x04\xc7\x2d\xfb\x2d\x99\xb2\xba\xd3\x8f\x1a\x7c\x7f\xff\xfe\xe7"   \
    "\4\xd8\x3d\xde\0\1a\3"
#define DOCUMENT "\0\2\0\x20\0\x12\0\1\0\x13\0\1\0\2\x14\0\4\1\0ab\2\0\x0c\0\5\1\0\x0c\x0a\0\1x"
static const Slice ROWS = BYTES("\1\0\0\0\0\0\0\0\2\0\x08\xff\xff" SCALARS "\x21\0\0\0" DOCUMENT
                                "\1\1" SCALARS "\x29\0\0\0"
                                "\0\x09$.a[last]\x09\x0b\0\0\0\0\0\0\4\x40"
                                "\1\7$.\"c d\"\2\4\0"
                                "\2\6$.a[0]");

static MyDecoder *open_decoder(void) {
    Error err;
    MyDecoder *decoder = my_decoder_open(&(My){0}, NULL, 0, NULL, &err);
    static MyCollation collations[2];
    collations[0] = (MyCollation){46, &my_charset_utf8};
    collations[1] = (MyCollation){54, my_charset_built_in("utf16")};
    decoder->collations = collations;
    decoder->collation_count = COUNT_OF(collations);
    return decoder;
}

/* In a block of its own size, so that a read past its end is seen. */
static Slice copy_of(Arena *arena, Slice bytes) {
    size_t padding = (8 - bytes.size_bytes % 8) % 8;
    char *room = (char *)arena_alloc(arena, padding + bytes.size_bytes) + padding;
    return (Slice){memcpy(room, bytes.data, bytes.size_bytes), bytes.size_bytes};
}

static Slice corrupted(Arena *arena, Slice bytes, uint64_t *seed) {
    bytes = copy_of(arena, bytes);
    for (uint64_t left = 1 + next_random(seed) % 3; left > 0; left--) {
        uint64_t byte = next_random(seed);
        ((char *)bytes.data)[next_random(seed) % bytes.size_bytes] =
            (char)(byte >> 8 & 1 ? byte : byte % 20);
    }
    return bytes;
}

/* The old and the new row as text, or NULL. */
static const char *decode(Arena *arena, Slice map, Slice rows, Error *err) {
    static const int places[] = {0, 1, 2, 3, 4, 5, 6, 7};
    Column columns[COUNT_OF(COLUMNS)] = {0};
    Table table = {.label = "t", .columns = columns, .column_count = COUNT_OF(columns)};
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        assert_true(my_column_describe(arena, &COLUMNS[i], &columns[i], err));
    MyDecoder *decoder = open_decoder();
    MyLayout *layout = my_layout_read(decoder, arena, map, err);
    Changes changes = {0};
    changes_reset(&changes, 1);
    Version version = 0;
    Buffer text = {0};
    bool decoded =
        layout != NULL &&
        (layout->count == COUNT_OF(places) || error_set(err, ERR_SCHEMA, "other columns")) &&
        my_layout_bind(layout, &table, places, err) &&
        my_decode_rows(decoder, layout, EVENT_PARTIAL_UPDATE, rows, &version, &changes, err);
    for (size_t i = 0; decoded && version > 0 && i < 2 * table.column_count; i++) {
        const Batch *batch = changes.batches[0];
        Image image = {i < table.column_count ? batch->before : batch->after, 0};
        buffer_item(&text, "|", "%s", cell_text(arena, image, &table, i % table.column_count));
    }
    changes_free(&changes);
    my_decoder_close(decoder);
    return decoded ? buffer_finish(&text, arena) : NULL;
}

#define SCALARS_TEXT                                                                               \
    "4294967295|-1234567890.1234|2024-02-29 13:14:15.678|-00:00:01.25|😀|\\x610000|x,y|"

TEST(a_partial_update_gives_both_rows_whole) {
    Error err = {0};
    const char *text = decode(arena, MAP, ROWS, &err);
    assert_string_equal(text ? text : err.message,
                        SCALARS_TEXT "{\"a\": [1, \"x\"], \"b\": true}|" SCALARS_TEXT
                                     "{\"a\": [2.5], \"b\": true, \"c d\": null}");
}

TEST(an_event_that_is_cut_short_gives_no_row) {
    for (size_t size = 0; size < ROWS.size_bytes; size++) {
        Error err = {0};
        const char *text = decode(arena, MAP, copy_of(arena, (Slice){ROWS.data, size}), &err);
        assert_true(text != NULL ? text[0] == '\0' : err.code == ERR_DATA);
    }
    for (size_t size = 0; size < MAP.size_bytes; size++) {
        Error err = {0};
        assert_null(decode(arena, copy_of(arena, (Slice){MAP.data, size}), ROWS, &err));
    }
}

TEST(a_corrupted_event_gives_an_error_or_utf8) {
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        Error err = {0};
        arena_reset(arena);
        const char *text = i % 4 ? decode(arena, MAP, corrupted(arena, ROWS, &seed), &err)
                                 : decode(arena, corrupted(arena, MAP, &seed), ROWS, &err);
        assert_true(text != NULL ? text_is_utf8(slice_of(text)) : err.code != ERR_NONE);
    }
}

TEST(json_that_contains_itself_is_refused) {
    static const Slice endless[] = {BYTES("\2\1\0\7\0\2\0\0"), BYTES("\2\2\0\x0a\0\2\0\0\2\0\0")};
    MyDecoder *decoder = open_decoder();
    Value value;
    for (size_t i = 0; i < COUNT_OF(endless); i++)
        assert_int_equal(my_field_decode_json(decoder, arena, endless[i], slice_of(""), &value),
                         VALUE_MALFORMED);
    my_decoder_close(decoder);
}

TEST(only_some_changes_of_type_keep_every_value) {
#define LATIN1 " CHARACTER SET latin1 COLLATE latin1_bin"
    static const struct {
        const char *former, *now;
        bool keeps;
    } cases[] = {
        {"int", "int", true},
        {"int", "bigint", false},
        {"varchar(9)" LATIN1, "varchar(10)" LATIN1, true},
        {"varchar(300)" LATIN1, "text" LATIN1, true},
        {"varchar(300)" LATIN1, "tinytext" LATIN1, false},
        {"varchar(10)" LATIN1, "varchar(9)" LATIN1, false},
        {"varchar(9)" LATIN1, "varchar(10) CHARACTER SET sjis COLLATE sjis_bin", false},
        {"binary(2)", "binary(3)", false},
        {"blob", "longblob", true},
        {"longblob", "blob", false},
        {"text" LATIN1, "longblob", false},
        {"enum('a')" LATIN1, "enum('a','b')" LATIN1, true},
        {"enum('a')" LATIN1, "enum('a''b')" LATIN1, false},
        {"set('a','b')" LATIN1, "set('b','a','c')" LATIN1, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (my_type_keeps_values(cases[i].former, cases[i].now) != cases[i].keeps)
            fail_msg("%s to %s", cases[i].former, cases[i].now);
}

RUN_TESTS(cmocka_unit_test(a_partial_update_gives_both_rows_whole),
          cmocka_unit_test(an_event_that_is_cut_short_gives_no_row),
          cmocka_unit_test(a_corrupted_event_gives_an_error_or_utf8),
          cmocka_unit_test(json_that_contains_itself_is_refused),
          cmocka_unit_test(only_some_changes_of_type_keep_every_value))
