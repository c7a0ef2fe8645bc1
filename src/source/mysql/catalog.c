#include "source/mysql/catalog.h"

#include <mysqld_error.h>

#include "base/text.h"

/* Each query gives a table's database and name first. */
enum { COL_NAME = 2, COL_TYPE, COL_CHARSET, COL_COLLATION, COL_NULLABLE, COL_EXTRA };
enum { COL_EXPRESSION = COL_EXTRA + 1, COL_DEFAULT, COL_KEY };
enum { INDEX_NAME = 2, INDEX_COLUMN, INDEX_PREFIX };
enum { SIZE_ROWS = 2, SIZE_BYTES };

static const char COLUMNS_SQL[] =
    "SELECT table_schema, table_name, column_name, column_type, character_set_name,"
    " collation_name, is_nullable, extra, generation_expression, column_default, column_key"
    " FROM information_schema.columns WHERE %s ORDER BY ordinal_position";
static const char INDEXES_SQL[] =
    "SELECT table_schema, table_name, index_name, column_name, sub_part"
    " FROM information_schema.statistics WHERE %s AND non_unique = 0"
    " ORDER BY HEX(table_schema), HEX(table_name), HEX(index_name), seq_in_index";
static const char SIZES_SQL[] = "SELECT table_schema, table_name, table_rows, data_length"
                                " FROM information_schema.tables WHERE %s";

typedef struct {
    MySource *source;
    Findings *findings;
    Arena *arena;
    MyCatalog *catalog;
    const char *condition;
    bool **are_primary; /* by entry and column: the server counts it as of the primary key */
} Reader;

int my_entry_order(const void *a, const void *b) {
    MyName x = ((const MyEntry *)a)->definition.name, y = ((const MyEntry *)b)->definition.name;
    int order = strcmp(x.schema, y.schema);
    return order != 0 ? order : strcmp(x.name, y.name);
}

MyEntry *my_catalog_find(const MyCatalog *catalog, MyName name) {
    MyEntry key = {.definition.name = name};
    return bsearch(&key, catalog->entries, catalog->count, sizeof key, my_entry_order);
}

static MyEntry *entry_of(const Reader *reader, const Rows *rows, size_t row) {
    return my_catalog_find(reader->catalog,
                           (MyName){rows_text(rows, row, 0), rows_text(rows, row, 1)});
}

static void skip(Reader *reader, MyEntry *entry, const char *why, const char *hint) {
    if (entry->is_skipped)
        return;
    bool is_named = entry->pick == PICK_BY_NAME;
    entry->is_skipped = true;
    findings_add(reader->findings,
                 is_named ? selection_severity(reader->source->owner->is_settled) : FINDING_WARNING,
                 "%s %s: %s", is_named ? "cannot carry" : "skipping", entry->table.label, why);
    findings_hint(reader->findings, "%s", hint);
    ARENA_PUSH(reader->arena, reader->catalog->skipped, reader->catalog->skipped_count,
               entry->table.label);
}

static void begin_entry(Reader *reader, MyEntry *entry) {
    Arena *arena = reader->arena;
    MyName name = entry->definition.name;
    entry->definition.is_transactional = tokens_text_at(entry->engine, "InnoDB|RocksDB|TokuDB");
    entry->detail = ARENA_NEW(arena, MyTable, 1);
    *entry->detail = (MyTable){name, sql_qualified(arena, name.schema, name.name),
                               .is_transactional = entry->definition.is_transactional};
    entry->table = (Table){.schema = name.schema,
                           .name = name.name,
                           .label = arena_printf(arena, "%s.%s", name.schema, name.name),
                           .in_default_schema = text_equal(name.schema, reader->source->database),
                           .schema_is_database = true,
                           .detail = entry->detail};
    if (reader->source->owner->has_no_tail)
        return;
    if (entry->is_versioned)
        skip(reader, entry,
             "it is system-versioned, so the binlog mixes its rows with their history",
             "Leave it out with --exclude, or drop its system versioning.");
    if (!entry->definition.is_transactional &&
        !tokens_text_at(entry->engine, "MyISAM|Aria|MEMORY|ARCHIVE|CSV"))
        skip(reader, entry,
             arena_printf(arena, "the binlog does not show the rows of its engine (%s)",
                          entry->engine[0] != '\0' ? entry->engine : "unknown"),
             "Carry the tables that hold its rows, or leave it out with --exclude.");
}

static const char *condition_of(Arena *arena, const MyCatalog *catalog) {
    Buffer schemas = {0}, names = {0};
    for (size_t i = 0; i < catalog->count; i++) {
        MyName name = catalog->entries[i].definition.name;
        if (i == 0 || !text_equal(name.schema, catalog->entries[i - 1].definition.name.schema))
            buffer_item(&schemas, ", ", "%s", sql_literal(arena, name.schema));
        buffer_item(&names, ", ", "%s", sql_literal(arena, name.name));
    }
    return arena_printf(arena, "table_schema IN (%s) AND table_name IN (%s)",
                        buffer_finish(&schemas, arena), buffer_finish(&names, arena));
}

