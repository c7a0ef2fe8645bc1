#include "source/postgres/pgoutput.h"
#include "source/postgres/postgres.h"
#include "unit.h"

#define MESSAGE(bytes)                                                                             \
    { bytes, sizeof(bytes) - 1 }
#define AT_500 "\0\0\0\0\0\0\1\364"
#define NO_TIME "\0\0\0\0\0\0\0\0"
#define NOTES "\0\0\0\52"

/* One transaction, written out from the protocol's documentation. */
static const Slice MESSAGES[] = {
    MESSAGE("B" AT_500 NO_TIME "\0\0\0\7"),
    MESSAGE("R" NOTES "public\0notes\0d\0\2"
            "\1id\0\0\0\0\27\377\377\377\377"
            "\0body\0\0\0\0\31\377\377\377\377"),
    MESSAGE("I" NOTES "N\0\2"
            "t\0\0\0\0011"
            "t\0\0\0\2hi"),
    MESSAGE("I\0\0\0\53N\0\0"), /* of a table that is not carried */
    MESSAGE("U" NOTES "K\0\2"
            "b\0\0\0\4\0\0\0\1"
            "n"
            "N\0\2"
            "t\0\0\0\0012"
            "u"),
    MESSAGE("D" NOTES "K\0\2"
            "t\0\0\0\0012"
            "n"),
    MESSAGE("T\0\0\0\1\0" NOTES),
    MESSAGE("C\0" AT_500 "\0\0\0\0\0\0\2\0" NO_TIME),
};

static Table *source_table(Arena *arena) {
    static const PgColumn id = {"id", 1, 23, -1, .generated = 0},
                          body = {"body", 2, 25, -1, .generated = 0};
    static const PgColumn *columns[] = {&id, &body};
    static PgLeaf leaf = {.oid = 42, .identity = 'd', .identity_columns = " 1 "};
    static const PgTable detail = {
        .oid = 42, .columns = columns, .column_count = 2, .leaves = &leaf, .leaf_count = 1};
    Table *table = notes_table(arena);
    table->detail = &detail;
    return table;
}

/* Decodes the transaction, with another message in place of one. */
static bool decode(const Table *table, Position from, size_t replaced, Slice replacement,
                   Changes *changes, Error *err) {
    PgOutput decoder;
    pgoutput_init(&decoder, &(StreamTable){.table = table, .generation = 3, .from = from}, 1);
    changes_reset(changes, 1);
    bool decoded = true;
    for (size_t i = 0; decoded && i < COUNT_OF(MESSAGES); i++)
        decoded =
            pgoutput_decode(&decoder, i == replaced ? replacement : MESSAGES[i], changes, err);
    pgoutput_free(&decoder);
    return decoded;
}

TEST(a_transaction_becomes_versioned_rows) {
    Table *table = source_table(arena);
    Changes changes = {0};
    Error err;
    assert_true(decode(table, 500, 0, MESSAGES[0], &changes, &err));
    const Batch *batch = changes.batches[0];
    assert_int_equal(batch->row_count, 4);
    assert_memory_equal(batch->ops, ((uint8_t[]){OP_INSERT, OP_UPDATE, OP_DELETE, OP_TRUNCATE}), 4);
    assert_true(batch->versions[0] == version_make(3, 500, 1));
    assert_true(batch->versions[1] == version_make(3, 500, 3));
    assert_string_equal(cell_text(arena, batch_new_image(batch, 0), table, 1), "hi");
    assert_string_equal(cell_text(arena, batch_old_image(batch, 1), table, 0), "1");
    assert_string_equal(cell_text(arena, batch_old_image(batch, 1), table, 1), "(unsent)");
    assert_string_equal(cell_text(arena, batch_new_image(batch, 1), table, 1), "(unsent)");

    assert_true(decode(table, 501, 0, MESSAGES[0], &changes, &err));
    assert_int_equal(changes.run_count, 0);
    changes_free(&changes);
}

TEST(a_cut_message_is_an_error) {
    Changes changes = {0};
    for (size_t i = 0; i < COUNT_OF(MESSAGES); i++) {
        for (size_t size = 0; i != 3 && size < MESSAGES[i].size_bytes; size++) {
            Error err;
            if (decode(source_table(arena), 0, i, (Slice){MESSAGES[i].data, size}, &changes, &err))
                fail_msg("message %zu was accepted with %zu bytes", i, size);
        }
    }
    changes_free(&changes);
}

/* The sanitizers watch the reads. */
TEST(a_damaged_message_gives_an_error_or_rows_with_keys) {
    Changes changes = {0};
    Table *table = source_table(arena);
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        size_t i = next_random(&seed) % COUNT_OF(MESSAGES), size = MESSAGES[i].size_bytes;
        char *bytes = memcpy(test_malloc(size), MESSAGES[i].data, size);
        bytes[next_random(&seed) % size] = (char)next_random(&seed);
        Error err = {0};
        bool decoded = decode(table, 0, i, (Slice){bytes, size}, &changes, &err);
        test_free(bytes);
        assert_true(decoded || err.code == ERR_DATA || err.code == ERR_SCHEMA);
        const Batch *batch = decoded && changes.batch_count > 0 ? changes.batches[0] : NULL;
        for (size_t row = 0; batch != NULL && row < batch->row_count; row++)
            if (batch->ops[row] != OP_TRUNCATE)
                assert_int_equal(image_state(batch_old_image(batch, row), 0), CELL_PRESENT);
    }
    changes_free(&changes);
}

TEST(slot_names_are_legal_and_distinct) {
    assert_string_equal(pg_slot_name(arena, "shop_1"), "zb_pipeline_shop_1");
    const char *name = pg_slot_name(arena, "Shop-1");
    assert_true(text_matches(name, "zb_pipeline_shop_1_*"));
    assert_string_not_equal(name, pg_slot_name(arena, "shop-1"));
    assert_int_equal(strlen(pg_slot_name(arena, arena_printf(arena, "%0100d", 1))), 63);
}

RUN_TESTS(cmocka_unit_test(a_transaction_becomes_versioned_rows),
          cmocka_unit_test(a_cut_message_is_an_error),
          cmocka_unit_test(a_damaged_message_gives_an_error_or_rows_with_keys),
          cmocka_unit_test(slot_names_are_legal_and_distinct))
