/* Reads tables' columns, keys, partitions and types. Each query takes the tables' oids and answers
 * in their order, with the oid first. None locks a table, so none queues behind a migration. */
#include "client/pg_types.h"
#include "client/pg_value.h"
#include "source/postgres/postgres.h"

/* The key columns of index i, as numbers in order. */
#define INDEX_COLUMNS "(i.indkey::int2[])[0:i.indnkeyatts - 1]"

static const char KEYS_SQL[] =
    "SELECT i.indrelid, array_to_string(" INDEX_COLUMNS ", ' '), i.indisprimary, i.indimmediate,"
    " coalesce((SELECT min(oid) FROM pg_constraint WHERE conrelid = i.indrelid"
    " AND conindid = i.indexrelid), i.indexrelid) FROM pg_index i WHERE i.indrelid = ANY "
    "($1::oid[]) AND i.indisvalid"
    " AND (i.indisprimary OR i.indisreplident) ORDER BY 1";

static void read_key(Arena *arena, Table *table, PgTable *detail, const Rows *rows, size_t i) {
    (void)arena, (void)table;
    detail->key_oids ^= (uint32_t)rows_int(rows, i, 4);
    if (rows_bool(rows, i, 2))
        detail->declared_key = rows_text(rows, i, 1);
    if (!rows_bool(rows, i, 3))
        detail->key_is_deferrable = true;
    else if (rows_bool(rows, i, 2))
        detail->primary_key = rows_text(rows, i, 1);
    else
        detail->identity_index = rows_text(rows, i, 1);
}

static const char UNIQUE_SQL[] =
    "SELECT i.indrelid, k.place = 1, a.attname FROM pg_index i,"
    " unnest(" INDEX_COLUMNS ") WITH ORDINALITY k(number, place), pg_attribute a"
    " WHERE i.indrelid = ANY ($1::oid[]) AND i.indisunique AND i.indisvalid AND i.indimmediate"
    " AND i.indpred IS NULL AND i.indexprs IS NULL AND a.attrelid = i.indrelid"
    " AND a.attnum = k.number ORDER BY 1, i.indexrelid, k.place";

static void read_unique(Arena *arena, Table *table, PgTable *detail, const Rows *rows, size_t i) {
    (void)detail;
    if (rows_bool(rows, i, 1))
        ARENA_PUSH(arena, table->unique_keys, table->unique_key_count, (ColumnNames){0});
    ColumnNames *key = &table->unique_keys[table->unique_key_count - 1];
    ARENA_PUSH(arena, key->names, key->count, rows_text(rows, i, 2));
}

/* A partition may number its columns otherwise than its root, so they are matched by name. A right
 * is NULL for what was dropped after our snapshot, which the next look will see. */
static const char LEAVES_SQL[] =
    "WITH RECURSIVE tree(root, member, lineage) AS ("
    " SELECT oid, oid, '' FROM unnest($1::oid[]) oid UNION ALL"
    " SELECT root, inhrelid, lineage || ' ' || h.xmin FROM tree JOIN pg_inherits h ON inhparent = "
    "member"
    " JOIN pg_class p ON p.oid = member AND p.relkind = 'p')"
    " SELECT root, c.oid, c.relfilenode, (SELECT format('%I.%I', nspname, c.relname)"
    "  FROM pg_namespace WHERE oid = c.relnamespace), c.relkind, c.relpersistence,"
    " c.relreplident, ' ' || array_to_string(ARRAY("
    "  SELECT r.attnum FROM pg_index i JOIN pg_attribute a ON a.attrelid = c.oid"
    "  AND a.attnum = ANY (" INDEX_COLUMNS ")"
    "  JOIN pg_attribute r ON r.attrelid = root AND r.attname = a.attname"
    "  WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate AND CASE c.relreplident"
    "  WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END), ' ') || ' ',"
    " (has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE'))"
    "  IS NOT FALSE,"
    " greatest(c.reltuples, pg_stat_get_live_tuples(c.oid))::bigint, lineage"
    " FROM tree JOIN pg_class c ON c.oid = member WHERE c.relkind <> 'p' ORDER BY 1, 2";

