#include "engine/pool/pool.h"
#include "store/shelf.h"

Tap tap_open(const PoolNode *node, const Event *stop) {
    Store *store = store_clone(node->stint->store, node->stint->store->patience_ms);
    store->stop = stop;
    return (Tap){node, store, &store->db, {&store->db, node->stint->plan->name, node->own->id}};
}

void tap_close(Tap *tap) {
    store_close(tap->store);
}

static bool borrow(Tap *tap, Error *err) {
    if (!store_borrow(tap->store, err))
        return false;
    bool is_new = tap->prepared_count != tap->store->connection_count;
    tap->prepared_count = tap->store->connection_count;
    return !is_new || shelf_prepare(tap->db, err) || store_give_back(tap->store, false, err);
}

static bool look(Tap *tap, JournalState *state, Error *err) {
    Arena arena = {0};
    bool seen = journal_look(&tap->journal, &arena, state, err);
    arena_free(&arena);
    return seen;
}

bool tap_look(Tap *tap, JournalState *state, Error *err) {
    return borrow(tap, err) && store_give_back(tap->store, look(tap, state, err), err);
}

bool tap_begin_reading(Tap *tap, int64_t revision, JournalState *state, Error *err) {
    const char *begin =
        tap->store->kind == DB_SQLITE ? "BEGIN" : "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
    if (!borrow(tap, err))
        return false;
    return (db_exec(tap->db, begin, NO_PARAMS, err) && look(tap, state, err) &&
            (revision < 0 || state->revision == revision ||
             error_set(err, ERR_OUTDATED, "the inputs of \"%s\" have changed",
                       tap->journal.node))) ||
           store_give_back(tap->store, false, err);
}

bool tap_begin_writing(Tap *tap, Error *err) {
    return borrow(tap, err) &&
           ((db_begin(tap->db, err) && lease_pin(tap->node->stint->lease, tap->db, err)) ||
            store_give_back(tap->store, false, err));
}

Event *tap_news(const Tap *tap) {
    const Stint *stint = tap->node->stint;
    return stint->commons ? &stint->commons->pool_news[tap->node->own - stint->plan->nodes] : NULL;
}
