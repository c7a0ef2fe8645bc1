#include "control/documents.h"

#include <inttypes.h>

#include "base/text.h"
#include "client/catalog.h"
#include "client/scan.h"
#include "data/calendar.h"
#include "data/decimal.h"
#include "data/document.h"
#include "data/row_json.h"

typedef struct {
    const DocumentQuery *query;
    Db *db;
    Arena *arena;
    Table table;
    const char *sql_name;
    Buffer document;
    size_t count;
} Reading;

static bool refuse_unknown(Store *store, Arena *arena, const char *name, Error *err) {
    const char **names = NULL;
    size_t count = 0;
    if (store != NULL && !views_list(store, arena, &names, &count, err))
        return false;
    Buffer list = {0};
    for (size_t i = 0; i < count; i++)
        buffer_item(&list, ", ", "%s", names[i]);
    const char *known = buffer_finish(&list, arena);
    error_set(err, ERR_MISSING, "there is no view %s",
              strstr(name, "://") ? "at an address" : name);
    return count > 0 ? error_hint(err, "The store has: %s", known)
                     : error_hint(err, "A view is there once its pipeline has run. Check --db.");
}

bool documents_find_view(Store *store, Arena *arena, const char *name, ViewRecord *view,
                         Error *err) {
    ViewRecord *views;
    size_t count = 0;
    bool exists;
    if (store != NULL && !views_find(store, arena, name, &views, &count, err))
        return false;
    if (count == 0)
        return refuse_unknown(store, arena, name, err);
    if (count > 1) {
        Buffer names = {0};
        for (size_t i = 0; i < count; i++)
            buffer_item(&names, ", ", "%s", views[i].name);
        error_set(err, ERR_CONFIG, "%zu views have the id %s", count, name);
        return error_hint(err, "Name one by its table: %s", buffer_finish(&names, arena));
    }
    *view = views[0];
    if (!views_exists(store, view, &exists, err))
        return false;
    if (!exists)
        error_set(err, ERR_MISSING, "the view %s is not built yet, or its table was dropped", name);
    if (!exists && view->pipeline[0] != '\0')
        error_hint(err, "See tailrace status %s", view->pipeline);
    return exists;
}

/* SQLite holds these as text, whose bytes are in another order than the values. */
static const char *collation_of(TypeKind kind) {
    return kind == TYPE_DECIMAL       ? "decimals"
           : kind == TYPE_DATE        ? "dates"
           : kind == TYPE_TIMESTAMP   ? "timestamps"
           : kind == TYPE_TIMESTAMPTZ ? "instants"
                                      : NULL;
}

static int digit_at(const DecimalParts *parts, size_t place, size_t whole_places) {
    if (place >= whole_places)
        return place - whole_places < parts->fraction.size_bytes
                   ? parts->fraction.data[place - whole_places]
                   : '0';
    size_t padding = whole_places - parts->whole.size_bytes;
    return place < padding ? '0' : parts->whole.data[place - padding];
}

static int rank_of(const DecimalParts *parts) {
    if (parts->class == DECIMAL_FINITE)
        return parts->negative ? -1 : 1;
    return parts->class != DECIMAL_INFINITE ? 3 : parts->negative ? -2 : 2;
}

static int compare_decimals(Slice left, Slice right) {
    DecimalParts a = decimal_split(left), b = decimal_split(right);
    int rank = rank_of(&a), order = 0;
    if (rank != rank_of(&b) || a.class != DECIMAL_FINITE)
        return rank - rank_of(&b);
    size_t whole =
        a.whole.size_bytes > b.whole.size_bytes ? a.whole.size_bytes : b.whole.size_bytes;
    size_t places = whole + a.fraction.size_bytes + b.fraction.size_bytes;
    for (size_t place = 0; place < places && order == 0; place++)
        order = digit_at(&a, place, whole) - digit_at(&b, place, whole);
    return order * rank;
}

