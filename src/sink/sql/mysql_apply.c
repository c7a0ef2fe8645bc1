/* Runs steps as statements of many rows each, several of which are sent at once. */
#include <mysqld_error.h>

#include "base/memory.h"
#include "sink/sql/mysql.h"

enum {
    SEND_BYTES = 256 * 1024,
    MAX_QUEUED = 256,       /* their answers fit in the socket's buffer */
    MAX_DELETED_KEYS = 500, /* with many more, the planner gives up on the index */
    MAX_INDEXED_BYTES = 3072,
    PACKET_MARGIN_BYTES = 64,
};

/* Statements that have not been sent, each after a semicolon but the first. */
typedef struct {
    My *my;
    Arena *arena;
    Buffer *sql;
    Queued *queued;
    size_t *count;
    size_t packet_bytes;
} Outbox;

static bool fail(My *my, Error *err) {
    my_fail(my, err);
    if (my->error_number == ER_TOO_BIG_ROWSIZE)
        err->code = ERR_DATA;
    return false;
}

/* Even a strict server rounds a number with no more than a note. */
static bool refuse_warned(My *my, bool is_last, Error *err) {
    Arena arena = {0};
    Rows warnings = {0};
    if (!is_last || my_query(my, &arena, "SHOW WARNINGS LIMIT 1", NO_PARAMS, &warnings, err))
        error_set(err, ERR_DATA, "the server would not store a value as it is%s%s",
                  warnings.count ? ": " : "", rows_text(&warnings, 0, 2));
    arena_free(&arena);
    return false;
}

/* queued is NULL, or has an entry for each statement. */
static bool run(My *my, Slice sql, const Queued *queued, Error *err) {
    size_t answered = 0, warned = SIZE_MAX;
    int status = mysql_real_query(my->conn, sql.data, sql.size_bytes) != 0;
    for (; status == 0; status = mysql_next_result(my->conn), answered++) {
        if (mysql_warning_count(my->conn) > 0 && warned == SIZE_MAX)
            warned = answered;
        if (queued != NULL && mysql_affected_rows(my->conn) < queued[answered].expected_rows)
            target_count_missing(queued[answered].table->target, 1);
    }
    if (status < 0 && warned == SIZE_MAX)
        return true;
    if (status > 0)
        fail(my, err);
    else
        refuse_warned(my, warned + 1 == answered, err);
    return queued != NULL && error_wrap(err, "writing to %s",
                                        queued[status > 0 ? answered : warned].table->target->name);
}

static bool send_all(Outbox *out, Error *err) {
    bool sent = *out->count == 0 || run(out->my, buffer_slice(out->sql), out->queued, err);
    *out->count = 0;
    buffer_clear(out->sql);
    return sent;
}

/* Gives where it starts. */
static size_t begin_statement(Outbox *out) {
    buffer_add_text(out->sql, *out->count > 0 ? ";" : "");
    return out->sql->size_bytes;
}

static bool is_too_large(const Outbox *out, size_t size_bytes) {
    return size_bytes + PACKET_MARGIN_BYTES > out->packet_bytes;
}

static bool end_statement(Outbox *out, size_t start, const Step *step, size_t expected_rows,
                          Error *err) {
    Buffer *sql = out->sql;
    size_t size_bytes = sql->size_bytes - start;
    if (is_too_large(out, size_bytes)) {
        error_set(err, ERR_DATA,
                  "a row of %s takes %zu bytes, and the server's max_allowed_packet is %zu",
                  step->table->target->name, size_bytes, out->packet_bytes);
        return error_hint(err, "Run: SET GLOBAL max_allowed_packet = 1073741824");
    }
    if (is_too_large(out, sql->size_bytes)) {
        if (!run(out->my, (Slice){sql->data, start - 1}, out->queued, err))
            return false;
        memmove(sql->data, sql->data + start, size_bytes);
        sql->size_bytes = size_bytes;
        *out->count = 0;
    }
    out->queued[(*out->count)++] = (Queued){step->table, expected_rows, NULL};
    return (sql->size_bytes < SEND_BYTES && *out->count < MAX_QUEUED) || send_all(out, err);
}

static bool add_values(Outbox *out, const Step *step, ColumnList columns, Image image, Error *err) {
    for (size_t i = 0; i < columns.count; i++) {
        if (i > 0)
            buffer_add_char(out->sql, ',');
        if (!my_sink_add_cell(out->sql, step->table, image, columns.indexes[i], err))
            return error_wrap(err, "writing to %s", step->table->target->name);
    }
    return true;
}

/* Collations would take 'a' for 'A', so strings are also compared as bytes: outside a key always,
 * and in one if is_literal. */
