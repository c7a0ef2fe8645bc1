/* Whether a PostgreSQL destination's tables can be created, or used as they are. */
#include "base/text.h"
#include "client/pg_types.h"
#include "sink/sql/postgres.h"

static const char TABLE_SQL[] =
    "SELECT c.oid, c.relkind, s.oid IS NOT NULL,"
    " CASE WHEN n.oid IS NULL THEN has_database_privilege(current_database(), 'CREATE')"
    "  ELSE has_schema_privilege(n.oid, 'CREATE') AND has_schema_privilege(n.oid, 'USAGE') END,"
    " CASE WHEN n.oid IS NULL THEN format('CREATE ON DATABASE %I', current_database())"
    "  ELSE format('USAGE, CREATE ON SCHEMA %I', n.nspname) END, quote_ident(current_user),"
    " (SELECT bool_and(has_table_privilege(c.oid, p))"
    "  FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p) AND NOT row_security_active(c.oid),"
    " EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND confrelid = c.oid),"
    " EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND conrelid = c.oid),"
    " (SELECT count(*) FROM pg_index WHERE indrelid = c.oid AND (indisunique OR indisexclusion)),"
    " (SELECT min(tgname) FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal"
    "  AND tgenabled = 'O')"
    " FROM (SELECT $1::name) wanted(schema) LEFT JOIN pg_namespace n ON n.nspname = schema"
    " LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = $2::name"
    " LEFT JOIN pg_class s ON s.relnamespace = n.oid AND s.relname = $3::name";

enum {
    TABLE_OID,
    TABLE_KIND,
    TABLE_IS_STAGED,
    TABLE_MAY_CREATE,
    TABLE_CREATE_RIGHT,
    TABLE_USER,
    TABLE_MAY_WRITE,
    TABLE_IS_REFERENCED,
    TABLE_REFERS,
    TABLE_UNIQUE_INDEXES,
    TABLE_TRIGGER,
};

static const char COLUMNS_SQL[] =
    "SELECT attname, format_type(atttypid, atttypmod), attgenerated <> '',"
    " attnotnull AND NOT atthasdef AND attidentity = '', attidentity = 'a', attnum"
    " FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped";

enum { COLUMN_NAME, COLUMN_TYPE, COLUMN_GENERATED, COLUMN_REQUIRED, COLUMN_ALWAYS, COLUMN_NUMBER };

static const char KEY_SQL[] =
    "SELECT FROM pg_index i, LATERAL (SELECT (indkey::int2[])[0:indnkeyatts - 1]) k(columns)"
    " WHERE indrelid = $1 AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL"
    " AND columns @> $2::int2[] AND columns <@ $2::int2[]";

/* Whether every value of one type is the same value, with the same text, in the other. */
static bool holds(const char *type, const char *source_type) {
    static const struct {
        const char *from, *to;
    } wider[] = {
        {"smallint", "integer"},         {"smallint", "bigint"},
        {"integer", "bigint"},           {"character varying*)", "character varying"},
        {"character varying*)", "text"}, {"character varying", "text"},
        {"text", "character varying"},   {"numeric(*)", "numeric"},
    };
    for (size_t i = 0; i < COUNT_OF(wider); i++)
        if (text_matches(source_type, wider[i].from) && text_equal(type, wider[i].to))
            return true;
    const char *length = text_after(type, "character varying(");
    const char *source_length = text_after(source_type, "character varying(");
    return text_equal(type, source_type) ||
           (length && source_length && !strchr(type, '[') && !strchr(source_type, '[') &&
            strtol(length, NULL, 10) >= strtol(source_length, NULL, 10));
}

static void check_column(SqlTable *table, size_t i, const Rows *columns, size_t row,
                         Findings *findings) {
    const Column *column = &table->table->columns[i];
    const char *name = table->target->name;
    table->mirror.computed[i] = rows_bool(columns, row, COLUMN_GENERATED);
    const char *type = rows_text(columns, row, COLUMN_TYPE);
    const Reshape *reshape = table->target->reshape;
    if (reshape != NULL) {
        bool is_copied = table->target->state->phase != PHASE_LIVE;
        table->needs_type[i] = reshape->retyped[i] && is_copied
                                   ? !text_equal(type, column->sql_type)
                                   : !holds(type, column->sql_type);
        table->target->needs_rebuild |= table->needs_type[i];
    }
    if (reshape == NULL && !holds(type, column->sql_type)) {
        findings_add(findings, FINDING_PROBLEM,
                     "the column \"%s\" of the destination's %s is %s, but the source's is %s",
                     column->name, name, type, column->sql_type);
        findings_hint(findings, "Run: ALTER TABLE %s ALTER %s TYPE %s", name,
                      sql_name(findings->arena, column->name), column->sql_type);
    } else if (table->mirror.computed[i] && !column->is_derived) {
        findings_add(
            findings, FINDING_PROBLEM,
            "the column \"%s\" of the destination's %s is generated, but the source's is not",
            column->name, name);
        findings_hint(findings, "Run: ALTER TABLE %s ALTER %s DROP EXPRESSION", name,
                      sql_name(findings->arena, column->name));
    } else if (rows_bool(columns, row, COLUMN_ALWAYS) && !column->is_key) {
        findings_add(findings, FINDING_PROBLEM,
                     "the identity column \"%s\" of the destination's %s cannot be updated",
                     column->name, name);
        findings_hint(findings, "Run: ALTER TABLE %s ALTER %s SET GENERATED BY DEFAULT", name,
                      sql_name(findings->arena, column->name));
    }
    table->key_is_fixed |= rows_bool(columns, row, COLUMN_ALWAYS);
}

