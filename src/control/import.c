#include "control/import.h"

#include "base/fault.h"
#include "base/text.h"
#include "client/catalog.h"
#include "sink/sql/table_sink.h"
#include "source/csv/csv.h"
#include "store/migrations.h"

/* Its entry in the book of writers is gone before the commit, so no other process sees it. */
#define WRITER "import"

typedef struct {
    const ImportRequest *request;
    ImportResult *result;
    Arena *arena;
    Arena scratch;
    Db db;
    void *reader;
    Table table;
    TableSink *sink;
} Import;

static bool check_name(Arena *arena, DbKind kind, const char *table, Error *err) {
    char *name = arena_strdup(arena, catalog_bare_name(arena, kind, table));
    if (kind == DB_SQLITE)
        text_make_lower(name);
    if (migrations_own_table(name) || migrations_is_feed(name) || text_after(name, "_zb_") != NULL)
        return error_set(err, ERR_CONFIG, "%s is one of the store's own tables", table);
    return catalog_check_name(kind, table, err);
}

static bool check_columns(const Import *import, const Table *existing, Error *err) {
    for (size_t i = 0; existing != NULL && i < import->table.column_count; i++) {
        const char *name = import->table.columns[i].name;
        if (table_find_column(existing, name) >= 0)
            continue;
        error_set(err, ERR_CONFIG, "the table %s lacks the column \"%s\" of %s",
                  import->request->table, name, import->table.label);
        return csv_hint_columns(existing, err);
    }
    return true;
}

static void warn_of_generated(const Import *import, const TableFacts *facts) {
    Findings *warnings = &import->result->warnings;
    for (size_t i = 0; i < facts->table.column_count; i++) {
        const char *name = facts->table.columns[i].name;
        if (!facts->columns[i].is_generated || table_find_column(&import->table, name) < 0)
            continue;
        findings_add(warnings, FINDING_WARNING,
                     "the column \"%s\" of %s is generated, so its values in %s are ignored", name,
                     import->request->table, import->table.label);
        findings_hint(warnings, "To keep them, import them into an ordinary column.");
    }
}

static bool set_key(Import *import, Error *err) {
    size_t count = json_array_size(import->request->key);
    size_t *key = ARENA_NEW(import->arena, size_t, count);
    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(json_array_get(import->request->key, i));
        int found = csv_find_column(&import->table, name);
        if (found < 0) {
            error_set(err, ERR_CONFIG, "--key names \"%s\", which is no column of %s", name,
                      import->table.label);
            return csv_hint_columns(&import->table, err);
        }
        key[i] = (size_t)found;
        for (size_t j = 0; j < i; j++)
            if (key[j] == key[i])
                return error_set(err, ERR_USAGE, "--key names \"%s\" twice", name);
    }
    table_set_key(&import->table, key, count);
    return true;
}

static bool describe(Import *import, const ReaderSetup *setup, Error *err) {
    TableFacts facts;
    if (!catalog_describe(&import->db, import->arena, import->request->table, &facts, err))
        return false;
    CsvDestination destination = {import->db.kind, facts.exists ? &facts.table : NULL};
    const Table *read = csv_describe(setup, &destination, &import->reader, err);
    if (read == NULL)
        return false;
    import->result->table = read;
    import->result->made_table = !facts.exists;
    import->table = (Table){.name = read->name, .label = read->label};
    for (size_t i = 0; i < read->column_count; i++) {
        Column column = read->columns[i];
        if (import->db.kind == DB_SQLITE && !facts.exists)
            column.declared = csv_sqlite_type(column.kind);
        table_add_column(import->arena, &import->table, column);
    }
    warn_of_generated(import, &facts);
    return check_columns(import, destination.table, err) && set_key(import, err);
}

static bool refuse(void *context, const char *place, Slice text, Error *err) {
    Import *import = context;
    (void)text;
    if (import->request->skip == NULL)
        return error_hint(err, "Nothing was imported. Correct that row, or leave such rows out "
                               "with --error-policy skip.");
    import->request->skip(import->request->context, place, err->message);
    import->result->skipped_count++;
    return true;
}