static void add_comparison(Outbox *out, const SqlTable *table, Image image, size_t index,
                           bool is_literal) {
    const Column *column = &table->table->columns[index];
    const ColumnType *type = &my_sink_table(table)->types[index];
    const char *name = sql_name(out->arena, column->name);
    Value value = *image_value(image, index);
    Fit fit = image_state(image, index) == CELL_PRESENT ? my_sink_fit_value(column, type, &value)
                                                        : FIT_NULL;
    if (fit != FIT_EXACT && column->is_key) { /* its row was refused */
        buffer_add_text(out->sql, "false");
        return;
    }
    if (fit == FIT_NULL) {
        buffer_printf(out->sql, "%s IS NULL", name);
        return;
    }
    bool is_odd = type->family == FAMILY_JSON || type->family == FAMILY_OPAQUE;
    bool by_bytes =
        column->kind != TYPE_UUID && (column->is_key ? is_literal && type->family == FAMILY_CHARS &&
                                                           !my_sink_is_exact(type->collation)
                                                     : is_odd || type->collation[0] != '\0');
    if (!by_bytes || column->is_key || (!is_odd && value.blob->size_bytes <= MAX_INDEXED_BYTES)) {
        buffer_printf(out->sql, "%s%s = ", name,
                      my_sink_is_past_bound(type, value) ? " + 0e0" : "");
        my_sink_add_literal(out->sql, column, type, value);
        buffer_add_text(out->sql, by_bytes ? " AND " : "");
    }
    if (!by_bytes)
        return;
    if (column->kind == TYPE_BYTES)
        buffer_printf(out->sql, "CAST(%s AS BINARY) = ", name);
    else
        buffer_printf(out->sql, "CAST(CONVERT(%s USING utf8mb4) AS BINARY) = ", name);
    my_sink_add_string(out->sql, "_binary", value_bytes(column->kind, &value));
}

/* A write takes the place of a row whose key is spelt otherwise. A delete spares it: a repair may
 * remove 'A' after 'a' has taken its place. */
static void add_match(Outbox *out, const Step *step, ColumnList identity, Image image) {
    for (size_t i = 0; i < identity.count; i++) {
        buffer_add_text(out->sql, i ? " AND " : "");
        add_comparison(out, step->table, image, identity.indexes[i], step->kind == STEP_DELETE);
    }
}

static ColumnList columns_of(const Outbox *out, const Step *step, ColumnSet set) {
    return sql_columns(out->arena, step->table, step->relation, set);
}

static bool is_full(const Outbox *out, size_t start, const Step *step, size_t next_row) {
    size_t size_bytes = out->sql->size_bytes - start;
    /* No literal takes more than this many times its value's size. */
    enum { MOST_GROWTH = 32 };
    return size_bytes >= SEND_BYTES ||
           is_too_large(out, size_bytes + MOST_GROWTH * image_size_bytes(step->table->table,
                                                                         step->images[next_row]));
}

static bool delete_rows(Outbox *out, const Step *step, Error *err) {
    ColumnList identity = columns_of(out, step, COLUMNS_IDENTITY);
    bool has_key = step->table->table->key_count > 0;
    for (size_t row = 0; row < step->count;) {
        size_t start = begin_statement(out), first = row;
        buffer_printf(out->sql, "DELETE FROM %s WHERE ", step->relation->from);
        do {
            buffer_add_text(out->sql, row > first ? " OR " : "");
            add_match(out, step, identity, step->images[row++]);
        } while (has_key && row < step->count && row - first < MAX_DELETED_KEYS &&
                 !is_full(out, start, step, row));
        buffer_add_text(out->sql, has_key ? "" : " LIMIT 1");
        if (!end_statement(out, start, step, !has_key, err))
            return false;
    }
    return true;
}

/* An unsent column is set to itself, lest the server stamp it with the time. */
static bool update_row(Outbox *out, const Step *step, Image image, Image old, size_t expected_rows,
                       Error *err) {
    const Table *table = step->table->table;
    ColumnList written = columns_of(out, step, COLUMNS_WRITTEN);
    size_t start = begin_statement(out);
    buffer_printf(out->sql, "UPDATE %s SET ", step->relation->from);
    for (size_t i = 0; i < written.count; i++) {
        const char *name = sql_name(out->arena, table->columns[written.indexes[i]].name);
        bool is_sent = image_state(image, written.indexes[i]) != CELL_UNSENT;
        buffer_printf(out->sql, "%s%s = %s", i ? ", " : "", name, is_sent ? "" : name);
        if (is_sent && !add_values(out, step, (ColumnList){&written.indexes[i], 1}, image, err))
            return false;
    }
    buffer_add_text(out->sql, " WHERE ");
    add_match(out, step, sql_key(step->table->table), old);
    return end_statement(out, start, step, expected_rows, err);
}

