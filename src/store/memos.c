#include "store/memos.h"

#include "client/bulk.h"

enum { KEY_COLUMNS = 3, ALL_COLUMNS = 6, FEW_KEYS = 256 };
enum { CENSUS_BITS = 1 << 18, CENSUS_MOST_KEYS = 16384 };

/* A bit for each key that an owner has or has had, so that no rollback can make it wrong. */
struct Census {
    int64_t owner;
    bool is_taken, is_complete;
    uint8_t bits[CENSUS_BITS / 8];
};

struct Censuses {
    Arena *arena;
    Census **items;
    size_t count;
};

#define NUMBER                                                                                     \
    { .kind = TYPE_INT64, .sql_type = "bigint" }
static Column COLUMNS[ALL_COLUMNS] = {NUMBER, NUMBER, NUMBER, NUMBER, NUMBER, NUMBER};
static const Table KEYS = {.columns = COLUMNS, .column_count = KEY_COLUMNS};
static const Table WHOLE = {.columns = COLUMNS, .column_count = ALL_COLUMNS};

static const char *table_of(const Books *books) {
    return books->is_in_store ? "x_memos" : "_zb_memos";
}

static int64_t pipeline_of(const Books *books) {
    return (int64_t)hash64(slice_of(books->writer), 0);
}

Censuses *memos_start_censuses(Arena *arena) {
    Censuses *all = ARENA_NEW(arena, Censuses, 1);
    all->arena = arena;
    return all;
}

static Census *census_of(Censuses *all, int64_t owner) {
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i]->owner == owner)
            return all->items[i];
    Census *census = ARENA_NEW(all->arena, Census, 1);
    census->owner = owner;
    ARENA_PUSH(all->arena, all->items, all->count, census);
    return census;
}

static void census_add(Census *census, uint64_t key) {
    census->bits[key % CENSUS_BITS / 8] |= (uint8_t)(1U << key % 8);
}

static bool census_may_have(const Census *census, uint64_t key) {
    return !census->is_complete || (census->bits[key % CENSUS_BITS / 8] >> key % 8 & 1) != 0;
}

Memos memos_new(Arena *arena, const Books *books, uint64_t name, size_t most) {
    size_t slot_count = 4;
    while (slot_count < 2 * most)
        slot_count *= 2;
    int64_t owner = (int64_t)hash64(slice_of(books->writer), name);
    return (Memos){arena,
                   books,
                   owner,
                   census_of(books->censuses, owner),
                   arena_alloc(arena, most * sizeof(Memo)),
                   .slots = ARENA_NEW(arena, uint32_t, slot_count),
                   .mask = slot_count - 1};
}

static uint32_t *find_slot(const Memos *memos, Uint128 key) {
    size_t at = (size_t)key & memos->mask;
    while (memos->slots[at] != 0 && memos->items[memos->slots[at] - 1].key != key)
        at = (at + 1) & memos->mask;
    return &memos->slots[at];
}

Memo *memos_want(Memos *memos, Uint128 key) {
    uint32_t *slot = find_slot(memos, key);
    if (*slot == 0) {
        memos->items[memos->count] = (Memo){key};
        *slot = (uint32_t)++memos->count;
    }
    return &memos->items[*slot - 1];
}

static void add_row(const Memos *memos, Batch *batch, const Memo *memo, int64_t pipeline) {
    const int64_t numbers[ALL_COLUMNS] = {memos->owner,       (int64_t)(memo->key >> 64),
                                          (int64_t)memo->key, memo->first,
                                          memo->second,       pipeline};
    size_t row = batch_add_row(batch, OP_INSERT, 0, 0);
    for (size_t i = 0; i < ALL_COLUMNS && i < batch->table->column_count; i++)
        vector_set(&batch->after[i], row, (Value){.integer = numbers[i]});
}

static bool take_census(Memos *memos, Error *err) {
    Rows keys;
    if (!db_query(memos->books->db, memos->arena,
                  arena_printf(memos->arena, "SELECT low FROM %s WHERE owner = $1 LIMIT %d",
                               table_of(memos->books), CENSUS_MOST_KEYS),
                  PARAMS(param_int(memos->owner)), &keys, err))
        return false;
    for (size_t i = 0; i < keys.count; i++)
        census_add(memos->census, (uint64_t)rows_int(&keys, i, 0));
    memos->census->is_taken = true;
    memos->census->is_complete = keys.count < CENSUS_MOST_KEYS;
    return true;
}

static bool read_rows(Memos *memos, Rows *rows, Error *err) {
    Db *db = memos->books->db;
    const char *table = table_of(memos->books);
    if (memos->count - memos->loaded_count > FEW_KEYS && !memos->census->is_taken &&
        !take_census(memos, err))
        return false;
    Batch *keys = batch_new(memos->arena, &KEYS);
    for (size_t i = memos->loaded_count; i < memos->count; i++)
        if (census_may_have(memos->census, (uint64_t)memos->items[i].key))
            add_row(memos, keys, &memos->items[i], 0);
    return bulk_run(db, "SELECT high, low, first, second FROM (", keys,
                    arena_printf(memos->arena,
                                 ") wanted JOIN %s ON owner = c1 AND high = c2 AND low = c3",
                                 table),
                    rows, err);
}

bool memos_load(Memos *memos, Error *err) {
    Rows rows;
    if (!read_rows(memos, &rows, err))
        return false;
    for (size_t i = 0; i < rows.count; i++) {
        uint32_t slot = *find_slot(memos, (Uint128)(uint64_t)rows_int(&rows, i, 0) << 64 |
                                              (uint64_t)rows_int(&rows, i, 1));
        if (slot <= memos->loaded_count)
            continue;
        Memo *memo = &memos->items[slot - 1];
        memo->first = memo->stored_first = rows_int(&rows, i, 2);
        memo->second = memo->stored_second = rows_int(&rows, i, 3);
    }
    memos->loaded_count = memos->count;
    return true;
}

bool memos_save(Memos *memos, Error *err) {
    Arena *arena = memos->arena;
    Db *db = memos->books->db;
    const char *table = table_of(memos->books);
    int64_t pipeline = pipeline_of(memos->books);
    Batch *kept = batch_new(arena, &WHOLE), *gone = batch_new(arena, &KEYS);
    for (const Memo *memo = memos->items; memo < memos->items + memos->count; memo++) {
        if (memo->first == memo->stored_first && memo->second == memo->stored_second)
            continue;
        census_add(memos->census, (uint64_t)memo->key);
        add_row(memos, memo->first || memo->second ? kept : gone, memo, pipeline);
    }
    return bulk_run(db, arena_printf(arena, "INSERT INTO %s", table), kept,
                    "WHERE true ON CONFLICT (owner, high, low) DO UPDATE SET first = "
                    "excluded.first, second = excluded.second",
                    NULL, err) &&
           bulk_run(db,
                    arena_printf(arena, "DELETE FROM %s WHERE (owner, high, low) %s (", table,
                                 db->kind == DB_SQLITE ? "=" : "IN"),
                    gone, ")", NULL, err);
}

bool memos_release(const Books *books, Error *err) {
    return db_exec(books->db,
                   books->is_in_store ? "DELETE FROM x_memos WHERE pipeline = $1"
                                      : "DELETE FROM _zb_memos WHERE pipeline = $1",
                   PARAMS(param_int(pipeline_of(books))), err);
}