static int collate(void *context, int left_size, const void *left, int right_size,
                   const void *right) {
    TypeKind kind = ((const Column *)context)->kind;
    Slice a = {left, (size_t)left_size}, b = {right, (size_t)right_size};
    if (kind == TYPE_DECIMAL)
        return compare_decimals(a, b);
    int64_t first, second;
    if (!calendar_parse(kind, a, &first))
        first = INT64_MAX;
    if (!calendar_parse(kind, b, &second))
        second = INT64_MAX;
    return (first > second) - (first < second);
}

/* While a pipeline is changing, its table may still have the former columns. */
static bool describe(Reading *reading, const ViewRecord *view, Error *err) {
    Arena *arena = reading->arena;
    Db *db = reading->db;
    TableFacts facts;
    if (!catalog_describe(db, arena, sql_name(arena, view->name), &facts, err))
        return false;
    Table *table = &reading->table;
    *table = (Table){.name = view->name,
                     .label = view->name,
                     .columns = ARENA_NEW(arena, Column, view->table->column_count)};
    reading->sql_name = facts.sql_name;
    for (size_t i = 0; i < view->table->column_count; i++) {
        Column column = view->table->columns[i];
        int index = catalog_find_column(db->kind, &facts.table, column.name);
        if (index < 0)
            continue;
        if (db->kind == DB_POSTGRES)
            column.kind = facts.table.columns[index].kind;
        table->columns[table->column_count++] = column;
    }
    for (size_t i = 0; i < view->table->key_count; i++) {
        int index = table_find_column(table, view->table->columns[view->table->key[i]].name);
        if (index < 0)
            return error_set(err, ERR_TRANSIENT, "the view %s is being built anew", view->name);
        ARENA_PUSH(arena, table->key, table->key_count, (size_t)index);
    }
    for (size_t i = 0; db->kind == DB_SQLITE && i < table->column_count; i++) {
        Column *column = &table->columns[i];
        if (collation_of(column->kind) != NULL &&
            sqlite3_create_collation(db->sqlite.db, collation_of(column->kind), SQLITE_UTF8, column,
                                     collate) != SQLITE_OK)
            return sqlite_fail(&db->sqlite, err);
    }
    return true;
}

/* An expression that both stores order alike. */
static const char *ordered(const Reading *reading, const Column *column) {
    Arena *arena = reading->arena;
    const char *name = sql_name(arena, column->name), *collation = collation_of(column->kind);
    if (reading->db->kind == DB_SQLITE)
        return collation ? arena_printf(arena, "v.%s COLLATE %s", name, collation)
                         : arena_printf(arena, "v.%s", name);
    return arena_printf(arena, column->kind >= TYPE_TEXT ? "v.%s::text COLLATE \"C\"" : "v.%s",
                        name);
}

/* Takes a value as a document has it, or as PostgreSQL writes it. */
static bool parse_key_part(Arena *arena, TypeKind kind, const char *text, Value *value) {
    if (kind == TYPE_BOOL)
        text = text_equal(text, "true") ? "t" : text_equal(text, "false") ? "f" : text;
    return text_is_utf8(slice_of(text)) && (value_parse(arena, kind, slice_of(text), value) ||
                                            ((kind == TYPE_TIMESTAMP || kind == TYPE_TIMESTAMPTZ) &&
                                             calendar_parse_iso(slice_of(text), &value->integer)));
}

static const char *literal(const Reading *reading, TypeKind kind, Value value) {
    Arena *arena = reading->arena;
    bool is_sqlite = reading->db->kind == DB_SQLITE;
    if (is_sqlite && kind <= TYPE_INT64)
        return arena_printf(arena, "%" PRId64, value.integer);
    if (is_sqlite && kind <= TYPE_FLOAT64 && isinf(value.real))
        return value.real < 0 ? "-9e999" : "9e999";
    Buffer out = {0};
    value_format(&out, kind, value);
    const char *text = buffer_finish(&out, arena);
    return is_sqlite && kind == TYPE_BYTES ? arena_printf(arena, "X'%s'", text + strlen("\\x"))
                                           : sql_literal(arena, text);
}

