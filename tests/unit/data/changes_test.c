#include "data/keys.h"
#include "unit.h"

enum { KEY_COUNT = 12 };

/* Makes a change that a table holding these bodies could have had, and applies it to them. */
static void change_at_random(Batch *batch, const char **bodies, uint64_t *seed) {
    int id = 1 + (int)(next_random(seed) % (KEY_COUNT - 1));
    int other = 1 + (int)(next_random(seed) % (KEY_COUNT - 1));
    const char *body = arena_printf(batch->arena, "%zu", batch->row_count);
    if (bodies[id] == NULL) {
        add_note(batch, OP_INSERT, 0, id, bodies[id] = body);
    } else if (next_random(seed) % 3 == 0) {
        add_note(batch, OP_DELETE, id, 0, bodies[id] = NULL);
    } else if (bodies[other] == NULL) {
        add_note(batch, OP_UPDATE, id, other, NULL);
        bodies[other] = bodies[id];
        bodies[id] = NULL;
    } else if (next_random(seed) % 2 == 0) {
        add_note(batch, OP_UPDATE, 0, id, NULL);
    } else {
        add_note(batch, OP_UPDATE, 0, id, bodies[id] = body);
    }
}

TEST(a_merged_batch_leaves_what_its_changes_do) {
    for (uint64_t round = 0; round < 300; round++) {
        uint64_t seed = round;
        Batch *batch = batch_new(arena, notes_table(arena));
        const char *wanted[KEY_COUNT] = {0}, *found[KEY_COUNT] = {0};
        for (uint64_t i = 0; i <= round % 60; i++)
            change_at_random(batch, wanted, &seed);
        keys_fill_gaps(arena, batch);
        KeyEffects merged = keys_merge(arena, batch, 0);
        for (size_t i = 0; i < merged.count; i++)
            if (!merged.effects[i].deleted)
                found[image_value(merged.effects[i].image, 0)->integer] =
                    cell_text(arena, merged.effects[i].image, batch->table, 1);
        for (int id = 0; id < KEY_COUNT; id++)
            assert_string_equal(found[id] ? found[id] : "none", wanted[id] ? wanted[id] : "none");
    }
}

TEST(a_gap_is_not_filled_from_a_row_that_was_deleted) {
    Batch *batch = batch_new(arena, notes_table(arena));
    add_note(batch, OP_INSERT, 0, 1, "old");
    add_note(batch, OP_DELETE, 1, 0, NULL);
    add_note(batch, OP_UPDATE, 2, 1, NULL);
    keys_fill_gaps(arena, batch);
    assert_true(batch_row_has_gaps(batch, 2));
}

static const Table *find_notes(void *table, uint32_t table_id, uint32_t generation) {
    return table_id == 5 && generation == 1 ? table : NULL;
}

TEST(stored_changes_read_back_and_a_cut_is_noticed) {
    Table *table = notes_table(arena);
    Batch *batch = batch_new(arena, table);
    add_note(batch, OP_INSERT, 0, 1, "first");
    add_note(batch, OP_UPDATE, 1, 2, NULL);
    add_note(batch, OP_TRUNCATE, 0, 0, NULL);
    Buffer stored = {0};
    changes_encode(&stored, &(Run){batch, 0, 3}, 5);

    Changes changes = {0};
    Error err;
    for (size_t size = 1; size <= stored.size_bytes; size++) {
        changes_reset(&changes, 1);
        bool read = changes_decode(&changes, (Slice){stored.data, size}, find_notes, table, &err);
        assert_int_equal(read, size == stored.size_bytes);
    }
    const Batch *read = changes_next(&changes, table);
    assert_int_equal(read->row_count, 3);
    assert_memory_equal(read->ops, batch->ops, 3);
    assert_memory_equal(read->versions, batch->versions, 3 * sizeof(Version));
    assert_string_equal(cell_text(arena, batch_new_image(read, 0), table, 1), "first");
    assert_string_equal(cell_text(arena, batch_new_image(read, 1), table, 1), "(unsent)");
    assert_true(batch_row_moves(read, 1));
    changes_free(&changes);
    buffer_free(&stored);
}

RUN_TESTS(cmocka_unit_test(a_merged_batch_leaves_what_its_changes_do),
          cmocka_unit_test(a_gap_is_not_filled_from_a_row_that_was_deleted),
          cmocka_unit_test(stored_changes_read_back_and_a_cut_is_noticed))
