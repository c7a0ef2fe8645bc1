/* The publication. Its comment holds the pipeline's uid, which tells whose it is, and whose the
 * slot is. It is committed before the slot is made and dropped after it, because decoding reads the
 * catalog as it stood at each change. */
#include "base/text.h"
#include "source/postgres/postgres.h"

#define MARK "Tailrace pipeline "

bool pg_publication_is_named(const PgSource *source) {
    return source->publication != source->slot;
}

static bool read_named(PgSource *source, const char *name, PgPublication *publication, Error *err) {
    Arena arena = {0};
    Rows rows = {0};
    bool read = pg_query(&source->pg, &arena,
                         "SELECT oid, obj_description(oid, 'pg_publication'),"
                         " pubinsert AND pubupdate AND pubdelete AND pubtruncate"
                         " FROM pg_publication WHERE pubname = $1::name",
                         PARAMS(param_text(name)), &rows, err);
    const char *uid = text_after(rows_text(&rows, 0, 1), MARK);
    *publication = (PgPublication){
        .ownership = rows.count == 0                       ? PUBLICATION_MISSING
                     : uid == NULL || name != source->slot ? PUBLICATION_GIVEN
                     : text_equal(uid, source->owner->uid) ? PUBLICATION_OURS
                                                           : PUBLICATION_FOREIGN,
        .oid = (uint32_t)rows_int(&rows, 0, 0),
        .has_all_operations = rows_bool(&rows, 0, 2),
    };
    arena_free(&arena);
    return read;
}

bool pg_read_publication(PgSource *source, PgPublication *publication, Error *err) {
    return read_named(source, source->publication, publication, err);
}

