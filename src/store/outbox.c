#include "store/outbox.h"

#include "client/bulk.h"
#include "store/cursors.h"

#define OF_TRACK " FROM x_outbox WHERE pipeline = $1 AND track = $2"

static Column COLUMNS[] = {
    {.kind = TYPE_TEXT, .sql_type = "text"},    {.kind = TYPE_INT64, .sql_type = "integer"},
    {.kind = TYPE_INT64, .sql_type = "bigint"}, {.kind = TYPE_TEXT, .sql_type = "text"},
    {.kind = TYPE_TEXT, .sql_type = "text"},    {.kind = TYPE_BOOL, .sql_type = "boolean"},
};
static const Table TABLE = {.columns = COLUMNS, .column_count = COUNT_OF(COLUMNS)};

Outbox outbox_of(Arena *arena, Db *db, const char *pipeline, const char *node_id) {
    return (Outbox){db, pipeline,
                    cursors_track_id(arena_printf(arena, "%s/%s", pipeline, node_id))};
}

/* Each end is found through the index. Both are 0 if it is empty. */
static bool read_ends(const Outbox *outbox, Arena *arena, int64_t *first, int64_t *last,
                      Error *err) {
    Rows ends = {0};
    bool asked =
        db_query(outbox->db, arena,
                 "SELECT (SELECT min(number)" OF_TRACK "), (SELECT max(number)" OF_TRACK ")",
                 PARAMS(param_text(outbox->pipeline), param_int(outbox->track)), &ends, err);
    *first = rows_int(&ends, 0, 0);
    *last = rows_int(&ends, 0, 1);
    return asked;
}

bool outbox_add(const Outbox *outbox, Arena *arena, const Message *messages, size_t count,
                Error *err) {
    int64_t first, last = 0;
    if (count > 0 && (!db_take_turn(outbox->db, "x_outbox", outbox->pipeline, err) ||
                      !read_ends(outbox, arena, &first, &last, err)))
        return false;
    Batch *batch = batch_new(arena, &TABLE);
    Value pipeline = value_of_bytes(arena, slice_of(outbox->pipeline));
    for (const Message *message = messages; message < messages + count; message++) {
        const Value values[] = {pipeline,
                                {.integer = outbox->track},
                                {.integer = ++last},
                                value_of_bytes(arena, slice_of(message->id)),
                                value_of_bytes(arena, slice_of(message->body)),
                                {.integer = message->is_whole}};
        size_t row = batch_add_row(batch, OP_INSERT, 0, 0);
        for (size_t i = 0; i < COUNT_OF(values); i++)
            vector_set(&batch->after[i], row, values[i]);
    }
    return bulk_run(outbox->db, "INSERT INTO x_outbox", batch, "", NULL, err);
}

bool outbox_read(const Outbox *outbox, Arena *arena, size_t most, size_t most_bytes,
                 Message **messages, size_t *count, Error *err) {
    Rows rows;
    if (!db_query(outbox->db, arena,
                  "SELECT id, body, is_whole, number FROM (SELECT *, sum(length(body)) OVER (ORDER "
                  "BY number)"
                  " - length(body) AS before FROM (SELECT *" OF_TRACK
                  " ORDER BY number LIMIT $3) page) sized"
                  " WHERE before < $4 ORDER BY number",
                  PARAMS(param_text(outbox->pipeline), param_int(outbox->track),
                         param_int((int64_t)most), param_int((int64_t)most_bytes)),
                  &rows, err))
        return false;
    *count = rows.count;
    *messages = ARENA_NEW(arena, Message, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        (*messages)[i] = (Message){rows_text(&rows, i, 0), rows_text(&rows, i, 1),
                                   rows_bool(&rows, i, 2), rows_int(&rows, i, 3)};
    return true;
}

bool outbox_remove_through(const Outbox *outbox, int64_t number, Error *err) {
    return db_exec(
        outbox->db, "DELETE" OF_TRACK " AND number <= $3",
        PARAMS(param_text(outbox->pipeline), param_int(outbox->track), param_int(number)), err);
}

bool outbox_count(const Outbox *outbox, Arena *arena, int64_t *count, Error *err) {
    int64_t first, last;
    bool asked = read_ends(outbox, arena, &first, &last, err);
    *count = last - first + (last > 0);
    return asked;
}