static void add_column(Reader *reader, MyEntry *entry, const Rows *rows, size_t i) {
    Arena *arena = reader->arena;
    MyColumnFacts facts = {rows_text(rows, i, COL_NAME), rows_text(rows, i, COL_TYPE),
                           rows_text(rows, i, COL_CHARSET), rows_text(rows, i, COL_COLLATION)};
    Column column = {0};
    Error why;
    if (!my_column_describe(arena, &facts, &column, &why)) {
        skip(reader, entry, why.message, why.hint);
        return;
    }
    MyColumnRecord record = {column.name, .type = column.native_type,
                             .is_nullable = text_equal(rows_text(rows, i, COL_NULLABLE), "YES"),
                             .is_serial =
                                 strstr(rows_text(rows, i, COL_EXTRA), "auto_increment") != NULL,
                             .is_generated = rows_text(rows, i, COL_EXPRESSION)[0] != '\0'};
    size_t count = entry->table.column_count;
    ARENA_PUSH(arena, reader->are_primary[entry - reader->catalog->entries], count,
               text_equal(rows_text(rows, i, COL_KEY), "PRI"));
    ARENA_PUSH(arena, entry->definition.columns, entry->definition.column_count, record);
    table_add_column(arena, &entry->table, column);
    entry->defaults = hash64(slice_of(rows_text(rows, i, COL_DEFAULT)), entry->defaults);
}

static bool read_columns(Reader *reader, Error *err) {
    Rows rows;
    if (!my_query(&reader->source->my, reader->arena,
                  arena_printf(reader->arena, COLUMNS_SQL, reader->condition), NO_PARAMS, &rows,
                  err))
        return false;
    for (size_t i = 0; i < rows.count; i++) {
        MyEntry *entry = entry_of(reader, &rows, i);
        if (entry != NULL && !entry->is_skipped)
            add_column(reader, entry, &rows, i);
    }
    return true;
}

/* Without a primary key, the server marks the columns of the first unique index that could be one.
 * That stays the same when others are added. */
static void consider_index(Reader *reader, MyEntry *entry, const Rows *rows, size_t first,
                           size_t count) {
    const bool *are_primary = reader->are_primary[entry - reader->catalog->entries];
    const char *name = rows_text(rows, first, INDEX_NAME);
    Table *table = &entry->table;
    size_t *key = ARENA_NEW(reader->arena, size_t, count), marked = 0, matched = 0;
    for (size_t i = 0; i < count; i++) {
        int column = table_find_column(table, rows_text(rows, first + i, INDEX_COLUMN));
        if (column < 0 || entry->definition.columns[column].is_nullable)
            return;
        key[i] = (size_t)column;
        matched += are_primary[column];
    }
    for (size_t i = 0; i < table->column_count; i++)
        marked += are_primary[i];
    if (table->key_count > 0 && !text_equal(name, "PRIMARY") &&
        (text_equal(entry->definition.key_index, "PRIMARY") || matched < count || marked > count))
        return;
    entry->definition.key_index = name;
    table->key = key;
    table->key_count = count;
}

static void add_unique_key(Reader *reader, MyEntry *entry, const Rows *rows, size_t first,
                           size_t count) {
    Table *table = &entry->table;
    ColumnNames key = {ARENA_NEW(reader->arena, const char *, count), count};
    if (text_equal(rows_text(rows, first, INDEX_NAME), entry->definition.key_index))
        return;
    for (size_t i = 0; i < count; i++) {
        key.names[i] = rows_text(rows, first + i, INDEX_COLUMN);
        if (table_find_column(table, key.names[i]) < 0 ||
            !rows_is_null(rows, first + i, INDEX_PREFIX))
            return;
    }
    ARENA_PUSH(reader->arena, table->unique_keys, table->unique_key_count, key);
}

typedef void IndexVisitor(Reader *reader, MyEntry *entry, const Rows *rows, size_t first,
                          size_t count);

static void visit_indexes(Reader *reader, const Rows *rows, IndexVisitor *visit) {
    for (size_t first = 0, end = 0; first < rows->count; first = end) {
        MyEntry *entry = entry_of(reader, rows, first);
        while (end < rows->count && entry_of(reader, rows, end) == entry &&
               text_equal(rows_text(rows, end, INDEX_NAME), rows_text(rows, first, INDEX_NAME)))
            end++;
        if (entry != NULL && !entry->is_skipped)
            visit(reader, entry, rows, first, end - first);
    }
}

static bool read_keys(Reader *reader, Error *err) {
    Rows rows;
    if (!my_query(&reader->source->my, reader->arena,
                  arena_printf(reader->arena, INDEXES_SQL, reader->condition), NO_PARAMS, &rows,
                  err))
        return false;
    visit_indexes(reader, &rows, consider_index);
    visit_indexes(reader, &rows, add_unique_key);
    return true;
}

