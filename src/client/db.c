#include "client/db.h"

bool db_open(Db *db, DbKind kind, const char *secret, const Event *stop, Error *err) {
    db->kind = kind;
    if (kind == DB_MYSQL)
        return my_connect(&db->my, secret, stop, err);
    return kind == DB_POSTGRES ? pg_connect(&db->pg, secret, PG_ORDINARY, stop, err)
                               : sqlite_open(&db->sqlite, secret, stop, err);
}

void db_close(Db *db) {
    pg_close(&db->pg);
    sqlite_close(&db->sqlite);
    my_close(&db->my);
}

bool db_is_open(const Db *db) {
    return db->pg.conn != NULL || db->sqlite.db != NULL || db->my.conn != NULL;
}

bool db_query(Db *db, Arena *arena, const char *sql, Params params, Rows *rows, Error *err) {
    if (db->kind == DB_MYSQL)
        return my_query(&db->my, arena, sql, params, rows, err);
    return db->kind == DB_POSTGRES ? pg_query(&db->pg, arena, sql, params, rows, err)
                                   : sqlite_query(&db->sqlite, arena, sql, params, rows, err);
}

bool db_exec(Db *db, const char *sql, Params params, Error *err) {
    return db_query(db, NULL, sql, params, NULL, err);
}

bool db_begin(Db *db, Error *err) {
    return db_exec(db, db->kind == DB_SQLITE ? "BEGIN IMMEDIATE" : "BEGIN", NO_PARAMS, err);
}

bool db_commit(Db *db, Error *err) {
    return db_exec(db, "COMMIT", NO_PARAMS, err);
}

void db_rollback(Db *db) {
    Error ignored;
    if (!db_is_open(db))
        return;
    bool is_usable = true, is_idle = false;
    if (db->kind == DB_SQLITE) {
        is_idle = sqlite3_get_autocommit(db->sqlite.db);
    } else if (db->kind == DB_POSTGRES) {
        PGTransactionStatusType status = PQtransactionStatus(db->pg.conn);
        is_idle = status == PQTRANS_IDLE;
        is_usable = status != PQTRANS_ACTIVE && status != PQTRANS_UNKNOWN &&
                    PQpipelineStatus(db->pg.conn) == PQ_PIPELINE_OFF;
    }
    if (!is_usable || (!is_idle && !db_exec(db, "ROLLBACK", NO_PARAMS, &ignored)))
        db_close(db);
}

bool db_take_turn(Db *db, const char *matter, const char *name, Error *err) {
    return db->kind != DB_POSTGRES ||
           db_exec(db, "SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2))",
                   PARAMS(param_text(matter), param_text(name)), err);
}
