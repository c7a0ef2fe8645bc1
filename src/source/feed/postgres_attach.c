/* A PostgreSQL feed's table, function and triggers.
 *
 * The function is called from each trigger's WHEN, and answers false. That runs as the row changes,
 * whereas a trigger's body waits for the end of the statement, by when the application's own
 * triggers may have changed the row again: the entries would be out of order. Anyone who can name
 * the function could call it, so it lives in a schema that only we can use.
 *
 * Entry 0 is a header. It has a random id and its BIRTH as old, the limit as new, and as its trail
 * the transaction id below which entries have been trimmed. Past its limit, or if it has been
 * renamed or may not be written, the feed moves its sequence to FULL, after which it takes no more
 * entries. */
#include <inttypes.h>

#include "base/text.h"
#include "source/feed/dialect.h"
#include "store/secret.h"
#include "store/store.h"

#define FULL "4611686018427387904"
#define HIDING_PLACE "_tailrace"
/* Changes when the feed is restored from a dump, whose transaction ids mean nothing here, and when
 * it gets another owner. */
#define BIRTH(name) "(SELECT xmin::text FROM pg_type WHERE oid = to_regtype(" name "))"
#define TRIGGERS "ARRAY[$2 || '_insert', $2 || '_update', $2 || '_delete']::name[]"

/* A word of the storage is a table that holds rows, or a label of an enum. */
static const char LOOK_SQL[] =
    "WITH RECURSIVE tree(oid) AS (SELECT $1::oid UNION ALL SELECT inhrelid FROM tree"
    " JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid AND "
    "relispartition)"
    " SELECT bool_and(t.count = 3) AND (SELECT count(*) = 2 FROM pg_class"
    "  WHERE oid IN (to_regclass($3), to_regclass($4))),"
    " min(t.made) FILTER (WHERE c.oid = $1::oid),"
    " concat_ws(' ', string_agg(concat_ws(':', c.oid, relfilenode, t.made, CASE relpersistence"
    "  WHEN 'u' THEN extract(epoch FROM pg_postmaster_start_time()) END), ' ' ORDER BY c.oid)"
    "  FILTER (WHERE relkind <> 'p'),"
    "  (SELECT string_agg(DISTINCT 'e' || e.oid || ':' || hashtext(enumlabel), ' ') FROM "
    "pg_attribute"
    "   JOIN pg_type y ON y.oid = atttypid JOIN pg_enum e ON enumtypid IN (y.oid, typelem, "
    "typbasetype)"
    "   WHERE attrelid = $1::oid AND attnum > 0 AND atttypid >= 16384))"
    " FROM tree JOIN pg_class c USING (oid), LATERAL (SELECT count(*), sum(xmin::text::bigint) AS "
    "made"
    " FROM pg_trigger WHERE tgrelid = c.oid AND tgname = ANY (" TRIGGERS ") AND tgenabled = 'A') t";

static const char *counter_name(Arena *arena, const char *schema, const char *feed) {
    return sql_qualified(arena, schema, arena_printf(arena, "%s_n", feed));
}

static bool look(Db *db, Arena *arena, const Feed *feed, FeedState *state, int64_t *limit_bytes,
                 Error *err) {
    Rows tree, header;
    const char *counter = counter_name(arena, feed->table.schema, feed->name);
    if (!db_query(db, arena, LOOK_SQL,
                  PARAMS(param_text(feed->table.id), param_text(feed->name),
                         param_text(feed->sql_name), param_text(counter)),
                  &tree, err))
        return false;
    if (!rows_bool(&tree, 0, 0))
        return true;
    /* A promoted or restored server gives out transaction ids a second time. */
    const char *timeline =
        feed->is_remote ? "left(pg_walfile_name(pg_current_wal_lsn()), 8)" : "''";
    if (!db_query(db, arena,
                  arena_printf(arena,
                               "SELECT old, new, %s FROM %s, %s AS counter"
                               " WHERE seq = 0 AND counter.last_value < " FULL
                               " AND split_part(old, ':', 2) = " BIRTH("$1"),
                               timeline, feed->sql_name, counter),
                  PARAMS(param_text(feed->sql_name)), &header, err))
        return false;
    *limit_bytes = rows_int(&header, 0, 1);
    *state = (FeedState){header.count == 1,
                         arena_printf(arena, "%s %s %s", rows_text(&header, 0, 0),
                                      rows_text(&tree, 0, 1), rows_text(&header, 0, 2)),
                         rows_text(&tree, 0, 2)};
    return true;
}

bool pg_feed_look(Db *db, Arena *arena, const Feed *feed, FeedState *state, Error *err) {
    int64_t limit_bytes;
    return look(db, arena, feed, state, &limit_bytes, err);
}

static const char *function_name(Arena *arena, const char *place, const char *schema,
                                 const char *name) {
    return sql_qualified(
        arena, place, arena_printf(arena, "%s_%08x", name, (uint32_t)hash64(slice_of(schema), 0)));
}