static void read_leaf(Arena *arena, Table *table, PgTable *detail, const Rows *rows, size_t i) {
    PgLeaf leaf = {
        .oid = (uint32_t)rows_int(rows, i, 1),
        .filenode = (uint32_t)rows_int(rows, i, 2),
        .sql_name = rows_text(rows, i, 3),
        .kind = rows_text(rows, i, 4)[0],
        .persistence = rows_text(rows, i, 5)[0],
        .identity = rows_text(rows, i, 6)[0],
        .identity_columns = rows_text(rows, i, 7),
        .lineage = rows_text(rows, i, 10),
        .readable = rows_bool(rows, i, 8),
    };
    ARENA_PUSH(arena, detail->leaves, detail->leaf_count, leaf);
    table->estimated_rows += (uint64_t)rows_int(rows, i, 9);
}

/* A partitioned table's leaves hold the value that older rows have for an added column. */
static const char COLUMNS_SQL[] =
    "WITH fills(root, name, fill) AS MATERIALIZED (SELECT relid::oid, attname,"
    " min(array_to_string(attmissingval, '')) FROM pg_attribute, pg_partition_ancestors(attrelid)"
    " WHERE atthasmissing AND attinhcount > 0 GROUP BY 1, 2)"
    " SELECT a.attrelid, a.attnum, a.attname, format_type(a.atttypid, a.atttypmod), a.atttypid,"
    " a.atttypmod, base.type, base.modifier, base.typtype = 'e', a.attgenerated,"
    " (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef"
    "  WHERE adrelid = a.attrelid AND adnum = a.attnum AND a.attgenerated <> ''),"
    " format('OPERATOR(%s.=)', coalesce((SELECT oprnamespace::regnamespace::text FROM pg_operator"
    "  WHERE oprname = '=' AND oprleft = base.type AND oprright = base.type ORDER BY oid LIMIT 1),"
    "  'pg_catalog')), ' COLLATE ' || nullif(nullif(a.attcollation, 0), 100)::regcollation, a.xmin,"
    " CASE WHEN base.typtype = 'e' AND base.type <> a.atttypid THEN '::' || base.type::regtype END,"
    " coalesce(array_to_string(a.attmissingval, ''), (SELECT m.fill FROM fills m"
    "  WHERE m.root = a.attrelid AND m.name = a.attname))"
    " FROM pg_attribute a, " PG_BASE_TYPE
    " WHERE a.attrelid = ANY ($1::oid[]) AND a.attnum > 0 AND NOT a.attisdropped"
    " ORDER BY 1, 2";

static void read_column(Arena *arena, Table *table, PgTable *detail, const Rows *rows, size_t i) {
    PgColumn *own = ARENA_NEW(arena, PgColumn, 1);
    *own = (PgColumn){
        .number = (int)rows_int(rows, i, 1),
        .name = rows_text(rows, i, 2),
        .altered_by = rows_text(rows, i, 13),
        .type_oid = (uint32_t)rows_int(rows, i, 4),
        .type_modifier = (int32_t)rows_int(rows, i, 5),
        .generated = rows_text(rows, i, 9)[0],
        .expression = rows_text(rows, i, 10),
        .equals = rows_text(rows, i, 11),
        .collate = rows_text(rows, i, 12),
    };
    Column column = {
        .number = own->number,
        .name = own->name,
        .sql_type = rows_text(rows, i, 3),

        .is_derived = own->generated != '\0',
        .comparable = rows_text(rows, i, 14),
        .fill = rows_cell(rows, i, 15).data,
        .detail = own,
    };
    pg_type_column(&column, (uint32_t)rows_int(rows, i, 6), rows_int(rows, i, 7),
                   rows_bool(rows, i, 8));
    ARENA_PUSH(arena, detail->columns, detail->column_count, own);
    ARENA_PUSH(arena, table->columns, table->column_count, column);
}

/* Constraints, defaults and a range's canonical function are left out: the source has applied
 * them to every value, and they may call functions that the destination lacks. */