/* NULL if no document can have the key. With by_value, 1.5 finds 1.50 in SQLite, by a scan. */
static const char *condition(const Reading *reading, bool by_value) {
    const char *sql = "TRUE";
    for (size_t i = 0; reading->query->key != NULL && i < reading->table.key_count; i++) {
        const Column *column = &reading->table.columns[reading->table.key[i]];
        Value value;
        if (!parse_key_part(reading->arena, column->kind, reading->query->key[i], &value))
            return NULL;
        sql = arena_printf(reading->arena, "%s AND %s = %s", sql,
                           by_value && column->kind == TYPE_DECIMAL
                               ? ordered(reading, column)
                               : sql_name(reading->arena, column->name),
                           literal(reading, column->kind, value));
    }
    return sql;
}

static const char *compare(const Reading *reading, const Column *column, const char *sign,
                           const char *text, Error *err) {
    Value value;
    if (column->kind >= TYPE_JSON)
        error_set(err, ERR_USAGE, "\"%s\" is nested, and can only be filtered by [null]",
                  column->name);
    else if (!parse_key_part(reading->arena, column->kind, text, &value))
        error_set(err, ERR_USAGE, "the value for \"%s\" is not of that column's type",
                  column->name);
    else /* a collation would keep PostgreSQL from its index */
        return arena_printf(
            reading->arena, "%s %s %s",
            text_equal(sign, "=") && reading->db->kind == DB_POSTGRES && column->kind == TYPE_TEXT
                ? arena_printf(reading->arena, "v.%s::text", sql_name(reading->arena, column->name))
                : ordered(reading, column),
            sign, literal(reading, column->kind, value));
    return NULL;
}

static const char *filter_condition(const Reading *reading, const DocumentFilter *filter,
                                    Error *err) {
    static const char *const SIGNS[][2] = {{"eq", "="},  {"ne", "<>"}, {"lt", "<"},
                                           {"le", "<="}, {"gt", ">"},  {"ge", ">="}};
    int index = table_find_column(&reading->table, filter->column);
    if (index < 0) {
        error_set(err, ERR_USAGE, "the view %s has no column \"%.100s\"", reading->table.name,
                  filter->column);
        return NULL;
    }
    const Column *column = &reading->table.columns[index];
    for (size_t i = 0; i < COUNT_OF(SIGNS); i++)
        if (text_equal(filter->operator, SIGNS[i][0]))
            return compare(reading, column, SIGNS[i][1], filter->value, err);
    if (text_equal(filter->operator, "null") &&
        (text_equal(filter->value, "true") || text_equal(filter->value, "false")))
        return arena_printf(reading->arena, "v.%s IS %sNULL",
                            sql_name(reading->arena, column->name),
                            filter->value[0] == 't' ? "" : "NOT ");
    error_set(err, ERR_USAGE,
              "a filter is one of " FILTER_OPERATORS ", and null takes true or false");
    return NULL;
}

static const char *page_condition(const Reading *reading, Error *err) {
    const DocumentQuery *query = reading->query;
    const char *sql = query->key ? "FALSE" : "TRUE";
    for (size_t i = query->key ? reading->table.key_count : 0; i-- > 0;) {
        const Column *column = &reading->table.columns[reading->table.key[i]];
        const char *from = compare(reading, column, ">=", query->key[i], err),
                   *past = compare(reading, column, ">", query->key[i], err);
        if (from == NULL || past == NULL)
            return NULL;
        sql = arena_printf(reading->arena, "%s AND (%s OR %s)", from, past, sql);
    }
    for (size_t i = 0; i < query->filter_count; i++) {
        const char *more = filter_condition(reading, &query->filters[i], err);
        if (more == NULL)
            return NULL;
        sql = arena_printf(reading->arena, "%s AND %s", sql, more);
    }
    return sql;
}

static void note_key(const Table *table, Image image, json_t *key) {
    Buffer text = {0};
    json_array_clear(key);
    for (size_t i = 0; i < table->key_count; i++, buffer_clear(&text)) {
        if (image_state(image, table->key[i]) == CELL_PRESENT)
            value_format(&text, table->columns[table->key[i]].kind,
                         *image_value(image, table->key[i]));
        json_array_append_new(key, json_stringn(buffer_text(&text), text.size_bytes));
    }
    buffer_free(&text);
}

