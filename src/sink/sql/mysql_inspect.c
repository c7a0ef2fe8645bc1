/* Whether a MySQL destination's tables can be created, or used as they are. Settles their types.
 * Hints quote names with backticks, since they are run in sessions other than ours. */
#include <strings.h>

#include "base/text.h"
#include "sink/sql/mysql.h"

enum {
    MAX_NAME_CHARACTERS = 64,
    MAX_COLUMNS = 1017,
    MAX_KEY_COLUMNS = 16,
    MAX_MARIADB_KEY_COLUMNS = 32
};

#define OF_TABLE " WHERE table_schema = DATABASE() AND table_name = $1"

static const char TABLE_SQL[] =
    "SELECT (SELECT table_type FROM information_schema.tables" OF_TABLE "),"
    " (SELECT engine FROM information_schema.tables" OF_TABLE "),"
    " (SELECT count(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND "
    "table_name = $2),"
    " (SELECT min(trigger_name) FROM information_schema.triggers"
    "  WHERE event_object_schema = DATABASE() AND event_object_table = $1)";

enum { TABLE_KIND, TABLE_ENGINE, TABLE_IS_STAGED, TABLE_TRIGGER };

bool my_sink_list_columns(SqlSink *sink, const SqlTable *table, Rows *columns, Error *err) {
    return db_query(
        sink->db, &sink->scratch,
        "SELECT column_name, column_type, collation_name, is_nullable = 'NO',"
        " extra LIKE '%VIRTUAL%' OR extra LIKE '%STORED%',"
        " is_nullable = 'NO' AND column_default IS NULL AND extra NOT LIKE '%auto_increment%',"
        " extra LIKE '%on update%', extra LIKE '%auto_increment%'"
        " FROM information_schema.columns" OF_TABLE " ORDER BY ordinal_position",
        PARAMS(param_text(table->mirror.name)), columns, err);
}

bool my_sink_list_uniques(SqlSink *sink, const SqlTable *table, Rows *parts, Error *err) {
    return db_query(sink->db, &sink->scratch,
                    "SELECT index_name, column_name, sub_part IS NOT NULL FROM "
                    "information_schema.statistics" OF_TABLE
                    " AND non_unique = 0 ORDER BY index_name",
                    PARAMS(param_text(table->mirror.name)), parts, err);
}

int my_sink_find_column(const SqlTable *sql_table, const char *name) {
    const Table *table = sql_table->table;
    const Reshape *reshape = sql_table->target->reshape;
    for (size_t i = 0; i < table->column_count; i++)
        if (strcasecmp(table->columns[i].name, name) == 0)
            return (int)i;
    for (size_t i = 0; reshape != NULL && i < table->column_count; i++)
        if (reshape->former_names[i] != NULL && strcasecmp(reshape->former_names[i], name) == 0)
            return (int)i;
    return -1;
}

static const char *ticked(Arena *arena, const char *name) {
    Buffer out = {0};
    buffer_add_char(&out, '`');
    for (; *name != '\0'; name++)
        buffer_printf(&out, "%s%c", *name == '`' ? "`" : "", *name);
    buffer_add_char(&out, '`');
    return buffer_finish(&out, arena);
}

static void hint_column(const SqlTable *table, size_t i, const char *verb, Findings *findings) {
    Arena *arena = findings->arena;
    const ColumnType *type = &my_sink_table(table)->types[i];
    findings_hint(findings, "Run: ALTER TABLE %s %s %s %s%s%s", ticked(arena, table->mirror.name),
                  verb, ticked(arena, table->table->columns[i].name), type->text,
                  type->collation[0] ? " COLLATE " : "", type->collation);
}

/* Gives the column the mirror's type if that will do, and says whether it does. */
static bool adopt_type(SqlTable *table, size_t i, const ColumnType *found) {
    const Column *column = &table->table->columns[i];
    const Reshape *reshape = table->target->reshape;
    ColumnType *type = &my_sink_table(table)->types[i];
    bool is_retyped = reshape != NULL && reshape->retyped[i];
    bool is_made_anew = (is_retyped && table->target->state->phase != PHASE_LIVE) ||
                        (reshape != NULL && reshape->rekeyed && column->is_key);
    if (!my_sink_type_fits(column, found, type, !is_retyped) ||
        (is_made_anew && (found->family != type->family || found->bytes != type->bytes)))
        return false;
    *type = *found;
    return true;
}

