/* The book of a database's writers, and making their ledgers. */
#include <inttypes.h>
#include <strings.h>

#include "base/json.h"
#include "base/text.h"
#include "sink/sql/table_parts.h"
#include "store/secret.h"

enum {
    ENTRY_INPUT,
    ENTRY_PIPELINE,
    ENTRY_TABLE_ID,
    ENTRY_CLAIM,
    ENTRY_IS_SOLE,
    ENTRY_MADE,
    ENTRY_KEY,
    ENTRY_LEDGER,
    ENTRY_GIVEN
};

static const char *book_name(bool is_in_store) {
    return is_in_store ? "x_writers" : "_zb_writers";
}

static bool run(TableSink *sink, const char *sql, Error *err) {
    return db_exec(sink->sql->db, sql, NO_PARAMS, err);
}

/* A ledger has to take the same keys for equal as its SQLite table's index does. */
static const char *with_collation(TableSink *sink, size_t column, size_t key_count) {
    const TableFacts *found = &sink->found;
    Arena *arena = &sink->sql->arena;
    const char *declared = found->table.columns[column].declared;
    for (const UniqueKey *unique = found->uniques; unique < found->uniques + found->unique_count;
         unique++)
        for (size_t i = 0; unique->count == key_count && i < key_count; i++)
            if (unique->columns[i] == column && strcasecmp(unique->collations[i], "BINARY") != 0)
                return arena_printf(arena, "%s COLLATE %s", declared,
                                    sql_name(arena, unique->collations[i]));
    return declared;
}

/* The name holds the key's types, so that a changed key gets a new ledger. */
static bool describe_ledger(TableSink *sink, const char *key_columns) {
    Arena *arena = &sink->sql->arena;
    Table *ledger = &sink->tables[PART_LEDGER];
    json_t *names = json_loads(key_columns, 0, NULL);
    size_t count = json_array_size(names), *key = ARENA_NEW(arena, size_t, count);
    uint64_t hash = hash64(slice_of(sink->found.table.name), 0);
    *ledger = (Table){.label = sink->name};
    for (size_t i = 0; i < count; i++) {
        int found =
            table_find_column(&sink->found.table, json_string_value(json_array_get(names, i)));
        if (found < 0)
            break;
        Column column = sink->found.table.columns[found];
        if (sink->found.columns[found].base_type != NULL)
            column.sql_type = sink->found.columns[found].base_type;
        if (column.declared != NULL)
            column.declared = with_collation(sink, (size_t)found, count);
        hash = hash64(slice_of(column.declared ? column.declared : column.sql_type),
                      hash64(slice_of(column.name), hash));
        key[i] = i;
        table_add_column(arena, ledger, column);
    }
    json_decref(names);
    if (count == 0 || ledger->column_count < count)
        return false;
    table_add_column(arena, ledger,
                     (Column){"_zb_input", .kind = TYPE_INT64, .sql_type = "bigint"});
    table_add_column(arena, ledger, (Column){"_zb_origin", .kind = TYPE_UUID, .sql_type = "uuid"});
    table_add_column(arena, ledger,
                     (Column){"_zb_stamp", .kind = TYPE_INT64, .sql_type = "bigint"});
    table_set_key(ledger, key, count);
    ledger->name = arena_printf(arena, "_zb_origins_%016" PRIx64, hash);
    table_sink_place(sink, PART_LEDGER);
    return true;
}

static const char *ledger_name(const TableSink *sink) {
    return sink->parts[PART_LEDGER].mirror.sql_name;
}

bool table_sink_drop_ledger(TableSink *sink, Error *err) {
    return run(
        sink, arena_printf(&sink->sql->scratch, "DROP TABLE IF EXISTS %s", ledger_name(sink)), err);
}

bool table_sink_new_ledger(TableSink *sink, Error *err) {
    SqlTable *part = &sink->parts[PART_LEDGER];
    return table_sink_drop_ledger(sink, err) &&
           sink->sql->dialect->create(sink->sql, part, &part->mirror, err);
}