/* ON DUPLICATE KEY would also overwrite another row, which has one of this one's unique values. */
static bool put_row(Outbox *out, const Step *step, const char *insert, Image image, Error *err) {
    /* The row's substitutions are counted once. */
    SqlTable uncounted = *step->table;
    uncounted.target = &(Target){.name = step->table->target->name, .warned = true};
    if (!update_row(out, step, image, image, 0, err))
        return false;
    size_t start = begin_statement(out);
    buffer_printf(out->sql, "%s SELECT ", insert);
    if (!add_values(out, &(Step){.table = &uncounted}, columns_of(out, step, COLUMNS_WRITTEN),
                    image, err))
        return false;
    buffer_printf(out->sql, " FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM %s WHERE ",
                  step->relation->from);
    add_match(out, step, sql_key(step->table->table), image);
    buffer_add_char(out->sql, ')');
    return end_statement(out, start, step, 0, err);
}

/* The key is set too: under the source's own collation it may have changed, and still be equal. */
static const char *replacing_sql(const Outbox *out, const Table *table, ColumnList written) {
    if (table->key_count == 0)
        return "";
    bool is_mariadb = out->my->is_mariadb;
    return arena_printf(
        out->arena, "%s ON DUPLICATE KEY UPDATE %s", is_mariadb ? "" : " AS _zb_new",
        sql_each(out->arena, table, written, is_mariadb ? "@ = VALUES(@)" : "@ = _zb_new.@", ", "));
}

static bool insert_rows(Outbox *out, const Step *step, Error *err) {
    const Table *table = step->table->table;
    ColumnList written = columns_of(out, step, COLUMNS_WRITTEN);
    const char *insert = arena_printf(out->arena, "INSERT INTO %s (%s)", step->relation->from,
                                      sql_each(out->arena, table, written, "@", ", "));
    if (step->relation == &step->table->mirror && my_sink_table(step->table)->has_uniques &&
        table->key_count > 0) {
        for (size_t row = 0; row < step->count; row++)
            if (!put_row(out, step, insert, step->images[row], err))
                return false;
        return true;
    }
    const char *replacing = replacing_sql(out, table, written);
    for (size_t row = 0; row < step->count;) {
        size_t start = begin_statement(out), first = row;
        buffer_printf(out->sql, "%s VALUES ", insert);
        do {
            buffer_add_text(out->sql, row > first ? ",(" : "(");
            if (!add_values(out, step, written, step->images[row++], err))
                return false;
            buffer_add_char(out->sql, ')');
        } while (row < step->count && !is_full(out, start, step, row));
        buffer_add_text(out->sql, replacing);
        if (!end_statement(out, start, step, 0, err))
            return false;
    }
    return true;
}

static size_t packet_bytes(const SqlSink *sink) {
    return ((const MyServer *)sink->detail)->packet_bytes;
}

static Outbox outbox_of(SqlSink *sink, Arena *arena) {
    if (sink->queued == NULL)
        sink->queued = memory_zeroed(MAX_QUEUED * sizeof(Queued));
    return (Outbox){&sink->db->my,     arena, &sink->buffer, sink->queued, &sink->queued_count,
                    packet_bytes(sink)};
}

bool my_sink_apply(SqlSink *sink, const Step *step, Error *err) {
    Outbox out = outbox_of(sink, &((MyServer *)sink->detail)->step_arena);
    arena_reset(out.arena);
    if (step->kind != STEP_UPDATE)
        return (step->kind == STEP_INSERT ? insert_rows : delete_rows)(&out, step, err);
    for (size_t row = 0; row < step->count; row++) {
        arena_reset(out.arena);
        if (!update_row(&out, step, step->images[row], step->olds[row], 1, err))
            return false;
    }
    return true;
}

bool my_sink_drain(SqlSink *sink, Error *err) {
    Outbox out = outbox_of(sink, NULL);
    return send_all(&out, err);
}

bool my_sink_recover(SqlSink *sink, Error *err) {
    (void)err;
    sink->queued_count = 0;
    buffer_clear(&sink->buffer);
    return true;
}

bool my_sink_run_together(SqlSink *sink, const char **statements, size_t count, Error *err) {
    for (size_t i = 0; i < count; i++)
        if (!run(&sink->db->my, slice_of(statements[i]), NULL, err))
            return false;
    return true;
}

/* One transaction, since the halves of a batch that is refused are tried again. */
bool my_sink_load(Loader *loader, SqlTable *table, const Batch *batch, Error *err) {
    Arena *arena = &loader->arena;
    Image *images = sql_new_images(arena, batch);
    Step step = {STEP_INSERT, table, &table->staging, images, NULL, batch->row_count};
    Outbox out = {&loader->db.my,  arena,
                  &loader->buffer, ARENA_NEW(arena, Queued, MAX_QUEUED),
                  &(size_t){0},    packet_bytes(loader->sink)};
    return db_begin(&loader->db, err) && insert_rows(&out, &step, err) && send_all(&out, err) &&
           db_commit(&loader->db, err);
}