/* A part of the key that grows may need room that the others have. They go back to their shares,
 * which takes a copy, since a value may no longer fit. */
static void make_room_in_key(SqlTable *sql_table, const ColumnType *chosen, bool *fits) {
    const Table *table = sql_table->table;
    ColumnType *types = my_sink_table(sql_table)->types;
    bool is_changing = false;
    for (size_t part = 0; part < table->key_count; part++)
        is_changing |= !fits[table->key[part]];
    if (sql_table->target->reshape == NULL || !is_changing || my_sink_key_fits(table, types))
        return;
    for (size_t part = 0; part < table->key_count; part++) {
        size_t i = table->key[part];
        if (types[i].bytes > chosen[i].bytes) {
            types[i] = chosen[i];
            fits[i] = false;
            sql_table->target->needs_copy = true;
        }
    }
}

static ColumnType listed_type(Arena *arena, const Rows *columns, size_t row) {
    return my_sink_parse_type(arena, rows_text(columns, row, LISTED_TYPE),
                              rows_text(columns, row, LISTED_COLLATION));
}

static void check_column(SqlTable *table, size_t i, const Rows *columns, size_t row, bool fits,
                         Findings *findings) {
    const Column *column = &table->table->columns[i];
    const char *name = table->target->name, *collation = rows_text(columns, row, LISTED_COLLATION);
    table->mirror.computed[i] = rows_bool(columns, row, LISTED_GENERATED);
    table->needs_type[i] = !fits && table->target->reshape != NULL;
    table->target->needs_rebuild |= table->needs_type[i];
    ColumnType *type = &my_sink_table(table)->types[i];
    ColumnType found = listed_type(findings->arena, columns, row);
    table->target->needs_copy |= table->needs_type[i] && !my_sink_keeps_substitutes(&found, type);
    /* A column that gets another type keeps its NOT NULL, and loses its AUTO_INCREMENT. */
    type->replaces_null =
        !table->mirror.computed[i] &&
        ((text_equal(type->word, "timestamp") && rows_bool(columns, row, LISTED_NOT_NULL)) ||
         (fits && rows_bool(columns, row, LISTED_SERIAL)));
    if (!fits && !table->needs_type[i]) {
        findings_add(findings, FINDING_PROBLEM,
                     "the column \"%s\" of the destination's %s is %s%s%s, which would not keep%s "
                     "every %s of the source's",
                     column->name, name, rows_text(columns, row, LISTED_TYPE),
                     collation[0] ? " in " : "", collation, column->is_key ? " apart" : "",
                     column->native_type ? column->native_type : column->sql_type);
        hint_column(table, i, "MODIFY", findings);
    } else if (table->mirror.computed[i] && column->native_type != NULL) {
        /* MySQL logs a generated column as any other, so the source's may be one too. */
        findings_add(findings, FINDING_WARNING,
                     "the column \"%s\" of the destination's %s is generated, so it is not fed",
                     column->name, name);
        findings_hint(findings, "Check that the source's has the same expression.");
    } else if (table->mirror.computed[i] && !column->is_derived) {
        findings_add(
            findings, FINDING_PROBLEM,
            "the column \"%s\" of the destination's %s is generated, but the source's is not",
            column->name, name);
        hint_column(table, i, "MODIFY", findings);
    }
}

