#include "store/migrations.h"

#include <stdio.h>

#include "base/text.h"
#include "store/secret.h"

#define OF_PIPELINE "TEXT NOT NULL REFERENCES x_blueprints (name) ON DELETE CASCADE"
#define OF_ORGANIZATION "TEXT NOT NULL REFERENCES x_organizations (id) ON DELETE CASCADE"
#define OF_USER "TEXT REFERENCES x_users (id) ON DELETE CASCADE"
#define OF_PROJECT "TEXT NOT NULL DEFAULT 'default' REFERENCES x_projects (id)"

static const char LEDGER[] = "CREATE TABLE IF NOT EXISTS x_migrations ("
                             " version INTEGER PRIMARY KEY, applied_at TEXT)";

/* Version n is entry n, from 1, in SQL that both databases run. A released entry never changes.
 * SQLite keeps the bytes of a BYTEA column as they are. */
static const char *const MIGRATIONS[] = {
    "CREATE TABLE x_store ("
    " id TEXT PRIMARY KEY, plan TEXT NOT NULL DEFAULT 'default', max_pipelines BIGINT,"
    " sealed_reader TEXT NOT NULL DEFAULT '');"

    /* These six are used in the default organization's store alone. */
    "CREATE TABLE x_organizations ("
    " id TEXT PRIMARY KEY, location TEXT NOT NULL, sealed_password TEXT NOT NULL);"
    "INSERT INTO x_organizations VALUES ('default', '', '');"

    "CREATE TABLE x_users ("
    " id TEXT PRIMARY KEY, organization " OF_ORGANIZATION ", email TEXT NOT NULL UNIQUE,"
    " role TEXT NOT NULL, password_hash TEXT NOT NULL, created_at_ms BIGINT NOT NULL,"
    " sealed_totp TEXT NOT NULL DEFAULT '', sealed_next_totp TEXT NOT NULL DEFAULT '',"
    " totp_step BIGINT NOT NULL DEFAULT 0);"

    "CREATE TABLE x_recovery_codes (hash TEXT PRIMARY KEY, user_id " OF_USER " NOT NULL);"

    "CREATE TABLE x_sessions ("
    " hash TEXT PRIMARY KEY, user_id " OF_USER " NOT NULL, passed_totp BOOLEAN NOT NULL,"
    " expires_at_ms BIGINT NOT NULL);"

    "CREATE TABLE x_tokens ("
    " id TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, organization " OF_ORGANIZATION ","
    " user_id " OF_USER ", name TEXT NOT NULL, scope TEXT NOT NULL,"
    " created_at_ms BIGINT NOT NULL, expires_at_ms BIGINT);"

    "CREATE TABLE x_invitations ("
    " hash TEXT PRIMARY KEY, organization " OF_ORGANIZATION ", email TEXT NOT NULL,"
    " role TEXT NOT NULL, user_id " OF_USER ", invited_by " OF_USER ","
    " expires_at_ms BIGINT NOT NULL);"

    "CREATE TABLE x_projects (id TEXT PRIMARY KEY);"
    "INSERT INTO x_projects VALUES ('default');"

    "CREATE TABLE x_audit ("
    " at_us BIGINT NOT NULL, actor TEXT NOT NULL, action TEXT NOT NULL, subject TEXT NOT NULL,"
    " detail TEXT NOT NULL);"
    "CREATE INDEX x_audit_at ON x_audit (at_us);"

    "CREATE TABLE x_blueprints ("
    " name TEXT PRIMARY KEY,"
    " version INTEGER NOT NULL DEFAULT 1,"
    " enabled BOOLEAN NOT NULL DEFAULT TRUE,"
    " project " OF_PROJECT ","
    " uid TEXT NOT NULL DEFAULT '',"
    " lease_token BIGINT NOT NULL DEFAULT 0,"
    " deleting BOOLEAN NOT NULL DEFAULT FALSE,"
    " keeps_slot BOOLEAN NOT NULL DEFAULT TRUE,"
    " kind TEXT NOT NULL DEFAULT 'mirror',"
    " revision BIGINT NOT NULL DEFAULT 0);"

    "CREATE TABLE x_blueprint_versions ("
    " name " OF_PIPELINE ", version INTEGER NOT NULL, definition TEXT NOT NULL,"
    " published_at_ms BIGINT NOT NULL, sealed_secrets TEXT NOT NULL,"
    " text TEXT NOT NULL, author TEXT NOT NULL, PRIMARY KEY (name, version));"

    "CREATE TABLE x_daemons ("
    " lock_file TEXT PRIMARY KEY, owner TEXT NOT NULL, expires_at_ms BIGINT NOT NULL);"

    "CREATE TABLE x_calc_columns ("
    " table_name TEXT NOT NULL, name TEXT NOT NULL, formula TEXT NOT NULL,"
    " PRIMARY KEY (table_name, name));"

    "CREATE TABLE x_buckets ("
    " name TEXT NOT NULL, table_name TEXT NOT NULL, type TEXT NOT NULL DEFAULT 'fixed',"
    " definition TEXT NOT NULL DEFAULT '{}', PRIMARY KEY (table_name, name));"

    "CREATE TABLE x_memos (" MEMOS_COLUMNS ");"

    "CREATE TABLE x_outbox ("
    " pipeline " OF_PIPELINE ", track INTEGER NOT NULL, number BIGINT NOT NULL, id TEXT NOT NULL,"
    " body TEXT NOT NULL, is_whole BOOLEAN NOT NULL, PRIMARY KEY (pipeline, track, number));"

    "CREATE TABLE x_feeds ("
    " id TEXT PRIMARY KEY, database TEXT NOT NULL, sealed_secret TEXT NOT NULL,"
    " schema_name TEXT NOT NULL, name TEXT NOT NULL);"

    "CREATE TABLE x_writers (" WRITERS_COLUMNS ");"

    "CREATE TABLE x_views ("
    " name TEXT PRIMARY KEY, pipeline TEXT NOT NULL, id TEXT NOT NULL, columns TEXT NOT NULL,"
    " is_awaited BOOLEAN NOT NULL, table_oid BIGINT NOT NULL, shape TEXT NOT NULL);"

    "CREATE TABLE x_sources ("
    " id TEXT PRIMARY KEY, connector TEXT NOT NULL, address TEXT NOT NULL, identity TEXT NOT NULL,"
    " settings TEXT NOT NULL, sealed_secret TEXT NOT NULL, project " OF_PROJECT ");"

    "CREATE TABLE x_re_leases ("
    " key " OF_PIPELINE " PRIMARY KEY, owner TEXT NOT NULL, token BIGINT NOT NULL DEFAULT 0,"
    " expires_at_ms BIGINT NOT NULL DEFAULT 0, lock_file TEXT NOT NULL DEFAULT '');"

    "CREATE TABLE x_re_cursors ("
    " key TEXT PRIMARY KEY, mode TEXT NOT NULL, epoch BIGINT NOT NULL, cursor TEXT NOT NULL,"
    " pipeline " OF_PIPELINE ", log_id TEXT NOT NULL DEFAULT '',"
    " deliveries TEXT NOT NULL DEFAULT '',"
    " spool_count BIGINT NOT NULL DEFAULT 0, witness_commit BIGINT NOT NULL DEFAULT 0,"
    " witness_time BIGINT NOT NULL DEFAULT 0, track INTEGER NOT NULL DEFAULT 0,"
    " feed TEXT NOT NULL DEFAULT '', feed_limit BIGINT NOT NULL DEFAULT 0,"
    " detail TEXT NOT NULL DEFAULT '', seal BIGINT NOT NULL DEFAULT 0,"
    " lessons TEXT NOT NULL DEFAULT '{}', bookmark TEXT NOT NULL DEFAULT '');"
    "CREATE INDEX x_re_cursors_feed ON x_re_cursors (feed);"

    "CREATE TABLE x_pipeline_tables ("
    " pipeline " OF_PIPELINE ", id INTEGER NOT NULL, schema_name TEXT NOT NULL,"
    " table_name TEXT NOT NULL, phase TEXT NOT NULL, fill TEXT NOT NULL,"
    " generation INTEGER NOT NULL, first_snapshot BIGINT NOT NULL, last_snapshot BIGINT NOT NULL,"
    " origin TEXT NOT NULL, rows_copied BIGINT NOT NULL, substitutions BIGINT NOT NULL,"
    " refused BIGINT NOT NULL, shape TEXT NOT NULL, logged_origin TEXT NOT NULL,"
    " logged_until BIGINT NOT NULL, first_generation INTEGER NOT NULL, place TEXT NOT NULL,"
    " recipe BIGINT NOT NULL, wants_rows INTEGER NOT NULL, is_unpublished INTEGER NOT NULL,"
    " was_read_ahead INTEGER NOT NULL, PRIMARY KEY (pipeline, id));"

    "CREATE TABLE x_requests ("
    " pipeline " OF_PIPELINE ", table_id INTEGER NOT NULL, key_hash BIGINT NOT NULL,"
    " key TEXT NOT NULL, PRIMARY KEY (pipeline, table_id, key_hash));"

    "CREATE TABLE x_dead_letters ("
    " pipeline " OF_PIPELINE ", id BIGINT NOT NULL, table_id INTEGER NOT NULL,"
    " table_name TEXT NOT NULL, op TEXT NOT NULL, lsn TEXT NOT NULL, key_hash BIGINT NOT NULL,"
    " key TEXT NOT NULL, old_key TEXT NOT NULL, is_keyed BOOLEAN NOT NULL,"
    " row_values TEXT NOT NULL, reason TEXT NOT NULL, stored_at_ms BIGINT NOT NULL,"
    " PRIMARY KEY (pipeline, id), UNIQUE (pipeline, table_id, key_hash, lsn));"

    "CREATE TABLE x_copy_ranges ("
    " pipeline " OF_PIPELINE ", table_id INTEGER NOT NULL, number INTEGER NOT NULL,"
    " spec TEXT NOT NULL, done BOOLEAN NOT NULL DEFAULT FALSE,"
    " PRIMARY KEY (pipeline, table_id, number));"

    "CREATE TABLE x_spool ("
    " pipeline " OF_PIPELINE
    ", leg INTEGER NOT NULL, number BIGINT NOT NULL, changes BYTEA NOT NULL,"
    " is_sealed BOOLEAN NOT NULL,"
    " PRIMARY KEY (pipeline, leg, number));"

    "CREATE TABLE x_legs ("
    " pipeline " OF_PIPELINE ", number INTEGER NOT NULL, name TEXT NOT NULL, node TEXT NOT NULL,"
    " sealed_secret TEXT NOT NULL, settled_version INTEGER NOT NULL, fired_at_ms BIGINT NOT NULL,"
    " PRIMARY KEY (pipeline, number));"

    "CREATE TABLE x_pool_inputs ("
    " pipeline " OF_PIPELINE
    ", table_id INTEGER NOT NULL, node TEXT NOT NULL, staged TEXT NOT NULL,"
    " shelf TEXT NOT NULL, layout TEXT NOT NULL, generation INTEGER NOT NULL, high_water BYTEA NOT "
    "NULL,"
    " PRIMARY KEY (pipeline, table_id));"

    "CREATE TABLE x_journals ("
    " pipeline " OF_PIPELINE ", node TEXT NOT NULL, tail BIGINT NOT NULL, head BIGINT NOT NULL,"
    " size_bytes BIGINT NOT NULL, revision BIGINT NOT NULL, PRIMARY KEY (pipeline, node));"

    "CREATE TABLE x_journal_entries ("
    " pipeline " OF_PIPELINE
    ", node TEXT NOT NULL, number BIGINT NOT NULL, written_at_ms BIGINT NOT NULL,"
    " entry BYTEA NOT NULL, PRIMARY KEY (pipeline, node, number));"

    "CREATE TABLE x_samples ("
    " pipeline " OF_PIPELINE ", slot INTEGER NOT NULL, at_ms BIGINT NOT NULL,"
    " lag_ms BIGINT NOT NULL, row_count BIGINT NOT NULL, PRIMARY KEY (pipeline, slot));"

    "CREATE TABLE x_status ("
    " pipeline " OF_PIPELINE " PRIMARY KEY, status TEXT NOT NULL, written_at_ms BIGINT NOT NULL)",
};

