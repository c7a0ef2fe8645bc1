/* Decides which of the database's tables the pipeline carries. */
#include "base/text.h"
#include "plan/selection.h"
#include "source/postgres/postgres.h"
#include "store/migrations.h"

static const char RELATIONS_SQL[] =
    "SELECT c.oid, n.nspname, c.relname, c.relkind, c.relispartition,"
    " (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition),"
    " EXISTS (SELECT FROM pg_depend WHERE deptype = 'e' AND (classid, objid) IN"
    "  (('pg_class'::regclass, c.oid), ('pg_namespace'::regclass, n.oid))),"
    " EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = 'x_re_leases'),"
    " has_schema_privilege(n.oid, 'USAGE') IS NOT FALSE, pg_has_role(c.relowner, 'USAGE'),"
    " row_security_active(c.oid), format('%I.%I', n.nspname, c.relname),"
    " quote_ident(n.nspname), quote_ident(current_user), (SELECT quote_ident(rolname) FROM pg_roles"
    " WHERE oid = c.relowner AND NOT rolsuper), c.relnatts,"
    " has_table_privilege(c.oid, 'SELECT') IS NOT FALSE, pg_is_in_recovery()"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_'"
    " AND n.nspname <> 'information_schema' ORDER BY c.oid";

enum {
    REL_OID,
    REL_SCHEMA,
    REL_NAME,
    REL_KIND,
    REL_IS_PARTITION,
    REL_PARENT,
    REL_OF_EXTENSION,
    REL_BESIDE_STORE,
    REL_SCHEMA_USABLE,
    REL_OWNED,
    REL_ROW_SECURITY,
    REL_SQL_NAME,
    REL_SQL_SCHEMA,
    REL_SQL_USER,
    REL_SQL_OWNER, /* NULL for a superuser, whom nobody should be made a member of */
    REL_HIGHEST_NUMBER,
    REL_READABLE,
    REL_ON_STANDBY,
};

typedef struct {
    Findings *findings;
    Selection selection;
    Rows relations;
    Pick *picks; /* beside the relations */
    PgPublication publication;
    bool is_given; /* the publication, whose members are then all that can be carried */
    PgMember *members;
    size_t member_count;
    bool is_settled, has_no_tail; /* see Owner */
} Choice;

static bool is_platform_schema(const char *schema) {
    static const char *const schemas[] = {
        "auth",       "storage",    "realtime",       "_realtime", "vault",
        "graphql",    "extensions", "graphql_public", "pgsodium*", "supabase_*",
        "_supavisor", "_analytics", "pgbouncer",      "neon_auth", "_timescaledb_*",
    };
    for (size_t i = 0; i < COUNT_OF(schemas); i++)
        if (text_matches(schema, schemas[i]))
            return true;
    return false;
}

static bool is_our_own(const Rows *relations, size_t i) {
    const char *name = rows_text(relations, i, REL_NAME);
    return text_after(name, "_zb_") != NULL || migrations_is_feed(name) ||
           (rows_bool(relations, i, REL_BESIDE_STORE) && migrations_own_table(name));
}

static const PgMember *find_member(const Choice *choice, size_t i) {
    int64_t oid = rows_int(&choice->relations, i, REL_OID);
    for (size_t j = 0; j < choice->member_count; j++)
        if (choice->members[j].oid == oid)
            return &choice->members[j];
    return NULL;
}