static bool new_lasting_ledger(TableSink *sink, Error *err) {
    return table_sink_new_ledger(sink, err) &&
           run(sink,
               arena_printf(&sink->sql->scratch, "CREATE INDEX %s_origin ON %s (_zb_origin)",
                            sink->tables[PART_LEDGER].name, ledger_name(sink)),
               err);
}

static bool read_entries(TableSink *sink, Rows *entries, Error *err) {
    Arena *arena = &sink->sql->arena;
    return db_query(
        sink->sql->db, arena,
        arena_printf(arena,
                     "SELECT input, pipeline, table_id, claim, is_sole, made_table,"
                     " key_columns, ledger, given FROM %s WHERE table_name = $1 ORDER BY input",
                     sink->book),
        PARAMS(param_text(sink->found.sql_name)), entries, err);
}

static bool remove_entry(TableSink *sink, int64_t input, Error *err) {
    return db_exec(sink->sql->db,
                   arena_printf(&sink->sql->scratch,
                                "DELETE FROM %s WHERE table_name = $1 AND input = $2", sink->book),
                   PARAMS(param_text(sink->found.sql_name), param_int(input)), err);
}

bool table_sink_open_book(TableSink *sink, Error *err) {
    Db *db = sink->sql->db;
    Arena *arena = &sink->sql->scratch;
    sink->book = book_name(sink->spec.is_in_store);
    return db_take_turn(db, "x_writers", catalog_bare_name(arena, db->kind, sink->name), err);
}

/* An entry of this pipeline for a path that its definition no longer has passes to this one. */
static bool is_ours(const TableSink *sink, const Rows *entries, size_t i) {
    int64_t input = rows_int(entries, i, ENTRY_INPUT);
    bool is_anothers = !text_equal(rows_text(entries, i, ENTRY_PIPELINE), sink->spec.pipeline);
    for (size_t j = 0; j < sink->spec.input_count; j++)
        is_anothers |= input == sink->spec.inputs[j];
    return input == sink->spec.input || !is_anothers;
}

bool table_sink_read_book(TableSink *sink, Error *err) {
    Arena *arena = &sink->sql->scratch;
    Rows entries;
    if (!read_entries(sink, &entries, err))
        return false;
    sink->made_table = sink->is_new_table;
    sink->is_alone = sink->spec.input_count == 1;
    sink->given = "";
    for (size_t i = 0; i < entries.count; i++) {
        const char *ledger = rows_text(&entries, i, ENTRY_LEDGER), *ledger_stamp = "";
        bool is_of_table = !sink->is_new_table &&
                           text_equal(rows_text(&entries, i, ENTRY_TABLE_ID), sink->found.table.id);
        if (ledger[0] != '\0' && !catalog_stamp(sink->sql->db, arena, ledger, &ledger_stamp, err))
            return false;
        if (is_of_table) {
            sink->made_table |= rows_bool(&entries, i, ENTRY_MADE);
            sink->is_alone &= is_ours(sink, &entries, i);
            if (is_ours(sink, &entries, i) &&
                (sink->given[0] == '\0' || rows_int(&entries, i, ENTRY_INPUT) == sink->spec.input))
                sink->given = rows_text(&entries, i, ENTRY_GIVEN);
        }
        if (is_of_table && (ledger[0] == '\0' || ledger_stamp[0] != '\0'))
            continue;
        if (!remove_entry(sink, rows_int(&entries, i, ENTRY_INPUT), err) ||
            (ledger_stamp[0] != '\0' &&
             !run(sink, arena_printf(arena, "DROP TABLE %s", ledger), err)))
            return false;
    }
    return true;
}

/* Every row is that writer's. Which source row each came from, its next copy will tell. The update
 * comes first, since it waits for that writer's run to end. */