bool migrations_own_table(const char *name) {
    char created[96];
    snprintf(created, sizeof created, " %s (", name);
    if (strncmp(name, "x_", 2) != 0)
        return false;
    bool found =
        strstr(LEDGER, created) != NULL || strncmp(name, SHELF_PREFIX, strlen(SHELF_PREFIX)) == 0;
    for (size_t i = 0; i < COUNT_OF(MIGRATIONS); i++)
        found |= strstr(MIGRATIONS[i], created) != NULL;
    return found;
}

bool migrations_is_feed(const char *name) {
    const char *hash = strrchr(name, '_');
    return (strncmp(name, "x_rev_", 6) == 0 || strncmp(name, "x_seq_", 6) == 0) &&
           strlen(hash) == 9 && strspn(hash + 1, "0123456789abcdef") == 8;
}

bool migrations_is_ours(const char *name) {
    static const char *const PREFIXES[] = {"x_rev_", "x_seq_", "_zb_", "pg_", "sqlite_"};
    char lower[160];
    text_copy(lower, sizeof lower, name);
    text_make_lower(lower);
    bool is_ours = migrations_own_table(lower);
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
        is_ours |= text_after(lower, PREFIXES[i]) != NULL;
    return is_ours;
}

static bool read_version(Db *db, Arena *arena, size_t *version, Error *err) {
    Rows rows;
    const char *exists = db->kind == DB_SQLITE
                             ? "SELECT count(*) FROM sqlite_schema WHERE name = 'x_migrations'"
                             : "SELECT count(*) FROM pg_class WHERE relname = 'x_migrations'"
                               " AND pg_table_is_visible(oid)";
    if (!db_query(db, arena, exists, NO_PARAMS, &rows, err) ||
        (rows_int(&rows, 0, 0) > 0 &&
         !db_query(db, arena, "SELECT max(version) FROM x_migrations", NO_PARAMS, &rows, err)))
        return false;
    *version = (size_t)rows_int(&rows, 0, 0);
    if (*version <= COUNT_OF(MIGRATIONS))
        return true;
    error_set(err, ERR_CONFIG, "a newer Tailrace wrote it (format %zu; this one reads up to %zu)",
              *version, COUNT_OF(MIGRATIONS));
    return error_hint(err, "Upgrade Tailrace, or choose another store with --db.");
}