static bool has_column(const Rows *columns, const char *name) {
    for (size_t row = 0; row < columns->count; row++)
        if (text_equal(rows_text(columns, row, COLUMN_NAME), name))
            return true;
    return false;
}

/* By its name, or by one that is about to become its name. It cannot if that is taken. */
static int find_column(const SqlTable *table, const Rows *columns, const char *name) {
    const Reshape *reshape = table->target->reshape;
    int found = table_find_column(table->table, name);
    for (size_t i = 0; found < 0 && reshape != NULL && i < table->table->column_count; i++)
        if (reshape->former_names[i] != NULL && text_equal(reshape->former_names[i], name) &&
            !has_column(columns, table->table->columns[i].name))
            found = (int)i;
    return found;
}

/* Gives the key's column numbers. */
static const char *check_columns(Arena *arena, SqlTable *sql_table, const Rows *columns,
                                 Findings *findings) {
    const Table *table = sql_table->table;
    const char *name = sql_table->target->name;
    bool *found = ARENA_NEW(arena, bool, table->column_count);
    bool is_reshaped = sql_table->target->reshape != NULL;
    Buffer key = {0};
    for (size_t row = 0; row < columns->count; row++) {
        const char *column = rows_text(columns, row, COLUMN_NAME);
        int i = find_column(sql_table, columns, column);
        if (i >= 0) {
            found[i] = true;
            check_column(sql_table, (size_t)i, columns, row, findings);
            if (table->columns[i].is_key)
                buffer_item(&key, ",", "%s", rows_text(columns, row, COLUMN_NUMBER));
        } else if (rows_bool(columns, row, COLUMN_REQUIRED) && !is_reshaped) {
            findings_add(findings, FINDING_PROBLEM,
                         "the destination's %s needs a value for \"%s\", which the source lacks",
                         name, column);
            findings_hint(findings, "Give that column a default, or allow NULL in it.");
        }
    }
    for (size_t i = 0; i < table->column_count; i++) {
        if (found[i] || is_reshaped)
            continue;
        findings_add(findings, FINDING_PROBLEM, "the destination's %s lacks the column \"%s\"",
                     name, table->columns[i].name);
        findings_hint(findings, "Run: ALTER TABLE %s ADD %s %s", name,
                      sql_name(arena, table->columns[i].name), table->columns[i].sql_type);
    }
    return arena_printf(arena, "{%s}", buffer_finish(&key, arena));
}

static bool check_trigger(SqlSink *sink, const SqlTable *table, const char *trigger,
                          Findings *findings, Error *err) {
    if (db_exec(sink->db, "SELECT set_config('session_replication_role', 'replica', true)",
                NO_PARAMS, err))
        return true;
    if (!text_equal(sink->db->pg.sqlstate, "42501"))
        return false;
    findings_add(findings, FINDING_PROBLEM,
                 "the trigger \"%s\" on the destination's %s would act on rows a second time",
                 trigger, table->target->name);
    findings_hint(
        findings,
        "Run ALTER TABLE %s DISABLE TRIGGER USER, or let this role skip triggers: GRANT SET "
        "ON PARAMETER session_replication_role TO ... If it should fire, use ENABLE ALWAYS "
        "TRIGGER.",
        table->target->name);
    return true;
}