/* The application locks its table and then the feed, so we do too. */
static bool drop_feed(Db *db, Arena *arena, const char *schema, const char *name, Error *err) {
    const char *feed = sql_qualified(arena, schema, name),
               *counter = counter_name(arena, schema, name);
    Rows watched;
    if (!db_query(db, arena,
                  "SELECT string_agg(DISTINCT 'ONLY ' || tgrelid::regclass, ', ') FROM pg_depend"
                  " JOIN pg_trigger t ON t.oid = objid WHERE classid = 'pg_trigger'::regclass"
                  " AND refclassid = 'pg_class'::regclass AND refobjid IN (to_regclass($1), "
                  "to_regclass($2))",
                  PARAMS(param_text(feed), param_text(counter)), &watched, err) ||
        (!rows_is_null(&watched, 0, 0) &&
         !db_exec(db, arena_printf(arena, "LOCK %s", rows_text(&watched, 0, 0)), NO_PARAMS, err)))
        return false;
    return db_exec(
        db,
        arena_printf(arena, "DROP TABLE IF EXISTS %s CASCADE; DROP SEQUENCE IF EXISTS %s CASCADE",
                     feed, counter),
        NO_PARAMS, err);
}

bool pg_feed_detach(Db *db, Arena *arena, const char *schema, const char *name, Error *err) {
    Rows places;
    if (!drop_feed(db, arena, schema, name, err) ||
        !db_query(db, arena,
                  "SELECT nspname FROM pg_namespace WHERE nspname IN ('" HIDING_PLACE "', $1)"
                  " AND has_schema_privilege(oid, 'USAGE')",
                  PARAMS(param_text(schema)), &places, err))
        return false;
    for (size_t i = 0; i < places.count; i++)
        if (!db_exec(db,
                     arena_printf(arena, "DROP FUNCTION IF EXISTS %s CASCADE",
                                  function_name(arena, rows_text(&places, i, 0), schema, name)),
                     NO_PARAMS, err))
            return false;
    return db_exec(db,
                   "DO $$BEGIN DROP SCHEMA IF EXISTS " HIDING_PLACE "; EXCEPTION WHEN"
                   " dependent_objects_still_exist OR insufficient_privilege THEN END$$",
                   NO_PARAMS, err);
}

static bool find_hiding_place(Db *db, Arena *arena, const Feed *feed, const char **function,
                              Findings *findings, Error *err) {
    Rows rights;
    if (!db_query(db, arena,
                  "SELECT has_schema_privilege(to_regnamespace('" HIDING_PLACE "'), 'CREATE'),"
                  " has_database_privilege(current_database(), 'CREATE')",
                  NO_PARAMS, &rights, err))
        return false;
    bool is_missing = rows_is_null(&rights, 0, 0), can_hide = rows_bool(&rights, 0, is_missing);
    const char *schema = feed->table.schema;
    *function = function_name(arena, can_hide ? HIDING_PLACE : schema, schema, feed->name);
    if (!can_hide) {
        findings_add(findings, FINDING_WARNING,
                     "any role that can use the schema %s can add entries to the feed of %s",
                     schema, feed->table.label);
        findings_hint(findings, "Let this role create in a schema " HIDING_PLACE
                                " that others cannot use; then delete and publish again.");
    }
    return !can_hide || !is_missing || db_exec(db, "CREATE SCHEMA " HIDING_PLACE, NO_PARAMS, err);
}

static const char *in_any_session(Arena *arena, const char *text) {
    return arena_printf(arena, "E%s", sql_backslashed(arena, '\'', text));
}

/* The settings are those of our own connections. record_out calls no cast that a user could have
 * defined. A transaction that has notified cannot be prepared. */
static const char *function_sql(Arena *arena, const Feed *feed, const char *function,
                                int64_t limit_bytes) {
    const char *body = arena_printf(
        arena,
        "DECLARE number bigint := CASE WHEN NOT has_sequence_privilege($2, 'UPDATE') THEN NULL"
        " WHEN has_schema_privilege(to_regnamespace(%s), 'USAGE') IS NOT TRUE THEN setval($2, " FULL
        ")"
        " WHEN to_regclass(%s) = $1 AND has_table_privilege($1, 'INSERT') THEN nextval($2)"
        " ELSE setval($2, " FULL ") END; BEGIN\n"
        "IF number < " FULL " THEN\n"
        " INSERT INTO %s VALUES (number, pg_current_xact_id(), "
        "current_setting('tailrace.trail', true),"
        " textin(record_out($3)), textin(record_out($4)));\n"
        " IF number %% 256 = 0 AND pg_total_relation_size($1) > %" PRId64 " THEN"
        " number := setval($2, " FULL "); END IF;\n"
        "END IF;\n"
        "RETURN current_setting('max_prepared_transactions') = '0'"
        " AND pg_notify('" STORE_CHANNEL "', %s) IS NULL; END",
        in_any_session(arena, sql_name(arena, feed->table.schema)),
        in_any_session(arena, feed->sql_name), feed->sql_name, limit_bytes,
        in_any_session(arena, feed->table.name));
    return arena_printf(
        arena,
        "CREATE OR REPLACE FUNCTION %s(regclass, regclass, record, record) RETURNS boolean "
        "LANGUAGE plpgsql"
        " SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD'"
        " SET IntervalStyle = postgres SET TimeZone = 'UTC' SET extra_float_digits = 3"
        " SET bytea_output = hex SET lc_monetary = 'C' AS %s;"
        "GRANT EXECUTE ON FUNCTION %s TO PUBLIC;"
        "UPDATE %s SET new = '%" PRId64 "' WHERE seq = 0",
        function, sql_literal(arena, body), function, feed->sql_name, limit_bytes);
}