static bool end_soleness(TableSink *sink, const Rows *entries, size_t i, Error *err) {
    Arena *arena = &sink->sql->scratch;
    int64_t input = rows_int(entries, i, ENTRY_INPUT);
    bool has_key = describe_ledger(sink, rows_text(entries, i, ENTRY_KEY));
    if (!db_exec(
            sink->sql->db,
            arena_printf(
                arena,
                "UPDATE %s SET is_sole = FALSE, ledger = $3 WHERE table_name = $1 AND input = $2",
                sink->book),
            PARAMS(param_text(sink->found.sql_name), param_int(input),
                   param_text(has_key ? ledger_name(sink) : "")),
            err))
        return false;
    const Table *ledger = &sink->tables[PART_LEDGER];
    return !has_key ||
           (new_lasting_ledger(sink, err) &&
            run(sink,
                arena_printf(arena, "INSERT INTO %s SELECT %s, %" PRId64 ", NULL, 0 FROM %s",
                             ledger_name(sink), sql_key_names(arena, ledger), input,
                             sink->found.from),
                err));
}

static bool decide_soleness(TableSink *sink, const Rows *entries, Error *err) {
    bool has_rows = false;
    for (size_t i = 0; i < entries->count; i++)
        sink->is_sole &= is_ours(sink, entries, i) && rows_bool(entries, i, ENTRY_IS_SOLE);
    if (sink->is_sole && entries->count == 0 && !table_sink_has_rows(sink, &has_rows, err))
        return false;
    sink->is_sole &= !has_rows;
    for (size_t i = 0; i < entries->count; i++)
        if (!sink->is_sole && rows_bool(entries, i, ENTRY_IS_SOLE) &&
            !end_soleness(sink, entries, i, err))
            return false;
    return true;
}

static const char *key_columns(TableSink *sink) {
    const Table *table = &sink->tables[PART_ROWS];
    json_t *names = json_array();
    for (size_t i = 0; i < table->key_count; i++)
        json_array_append_new(names, json_string(table->columns[table->key[i]].name));
    return json_finish(&sink->sql->arena, names);
}

static bool inherit(TableSink *sink, const Rows *entries, size_t i, Error *err) {
    int64_t input = rows_int(entries, i, ENTRY_INPUT);
    const char *ledger = rows_text(entries, i, ENTRY_LEDGER);
    return remove_entry(sink, input, err) &&
           (ledger[0] == '\0' ||
            db_exec(sink->sql->db,
                    arena_printf(&sink->sql->scratch,
                                 "UPDATE %s SET _zb_input = $1 WHERE _zb_input = $2", ledger),
                    PARAMS(param_int(sink->spec.input), param_int(input)), err));
}

static bool put_entry(TableSink *sink, const char *key, const char *ledger, Error *err) {
    return db_exec(
        sink->sql->db,
        arena_printf(
            &sink->sql->scratch,
            "INSERT INTO %s AS old VALUES ($1, $2, $3, $4, $5, $6 = 1, $7 = 1, $8, $9, $10)"
            " ON CONFLICT (table_name, input) DO UPDATE SET key_columns = $8, ledger = $9, given = "
            "$10"
            " WHERE old.key_columns <> $8 OR old.ledger <> $9 OR old.given <> $10",
            sink->book),
        PARAMS(param_text(sink->found.sql_name), param_int(sink->spec.input),
               param_text(sink->spec.pipeline), param_text(sink->found.table.id),
               param_text(sink->facts.claim), param_int(sink->is_sole), param_int(sink->made_table),
               param_text(key), param_text(ledger), param_text(table_sink_given(sink))),
        err);
}