/* A json column has the spaces and line breaks that it was written with. */
static void squeeze(Buffer *out, size_t start) {
    size_t kept = start;
    bool in_string = false, is_escaped = false;
    for (size_t i = start; i < out->size_bytes; i++) {
        char c = out->data[i];
        if (in_string || (unsigned char)c > ' ')
            out->data[kept++] = c;
        in_string ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
    }
    out->size_bytes = kept;
}

static bool render(const Table *table, Image image, Buffer *out, Error *err) {
    buffer_add_char(out, '{');
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        CellState state = image_state(image, i);
        if (state == CELL_UNSENT)
            return error_set(err, ERR_DATA, "\"%s\" of the view %s holds a value that is no %s",
                             column->name, table->name, column->sql_type);
        if (state == CELL_NULL && column->is_optional)
            continue;
        if (out->size_bytes > 1)
            buffer_add_char(out, ',');
        row_json_add_string(out, slice_of(column->name));
        buffer_add_char(out, ':');
        if (state == CELL_NULL) {
            buffer_add_text(out, "null");
            continue;
        }
        size_t start = out->size_bytes;
        Value value = *image_value(image, i);
        if (column->kind == TYPE_FLOAT32 || column->kind == TYPE_FLOAT64)
            value.real += 0.0; /* SQLite has no -0 */
        document_add_value(out, column, value);
        if (column->kind >= TYPE_JSON)
            squeeze(out, start);
    }
    buffer_add_char(out, '}');
    return true;
}

static bool visit_batch(void *context, Batch *batch, Error *err) {
    Reading *reading = context;
    const DocumentQuery *query = reading->query;
    for (size_t row = 0; row < batch->row_count; row++, reading->count++) {
        buffer_clear(&reading->document);
        if (query->visited_key != NULL)
            note_key(batch->table, batch_new_image(batch, row), query->visited_key);
        if (!render(batch->table, batch_new_image(batch, row), &reading->document, err) ||
            !query->visit(query->context, buffer_slice(&reading->document), err))
            return false;
    }
    return event_check_stop(query->stop, err);
}

static bool scan(Reading *reading, const char *where, Error *err) {
    if (where == NULL)
        return true;
    const Table *table = &reading->table;
    Buffer from = {0};
    buffer_printf(&from, "%s v WHERE %s", reading->sql_name, where);
    for (size_t i = 0; i < table->key_count; i++)
        buffer_printf(&from, "%s%s", i ? ", " : " ORDER BY ",
                      ordered(reading, &table->columns[table->key[i]]));
    if (reading->query->limit > 0)
        buffer_printf(&from, " LIMIT %" PRId64, reading->query->limit);
    return scan_table(reading->db, table, buffer_finish(&from, reading->arena), visit_batch,
                      reading, err);
}

static bool read_all(Reading *reading, const ViewRecord *view, Error *err) {
    if (!describe(reading, view, err))
        return false;
    if (reading->query->key == NULL || reading->query->is_after) {
        const char *where = page_condition(reading, err);
        return where != NULL && scan(reading, where, err);
    }
    return scan(reading, condition(reading, false), err) &&
           (reading->count > 0 || reading->db->kind != DB_SQLITE ||
            scan(reading, condition(reading, true), err));
}

static bool check_key(const Table *table, const DocumentQuery *query, Error *err) {
    if (query->key == NULL || query->key_count == table->key_count)
        return true;
    Buffer names = {0};
    for (size_t i = 0; i < table->key_count; i++)
        buffer_item(&names, ", ", "%s", table->columns[table->key[i]].name);
    error_set(err, ERR_USAGE, "the key of the view %s is (%s)", table->name, buffer_text(&names));
    buffer_free(&names);
    return error_hint(err, "Give one value for each of those columns, or none for all documents.");
}

bool documents_read(const Store *store, const ViewRecord *view, const DocumentQuery *query,
                    Error *err) {
    /* A slow reader must not hold the store's own connection. */
    Db db = {0};
    Arena arena = {0};
    Reading reading = {query, &db, &arena};
    bool done = check_key(view->table, query, err) &&
                db_open(&db, store->kind, store->address.secret, query->stop, err) &&
                read_all(&reading, view, err);
    db_close(&db);
    buffer_free(&reading.document);
    arena_free(&arena);
    return done;
}