static Pick pick_relation(Choice *choice, size_t i, Buffer *platform_schemas) {
    const Rows *relations = &choice->relations;
    const char *schema = rows_text(relations, i, REL_SCHEMA);
    const char *name = rows_text(relations, i, REL_NAME);
    Pick pick = selection_pick(&choice->selection, schema, name, text_equal(schema, "public"));
    bool is_table = strchr("rp", rows_text(relations, i, REL_KIND)[0]) != NULL;
    if (pick == PICK_BY_NAME && choice->has_no_tail)
        return pick;
    if (pick == PICK_BY_NAME && !is_table) {
        findings_add(choice->findings, FINDING_PROBLEM,
                     "%s.%s is a view or a foreign table, whose changes are not logged", schema,
                     name);
        findings_hint(choice->findings, "Name the tables that it reads instead.");
    }
    if (pick == PICK_NONE || !is_table)
        return PICK_NONE;
    if (choice->is_given && find_member(choice, i) != NULL)
        return pick;
    if (choice->is_given && pick == PICK_BY_NAME) {
        findings_add(choice->findings, selection_severity(choice->is_settled),
                     "the publication does not have %s.%s", schema, name);
        findings_hint(choice->findings, "Run: ALTER PUBLICATION ... ADD TABLE %s",
                      rows_text(relations, i, REL_SQL_NAME));
    }
    if (choice->is_given)
        return PICK_NONE;
    if (pick == PICK_BY_NAME)
        return pick;
    if (rows_bool(relations, i, REL_IS_PARTITION) || is_our_own(relations, i) ||
        rows_bool(relations, i, REL_OF_EXTENSION))
        return PICK_NONE;
    if (pick == PICK_BY_SCHEMA || !is_platform_schema(schema))
        return pick;
    const char *item = arena_printf(choice->findings->arena, "\"%s\"", schema);
    if (strstr(buffer_text(platform_schemas), item) == NULL)
        buffer_item(platform_schemas, ", ", "%s", item);
    return PICK_NONE;
}

static bool ancestor_is_picked(const Choice *choice, size_t i) {
    const Rows *relations = &choice->relations;
    for (size_t j = 0; !rows_is_null(relations, i, REL_PARENT) && j < relations->count; j++)
        if (rows_int(relations, j, REL_OID) == rows_int(relations, i, REL_PARENT))
            return choice->picks[j] != PICK_NONE || ancestor_is_picked(choice, j);
    return false;
}

static const char *hint_for_unused(Arena *arena, const Selector *selector, const void *context) {
    const Rows *relations = context;
    for (size_t i = relations->count; i-- > 0;)
        if (strcasecmp(rows_text(relations, i, REL_NAME), selector->name.text) == 0)
            return arena_printf(arena, "Did you mean --tables '%s'?",
                                rows_text(relations, i, REL_SQL_NAME));
    return "Check --tables. Case matters, and a name without a schema is looked for in public.";
}

static void merge_with_ancestor(Choice *choice, size_t i) {
    const char *schema = rows_text(&choice->relations, i, REL_SCHEMA),
               *name = rows_text(&choice->relations, i, REL_NAME);
    choice->picks[i] = PICK_NONE;
    if (!selection_excludes(&choice->selection, schema, name))
        return;
    findings_add(
        choice->findings, selection_severity(choice->is_settled),
        "the partition %s.%s cannot be left out, since its rows arrive under its root's name",
        schema, name);
    findings_hint(choice->findings,
                  "Name the partitions that you want in --tables, and not their root.");
}

static void pick_relations(Choice *choice) {
    Buffer platform_schemas = {0};
    choice->picks = ARENA_NEW(choice->findings->arena, Pick, choice->relations.count);
    for (size_t i = 0; i < choice->relations.count; i++)
        choice->picks[i] = pick_relation(choice, i, &platform_schemas);
    /* A partition's rows arrive under the name of its topmost published ancestor. */
    for (size_t i = 0; i < choice->relations.count; i++)
        if (ancestor_is_picked(choice, i) &&
            !(choice->has_no_tail && choice->picks[i] == PICK_BY_NAME))
            merge_with_ancestor(choice, i);
    if (platform_schemas.size_bytes > 0) {
        findings_add(choice->findings, FINDING_WARNING, "leaving out the platform schemas %s",
                     buffer_text(&platform_schemas));
        findings_hint(choice->findings, "To carry one, name it: --tables '*.*,auth.*'");
    }
    buffer_free(&platform_schemas);
    selection_report_unused(&choice->selection, selection_severity(choice->is_settled),
                            hint_for_unused, &choice->relations, choice->findings);
}

