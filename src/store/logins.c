#include "store/logins.h"

#include "client/pg_address.h"
#include "store/migrations.h"
#include "store/secret.h"

/* The server may log the statement, so it gets only the password's verifier. */
bool login_create(Db *db, Arena *arena, const char *name, const char *password, Error *err) {
    char *verifier = PQencryptPasswordConn(db->pg.conn, password, name, "scram-sha-256");
    if (verifier == NULL)
        return pg_fail(&db->pg, NULL, err);
    const char *sql =
        arena_printf(arena, "CREATE ROLE %s LOGIN PASSWORD %s", name, sql_literal(arena, verifier));
    PQfreemem(verifier);
    return db_exec(db, sql, NO_PARAMS, err);
}

static const char *reader_name(Arena *arena, const Store *store) {
    return arena_printf(arena, "tailrace_reader_%s", store->id);
}

static bool create_reader(const Store *store, Db *maker, Db *own, Arena *arena, Error *err) {
    const char *name = reader_name(arena, store), *password = secret_random_id(arena, 24), *sealed;
    return secret_seal(store, arena, password, &sealed, err) &&
           login_create(maker, arena, name, password, err) &&
           db_exec(own,
                   arena_printf(arena, "GRANT CONNECT ON DATABASE %s TO %s",
                                sql_name(arena, PQdb(own->pg.conn)), name),
                   NO_PARAMS, err) &&
           db_exec(own, "UPDATE x_store SET sealed_reader = $1", PARAMS(param_text(sealed)), err);
}

bool login_add_reader(Store *root, Store *store, Error *err) {
    if (!store_borrow(root, err))
        return false;
    Arena arena = {0};
    bool added =
        store_borrow(store, err) &&
        store_give_back(store, create_reader(store, &root->db, &store->db, &arena, err), err);
    arena_free(&arena);
    return store_give_back(root, added, err);
}

static bool grant_tables(Db *db, Arena *arena, const char *name, Error *err) {
    Rows rows;
    if (!db_query(
            db, arena,
            "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
            " WHERE relkind IN ('r', 'p', 'v', 'm') AND nspname !~ '^(pg_|information_schema$)'"
            " AND has_table_privilege(c.oid, 'SELECT WITH GRANT OPTION')"
            " AND NOT has_table_privilege($1::name, c.oid, 'SELECT')",
            PARAMS(param_text(name)), &rows, err))
        return false;
    for (size_t i = 0; i < rows.count; i++)
        if (!migrations_is_ours(rows_text(&rows, i, 1)) &&
            !db_exec(
                db,
                arena_printf(arena, "GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %s",
                             sql_name(arena, rows_text(&rows, i, 0)), name,
                             sql_qualified(arena, rows_text(&rows, i, 0), rows_text(&rows, i, 1)),
                             name),
                NO_PARAMS, err))
            return false;
    return true;
}

bool login_find_reader(const Store *store, Db *db, Arena *arena, Address *address, Error *err) {
    static const char SQL[] = "SELECT sealed_reader FROM x_store";
    const char *name = reader_name(arena, store), *password = "";
    Rows rows;
    bool found = db_begin(db, err) && db_take_turn(db, "x_store", "reader", err) &&
                 db_query(db, arena, SQL, NO_PARAMS, &rows, err);
    if (found && rows_text(&rows, 0, 0)[0] == '\0')
        found = (create_reader(store, db, db, arena, err) ||
                 error_hint(err, "A query that comes over the API runs under a login of its own. "
                                 "To make that, the store's user needs CREATEROLE.")) &&
                db_query(db, arena, SQL, NO_PARAMS, &rows, err);
    found = found && grant_tables(db, arena, name, err) && db_commit(db, err) &&
            secret_open(store, arena, rows_text(&rows, 0, 0), &password, err);
    db_rollback(db);
    *address = pg_other_login(arena, &store->address, NULL, name, password);
    address->shown = store->address.shown;
    return found;
}
