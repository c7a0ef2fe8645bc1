/* The tables' types and definitions, and whether tables that exist fit them. */
#include "base/text.h"
#include "sink/clickhouse/clickhouse.h"

enum { MAX_PRECISION = 76, MAX_ESCAPED_NAME_BYTES = 200 };

/* Ours, and then those that the server keeps for itself. */
static const char *const OWN_NAMES[] = {
    "_zb_op",     "_zb_lsn",     "_zb_deleted",   "_zb_synced_at", "_zb_row_hash",
    "_zb_row_id", "_row_exists", "_block_number", "_block_offset", NULL};
static const char *const OWN_TYPES[] = {"LowCardinality(String)", "UInt128", "UInt8",
                                        "DateTime64(6, 'UTC')",   "UInt128", "UInt128"};

static size_t own_column_count(const Table *table) {
    return table->key_count > 0 ? 4 : 6;
}

bool ch_is_own_column(const char *name) {
    for (const char *const *own = OWN_NAMES; *own != NULL; own++)
        if (text_equal(*own, name))
            return true;
    return false;
}

static const char *type_of(Arena *arena, const Column *column) {
    static const char *const types[] = {
        [TYPE_BOOL] = "Bool",
        [TYPE_INT16] = "Int16",
        [TYPE_INT32] = "Int32",
        [TYPE_INT64] = "Int64",
        [TYPE_FLOAT32] = "Float32",
        [TYPE_FLOAT64] = "Float64",
        [TYPE_DATE] = "Date32",
        [TYPE_TIMESTAMP] = "DateTime64(6, 'UTC')",
        [TYPE_TIMESTAMPTZ] = "DateTime64(6, 'UTC')",
        [TYPE_UUID] = "UUID",
        [TYPE_OTHER] = NULL,
    };
    if (column->kind == TYPE_DECIMAL && column->precision > 0 &&
        column->precision <= MAX_PRECISION && column->scale >= 0 &&
        column->scale <= column->precision)
        return arena_printf(arena, "Decimal(%d, %d)", column->precision, column->scale);
    return types[column->kind] ? types[column->kind] : "String";
}

const char *ch_column_type(Arena *arena, const ChTable *table, size_t column) {
    return table->nullable[column] ? arena_printf(arena, "Nullable(%s)", table->types[column])
                                   : table->types[column];
}

const char *ch_key_sql(Arena *arena, const Table *table) {
    Buffer key = {0};
    for (size_t i = 0; i < table->key_count; i++)
        buffer_item(&key, ", ", "%s", ch_name(arena, table->columns[table->key[i]].name));
    return table->key_count > 0 ? buffer_finish(&key, arena) : "_zb_row_hash, _zb_row_id";
}

bool ch_create_table(ChSink *sink, const ChTable *table, const char *notice, Error *err) {
    Arena *arena = &sink->scratch;
    Buffer columns = {0};
    for (size_t i = 0; i < table->table->column_count; i++)
        buffer_item(&columns, ", ", "%s %s", ch_name(arena, table->table->columns[i].name),
                    ch_column_type(arena, table, i));
    for (size_t i = 0; i < own_column_count(table->table); i++) {
        buffer_printf(&columns, ", %s %s", OWN_NAMES[i], OWN_TYPES[i]);
        if (notice != NULL && text_equal(OWN_NAMES[i], "_zb_lsn"))
            buffer_printf(&columns, " COMMENT %s", notice);
    }
    buffer_add_text(&columns, table->unfed_columns);
    /* Without the settings, a power cut could undo inserts that we have acknowledged. */
    const char *sql = arena_printf(arena,
                                   "CREATE TABLE IF NOT EXISTS %s (%s)"
                                   " ENGINE = ReplacingMergeTree(_zb_lsn) ORDER BY (%s)"
                                   " SETTINGS fsync_after_insert = 1, fsync_part_directory = 1",
                                   table->sql_name, buffer_finish(&columns, arena),
                                   ch_key_sql(arena, table->table));
    return ch_exec(&sink->connection, sql, err) || error_wrap(err, "creating %s", table->name);
}

/* A table's files are named after it, with all but letters, digits and _ as three bytes. */
static size_t escaped_size(const char *name) {
    size_t size_bytes = 0;
    for (; *name != '\0'; name++)
        size_bytes += (*name >= '0' && *name <= '9') || *name == '_' ||
                              ((*name | 0x20) >= 'a' && (*name | 0x20) <= 'z')
                          ? 1
                          : 3;
    return size_bytes;
}

const char *ch_table_name(ChSink *sink, const Table *table) {
    return sink_flat_name(&sink->arena, sink->node, table);
}