static Table table_of(Arena *arena, const Choice *choice, size_t i) {
    const Rows *relations = &choice->relations;
    const PgMember *member = find_member(choice, i);
    PgTable *detail = ARENA_NEW(arena, PgTable, 1);
    detail->oid = (uint32_t)rows_int(relations, i, REL_OID);
    detail->partitioned = rows_text(relations, i, REL_KIND)[0] == 'p';
    detail->highest_number = (int)rows_int(relations, i, REL_HIGHEST_NUMBER);
    detail->membership = member ? member->membership : 0;
    detail->sql_name = rows_text(relations, i, REL_SQL_NAME);
    /* Tables that inherit from this one are tables of their own. */
    detail->from =
        arena_printf(arena, "%s%s", detail->partitioned ? "" : "ONLY ", detail->sql_name);
    const char *schema = rows_text(relations, i, REL_SCHEMA);
    const char *name = rows_text(relations, i, REL_NAME);
    return (Table){
        .id = rows_text(relations, i, REL_OID),
        .schema = schema,
        .name = name,
        .label = arena_printf(arena, "%s.%s", schema, name),
        .in_default_schema = text_equal(schema, "public"),
        .detail = detail,
    };
}

/* A right to a partitioned table gives none to its partitions under their own names. */
static void choose_reading(const Choice *choice, PgTable *detail) {
    for (size_t j = 0; choice->has_no_tail && j < detail->leaf_count; j++)
        detail->is_read_whole |=
            !detail->leaves[j].readable || strchr("rm", detail->leaves[j].kind) == NULL;
}

static void lacks_select(Findings *findings, const char *user, const char *name) {
    findings_add(findings, FINDING_PROBLEM, "%s has no right to read %s", user, name);
    findings_hint(findings, "Run: GRANT SELECT ON %s TO %s", name, user);
}

/* False if it is to be passed over. */
static bool check_rights(const Choice *choice, size_t i, const Table *table) {
    const Rows *relations = &choice->relations;
    Findings *findings = choice->findings;
    const PgTable *detail = pg_table(table);
    const char *user = rows_text(relations, i, REL_SQL_USER);
    size_t first = findings->count;
    if (!rows_bool(relations, i, REL_SCHEMA_USABLE)) {
        findings_add(findings, FINDING_PROBLEM, "%s has no right to use the schema of %s", user,
                     table->label);
        findings_hint(findings, "Run: GRANT USAGE ON SCHEMA %s TO %s",
                      rows_text(relations, i, REL_SQL_SCHEMA), user);
    }
    if (detail->is_read_whole && !rows_bool(relations, i, REL_READABLE))
        lacks_select(findings, user, detail->sql_name);
    for (size_t j = 0; !detail->is_read_whole && j < detail->leaf_count; j++)
        if (!detail->leaves[j].readable)
            lacks_select(findings, user, detail->leaves[j].sql_name);
    if (!choice->has_no_tail && !rows_bool(relations, i, REL_OWNED) && detail->membership == 0) {
        findings_add(findings, FINDING_PROBLEM, "%s cannot publish %s, since it is not its owner",
                     user, table->label);
        const char *grant = rows_is_null(relations, i, REL_SQL_OWNER)
                                ? ""
                                : arena_printf(findings->arena, "GRANT %s TO %s, or ",
                                               rows_text(relations, i, REL_SQL_OWNER), user);
        findings_hint(findings,
                      "Run: %sALTER TABLE %s OWNER TO %s. Or use a ready-made --publication, or "
                      "leave the table out with --exclude.",
                      grant, detail->sql_name, user);
    }
    if (rows_bool(relations, i, REL_ROW_SECURITY)) {
        findings_add(findings, FINDING_PROBLEM, "row-level security hides rows of %s from %s",
                     table->label, user);
        findings_hint(findings, "Run: ALTER ROLE %s BYPASSRLS", user);
    }
    if (detail->membership != 0 && find_member(choice, i)->is_filtered) {
        findings_add(findings, FINDING_PROBLEM,
                     "the publication has a row filter or a column list for %s", table->label);
        findings_hint(findings, "Publish the whole table, or leave it out with --exclude.");
    }
    bool may_skip = choice->is_settled || (choice->has_no_tail && choice->picks[i] != PICK_BY_NAME);
    if (!may_skip || (detail->membership != 0 && !choice->is_given))
        return true;
    for (size_t j = first; j < findings->count; j++) {
        findings->items[j].severity = FINDING_WARNING;
        findings->items[j].message =
            arena_printf(findings->arena, "skipping a table: %s", findings->items[j].message);
    }
    return findings->count == first;
}