bool pg_read_members(PgSource *source, Arena *arena, const PgPublication *publication,
                     PgMember **members, size_t *count, Error *err) {
    /* Ours lists its tables. Working them out for any other may wait for their locks. */
    const char *tables = publication->ownership == PUBLICATION_GIVEN
                             ? "SELECT t.relid FROM pg_publication, "
                               "pg_get_publication_tables(pubname::text) t WHERE oid = $1"
                             : "SELECT prrelid FROM pg_publication_rel WHERE prpubid = $1";
    Rows rows;
    if (!pg_query(
            &source->pg, arena,
            arena_printf(
                arena,
                "SELECT relid, (SELECT xmin::text::int8 FROM pg_publication WHERE oid = $1) + 1"
                " + (coalesce(r.oid::int8, (SELECT max(xmin::text::int8) FROM pg_inherits WHERE "
                "inhrelid = relid), 0) << 30),"
                " coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL"
                " FROM (%s) t(relid) LEFT JOIN pg_publication_rel r"
                " ON prpubid = $1 AND prrelid = relid",
                tables),
            PARAMS(param_int(publication->oid)), &rows, err))
        return false;
    *count = rows.count;
    *members = ARENA_NEW(arena, PgMember, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        (*members)[i] = (PgMember){(uint32_t)rows_int(&rows, i, 0), rows_int(&rows, i, 1),
                                   rows_bool(&rows, i, 2)};
    return true;
}

static bool change(PgSource *source, const char *sql, Error *err) {
    return owner_rehearses(source->owner, sql) || pg_exec(&source->pg, sql, err) ||
           error_wrap(err, "%s", sql);
}

static bool create_publication(PgSource *source, Error *err) {
    /* From 18 on, a generated column that is in the replica identity must be published. */
    const char *sql = arena_printf(
        &source->arena, "CREATE PUBLICATION %s WITH (publish_via_partition_root = true%s)",
        source->slot,
        source->version >= PG_FIRST_TO_PUBLISH_GENERATED ? ", publish_generated_columns = stored"
                                                         : "");
    /* One that is made by hand from a dry run has no mark, and counts as ready-made. */
    return owner_rehearses(source->owner, sql) ||
           (pg_drop_slot(source, err) &&
            change(source,
                   arena_printf(&source->arena, "%s; COMMENT ON PUBLICATION %s IS '" MARK "%s'",
                                sql, source->slot, source->owner->uid),
                   err));
}

static bool drop_ours(PgSource *source, Error *err) {
    PgPublication publication;
    return read_named(source, source->slot, &publication, err) &&
           (publication.ownership != PUBLICATION_OURS ||
            change(source, arena_printf(&source->arena, "DROP PUBLICATION %s", source->slot), err));
}

/* One table at a time, so that we never hold one table's lock while we wait for another's. */
static bool publish_tables(PgSource *source, const Survey *survey, Error *err) {
    Arena *arena = &source->arena;
    Buffer list = {0};
    for (size_t i = 0; i < survey->table_count; i++)
        buffer_item(&list, ",", "%u", pg_table(&survey->tables[i])->oid);
    Rows steps;
    if (!pg_query(&source->pg, arena,
                  "SELECT format('ALTER PUBLICATION %I %s TABLE ONLY %s', $1::name,"
                  " CASE WHEN wanted IS NULL THEN 'DROP' ELSE 'ADD' END,"
                  " coalesce(wanted, prrelid)::regclass)"
                  " FROM (SELECT prrelid FROM pg_publication_rel JOIN pg_publication p"
                  "  ON p.oid = prpubid WHERE pubname = $1::name) published"
                  " FULL JOIN unnest(string_to_array($2, ',')::oid[]) wanted ON wanted = prrelid"
                  " WHERE wanted IS NULL OR prrelid IS NULL ORDER BY wanted NULLS FIRST",
                  PARAMS(param_text(source->slot), param_text(buffer_finish(&list, arena))), &steps,
                  err))
        return false;
    for (size_t i = 0; i < steps.count; i++)
        if (!change(source, rows_text(&steps, i, 0), err))
            return false;
    return true;
}

bool pg_attach(Source *base, const Survey *survey, Error *err) {
    PgSource *source = pg_source(base);
    PgPublication publication;
    if (!pg_read_publication(source, &publication, err))
        return false;
    if (publication.ownership == PUBLICATION_GIVEN || pg_publication_is_named(source))
        return drop_ours(source, err);
    return (publication.ownership == PUBLICATION_OURS || create_publication(source, err)) &&
           publish_tables(source, survey, err);
}

static const char UNSAFE_SQL[] =
    "WITH RECURSIVE tree(root, member) AS ("
    " SELECT prrelid, prrelid FROM pg_publication_rel WHERE prpubid = $1 UNION ALL"
    " SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member"
    " JOIN pg_class p ON p.oid = member AND p.relkind = 'p')"
    " SELECT DISTINCT root::regclass FROM tree JOIN pg_class c ON c.oid = member"
    " WHERE relkind = 'r' AND relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index"
    "  WHERE indrelid = c.oid AND indisvalid AND indimmediate"
    "  AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)";

bool pg_protect(Source *base, Error *err) {
    PgSource *source = pg_source(base);
    Arena arena = {0};
    PgPublication publication;
    Rows unsafe = {0}, waits;
    bool going = pg_read_publication(source, &publication, err) &&
                 (publication.ownership != PUBLICATION_OURS ||
                  pg_query(&source->pg, &arena, UNSAFE_SQL, PARAMS(param_int(publication.oid)),
                           &unsafe, err));
    for (size_t i = 0; going && i < unsafe.count; i++)
        going = pg_exec(
            &source->pg,
            arena_printf(&arena,
                         "SET LOCAL lock_timeout = '2s'; ALTER PUBLICATION %s DROP TABLE ONLY %s",
                         source->slot, rows_text(&unsafe, i, 0)),
            err);
    going = going &&
            pg_query(&source->pg, &arena, "SELECT " PG_WOULD_WAIT_FOR_US, NO_PARAMS, &waits, err) &&
            (!rows_bool(&waits, 0, 0) ||
             error_set(err, ERR_OUTDATED, "the source takes us for a synchronous standby"));
    arena_free(&arena);
    return going;
}

bool pg_release(Source *base, Error *err) {
    PgSource *source = pg_source(base);
    PgSlotState slot;
    return pg_read_slot(source, &slot, err) && (!slot.is_ours || pg_drop_slot(source, err)) &&
           drop_ours(source, err);
}

const char *pg_leftovers(Arena *arena, const char *pipeline) {
    const char *slot = pg_slot_name(arena, pipeline);
    return arena_printf(arena,
                        "its slot keeps log for ever, until you run there: "
                        "SELECT pg_drop_replication_slot('%s'); DROP PUBLICATION IF EXISTS %s",
                        slot, slot);
}
