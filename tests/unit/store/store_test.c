#include <ftw.h>
#include <stdio.h>

#include "store/registry.h"
#include "store/secret.h"
#include "store/spool.h"
#include "store/state.h"
#include "unit.h"

/* A store in a new folder, with the pipeline "p". */
static Store *open_store(Arena *arena) {
    const char *folder = mkdtemp(arena_strdup(arena, "/tmp/tailrace-unit-XXXXXX"));
    Error err;
    Store *store = store_open(arena_printf(arena, "%s/store.db", folder), &err);
    assert_non_null(store);
    Pipeline pipeline = {.name = "p", .uid = "u", .definition = "{}", .sealed_secrets = ""};
    assert_true(registry_publish(store, arena, &pipeline, &err));
    return store;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_store(Arena *arena, Store *store) {
    const char *folder = arena_strdup(arena, store->folder);
    store_close(store);
    assert_int_equal(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

TEST(only_a_changed_definition_gets_the_next_version) {
    Store *store = open_store(arena);
    Error err;
    Pipeline pipeline = {.name = "p", .uid = "other", .definition = "{}", .sealed_secrets = "s"};
    assert_true(registry_publish(store, arena, &pipeline, &err));
    assert_int_equal(pipeline.version, 1);
    assert_string_equal(pipeline.uid, "u");
    pipeline.definition = "{\"a\":1}";
    assert_true(registry_publish(store, arena, &pipeline, &err));
    assert_int_equal(pipeline.version, 2);
    remove_store(arena, store);
}

TEST(a_replaced_owner_can_store_nothing) {
    Store *store = open_store(arena);
    Lease first, second;
    const char *holder;
    Error err;
    assert_true(lease_acquire(store, arena, "p", false, &first, &holder, &err) && !holder);
    assert_true(lease_acquire(store, arena, "p", false, &second, &holder, &err) && holder);
    assert_true(lease_acquire(store, arena, "p", true, &second, &holder, &err) && !holder);
    assert_true(second.token > first.token);

    PipelineState state = {
        .checkpoint = {.position = 9, .log_id = "", .deliveries = "", .bookmark = ""}};
    assert_false(state_save(&first, &state, &err));
    assert_int_equal(err.code, ERR_FENCED);
    assert_false(spool_put(&first, 0, slice_of("x"), NULL, &err));
    lease_release(&first);
    assert_true(state_save(&second, &state, &err));
    lease_release(&second);
    remove_store(arena, store);
}

TEST(saving_drops_the_spool_past_the_checkpoint) {
    Store *store = open_store(arena);
    Lease lease;
    const char *holder;
    Error err;
    Slice entry;
    PipelineState state = {
        .checkpoint = {.spool_count = 1, .log_id = "", .deliveries = "", .bookmark = ""}};
    assert_true(lease_acquire(store, arena, "p", false, &lease, &holder, &err));
    assert_true(spool_put(&lease, 0, (Slice){"a\0b", 3}, NULL, &err) &&
                spool_put(&lease, 1, slice_of("later"), NULL, &err) &&
                state_save(&lease, &state, &err));
    assert_true(spool_get(&lease, arena, 0, NULL, &entry, &err) &&
                slice_equal(entry, (Slice){"a\0b", 3}));
    assert_false(spool_get(&lease, arena, 1, NULL, &entry, &err));
    lease_release(&lease);
    remove_store(arena, store);
}

TEST(a_sealed_secret_opens_only_unaltered) {
    Store *store = open_store(arena);
    const char *sealed, *plain;
    Error err;
    assert_true(secret_seal(store, arena, "hunter2", &sealed, &err));
    assert_true(secret_open(store, arena, sealed, &plain, &err));
    assert_string_equal(plain, "hunter2");
    char *altered = arena_strdup(arena, sealed);
    altered[70] = altered[70] == 'A' ? 'B' : 'A';
    assert_false(secret_open(store, arena, altered, &plain, &err));
    assert_false(secret_open(store, arena, "v1:AAAA", &plain, &err));
    remove_store(arena, store);
}

RUN_TESTS(cmocka_unit_test(only_a_changed_definition_gets_the_next_version),
          cmocka_unit_test(a_replaced_owner_can_store_nothing),
          cmocka_unit_test(saving_drops_the_spool_past_the_checkpoint),
          cmocka_unit_test(a_sealed_secret_opens_only_unaltered))