static bool inspect_existing(SqlSink *sink, SqlTable *table, const Rows *facts, Findings *findings,
                             Error *err) {
    Arena *arena = &sink->scratch;
    Target *target = table->target;
    char kind = rows_text(facts, 0, TABLE_KIND)[0];
    if (kind != 'r' && kind != 'p') {
        findings_add(findings, FINDING_PROBLEM, "the destination's %s is not a table",
                     target->name);
        findings_hint(findings, "Rename it, or choose other names with --prefix.");
        return true;
    }
    if (!rows_bool(facts, 0, TABLE_MAY_WRITE)) {
        findings_add(findings, FINDING_PROBLEM,
                     "%s has no right to write every row of the destination's %s",
                     rows_text(facts, 0, TABLE_USER), target->name);
        findings_hint(findings, "Run: GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %s",
                      target->name, rows_text(facts, 0, TABLE_USER));
        return true;
    }
    if (kind == 'r')
        table->mirror.from = arena_printf(&sink->arena, "ONLY %s", table->mirror.sql_name);
    table->is_referenced = rows_bool(facts, 0, TABLE_IS_REFERENCED);
    target->keeps_order = table->is_referenced || rows_bool(facts, 0, TABLE_REFERS) ||
                          rows_int(facts, 0, TABLE_UNIQUE_INDEXES) > (table->table->key_count > 0);

    Param oid = param_int(rows_int(facts, 0, TABLE_OID));
    Rows columns, key;
    if (!db_query(sink->db, arena, COLUMNS_SQL, PARAMS(oid), &columns, err) ||
        !db_query(sink->db, arena, KEY_SQL,
                  PARAMS(oid, param_text(check_columns(arena, table, &columns, findings))), &key,
                  err) ||
        !sql_has_rows(sink, table->mirror.from, &target->has_rows, err))
        return false;
    bool lacks_key = table->table->key_count > 0 && key.count == 0;
    if (target->reshape != NULL) {
        table->needs_key = lacks_key || target->reshape->rekeyed;
        target->needs_rebuild |= table->needs_key;
    } else if (lacks_key) {
        findings_add(findings, FINDING_PROBLEM,
                     "the destination's %s lacks the source's primary key", target->name);
        findings_hint(findings, "Run: ALTER TABLE %s ADD PRIMARY KEY (%s)", target->name,
                      sql_key_names(arena, table->table));
    }
    return rows_is_null(facts, 0, TABLE_TRIGGER) ||
           check_trigger(sink, table, rows_text(facts, 0, TABLE_TRIGGER), findings, err);
}

static bool inspect_table(SqlSink *sink, SqlTable *table, const char **refused_right,
                          Findings *findings, Error *err) {
    Rows facts;
    if (!db_query(sink->db, &sink->scratch, TABLE_SQL,
                  PARAMS(param_text(table->schema), param_text(table->mirror.name),
                         param_text(table->staging.name)),
                  &facts, err))
        return false;
    Target *target = table->target;
    target->exists = !rows_is_null(&facts, 0, TABLE_OID);
    target->needs_rebuild = false;
    target->copy_survives = rows_bool(&facts, 0, TABLE_IS_STAGED);
    if (rows_bool(&facts, 0, TABLE_MAY_CREATE))
        return !target->exists || inspect_existing(sink, table, &facts, findings, err);
    const char *right = rows_text(&facts, 0, TABLE_CREATE_RIGHT);
    if (!text_equal(right, *refused_right)) {
        findings_add(findings, FINDING_PROBLEM,
                     "%s has no right to create tables in the destination's schema %s",
                     rows_text(&facts, 0, TABLE_USER), table->schema);
        findings_hint(findings, "Run: GRANT %s TO %s", right, rows_text(&facts, 0, TABLE_USER));
    }
    *refused_right = right;
    return true;
}

/* A type of the same name could round or reorder what it is given. */
static bool check_type(SqlSink *sink, const UserType *type, Findings *findings, Error *err) {
    Rows rows;
    if (type->create_sql == NULL || text_after(type->create_sql, "CREATE EXTENSION") != NULL)
        return true;
    if (!db_query(
            sink->db, &sink->scratch,
            "SELECT " PG_TYPE_DEFINITION
            " FROM (SELECT $1::text) wanted(name) JOIN pg_type t ON t.oid = to_regtype(name)"
            " WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = t.typrelid AND relkind <> 'c')",
            PARAMS(param_text(type->sql_name)), &rows, err))
        return false;
    if (!rows_is_null(&rows, 0, 0) && !text_equal(rows_text(&rows, 0, 0), type->create_sql)) {
        findings_add(findings, FINDING_PROBLEM, "the destination's type %s is not the source's",
                     type->sql_name);
        findings_hint(findings, "Alter it to match: %s", type->create_sql);
    }
    return true;
}

bool pg_sink_inspect(SqlSink *sink, Findings *findings, Error *err) {
    /* Types are then spelt as the source spells them. */
    if (!db_exec(sink->db, "SET search_path = pg_catalog", NO_PARAMS, err))
        return false;
    const char *refused_right = "";
    for (size_t i = 0; i < sink->table_count; i++) {
        const Table *table = sink->tables[i].table;
        if (!inspect_table(sink, &sink->tables[i], &refused_right, findings, err))
            return false;
        for (size_t j = 0; j < table->user_type_count; j++)
            if (!check_type(sink, &table->user_types[j], findings, err))
                return false;
    }
    return db_exec(sink->db, "RESET search_path", NO_PARAMS, err);
}