static const char USER_TYPES_SQL[] =
    "WITH RECURSIVE needed(rel, type, depth) AS ("
    " SELECT attrelid, atttypid, 0 FROM pg_attribute"
    " WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped"
    " UNION SELECT rel, part, depth + 1 FROM needed JOIN pg_type t ON t.oid = type, LATERAL ("
    "  SELECT t.typbasetype UNION ALL SELECT t.typelem"
    "  UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0"
    "  UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid"
    "  UNION ALL SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid) parts(part)"
    " WHERE part <> 0)"
    " SELECT rel, t.oid = 'regclass'::regtype OR EXISTS ("
    "  SELECT FROM pg_class WHERE oid = t.typrelid AND relkind <> 'c'),"
    " CASE WHEN t.oid <> 'regclass'::regtype THEN n.nspname END, name, coalesce("
    "  (SELECT format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %I CASCADE', extname, n.nspname)"
    "   FROM pg_depend JOIN pg_extension e ON e.oid = refobjid"
    "   WHERE classid = 'pg_type'::regclass AND objid = t.oid AND deptype = 'e'),"
    "  CASE t.typtype WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', name,"
    "   (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)"
    "    FROM pg_enum WHERE enumtypid = t.oid))"

    "  WHEN 'r' THEN (SELECT format("
    "   'CREATE TYPE %s AS RANGE (subtype = %s, multirange_type_name = %s%s)', name,"
    "   rngsubtype::regtype, rngmultitypid::regtype,"
    "   ', collation = ' || nullif(rngcollation, 0)::regcollation)"
    "   FROM pg_range WHERE rngtypid = t.oid) END, " PG_TYPE_DEFINITION "),"
    " enumlabel, t.oid, pg_enum.oid"
    " FROM (SELECT rel, type, max(depth) AS depth FROM needed"
    "  WHERE type >= 16384 OR type = 'regclass'::regtype GROUP BY 1, 2) deepest"
    " JOIN pg_type t ON t.oid = type AND t.typtype <> 'm'"
    "  AND NOT EXISTS (SELECT FROM pg_type WHERE oid = t.typelem AND typarray = t.oid)"
    " JOIN pg_namespace n ON n.oid = t.typnamespace"
    " LEFT JOIN pg_enum ON enumtypid = t.oid, format('%I.%I', n.nspname, t.typname) name"
    " ORDER BY rel, depth DESC, t.oid, enumsortorder";

static void read_user_type(Arena *arena, Table *table, PgTable *detail, const Rows *rows,
                           size_t i) {
    (void)detail;
    table->refers_to_tables |= rows_bool(rows, i, 1);
    if (rows_is_null(rows, i, 2))
        return;
    if (table->user_type_count == 0 || rows_int(rows, i, 6) != rows_int(rows, i - 1, 6)) {
        UserType type = {
            .id = rows_text(rows, i, 6),
            .schema = rows_text(rows, i, 2),
            .sql_name = rows_text(rows, i, 3),
            .create_sql = rows_cell(rows, i, 4).data,
        };
        ARENA_PUSH(arena, table->user_types, table->user_type_count, type);
    }
    UserType *type = &table->user_types[table->user_type_count - 1];
    if (rows_is_null(rows, i, 5))
        return;
    size_t count = type->label_count;
    ARENA_PUSH(arena, type->label_ids, count, rows_text(rows, i, 7));
    ARENA_PUSH(arena, type->labels, type->label_count, rows_text(rows, i, 5));
}

/* By name, so it may mark too many. */
static void mark_inputs(Arena *arena, Table *table) {
    for (size_t i = 0; i < table->column_count; i++) {
        const char *expression = pg_column(&table->columns[i])->expression;
        for (size_t j = 0; table->columns[i].is_derived && j < table->column_count; j++) {
            Column *column = &table->columns[j];
            column->feeds_derived |=
                !column->is_derived && (strstr(expression, column->name) != NULL ||
                                        strstr(expression, sql_name(arena, column->name)) != NULL);
        }
    }
}

bool pg_describe_tables(PgSource *source, Arena *arena, Table *tables, size_t count, Error *err) {
    static const struct {
        const char *sql;
        void (*read)(Arena *, Table *, PgTable *, const Rows *, size_t);
    } queries[] = {
        {KEYS_SQL, read_key},       {UNIQUE_SQL, read_unique},        {LEAVES_SQL, read_leaf},
        {COLUMNS_SQL, read_column}, {USER_TYPES_SQL, read_user_type},
    };
    Buffer list = {0};
    for (size_t i = 0; i < count; i++) {
        PgTable *detail = (PgTable *)tables[i].detail;
        detail->primary_key = detail->declared_key = detail->identity_index = "";
        buffer_item(&list, ",", "%u", detail->oid);
    }
    Param oids = param_text(arena_printf(arena, "{%s}", buffer_finish(&list, arena)));
    for (size_t query = 0; query < COUNT_OF(queries); query++) {
        Rows rows;
        if (!pg_query(&source->pg, arena, queries[query].sql, PARAMS(oids), &rows, err))
            return false;
        for (size_t i = 0, row = 0; i < count; i++)
            for (; rows_int(&rows, row, 0) == pg_table(&tables[i])->oid; row++)
                queries[query].read(arena, &tables[i], (PgTable *)tables[i].detail, &rows, row);
    }
    for (size_t i = 0; i < count; i++)
        mark_inputs(arena, &tables[i]);
    return true;
}
