#include "store/letters.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "data/row_json.h"
#include "store/requests.h"

Letter letter_of_row(Arena *arena, const Batch *batch, size_t row, const char *reason) {
    const Table *table = batch->table;
    Op op = batch->ops[row];
    Image image = op_has_new_image(op) ? batch_new_image(batch, row) : batch_old_image(batch, row);
    bool moves = table->key_count > 0 && batch_row_moves(batch, row);
    Buffer lsn = {0};
    version_format(&lsn, batch->versions[row]);
    return (Letter){
        .table = table->label,
        .op = op_name(op),
        .lsn = buffer_finish(&lsn, arena),
        .key = json_finish(arena, key_to_json(table, image)),
        .row = json_finish(arena, row_to_exact_json(table, image)),
        .old_key = moves ? json_finish(arena, key_to_json(table, batch_old_image(batch, row))) : "",
        .is_keyed = table->key_count > 0,
        .reason = reason,
    };
}

bool letters_add(const Lease *lease, const Letter *letter, Error *err) {
    Store *store = lease->store;
    return lease_begin(lease, err) &&
           store_end(store, letters_put(&store->db, lease->pipeline, letter, err), err);
}

bool letters_clear(Db *db, const char *pipeline, uint32_t table_id, Error *err) {
    return db_exec(db, "DELETE FROM x_dead_letters WHERE pipeline = $1 AND table_id = $2",
                   PARAMS(param_text(pipeline), param_int(table_id)), err);
}

bool letters_row_of(Db *db, Arena *arena, const char *pipeline, uint32_t table_id, const char *key,
                    const char **row, Error *err) {
    Rows rows = {0};
    bool asked = db_query(db, arena,
                          "SELECT row_values FROM x_dead_letters WHERE pipeline = $1 AND table_id "
                          "= $2 AND key_hash = $3 ORDER BY id DESC LIMIT 1",
                          PARAMS(param_text(pipeline), param_int(table_id), param_key_hash(key)),
                          &rows, err);
    *row = rows_text(&rows, 0, 0);
    return asked;
}

bool letters_put(Db *db, const char *pipeline, const Letter *letter, Error *err) {
    return db_take_turn(db, "x_dead_letters", pipeline, err) &&
           db_exec(db,
                   "INSERT INTO x_dead_letters VALUES ($1,"
                   " (SELECT coalesce(max(id), 0) + 1 FROM x_dead_letters WHERE pipeline = $1),"
                   " $2, $3, $4, $5, $6, $7, $8, $9 = 1, $10, $11, $12) ON CONFLICT DO NOTHING",
                   PARAMS(param_text(pipeline), param_int(letter->table_id),
                          param_text(letter->table), param_text(letter->op),
                          param_text(letter->lsn), param_key_hash(letter->key),
                          param_text(letter->key), param_text(letter->old_key),
                          param_int(letter->is_keyed), param_text(letter->row),
                          param_text(letter->reason), param_int(clock_wall_ms())),
                   err);
}

bool letters_page(Store *store, Arena *arena, const char *pipeline, int64_t after, Letter **letters,
                  size_t *count, Error *err) {
    Rows rows;
    if (!store_query(store, arena,
                     "SELECT id, table_id, table_name, op, lsn, key, row_values, old_key, is_keyed,"
                     " reason, stored_at_ms FROM x_dead_letters WHERE pipeline = $1 AND id > $2"
                     " ORDER BY id LIMIT 100",
                     PARAMS(param_text(pipeline), param_int(after)), &rows, err))
        return false;
    *count = rows.count;
    *letters = ARENA_NEW(arena, Letter, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        (*letters)[i] = (Letter){
            .id = rows_int(&rows, i, 0),
            .table_id = (uint32_t)rows_int(&rows, i, 1),
            .table = rows_text(&rows, i, 2),
            .op = rows_text(&rows, i, 3),
            .lsn = rows_text(&rows, i, 4),
            .key = rows_text(&rows, i, 5),
            .row = rows_text(&rows, i, 6),
            .old_key = rows_text(&rows, i, 7),
            .is_keyed = rows_bool(&rows, i, 8),
            .reason = rows_text(&rows, i, 9),
            .stored_at_ms = rows_int(&rows, i, 10),
        };
    return true;
}

bool letters_last_id(Store *store, const char *pipeline, int64_t *id, Error *err) {
    Arena arena = {0};
    Rows rows = {0};
    bool read = store_query(store, &arena, "SELECT max(id) FROM x_dead_letters WHERE pipeline = $1",
                            PARAMS(param_text(pipeline)), &rows, err);
    *id = rows_int(&rows, 0, 0);
    arena_free(&arena);
    return read;
}

/* Letters past last_id are of rows that this very replay has failed to deliver. */
static bool request_page(Store *store, Arena *arena, const char *pipeline, int64_t *after,
                         int64_t last_id, size_t *total, Error *err) {
    Letter *letters;
    Request *requests = NULL;
    size_t count, request_count = 0;
    if (!letters_page(store, arena, pipeline, *after, &letters, &count, err))
        return false;
    *after = count > 0 ? letters[count - 1].id : last_id;
    for (size_t i = 0; i < count && letters[i].id <= last_id; i++, ++*total) {
        const Letter *letter = &letters[i];
        ARENA_PUSH(
            arena, requests, request_count,
            ((Request){letter->table_id, letter->is_keyed ? letter->key : REQUEST_WHOLE_TABLE}));
        if (letter->old_key[0] != '\0')
            ARENA_PUSH(arena, requests, request_count,
                       ((Request){letter->table_id, letter->old_key}));
    }
    return requests_add(store, pipeline, requests, request_count, err);
}

bool letters_request_replay(Store *store, const char *pipeline, size_t *count, Error *err) {
    Arena arena = {0};
    int64_t last_id;
    *count = 0;
    bool going = letters_last_id(store, pipeline, &last_id, err);
    for (int64_t after = 0; going && after < last_id; arena_reset(&arena))
        going = request_page(store, &arena, pipeline, &after, last_id, count, err);
    arena_free(&arena);
    return going;
}

json_t *letter_to_json(const Letter *letter) {
    return json_pack("{sI ss ss ss so? so? ss ss}", "id", (json_int_t)letter->id, "table",
                     letter->table, "op", letter->op, "lsn", letter->lsn, "key",
                     json_loads(letter->key, JSON_ALLOW_NUL, NULL), "row",
                     row_show_exact(letter->row), "reason", letter->reason, "stored_at",
                     text_time(letter->stored_at_ms).text);
}