void ch_aim(ChSink *sink, ChTable *ch_table, const char *sql_name) {
    Arena *arena = &sink->arena;
    const Table *table = ch_table->table;
    Buffer names = {0};
    for (size_t i = 0; i < table->column_count; i++)
        buffer_item(&names, ", ", "%s", ch_name(arena, table->columns[i].name));
    for (size_t i = 0; i < own_column_count(table); i++)
        buffer_printf(&names, ", %s", OWN_NAMES[i]);
    ch_table->sql_name = sql_name;
    ch_table->insert_sql = arena_printf(arena, "INSERT INTO %s (%s) FORMAT Native", sql_name,
                                        buffer_finish(&names, arena));
}

static void warn_of_loss(const ChTable *table, size_t index, Findings *findings) {
    const Column *column = &table->table->columns[index];
    if (!ch_may_not_fit(column, table->types[index]))
        return;
    findings_add(findings, FINDING_ADVICE, "%s.%s is a lossy type: %s cannot hold %s",
                 table->table->label, column->name, table->types[index],
                 column->kind == TYPE_DECIMAL ? "NaN" : "infinity, or very distant years");
    findings_hint(findings, "If there are such values, %s.",
                  column->is_key ? "their rows are refused"
                                 : "they are substituted, and status counts them");
}

static void place_table(ChSink *sink, ChTable *ch_table, Target *target, Findings *findings) {
    Arena *arena = &sink->arena;
    const Table *table = ch_table->table = target->table;
    ch_table->target = target;
    ch_table->name = target->name = ch_table_name(sink, table);
    ch_table->mirror = ch_name(arena, ch_table->name);
    ch_table->unfed_columns = "";
    ch_table->types = ARENA_NEW(arena, const char *, table->column_count);
    ch_table->nullable = ARENA_NEW(arena, bool, table->column_count);
    for (size_t i = 0; i < table->column_count; i++) {
        ch_table->types[i] = type_of(arena, &table->columns[i]);
        /* The source can drop NOT NULL without a word in its log, and tombstones need NULLs. */
        ch_table->nullable[i] = !table->columns[i].is_key;
        warn_of_loss(ch_table, i, findings);
    }
    ch_aim(sink, ch_table, ch_table->mirror);
    if (escaped_size(ch_table->name) > MAX_ESCAPED_NAME_BYTES) {
        findings_add(findings, FINDING_PROBLEM, "the name %s is too long for ClickHouse",
                     target->name);
        findings_hint(findings,
                      "Choose a shorter --prefix, or leave the table out with --exclude.");
    }
}

bool ch_read_columns(ChSink *sink, const char *name, Rows *columns, Error *err) {
    Arena *arena = &sink->scratch;
    const char *sql = arena_printf(
        arena,
        "SELECT c.name, replaceRegexpOne(c.type, '^LowCardinality\\\\((.*)\\\\)$', '\\\\1'),"
        " toString(c.is_in_sorting_key), toString(c.is_in_partition_key), t.engine_full, c.table,"
        " toString(ifNull(t.total_rows = 0, 0))"
        " FROM system.columns c JOIN (SELECT name, engine_full, total_rows FROM system.tables"
        "  WHERE database = currentDatabase()) t ON t.name = c.table"
        " WHERE c.database = currentDatabase()%s%s ORDER BY c.table, c.position",
        name ? " AND c.table = " : "", name ? ch_literal(arena, name) : "");
    return ch_query(&sink->connection, arena, sql, CH_COLUMN_FIELDS, columns, err);
}

static const char *column_misfit(Arena *arena, const Rows *columns, const char *name,
                                 const char *type, bool is_key, bool *nullable) {
    for (size_t row = 0; row < columns->count; row++) {
        if (!text_equal(rows_text(columns, row, CH_COLUMN_NAME), name))
            continue;
        const char *found = rows_text(columns, row, CH_COLUMN_TYPE);
        *nullable = text_equal(found, arena_printf(arena, "Nullable(%s)", type));
        if (!*nullable && !text_equal(found, type))
            return arena_printf(arena, "its column \"%s\" is %s, not %s", name, found, type);
        /* Rows replace each other only within one partition. */
        if (rows_bool(columns, row, CH_COLUMN_IN_KEY) != is_key ||
            (rows_bool(columns, row, CH_COLUMN_IN_PARTITION) && !is_key))
            return "it is not ordered by just the source's key, or is partitioned by another "
                   "column";
        return NULL;
    }
    return arena_printf(arena, "it lacks the column \"%s\" %s", name, type);
}

