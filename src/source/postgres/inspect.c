/* Whether the server and the role allow a publication and a slot. */
#include "base/text.h"
#include "source/postgres/postgres.h"

static const char SERVER_SQL[] =
    "SELECT current_setting('wal_level'), pg_is_in_recovery(),"
    " current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots),"
    " current_setting('max_wal_senders')::int, has_database_privilege(current_database(), "
    "'CREATE'),"
    " quote_ident(current_user), quote_ident(current_database())";

enum {
    SERVER_WAL_LEVEL,
    SERVER_IS_STANDBY,
    SERVER_FREE_SLOTS,
    SERVER_SENDERS,
    SERVER_MAY_CREATE,
    SERVER_USER,
    SERVER_DATABASE,
};

static void check_settings(const Rows *server, const PgSlotState *slot, Findings *findings) {
    const char *level = rows_text(server, 0, SERVER_WAL_LEVEL);
    if (!text_equal(level, "logical")) {
        findings_add(findings, FINDING_PROBLEM, "the source's wal_level is \"%s\", not \"logical\"",
                     level);
        findings_hint(findings, "Run ALTER SYSTEM SET wal_level = logical, and restart PostgreSQL. "
                                "On RDS set rds.logical_replication = 1; on Cloud SQL, "
                                "cloudsql.logical_decoding = on.");
    }
    if (!slot->slot_exists && rows_int(server, 0, SERVER_FREE_SLOTS) < 1) {
        findings_add(findings, FINDING_PROBLEM, "the source has no free replication slot");
        findings_hint(findings, "Drop one that is not used (see pg_replication_slots), or raise "
                                "max_replication_slots and restart PostgreSQL.");
    }
    if (rows_int(server, 0, SERVER_SENDERS) < 1) {
        findings_add(findings, FINDING_PROBLEM, "the source's max_wal_senders is 0");
        findings_hint(findings,
                      "Run ALTER SYSTEM SET max_wal_senders = 10, and restart PostgreSQL.");
    }
    if (rows_bool(server, 0, SERVER_IS_STANDBY)) {
        findings_add(findings, FINDING_PROBLEM, "the source is a standby");
        findings_hint(findings, "Give the address of the primary.");
    }
}

static void check_ownership(const PgSource *source, const Rows *server, const PgSlotState *slot,
                            Findings *findings) {
    if (slot->publication == PUBLICATION_FOREIGN || (slot->slot_exists && !slot->slot_is_ours)) {
        findings_add(findings, FINDING_PROBLEM,
                     "the source's slot or publication %s belongs to another store", source->slot);
        findings_hint(findings,
                      "Give that store with --db, or choose another --name. If it is lost, run: "
                      "SELECT pg_drop_replication_slot('%s'); DROP PUBLICATION %s",
                      source->slot, source->slot);
    }
    if (slot->publication == PUBLICATION_MISSING && !rows_bool(server, 0, SERVER_MAY_CREATE)) {
        const char *user = rows_text(server, 0, SERVER_USER);
        findings_add(findings, FINDING_PROBLEM, "%s has no right to create a publication", user);
        findings_hint(findings, "Run: GRANT CREATE ON DATABASE %s TO %s",
                      rows_text(server, 0, SERVER_DATABASE), user);
    }
}

/* Hosted services grant the right in ways of their own, so only trying tells. */
static bool check_replication(PgSource *source, const Rows *server, Findings *findings,
                              Error *err) {
    bool connected = pg_source_connect(source, &source->replication, PG_REPLICATION, err);
    if (connected || err->code != ERR_CONFIG)
        return connected;
    findings_add(findings, FINDING_PROBLEM, "the source refuses a replication connection: %s",
                 err->message);
    findings_hint(findings, "Run: ALTER ROLE %s REPLICATION (on RDS: GRANT rds_replication TO %s)",
                  rows_text(server, 0, SERVER_USER), rows_text(server, 0, SERVER_USER));
    return true;
}

static void warn_of_future_partitions(const Survey *survey, Findings *findings) {
    for (size_t i = 0; i < survey->table_count; i++) {
        const Table *table = &survey->tables[i];
        if (!pg_table(table)->partitioned || pg_table(table)->primary_key[0] != '\0')
            continue;
        findings_add(findings, FINDING_WARNING,
                     "%s has no primary key, and a new partition inherits no replica identity: "
                     "its UPDATE and DELETE fail until it has one",
                     table->label);
        findings_hint(findings, "Set REPLICA IDENTITY on each partition as you create it.");
    }
}

bool pg_inspect(Source *base, const Survey *survey, Findings *findings, Error *err) {
    PgSource *source = pg_source(base);
    Rows server;
    PgSlotState slot;
    if (!pg_query(&source->pg, findings->arena, SERVER_SQL, NO_PARAMS, &server, err) ||
        !pg_read_slot(source, &slot, err))
        return false;
    check_settings(&server, &slot, findings);
    check_ownership(source, &server, &slot, findings);
    warn_of_future_partitions(survey, findings);
    return rows_int(&server, 0, SERVER_SENDERS) < 1 ||
           check_replication(source, &server, findings, err);
}
