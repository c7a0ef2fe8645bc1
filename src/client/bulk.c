#include "client/bulk.h"

#include "client/pg_value.h"
#include "data/loose.h"

static void bind_value(sqlite3_stmt *statement, int index, TypeKind kind, const Value *value,
                       sqlite3_destructor_type lifetime, Buffer *text) {
    if (kind <= TYPE_INT64) {
        sqlite3_bind_int64(statement, index, value->integer);
    } else if (kind <= TYPE_FLOAT64 && !isnan(value->real)) { /* SQLite makes NaN a NULL */
        sqlite3_bind_double(statement, index,
                            kind == TYPE_FLOAT32 ? value_widen_float(value->real) : value->real);
    } else if (kind == TYPE_BYTES) {
        sqlite3_bind_blob64(statement, index, value->blob->data, value->blob->size_bytes, lifetime);
    } else if (type_is_blob(kind) && kind != TYPE_UUID) {
        sqlite3_bind_text64(statement, index, value->blob->data, value->blob->size_bytes, lifetime,
                            SQLITE_UTF8);
    } else {
        text->size_bytes = 0;
        value_format(text, kind, *value);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own constant */
        sqlite3_bind_text(statement, index, text->data, (int)text->size_bytes, SQLITE_TRANSIENT);
    }
}

void sqlite_bind_cell(sqlite3_stmt *statement, size_t number, const Column *column, Image image,
                      size_t index, Buffer *text) {
    if (image_state(image, index) != CELL_PRESENT) {
        sqlite3_bind_null(statement, (int)number);
    } else if (!column->is_loose) {
        bind_value(statement, (int)number, column->kind, image_value(image, index), SQLITE_STATIC,
                   text);
    } else {
        Arena arena = {0};
        Value value = *image_value(image, index);
        TypeKind kind;
        if (loose_unwrap(&arena, &value, &kind))
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own constant */
            bind_value(statement, (int)number, kind, &value, SQLITE_TRANSIENT, text);
        else
            sqlite3_bind_null(statement, (int)number);
        arena_free(&arena);
    }
}

Param bulk_array(Arena *arena, TypeKind kind, const Image *images, size_t count, size_t column) {
    Buffer array = {0};
    pg_array_encode(&array, kind, images, count, column);
    size_t size_bytes = array.size_bytes;
    return param_bytes((Slice){buffer_finish(&array, arena), size_bytes});
}

static bool run_postgres(Db *db, const char *sql, const Batch *batch, Rows *answer, Error *err) {
    Arena *arena = batch->arena;
    size_t count = batch->table->column_count;
    Param *params = ARENA_NEW(arena, Param, count);
    Image *images = ARENA_NEW(arena, Image, batch->row_count);
    for (size_t row = 0; row < batch->row_count; row++)
        images[row] = batch_new_image(batch, row);
    for (size_t i = 0; i < count; i++)
        params[i] = bulk_array(arena, batch->table->columns[i].kind, images, batch->row_count, i);
    return db_query(db, arena, sql, (Params){params, count}, answer, err);
}

static bool run_sqlite(Sqlite *sqlite, const char *sql, const Batch *batch, Rows *answer,
                       Error *err) {
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(sqlite->db, sql, -1, &statement, NULL) != SQLITE_OK)
        return sqlite_fail(sqlite, err);
    answer->column_count = (size_t)sqlite3_column_count(statement);
    Buffer text = {0};
    bool going = true;
    for (size_t row = 0; going && row < batch->row_count; row++) {
        for (size_t i = 0; i < batch->table->column_count; i++)
            sqlite_bind_cell(statement, i + 1, &batch->table->columns[i],
                             batch_new_image(batch, row), i, &text);
        int status;
        while ((status = sqlite3_step(statement)) == SQLITE_ROW)
            sqlite_copy_row(batch->arena, statement, answer);
        going = status == SQLITE_DONE || sqlite_fail(sqlite, err);
        sqlite3_reset(statement);
    }
    sqlite3_finalize(statement);
    buffer_free(&text);
    return going;
}

bool bulk_run(Db *db, const char *head, const Batch *batch, const char *tail, Rows *answer,
              Error *err) {
    Arena *arena = batch->arena;
    Rows ignored;
    answer = answer ? answer : &ignored;
    *answer = (Rows){0};
    if (batch->row_count == 0)
        return true;
    Buffer items = {0};
    for (size_t i = 1; i <= batch->table->column_count; i++)
        buffer_item(&items, ", ", "%s AS c%zu",
                    db->kind == DB_POSTGRES ? pg_unnest_sql(arena, &batch->table->columns[i - 1], i)
                                            : arena_printf(arena, "?%zu", i),
                    i);
    const char *sql =
        arena_printf(arena, "%s SELECT %s %s", head, buffer_finish(&items, arena), tail);
    return db->kind == DB_POSTGRES ? run_postgres(db, sql, batch, answer, err)
                                   : run_sqlite(&db->sqlite, sql, batch, answer, err);
}

const char *sqlite_declared_type(TypeKind kind) {
    return kind <= TYPE_INT64     ? "INTEGER"
           : kind <= TYPE_FLOAT64 ? "REAL"
           : kind == TYPE_BYTES   ? "BLOB"
                                  : "TEXT";
}