/* Halves the rows until those that are refused stand alone. */
static bool write_rows(Import *import, const Batch *batch, size_t first_row, size_t count,
                       Error *err) {
    Db *db = &import->db;
    arena_reset(&import->scratch);
    View view = view_of(&import->scratch, batch, first_row, count);
    if (!event_check_stop(import->request->stop, err) ||
        !db_exec(db, "SAVEPOINT attempt", NO_PARAMS, err))
        return false;
    if (table_sink_write(import->sink, &view, &view, NULL, err)) {
        import->result->row_count += count;
        return db_exec(db, "RELEASE attempt", NO_PARAMS, err);
    }
    if (err->code != ERR_DATA)
        return false;
    Error lesser; /* SQLite's ROLLBACK clauses take the savepoint with them */
    if (!db_exec(db, "ROLLBACK TO attempt; RELEASE attempt", NO_PARAMS, &lesser))
        return error_hint(err, "The transaction has ended, so nothing was imported.");
    if (count > 1)
        return write_rows(import, batch, first_row, count / 2, err) &&
               write_rows(import, batch, first_row + count / 2, count - count / 2, err);
    const char *place =
        reader_csv.place(import->reader, &import->scratch, batch->versions[first_row]);
    error_wrap(err, "%s", place);
    return refuse(import, place, slice_of(""), err);
}

static bool take(void *context, Batch *batch, Error *err) {
    bool written = write_rows(context, batch, 0, batch->row_count, err);
    fault_point("mid_copy");
    return written;
}

/* A check at the commit could name no row. Later rows can mend only a reference to this table. */
static bool hasten_checks(Import *import, Error *err) {
    Arena *arena = import->arena;
    Rows statement;
    if (import->db.kind != DB_POSTGRES)
        return true;
    return db_query(
               &import->db, arena,
               "SELECT 'SET CONSTRAINTS ' || string_agg(connamespace::regnamespace || '.' ||"
               " quote_ident(conname), ', ') || ' IMMEDIATE' FROM pg_constraint"
               " WHERE conrelid = to_regclass($1) AND condeferred AND contype <> 't'"
               " AND confrelid <> conrelid",
               PARAMS(param_text(catalog_sql_name(arena, DB_POSTGRES, import->request->table))),
               &statement, err) &&
           (rows_is_null(&statement, 0, 0) ||
            db_exec(&import->db, rows_text(&statement, 0, 0), NO_PARAMS, err));
}

static bool load(Import *import, const ReaderSetup *setup, Error *err) {
    const ImportRequest *request = import->request;
    json_t *config = json_pack("{so sO*}", "table", json_string_nocheck(request->table), "key",
                               (json_t *)request->key);
    Node node = {"table", &table_sink_driver, .config = {table_sink_driver.options, config}};
    const int64_t input = 0;
    TableSinkSpec spec = {&node,
                          &import->table,
                          .keeps_rows = true,
                          .is_in_store = true,
                          .pipeline = WRITER,
                          .input = input,
                          .inputs = &input,
                          .input_count = 1};
    import->sink = table_sink_open(&import->db, &spec, err);
    bool loaded = import->sink != NULL &&
                  reader_csv.read(setup, import->reader, &(Reception){import, take, refuse}, err) &&
                  table_sinks_release(&import->db, true, WRITER, err);
    if (import->sink != NULL)
        table_sink_close(import->sink);
    json_decref(config);
    return loaded;
}

static bool commit(Import *import, Error *err) {
    fault_point("before_commit");
    return db_commit(&import->db, err) ||
           error_wrap(err, "committing the rows of %s", import->table.label);
}

/* The store's own connection ends a transaction that stalls, as one may that waits for a disk. */
bool control_import(const Store *store, Arena *arena, const ImportRequest *request,
                    ImportResult *result, Error *err) {
    Import import = {request, result, arena};
    Node node = {"file", &reader_csv.base, .config = request->source};
    ReaderSetup setup = {arena, &node, NULL, request->stop, &result->warnings};
    *result = (ImportResult){.warnings.arena = arena};
    bool imported = check_name(arena, store->kind, request->table, err) &&
                    db_open(&import.db, store->kind, store->address.secret, request->stop, err) &&
                    describe(&import, &setup, err) && db_begin(&import.db, err) &&
                    hasten_checks(&import, err) && load(&import, &setup, err) &&
                    commit(&import, err);
    db_close(&import.db);
    arena_free(&import.scratch);
    return imported;
}