static bool migrate(Db *db, Arena *arena, bool may_create, bool *exists, Error *err) {
    size_t version;
    if (!read_version(db, arena, &version, err))
        return false;
    *exists = version > 0 || may_create;
    if (version == COUNT_OF(MIGRATIONS) || !*exists)
        return true;

    /* Another process may be doing the same, so lock and look again. */
    if ((db->kind == DB_SQLITE && !sqlite_use_wal(&db->sqlite, err)) || !db_begin(db, err) ||
        (db->kind == DB_POSTGRES &&
         !db_exec(db, "SELECT pg_advisory_xact_lock(hashtext('x_migrations'), 0)", NO_PARAMS,
                  err)) ||
        !read_version(db, arena, &version, err) || !db_exec(db, LEDGER, NO_PARAMS, err))
        return false;
    for (; version < COUNT_OF(MIGRATIONS); version++)
        if (!db_exec(db, MIGRATIONS[version], NO_PARAMS, err) ||
            !db_exec(db, "INSERT INTO x_migrations VALUES ($1, CAST(CURRENT_TIMESTAMP AS TEXT))",
                     PARAMS(param_int((int64_t)version + 1)), err))
            return error_wrap(err, "migrating to format %zu", version + 1);
    return db_exec(db,
                   "INSERT INTO x_store (id) SELECT $1 WHERE NOT EXISTS (SELECT 1 FROM x_store)",
                   PARAMS(param_text(secret_random_id(arena, 8))), err) &&
           db_commit(db, err);
}

bool migrations_apply(Db *db, bool may_create, bool *exists, Error *err) {
    Arena arena = {0};
    bool applied = migrate(db, &arena, may_create, exists, err);
    arena_free(&arena);
    return applied;
}