static void check_columns(SqlSink *sink, SqlTable *sql_table, const Rows *columns,
                          Findings *findings) {
    const Table *table = sql_table->table;
    const Target *target = sql_table->target;
    size_t *rows = ARENA_NEW(&sink->scratch, size_t, table->column_count); /* from 1 */
    bool *fits = ARENA_NEW(&sink->scratch, bool, table->column_count);
    for (size_t row = 0; row < columns->count; row++) {
        const char *name = rows_text(columns, row, LISTED_NAME);
        int i = my_sink_find_column(sql_table, name);
        if (i >= 0 && (rows[i] == 0 || strcasecmp(name, table->columns[i].name) == 0)) {
            rows[i] = row + 1;
        } else if (rows_bool(columns, row, LISTED_REQUIRED) &&
                   !rows_bool(columns, row, LISTED_GENERATED) && target->reshape == NULL) {
            findings_add(findings, FINDING_PROBLEM,
                         "the destination's %s needs a value for \"%s\", which the source lacks",
                         target->name, name);
            findings_hint(findings, "Give that column a default, or allow NULL in it.");
        }
    }
    ColumnType *chosen = ARENA_NEW(&sink->scratch, ColumnType, table->column_count);
    for (size_t i = 0; i < table->column_count; i++) {
        chosen[i] = my_sink_table(sql_table)->types[i];
        if (rows[i] == 0)
            continue;
        ColumnType found = listed_type(&sink->arena, columns, rows[i] - 1);
        fits[i] = adopt_type(sql_table, i, &found);
    }
    make_room_in_key(sql_table, chosen, fits);
    my_sink_fit_row(&sink->arena, table, my_sink_table(sql_table)->types, fits);
    for (size_t i = 0; i < table->column_count; i++) {
        if (rows[i] > 0) {
            check_column(sql_table, i, columns, rows[i] - 1, fits[i], findings);
        } else if (columns->count > 0 && target->reshape == NULL) {
            findings_add(findings, FINDING_PROBLEM, "the destination's %s lacks the column \"%s\"",
                         target->name, table->columns[i].name);
            hint_column(sql_table, i, "ADD", findings);
        }
    }
}

static void check_key(SqlTable *sql_table, const Rows *parts, Findings *findings) {
    const Table *table = sql_table->table;
    Target *target = sql_table->target;
    bool has_key = table->key_count == 0, has_other_primary = false, has_others = false;
    for (size_t row = 0, first = 0; row < parts->count; first = row) {
        const char *index = rows_text(parts, first, 0);
        bool is_key = true;
        for (; row < parts->count && text_equal(rows_text(parts, row, 0), index); row++) {
            int i = my_sink_find_column(sql_table, rows_text(parts, row, 1));
            is_key &= i >= 0 && table->columns[i].is_key && !rows_bool(parts, row, 2);
        }
        is_key &= row - first == table->key_count;
        has_key |= is_key;
        *(text_equal(index, "PRIMARY") ? &has_other_primary : &has_others) |= !is_key;
    }
    sql_table->needs_key = target->reshape != NULL && (!has_key || target->reshape->rekeyed);
    target->needs_rebuild |= sql_table->needs_key;
    target->keeps_order = my_sink_table(sql_table)->has_uniques =
        has_others || (has_other_primary && !sql_table->needs_key);
    if (has_key || sql_table->needs_key)
        return;
    Buffer key = {0};
    for (size_t i = 0; i < table->key_count; i++)
        buffer_item(&key, ", ", "%s", ticked(findings->arena, table->columns[table->key[i]].name));
    findings_add(findings, FINDING_PROBLEM, "the destination's %s lacks the source's primary key",
                 target->name);
    findings_hint(findings, "Run: ALTER TABLE %s ADD %s (%s)",
                  ticked(findings->arena, sql_table->mirror.name),
                  has_other_primary ? "UNIQUE" : "PRIMARY KEY",
                  buffer_finish(&key, findings->arena));
}

static bool inspect_existing(SqlSink *sink, SqlTable *table, const Rows *facts, Findings *findings,
                             Error *err) {
    Arena *arena = &sink->scratch;
    Target *target = table->target;
    if (!text_equal(rows_text(facts, 0, TABLE_KIND), "BASE TABLE")) {
        findings_add(findings, FINDING_PROBLEM, "the destination's %s is not a plain table",
                     target->name);
        findings_hint(findings, "Rename it, or choose other names with --prefix.");
        return true;
    }
    if (strcasecmp(rows_text(facts, 0, TABLE_ENGINE), "InnoDB") != 0) {
        findings_add(
            findings, FINDING_PROBLEM,
            "the destination's %s is of the engine %s, whose rows cannot commit with the position",
            target->name, rows_text(facts, 0, TABLE_ENGINE));
        findings_hint(findings, "Run: ALTER TABLE %s ENGINE = InnoDB",
                      ticked(arena, table->mirror.name));
    }
    if (!rows_is_null(facts, 0, TABLE_TRIGGER)) {
        findings_add(findings, FINDING_PROBLEM,
                     "the trigger \"%s\" on the destination's %s would act on rows a second time",
                     rows_text(facts, 0, TABLE_TRIGGER), target->name);
        findings_hint(findings, "Run: DROP TRIGGER %s",
                      ticked(arena, rows_text(facts, 0, TABLE_TRIGGER)));
    }
    Rows columns, uniques;
    if (!my_sink_list_columns(sink, table, &columns, err) ||
        !my_sink_list_uniques(sink, table, &uniques, err) ||
        !sql_has_rows(sink, table->mirror.from, &target->has_rows, err))
        return false;
    check_columns(sink, table, &columns, findings);
    check_key(table, &uniques, findings);
    return true;
}