/* MySQL would answer from a cache that is up to a day old. */
static bool read_sizes(Reader *reader, Error *err) {
    My *my = &reader->source->my;
    Rows rows;
    if ((!my->is_mariadb && !my_exec(my, "SET SESSION information_schema_stats_expiry = 0", err)) ||
        !my_query(my, reader->arena, arena_printf(reader->arena, SIZES_SQL, reader->condition),
                  NO_PARAMS, &rows, err))
        return false;
    for (size_t i = 0; i < rows.count; i++) {
        MyEntry *entry = entry_of(reader, &rows, i);
        if (entry == NULL)
            continue;
        entry->table.estimated_rows = (uint64_t)rows_int(&rows, i, SIZE_ROWS);
        entry->detail->size_bytes = (uint64_t)rows_int(&rows, i, SIZE_BYTES);
    }
    return my->is_mariadb ||
           my_exec(my, "SET SESSION information_schema_stats_expiry = DEFAULT", err);
}

bool my_touch(MySource *source, MyName name, bool *is_denied, Error *err) {
    Arena arena = {0};
    My *my = &source->my;
    bool is_read =
        my_exec(my,
                arena_printf(&arena, "%s * FROM %s LIMIT 0",
                             my->is_mariadb ? "SET STATEMENT lock_wait_timeout = 1 FOR SELECT"
                                            : "SELECT /*+ SET_VAR(lock_wait_timeout = 1) */",
                             sql_qualified(&arena, name.schema, name.name)),
                err);
    arena_free(&arena);
    if (is_denied != NULL)
        *is_denied = !is_read && (my->error_number == ER_TABLEACCESS_DENIED_ERROR ||
                                  my->error_number == ER_COLUMNACCESS_DENIED_ERROR);
    return is_read || (err->code != ERR_STOPPED &&
                       (err->code != ERR_TRANSIENT || my->error_number == ER_LOCK_WAIT_TIMEOUT));
}

/* The catalog hides the columns that the user has no right to, so only a try tells. */
static bool check_rights(Reader *reader, MyEntry *entry, Error *err) {
    Arena *arena = reader->arena;
    MyName name = entry->definition.name;
    Rows account;
    bool is_denied;
    if (!my_touch(reader->source, name, &is_denied, err))
        return false;
    if (!is_denied)
        return true;
    if (!my_query(&reader->source->my, arena,
                  "SELECT CONCAT('`', REPLACE($1, '`', '``'), '`.`', REPLACE($2, '`', '``'), '`'),"
                  " REGEXP_REPLACE(CURRENT_USER(), '@[^@]*$', ''),"
                  " SUBSTRING_INDEX(CURRENT_USER(), '@', -1)",
                  PARAMS(param_text(name.schema), param_text(name.name)), &account, err))
        return false;
    skip(reader, entry,
         arena_printf(arena, "%s has no right to read all of it", rows_text(&account, 0, 1)),
         arena_printf(arena, "Run: GRANT SELECT ON %s TO %s@%s", rows_text(&account, 0, 0),
                      sql_literal(arena, rows_text(&account, 0, 1)),
                      sql_literal(arena, rows_text(&account, 0, 2))));
    return true;
}

static bool finish_entry(Reader *reader, MyEntry *entry, const MyCatalog *earlier, Error *err) {
    Table *table = &entry->table;
    bool is_known = earlier != NULL && my_catalog_find(earlier, entry->definition.name) != NULL;
    if (!entry->is_skipped && !is_known && !check_rights(reader, entry, err))
        return false;
    /* It was dropped after it was listed. */
    entry->is_skipped |= table->column_count == 0;
    if (table->key_count == 0 && !entry->definition.is_transactional &&
        !reader->source->owner->has_no_tail)
        skip(reader, entry,
             arena_printf(reader->arena, "it has no key, and its engine (%s) has no snapshots",
                          entry->engine),
             "Give it a primary key, or make it an InnoDB table.");
    table_set_key(table, table->key, table->key_count);
    for (size_t i = 0; i < table->key_count; i++)
        entry->definition.columns[table->key[i]].key_part = (int)i + 1;
    return true;
}

bool my_read_catalog(MySource *source, const MyCatalog *earlier, MyCatalog *catalog,
                     Findings *findings, Error *err) {
    if (!my_choose_tables(source, catalog, findings, err))
        return false;
    if (catalog->count == 0)
        return true;
    Arena *arena = findings->arena;
    Reader reader = {source,
                     findings,
                     arena,
                     catalog,
                     condition_of(arena, catalog),
                     ARENA_NEW(arena, bool *, catalog->count)};
    for (size_t i = 0; i < catalog->count; i++)
        begin_entry(&reader, &catalog->entries[i]);
    if (!read_columns(&reader, err) || !read_keys(&reader, err) ||
        (earlier == NULL && !read_sizes(&reader, err)))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        if (!finish_entry(&reader, &catalog->entries[i], earlier, err))
            return false;
        if (!catalog->entries[i].is_skipped)
            catalog->entries[kept++] = catalog->entries[i];
    }
    catalog->count = kept;
    return true;
}
