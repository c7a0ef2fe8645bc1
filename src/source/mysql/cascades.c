/* InnoDB carries out a foreign key's CASCADE and SET NULL by itself, and the binlog has no rows of
 * them. */
#include "base/text.h"
#include "source/mysql/mysql.h"

enum { KEY_DATABASE, KEY_TABLE, KEY_NAME, KEY_ACTIONS };

static const char MYSQL_SQL[] =
    "SELECT constraint_schema, table_name, constraint_name,"
    " CONCAT('ON DELETE ', delete_rule, ' ON UPDATE ', update_rule)"
    " FROM information_schema.referential_constraints WHERE constraint_schema = $1 ORDER BY 2, 3";

/* MariaDB shows the actions there only to users who may write. */
static const char MARIADB_SQL[] =
    "SELECT DISTINCT BINARY table_schema, BINARY table_name FROM "
    "information_schema.key_column_usage"
    " WHERE table_schema = $1 AND referenced_table_name IS NOT NULL ORDER BY 2";

static void warn_if_silent(Findings *findings, const Table *table, const char *name,
                           const char *actions) {
    static const char *const silent[] = {"ON DELETE CASCADE", "ON DELETE SET NULL",
                                         "ON UPDATE CASCADE", "ON UPDATE SET NULL"};
    Buffer found = {0};
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        if (strstr(actions, silent[i]) != NULL)
            buffer_item(&found, " and ", "%s", silent[i]);
    if (found.size_bytes > 0) {
        findings_add(findings, FINDING_WARNING,
                     "the foreign key %s of %s has %s, whose changes the binlog does not show, so "
                     "the destination will miss them",
                     name, table->label, buffer_text(&found));
        findings_hint(findings, "Have the application change those rows itself, or mend them from "
                                "time to time with tailrace verify --repair.");
    }
    buffer_free(&found);
}

/* Each is a line: CONSTRAINT "name" FOREIGN KEY (...) REFERENCES ... (...) ON DELETE ... */
static bool warn_from_definition(My *my, const Table *table, Findings *findings, Error *err) {
    static const char START[] = "\n  CONSTRAINT ";
    Arena *arena = findings->arena;
    Rows rows;
    if (!my_query(my, arena, arena_printf(arena, "SHOW CREATE TABLE %s", my_table(table)->sql_name),
                  NO_PARAMS, &rows, err))
        return err->code == ERR_CONFIG; /* it has just been dropped */
    for (const char *at = rows_text(&rows, 0, 1); (at = strstr(at, START)) != NULL;) {
        at += strlen(START);
        const char *line = arena_text(arena, (Slice){at, strcspn(at, "\n")});
        const char *end = strstr(line, " FOREIGN KEY ("), *actions = strrchr(line, ')');
        if (end == NULL || actions == NULL)
            continue;
        size_t quote = line[0] == '"' && end - line > 1;
        warn_if_silent(findings, table,
                       arena_text(arena, (Slice){line + quote, (size_t)(end - line) - 2 * quote}),
                       actions);
    }
    return true;
}

static const Table *find_table(const Survey *survey, const char *database, const char *name) {
    for (const Table *table = survey->tables; table < survey->tables + survey->table_count; table++)
        if (text_equal(my_table(table)->name.name, name) &&
            text_equal(my_table(table)->name.schema, database))
            return table;
    return NULL;
}

bool my_warn_of_cascades(My *my, const Survey *survey, const char *database, Findings *findings,
                         Error *err) {
    Rows keys;
    if (!my_query(my, findings->arena, my->is_mariadb ? MARIADB_SQL : MYSQL_SQL,
                  PARAMS(param_text(database)), &keys, err))
        return false;
    for (size_t i = 0; i < keys.count; i++) {
        const Table *table =
            find_table(survey, rows_text(&keys, i, KEY_DATABASE), rows_text(&keys, i, KEY_TABLE));
        if (table != NULL && !my->is_mariadb)
            warn_if_silent(findings, table, rows_text(&keys, i, KEY_NAME),
                           rows_text(&keys, i, KEY_ACTIONS));
        else if (table != NULL && !warn_from_definition(my, table, findings, err))
            return false;
    }
    return true;
}