static bool check_name(const Table *table, const char *name, Findings *findings) {
    Slice text = slice_of(name);
    bool is_valid = my_sink_count_characters(text) <= MAX_NAME_CHARACTERS && text.size_bytes > 0 &&
                    strchr(" \t\n\v\f\r", name[text.size_bytes - 1]) == NULL;
    for (size_t i = 0; i < text.size_bytes; i++)
        is_valid &= (uint8_t)name[i] < 0xf0;
    if (is_valid)
        return true;
    findings_add(findings, FINDING_PROBLEM,
                 "%s needs the name \"%s\", but MySQL's have at most %d characters, none past "
                 "U+FFFF, and no space at the end",
                 table->label, name, MAX_NAME_CHARACTERS);
    findings_hint(findings,
                  "Rename it, choose a shorter --prefix, or leave the table out with --exclude.");
    return false;
}

static bool check_limits(const SqlSink *sink, const SqlTable *sql_table, Findings *findings) {
    const Table *table = sql_table->table;
    size_t most_in_key = sink->db->my.is_mariadb ? MAX_MARIADB_KEY_COLUMNS : MAX_KEY_COLUMNS;
    bool is_fit = check_name(table, sql_table->mirror.name, findings);
    for (size_t i = 0; i < table->column_count; i++)
        is_fit &= check_name(table, table->columns[i].name, findings);
    if (table->column_count > 0 && table->column_count <= MAX_COLUMNS &&
        table->key_count <= most_in_key)
        return is_fit;
    findings_add(findings, FINDING_PROBLEM,
                 "%s does not fit a table of 1 to %d columns, with at most %zu in its key",
                 table->label, MAX_COLUMNS, most_in_key);
    findings_hint(findings, "Leave the table out with --exclude.");
    return false;
}

static bool inspect_table(SqlSink *sink, SqlTable *table, Findings *findings, Error *err) {
    Rows facts;
    if (!db_query(sink->db, &sink->scratch, TABLE_SQL,
                  PARAMS(param_text(table->mirror.name), param_text(table->staging.name)), &facts,
                  err))
        return false;
    Target *target = table->target;
    target->exists = !rows_is_null(&facts, 0, TABLE_KIND);
    target->needs_rebuild = false;
    target->copy_survives = rows_bool(&facts, 0, TABLE_IS_STAGED);
    if (target->exists)
        return inspect_existing(sink, table, &facts, findings, err);
    check_columns(sink, table, &(Rows){0}, findings);
    return true;
}

/* The source is told of each commit, and may then forget it. */
static bool check_durability(SqlSink *sink, Findings *findings, Error *err) {
    Rows setting;
    if (!db_query(sink->db, &sink->scratch, "SELECT @@innodb_flush_log_at_trx_commit", NO_PARAMS,
                  &setting, err))
        return false;
    if (rows_int(&setting, 0, 0) == 1)
        return true;
    findings_add(findings, FINDING_ADVICE,
                 "the destination's innodb_flush_log_at_trx_commit is %s, not 1, so a power cut "
                 "may undo changes that count as delivered",
                 rows_text(&setting, 0, 0));
    findings_hint(findings, "Run: SET %s innodb_flush_log_at_trx_commit = 1%s",
                  sink->db->my.is_mariadb ? "GLOBAL" : "PERSIST",
                  sink->db->my.is_mariadb ? ", and put that in the server's option file." : "");
    return true;
}

bool my_sink_inspect(SqlSink *sink, Findings *findings, Error *err) {
    bool may_write;
    if (!my_sink_check_grants(sink, findings, &may_write, err) ||
        !check_durability(sink, findings, err))
        return false;
    for (size_t i = 0; i < sink->table_count; i++) {
        SqlTable *table = &sink->tables[i];
        MyTable *own = table->detail = ARENA_NEW(&sink->arena, MyTable, 1);
        own->types = my_sink_choose_types(sink, table->table);
        if (check_limits(sink, table, findings) && may_write &&
            !inspect_table(sink, table, findings, err))
            return false;
    }
    return true;
}
