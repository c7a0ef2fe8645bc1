#include "store/spool.h"

#include <inttypes.h>
#include <zstd.h>

bool spool_put(const Lease *lease, int64_t number, Slice entry, BulkKey *key, Error *err) {
    Arena arena = {0};
    size_t capacity = ZSTD_compressBound(entry.size_bytes);
    char *room = arena_alloc(&arena, capacity);
    Slice packed = {room, ZSTD_compress(room, capacity, entry.data, entry.size_bytes, 1)};
    bool stored =
        (!ZSTD_isError(packed.size_bytes) ||
         error_set(err, ERR_TRANSIENT, "zstd: %s", ZSTD_getErrorName(packed.size_bytes))) &&
        (key == NULL || secret_seal_bulk(lease->store, &arena, key, packed, &packed, err)) &&
        lease_begin(lease, err) &&
        store_end(lease->store,
                  db_exec(&lease->store->db, "INSERT INTO x_spool VALUES ($1, $2, $3, $4, $5)",
                          PARAMS(param_text(lease->pipeline), param_int(lease->leg),
                                 param_int(number), param_bytes(packed), param_int(key != NULL)),
                          err),
                  err);
    arena_free(&arena);
    return stored;
}

bool spool_get(const Lease *lease, Arena *arena, int64_t number, BulkKey *key, Slice *entry,
               Error *err) {
    Rows rows = {0};
    if (!lease_begin(lease, err) ||
        !store_end(
            lease->store,
            db_query(&lease->store->db, arena,
                     "SELECT changes, is_sealed FROM x_spool"
                     " WHERE pipeline = $1 AND leg = $2 AND number = $3",
                     PARAMS(param_text(lease->pipeline), param_int(lease->leg), param_int(number)),
                     &rows, err),
            err))
        return false;
    Slice packed = rows_cell(&rows, 0, 0);
    if (rows_bool(&rows, 0, 1) &&
        !secret_open_bulk(lease->store, arena, key, packed, &packed, err)) {
        error_hint(err, "Restore the key, or start over with: tailrace recopy %s", lease->pipeline);
        return error_wrap(err, "entry %" PRId64 " of x_spool", number);
    }
    unsigned long long size_bytes = ZSTD_getFrameContentSize(packed.data, packed.size_bytes);
    if (size_bytes <= UINT32_MAX) {
        char *plain = arena_alloc(arena, size_bytes);
        *entry = (Slice){plain, size_bytes};
        if (ZSTD_decompress(plain, size_bytes, packed.data, packed.size_bytes) == size_bytes)
            return true;
    }
    error_set(err, ERR_DATA, "entry %" PRId64 " of x_spool is missing or damaged", number);
    return error_hint(err, "Start over with: tailrace recopy %s", lease->pipeline);
}
