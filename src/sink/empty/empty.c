#include "sink/empty/empty.h"

#include "base/text.h"
#include "client/bulk.h"
#include "client/catalog.h"
#include "client/scan.h"
#include "store/migrations.h"

static const Option OPTIONS[] = {
    {"table", OPTION_TEXT, "NAME", NULL, "The table to empty", .is_required = true},
    {"snapshot", OPTION_TEXT, "NAME", NULL,
     "The table that gets its rows (default: TABLE_snapshot)"},
    {0},
};

const Driver empty_table_driver = {"EmptyTable", ROLE_ACTION, .options = OPTIONS};

typedef struct {
    Db *db;
    Arena arena;
    TableFacts table, snapshot;
    const char *columns;
} Move;

static const char *definition_of(Move *move, const Column *column) {
    return arena_printf(&move->arena, "%s %s", sql_name(&move->arena, column->name),
                        move->db->kind == DB_POSTGRES ? column->sql_type : column->declared);
}

static bool fit_snapshot(Move *move, Error *err) {
    const Table *table = &move->table.table;
    const char *name = move->snapshot.sql_name;
    Buffer sql = {0}, columns = {0};
    for (const Column *column = table->columns; column < table->columns + table->column_count;
         column++) {
        buffer_item(&columns, ", ", "%s", sql_name(&move->arena, column->name));
        if (!move->snapshot.exists)
            buffer_item(&sql, ", ", "%s", definition_of(move, column));
        else if (catalog_find_column(move->db->kind, &move->snapshot.table, column->name) < 0)
            buffer_printf(&sql, "ALTER TABLE %s ADD %s;", name, definition_of(move, column));
    }
    move->columns = buffer_finish(&columns, &move->arena);
    const char *changes = buffer_finish(&sql, &move->arena);
    return db_exec(move->db,
                   move->snapshot.exists
                       ? changes
                       : arena_printf(&move->arena, "CREATE TABLE %s (%s)", name, changes),
                   NO_PARAMS, err);
}

static const char *insert_sql(Move *move, const char *from) {
    return arena_printf(&move->arena, "INSERT INTO %s (%s) %s SELECT %s FROM %s",
                        move->snapshot.sql_name, move->columns,
                        move->db->kind == DB_POSTGRES ? "OVERRIDING SYSTEM VALUE" : "",
                        move->columns, from);
}

/* A row that has been updated since is in another place. */
static bool move_seen(void *context, Batch *places, Error *err) {
    Move *move = context;
    return bulk_run(
        move->db,
        arena_printf(places->arena, "WITH gone AS (DELETE FROM %s AS t USING (", move->table.from),
        places,
        arena_printf(places->arena,
                     ") seen WHERE t.tableoid = seen.c1 AND t.ctid = seen.c2 RETURNING t.*) %s",
                     insert_sql(move, "gone")),
        NULL, err);
}

static bool move_rows(Move *move, Db *witness, Error *err) {
    static Column columns[] = {{.kind = TYPE_INT64, .sql_type = "oid"},
                               {.kind = TYPE_TEXT, .sql_type = "tid"}};
    static const Table places = {
        .label = "", .columns = columns, .column_count = COUNT_OF(columns)};
    Arena *arena = &move->arena;
    const char *from = move->table.from;
    if (witness != NULL)
        return scan_select(witness, &places,
                           arena_printf(arena, "SELECT tableoid::bigint, ctid::text FROM %s", from),
                           move_seen, move, err);
    return db_exec(move->db,
                   move->db->kind == DB_POSTGRES
                       ? arena_printf(arena, "WITH gone AS (DELETE FROM %s RETURNING *) %s", from,
                                      insert_sql(move, "gone"))
                       : arena_printf(arena, "%s; DELETE FROM %s", insert_sql(move, from), from),
                   NO_PARAMS, err);
}

static bool describe(Move *move, const Config *config, Error *err) {
    Arena *arena = &move->arena;
    const char *snapshot = config_text(config, "snapshot");
    if (!catalog_describe(move->db, arena, config_text(config, "table"), &move->table, err))
        return false;
    const Table *table = &move->table.table;
    if (!move->table.exists) {
        error_set(err, ERR_CONFIG, "there is no such table");
        return error_hint(err, "Create it, or correct the node's \"table\".");
    }
    if (snapshot[0] == '\0')
        snapshot =
            sql_qualified(arena, table->schema, arena_printf(arena, "%s_snapshot", table->name));
    if (!catalog_describe(move->db, arena, snapshot, &move->snapshot, err))
        return false;
    if (!text_equal(move->snapshot.sql_name, move->table.sql_name) &&
        !migrations_own_table(move->snapshot.table.name))
        return true;
    error_set(err, ERR_CONFIG, "%s cannot be its snapshot", snapshot);
    return error_hint(err, "Give the node another \"snapshot\".");
}

/* The tables whose rows change when one of $1 is deleted. */
static const char POSTGRES_CASCADES[] =
    "SELECT conrelid::regclass FROM pg_constraint WHERE confdeltype IN ('c', 'n', 'd') AND "
    "confrelid IN (SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid))";
static const char SQLITE_CASCADES[] =
    "SELECT t.name FROM sqlite_schema t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table' "
    "AND k.\"table\" = $1 COLLATE NOCASE AND k.on_delete NOT IN ('NO ACTION', 'RESTRICT')";

static bool check_references(Move *move, Error *err) {
    Rows others = {0};
    const Table *table = &move->table.table;
    bool is_postgres = move->db->kind == DB_POSTGRES;
    if (!db_query(move->db, &move->arena, is_postgres ? POSTGRES_CASCADES : SQLITE_CASCADES,
                  PARAMS(param_text(is_postgres ? table->id : table->name)), &others, err))
        return false;
    if (others.count == 0)
        return true;
    error_set(err, ERR_CONFIG, "a foreign key would carry that on to %s, which has no snapshot",
              rows_text(&others, 0, 0));
    return error_hint(err, "Drop that foreign key, or make it ON DELETE NO ACTION.");
}

bool empty_table(Db *db, Db *witness, const Node *node, Error *err) {
    Move move = {db};
    bool moved = describe(&move, &node->config, err) && check_references(&move, err) &&
                 fit_snapshot(&move, err) && move_rows(&move, witness, err);
    arena_free(&move.arena);
    if (!moved && err->code == ERR_DATA)
        err->code = ERR_CONFIG; /* no row of the run is to blame */
    return moved || error_wrap(err, "node \"%s\": emptying %s", node->id,
                               config_text(&node->config, "table"));
}