static const char *table_sql(Arena *arena, const Feed *feed) {
    const char *name = feed->sql_name,
               *counter = counter_name(arena, feed->table.schema, feed->name);
    return arena_printf(
        arena,
        "CREATE TABLE %s (seq bigint PRIMARY KEY, xid xid8, trail text, old text, new text)"
        " WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);"
        "CREATE INDEX ON %s (xid); CREATE SEQUENCE %s OWNED BY %s.seq;"
        "INSERT INTO %s VALUES (0, NULL, '0', '%s:' || " BIRTH("%s") ", '')",
        name, name, counter, name, name, secret_random_id(arena, 8), sql_literal(arena, name));
}

/* Default privileges must not show the table's values to a role that cannot read them there. */
static bool revoke_defaults(Db *db, Arena *arena, const Feed *feed, Error *err) {
    Rows roles;
    return db_query(
               db, arena,
               "SELECT string_agg(DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC'"
               " ELSE grantee::regrole::text END, ', ') FROM pg_class f, aclexplode(f.relacl),"
               " pg_class t WHERE f.oid = to_regclass($1) AND t.oid = $2 AND grantee <> f.relowner"
               " AND CASE WHEN grantee = 0 OR t.relrowsecurity OR privilege_type <> 'SELECT'"
               " THEN true ELSE NOT has_table_privilege(grantee, t.oid, 'SELECT') END",
               PARAMS(param_text(feed->sql_name), param_text(feed->table.id)), &roles, err) &&
           (rows_is_null(&roles, 0, 0) ||
            db_exec(db,
                    arena_printf(arena, "REVOKE ALL ON %s FROM %s", feed->sql_name,
                                 rows_text(&roles, 0, 0)),
                    NO_PARAMS, err));
}

/* Naming the feed makes the triggers depend on it, so it cannot be dropped from under them. ALWAYS
 * is for replicas' writes, our own among them. */
static const char *triggers_sql(Arena *arena, const Feed *feed, const char *function) {
    static const struct {
        const char *event, *rows;
    } triggers[] = {
        {"insert", "NULL::record, NEW"}, {"update", "OLD, NEW"}, {"delete", "OLD, NULL::record"}};
    Buffer sql = {0};
    for (size_t i = 0; i < COUNT_OF(triggers); i++) {
        const char *event = triggers[i].event, *table = feed->facts.sql_name;
        /* A move between partitions is a delete and an insert, and for foreign keys also an update
         * of no partition. */
        bool may_repeat = feed->facts.is_partitioned && text_equal(event, "update");
        buffer_printf(
            &sql,
            "CREATE OR REPLACE TRIGGER %s_%s AFTER %s ON %s FOR EACH ROW WHEN (%s%s(%s, %s, %s))"
            " EXECUTE FUNCTION pg_catalog.suppress_redundant_updates_trigger();"
            "ALTER TABLE %s ENABLE ALWAYS TRIGGER %s_%s;",
            feed->name, event, event, table,
            may_repeat ? "(OLD.tableoid <> 0 OR NEW.tableoid <> 0) AND " : "", function,
            sql_literal(arena, feed->sql_name),
            sql_literal(arena, counter_name(arena, feed->table.schema, feed->name)),
            triggers[i].rows, table, feed->name, event);
    }
    return buffer_finish(&sql, arena);
}

bool pg_feed_attach(Db *db, Arena *arena, const Feed *feed, int64_t limit_bytes, Findings *findings,
                    Error *err) {
    FeedState state = {0};
    int64_t present_limit = 0;
    if (!look(db, arena, feed, &state, &present_limit, err))
        return false;
    if (state.is_attached && present_limit == limit_bytes)
        return true;
    const char *function, *schema = feed->table.schema;
    if (!find_hiding_place(db, arena, feed, &function, findings, err))
        return false;
    const char *define = function_sql(arena, feed, function, limit_bytes);
    if (state.is_attached)
        return db_exec(db, define, NO_PARAMS, err);
    return drop_feed(db, arena, schema, feed->name, err) &&
           db_exec(db, table_sql(arena, feed), NO_PARAMS, err) &&
           revoke_defaults(db, arena, feed, err) && db_exec(db, define, NO_PARAMS, err) &&
           db_exec(db, triggers_sql(arena, feed, function), NO_PARAMS, err);
}