const char *ch_misfit(Arena *arena, ChTable *ch_table, const Rows *columns) {
    const Table *table = ch_table->table;
    const char *why = NULL;
    for (size_t i = 0; why == NULL && i < table->column_count; i++)
        why = column_misfit(arena, columns, table->columns[i].name, ch_table->types[i],
                            table->columns[i].is_key, &ch_table->nullable[i]);
    for (size_t i = 0; why == NULL && i < own_column_count(table); i++) {
        bool nullable;
        why = column_misfit(arena, columns, OWN_NAMES[i], i == 0 ? "String" : OWN_TYPES[i], i >= 4,
                            &nullable);
    }
    size_t key_count = 0;
    for (size_t row = 0; row < columns->count; row++)
        key_count += rows_bool(columns, row, CH_COLUMN_IN_KEY);
    if (why == NULL && key_count != (table->key_count > 0 ? table->key_count : 2))
        why = "it is ordered by more than the source's key";
    /* Removing a keyless row needs FINAL to show tombstones, which a second argument prevents. */
    const char *engine = rows_text(columns, 0, CH_COLUMN_ENGINE);
    if (why == NULL && !text_matches(engine, "*ReplacingMergeTree(*_zb_lsn) *") &&
        (table->key_count == 0 ||
         !text_matches(engine, "*ReplacingMergeTree(*_zb_lsn, _zb_deleted) *")))
        why = "its engine is not ReplacingMergeTree(_zb_lsn)";
    return why;
}

static bool inspect_existing(ChSink *sink, ChTable *table, const Rows *columns, Findings *findings,
                             Error *err) {
    Arena *arena = &sink->scratch;
    Target *target = table->target;
    target->exists = target->copy_survives = true;
    /* Even a deleted row leaves its tombstone. */
    target->was_emptied = rows_bool(columns, 0, CH_COLUMN_TABLE_IS_EMPTY) &&
                          target->state->rows_copied > target->state->refused;
    const char *why = target->reshape ? NULL : ch_misfit(arena, table, columns);
    if (why != NULL) {
        findings_add(findings, FINDING_PROBLEM, "the destination's table %s does not fit %s: %s",
                     table->name, table->table->label, why);
        findings_hint(findings, "Alter or drop that table, or choose other names with --prefix.");
        return true;
    }
    Rows rows = {0};
    if (target->state->phase == PHASE_PENDING &&
        !ch_query(&sink->connection, arena,
                  arena_printf(arena, "SELECT '' FROM %s LIMIT 1", table->sql_name), 1, &rows, err))
        return false;
    target->has_rows = rows.count > 0;
    ChNotice notice = {0};
    if (target->state->generation == 0 && !ch_read_notice(sink, table, &notice, err))
        return false;
    target->is_claimed = notice.is_anothers;
    return true;
}

static bool check_rights(ChSink *sink, const ChTable *table, Findings *findings, Error *err) {
    Arena *arena = &sink->scratch;
    const char *database = ch_name(arena, sink->connection.database);
    bool granted;
    if (!ch_check_grant(&sink->connection,
                        arena_printf(arena, "%sSELECT, INSERT ON %s.%s",
                                     table->target->exists ? "" : "CREATE TABLE, ", database,
                                     table->sql_name),
                        &granted, err))
        return false;
    if (!granted) {
        findings_add(findings, FINDING_PROBLEM,
                     "the ClickHouse user has no right to create, read and fill %s", table->name);
        findings_hint(findings, CH_GRANT_HINT, database);
    }
    return true;
}

bool ch_inspect(Sink *base, Target *targets, size_t count, Findings *findings, Error *err) {
    ChSink *sink = (ChSink *)base;
    sink->tables = ARENA_NEW(&sink->arena, ChTable, count);
    sink->table_count = count;
    for (size_t i = 0; i < count; i++)
        place_table(sink, &sink->tables[i], &targets[i], findings);
    targets_check_names(targets, count, OWN_NAMES, strcmp, findings);
    Rows all;
    if (!ch_read_columns(sink, NULL, &all, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        ChTable *table = &sink->tables[i];
        Rows columns = {.column_count = CH_COLUMN_FIELDS};
        for (size_t row = 0; row < all.count; row++)
            if (text_equal(rows_text(&all, row, CH_COLUMN_TABLE), table->name) &&
                columns.count++ == 0)
                columns.cells = &all.cells[row * CH_COLUMN_FIELDS];
        if (columns.count > 0 && !inspect_existing(sink, table, &columns, findings, err))
            return false;
        if (targets[i].state->phase == PHASE_PENDING && !check_rights(sink, table, findings, err))
            return false;
    }
    return true;
}