static bool read_publication(PgSource *source, Choice *choice, Error *err) {
    if (!pg_read_publication(source, &choice->publication, err) ||
        !pg_read_members(source, choice->findings->arena, &choice->publication, &choice->members,
                         &choice->member_count, err))
        return false;
    choice->is_given =
        choice->publication.ownership == PUBLICATION_GIVEN || pg_publication_is_named(source);
    /* With that the catalog's watch sees it, and inspect then says what is wrong. */
    if (!choice->publication.has_all_operations)
        choice->member_count = 0;
    return true;
}

static bool survey_catalog(PgSource *source, Choice *choice, Survey *survey, Error *err) {
    Arena *arena = choice->findings->arena;
    if (!pg_query(&source->pg, arena, RELATIONS_SQL, NO_PARAMS, &choice->relations, err) ||
        (!choice->has_no_tail && !read_publication(source, choice, err)))
        return false;
    source->is_standby = rows_bool(&choice->relations, 0, REL_ON_STANDBY);
    pick_relations(choice);
    Table *tables = ARENA_NEW(arena, Table, choice->relations.count);
    size_t count = 0;
    for (size_t i = 0; i < choice->relations.count; i++)
        if (choice->picks[i] != PICK_NONE)
            tables[count++] = table_of(arena, choice, i);
    if (!pg_describe_tables(source, arena, tables, count, err))
        return false;

    *survey = (Survey){.tables = tables};
    for (size_t i = 0, next = 0; i < choice->relations.count; i++) {
        if (choice->picks[i] == PICK_NONE)
            continue;
        Table table = tables[next++];
        Error why;
        choose_reading(choice, (PgTable *)table.detail);
        bool has_key = pg_choose_key(source, arena, &table, &why);
        if (!has_key) {
            bool named = choice->picks[i] == PICK_BY_NAME;
            findings_add(
                choice->findings, named ? selection_severity(choice->is_settled) : FINDING_WARNING,
                "%s %s: %s", named ? "cannot carry" : "skipping", table.label, why.message);
            findings_hint(choice->findings, "%s", why.hint);
        }
        if (!has_key || !check_rights(choice, i, &table)) {
            ARENA_PUSH(arena, survey->skipped, survey->skipped_count, table.label);
            continue;
        }
        table.index = survey->table_count;
        table.origin = pg_origin_of(arena, &table);
        tables[survey->table_count++] = table;
    }
    return true;
}

#define BEGIN_SQL "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
#define BEGIN_GENERIC_SQL BEGIN_SQL "; SET LOCAL plan_cache_mode = force_generic_plan"

bool pg_survey(Source *base, Survey *survey, Findings *findings, Error *err) {
    enum { FEW_TABLES = 50 };
    PgSource *source = pg_source(base);
    Choice choice = {.findings = findings,
                     .selection.is_of_workspace = source->node->use != NULL,
                     .is_settled = source->owner->is_settled,
                     .has_no_tail = source->owner->has_no_tail};
    const char *begin = source->pg.plans != NULL ? BEGIN_GENERIC_SQL : BEGIN_SQL;
    if (!selection_parse(findings->arena, &source->node->config, source->owner, &choice.selection,
                         err) ||
        !pg_exec(&source->pg, begin, err) || !survey_catalog(source, &choice, survey, err))
        return false;
    /* This is repeated each second while changes wait, and for few tables it is mostly planning.
     * The server makes a lasting plan as for ten. */
    if (survey->table_count <= FEW_TABLES && !source->owner->has_no_tail)
        pg_keep_plans(&source->pg);
    return pg_exec(&source->pg, "COMMIT", err);
}
