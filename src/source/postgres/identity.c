/* How the log names a table's rows. Once a table is published, PostgreSQL refuses its UPDATEs and
 * DELETEs unless each of its leaves has a replica identity, so this is also what keeps us from
 * breaking the application. */
#include <stdio.h>

#include "base/text.h"
#include "source/postgres/postgres.h"

bool pg_leaves_send(const PgTable *detail, long number) {
    char word[24];
    snprintf(word, sizeof word, " %ld ", number);
    for (size_t i = 0; i < detail->leaf_count; i++)
        if (detail->leaves[i].identity != 'f' && !strstr(detail->leaves[i].identity_columns, word))
            return false;
    return true;
}

static bool is_key(const Table *table, const ColumnNames *columns) {
    bool is_same = columns->count == table->key_count;
    for (size_t i = 0; is_same && i < columns->count; i++)
        is_same = text_equal(columns->names[i], table->columns[table->key[i]].name);
    return is_same;
}

static void set_key(Table *table, size_t *key, size_t count) {
    size_t further_count = 0;
    table_set_key(table, key, count);
    for (size_t i = 0; i < table->unique_key_count; i++)
        if (!is_key(table, &table->unique_keys[i]))
            table->unique_keys[further_count++] = table->unique_keys[i];
    table->unique_key_count = further_count;
}

/* Takes the columns as the key. For a log, every leaf's old rows must have them. */
static bool try_key(Arena *arena, Table *table, const char *numbers, bool is_for_log) {
    size_t *key = ARENA_NEW(arena, size_t, strlen(numbers)), count = 0;
    for (char *end; *numbers != '\0'; numbers = end) {
        long number = strtol(numbers, &end, 10);
        size_t i = 0;
        while (i < table->column_count && table->columns[i].number != number)
            i++;
        if (i == table->column_count || table->columns[i].is_derived ||
            (is_for_log && !pg_leaves_send(pg_table(table), number)))
            return false;
        key[count++] = i;
    }
    set_key(table, key, count);
    return count > 0;
}

static bool check_leaf(const PgSource *source, const Table *table, const PgLeaf *leaf, Error *why) {
    if (leaf->kind != 'r') {
        error_set(why, ERR_CONFIG, "its partition %s is a foreign table", leaf->sql_name);
        return error_hint(why, "Name its other partitions in --tables instead.");
    }
    if (leaf->persistence != 'p') {
        error_set(why, ERR_CONFIG, "%s is unlogged, so its changes are not in the log",
                  leaf->sql_name);
        return error_hint(why, "Run: ALTER TABLE %s SET LOGGED", leaf->sql_name);
    }
    for (size_t i = 0; i < table->column_count; i++) {
        if (pg_column(&table->columns[i])->generated == 'v' && leaf->identity == 'f' &&
            source->version >= PG_FIRST_TO_PUBLISH_GENERATED) {
            error_set(why, ERR_CONFIG,
                      "with REPLICA IDENTITY FULL and a virtual generated column, publishing it "
                      "would make its UPDATE and DELETE fail");
            return error_hint(why,
                              "Give it a primary key, and run: ALTER TABLE %s REPLICA IDENTITY "
                              "DEFAULT",
                              leaf->sql_name);
        }
    }
    return true;
}

static bool explain_missing_identity(const PgTable *detail, const PgLeaf *leaf, Error *why) {
    const char *name = leaf ? leaf->sql_name : detail->sql_name;
    if (leaf != NULL && leaf->identity_columns[1] != ' ') {
        error_set(why, ERR_CONFIG, "%s",
                  detail->partitioned ? "its partitions share no key that the log carries"
                                      : "its key has a generated column, which the log lacks");
    } else {
        error_set(why, ERR_CONFIG, "%s %s, so publishing it would make its UPDATE and DELETE fail",
                  detail->partitioned && leaf ? name : "it",
                  detail->key_is_deferrable ? "has only a deferrable primary key"
                  : detail->primary_key[0]  ? "has no replica identity"
                                            : "has no primary key");
        if (detail->primary_key[0] != '\0')
            return error_hint(why, "Run: ALTER TABLE %s REPLICA IDENTITY DEFAULT", name);
    }
    bool has_key = detail->primary_key[0] != '\0' || detail->key_is_deferrable;
    return error_hint(why, "%s: ALTER TABLE %s REPLICA IDENTITY FULL%s",
                      has_key ? "Run" : "Add a primary key, or run", name,
                      detail->partitioned ? " (and the same for each partition)" : "");
}

static bool check_has_columns(const Table *table, Error *why) {
    for (size_t i = 0; i < table->column_count; i++)
        if (!table->columns[i].is_derived)
            return true;
    error_set(why, ERR_CONFIG, "it has no columns to carry");
    return error_hint(why, "Leave it out with --exclude.");
}

/* A copy has the values of generated columns, and sees no key while it is deferred. */
static bool choose_key_for_copy(const PgSource *source, Arena *arena, Table *table, Error *why) {
    const PgTable *detail = pg_table(table);
    for (size_t i = 0; source->is_standby && i < detail->leaf_count; i++) {
        if (detail->leaves[i].persistence == 'p')
            continue;
        error_set(why, ERR_CONFIG, "%s is unlogged, so a standby does not have its rows",
                  detail->leaves[i].sql_name);
        return error_hint(why, "Give the address of the primary.");
    }
    for (size_t i = 0; i < table->column_count; i++)
        table->columns[i].is_derived = table->columns[i].feeds_derived = false;
    try_key(arena, table, detail->declared_key[0] ? detail->declared_key : detail->identity_index,
            false);
    return check_has_columns(table, why);
}

bool pg_choose_key(const PgSource *source, Arena *arena, Table *table, Error *why) {
    if (source->owner->has_no_tail)
        return choose_key_for_copy(source, arena, table, why);
    PgTable *detail = (PgTable *)table->detail;
    const PgLeaf *partial = NULL;
    for (size_t i = 0; i < detail->leaf_count; i++) {
        const PgLeaf *leaf = &detail->leaves[i];
        if (!check_leaf(source, table, leaf, why))
            return false;
        if (leaf->identity != 'f' && (partial == NULL || leaf->identity_columns[1] == ' '))
            partial = leaf;
    }
    if (!check_has_columns(table, why))
        return false;
    detail->full_identity = partial == NULL && detail->leaf_count > 0;
    return try_key(arena, table, detail->primary_key, true) ||
           try_key(arena, table, detail->identity_index, true) || detail->full_identity ||
           explain_missing_identity(detail, partial, why);
}