bool table_sink_enter_book(TableSink *sink, Error *err) {
    Rows entries;
    if (!read_entries(sink, &entries, err) || !decide_soleness(sink, &entries, err) ||
        !read_entries(sink, &entries, err))
        return false;
    const char *key = key_columns(sink);
    sink->has_ledger = describe_ledger(sink, key) && !sink->is_sole && !sink->spec.keeps_rows;
    const char *ledger = sink->has_ledger ? ledger_name(sink) : "";
    bool lacks_ledger = sink->has_ledger;
    for (size_t i = 0; i < entries.count; i++) {
        bool is_mine = rows_int(&entries, i, ENTRY_INPUT) == sink->spec.input;
        lacks_ledger &= !text_equal(rows_text(&entries, i, ENTRY_LEDGER), ledger);
        if (!is_ours(sink, &entries, i))
            continue;
        if (is_mine || sink->facts.claim == NULL)
            sink->facts.claim = rows_text(&entries, i, ENTRY_CLAIM);
        if (!is_mine && !inherit(sink, &entries, i, err))
            return false;
    }
    if (sink->facts.claim == NULL)
        sink->facts.claim = secret_random_id(&sink->sql->arena, 8);
    return (!lacks_ledger || new_lasting_ledger(sink, err)) && put_entry(sink, key, ledger, err);
}

bool table_sink_check(TableSink *sink, bool lock, Error *err) {
    Db *db = sink->sql->db;
    Arena *arena = &sink->sql->scratch;
    const char *stamp;
    Rows entry;
    arena_reset(arena);
    if (!catalog_stamp(db, arena, sink->name, &stamp, err) ||
        !db_query(db, arena,
                  arena_printf(
                      arena, "SELECT claim, is_sole FROM %s WHERE table_name = $1 AND input = $2%s",
                      sink->book, lock && db->kind == DB_POSTGRES ? " FOR SHARE" : ""),
                  PARAMS(param_text(sink->found.sql_name), param_int(sink->spec.input)), &entry,
                  err))
        return false;
    return (text_equal(stamp, sink->stamp) &&
            text_equal(rows_text(&entry, 0, 0), sink->facts.claim) &&
            rows_bool(&entry, 0, 1) == sink->is_sole) ||
           error_set(err, ERR_OUTDATED, "the table %s has changed", sink->name);
}

static bool unmark_table(Db *db, Arena *arena, const char *book, const char *mark, Error *err) {
    Rows others;
    return db_query(db, arena, arena_printf(arena, "SELECT 1 FROM %s WHERE table_id = $1", book),
                    PARAMS(param_text(mark)), &others, err) &&
           (others.count > 0 ||
            db_exec(db, arena_printf(arena, "DROP INDEX IF EXISTS %s", sql_name(arena, mark)),
                    NO_PARAMS, err));
}

static bool release(Db *db, Arena *arena, const char *book, const char *pipeline, Error *err) {
    Rows entries, others;
    if (!db_query(db, arena,
                  arena_printf(
                      arena, "DELETE FROM %s WHERE pipeline = $1 RETURNING ledger, input, table_id",
                      book),
                  PARAMS(param_text(pipeline)), &entries, err))
        return false;
    for (size_t i = 0; i < entries.count; i++) {
        const char *ledger = rows_text(&entries, i, 0);
        if (db->kind == DB_SQLITE && !unmark_table(db, arena, book, rows_text(&entries, i, 2), err))
            return false;
        if (ledger[0] == '\0')
            continue;
        if (!db_query(db, arena, arena_printf(arena, "SELECT 1 FROM %s WHERE ledger = $1", book),
                      PARAMS(param_text(ledger)), &others, err) ||
            !db_exec(db,
                     others.count == 0 ? arena_printf(arena, "DROP TABLE IF EXISTS %s", ledger)
                                       : arena_printf(arena, "DELETE FROM %s WHERE _zb_input = %s",
                                                      ledger, rows_text(&entries, i, 1)),
                     NO_PARAMS, err))
            return false;
    }
    return true;
}

bool table_sinks_release(Db *db, bool is_in_store, const char *pipeline, Error *err) {
    Arena arena = {0};
    bool released = release(db, &arena, book_name(is_in_store), pipeline, err);
    arena_free(&arena);
    return released;
}
