/* Whether the server and the role allow a publication and a slot. */
#include "base/text.h"
#include "source/postgres/postgres.h"

static const char SERVER_SQL[] =
    "SELECT current_setting('wal_level'), pg_is_in_recovery(),"
    " current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots),"
    " current_setting('max_wal_senders')::int, has_database_privilege(current_database(), "
    "'CREATE'),"
    " quote_ident(current_user), quote_ident(current_database()),"
    " (SELECT count(*) FROM pg_stat_replication), " PG_WOULD_WAIT_FOR_US;

enum {
    SERVER_WAL_LEVEL,
    SERVER_IS_STANDBY,
    SERVER_FREE_SLOTS,
    SERVER_SENDERS,
    SERVER_MAY_CREATE,
    SERVER_USER,
    SERVER_DATABASE,
    SERVER_BUSY_SENDERS,
    SERVER_WOULD_WAIT_FOR_US,
};

/* One holds the snapshot while another streams. A predecessor's are about to be ended. */
static bool has_senders(const Rows *server, const PgSlotState *slot) {
    int64_t busy = slot->exists ? 0 : rows_int(server, 0, SERVER_BUSY_SENDERS);
    return rows_int(server, 0, SERVER_SENDERS) - busy >= 2;
}

static void check_settings(const Rows *server, const PgSlotState *slot, Findings *findings) {
    const char *level = rows_text(server, 0, SERVER_WAL_LEVEL);
    if (!text_equal(level, "logical")) {
        findings_add(findings, FINDING_PROBLEM, "the source's wal_level is \"%s\", not \"logical\"",
                     level);
        findings_hint(findings, "Run ALTER SYSTEM SET wal_level = logical, and restart PostgreSQL. "
                                "On RDS set rds.logical_replication = 1; on Cloud SQL, "
                                "cloudsql.logical_decoding = on.");
    }
    if (!slot->exists && rows_int(server, 0, SERVER_FREE_SLOTS) < 1) {
        findings_add(findings, FINDING_PROBLEM, "the source has no free replication slot");
        findings_hint(findings, "Drop one that is not used (see pg_replication_slots), or raise "
                                "max_replication_slots and restart PostgreSQL.");
    }
    if (!has_senders(server, slot)) {
        findings_add(findings, FINDING_PROBLEM,
                     "the source's max_wal_senders leaves fewer than two senders free");
        findings_hint(findings,
                      "Run ALTER SYSTEM SET max_wal_senders = %d, and restart PostgreSQL.",
                      (int)rows_int(server, 0, SERVER_SENDERS) + 10);
    }
    if (rows_bool(server, 0, SERVER_WOULD_WAIT_FOR_US)) {
        findings_add(findings, FINDING_PROBLEM,
                     "the source's synchronous_standby_names would take us for a standby, and make "
                     "commits wait for us");
        findings_hint(findings, "List the real standbys by name: ALTER SYSTEM SET "
                                "synchronous_standby_names = 'ANY 1 (a, b)'");
    }
    if (slot->retention.cap_bytes == 0) {
        findings_add(findings, FINDING_WHILE_STOPPED,
                     "the source has no max_slot_wal_keep_size, so while Tailrace is not running, "
                     "its slot keeps log without limit");
        findings_hint(
            findings,
            "Run: ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT pg_reload_conf()");
    }
    if (rows_bool(server, 0, SERVER_IS_STANDBY)) {
        findings_add(findings, FINDING_PROBLEM, "the source is a standby");
        findings_hint(findings, "Give the address of the primary.");
    }
}

static void check_ownership(const PgSource *source, const Rows *server, const PgSlotState *slot,
                            Findings *findings) {
    PgOwnership ownership = slot->publication.ownership;
    if (ownership == PUBLICATION_FOREIGN || (slot->exists && !slot->is_ours)) {
        findings_add(findings, FINDING_PROBLEM,
                     "the source's slot or publication %s belongs to another store", source->slot);
        findings_hint(findings,
                      "Give that store with --db, or choose another --name. If it is lost, run: "
                      "SELECT pg_drop_replication_slot('%s'); DROP PUBLICATION %s",
                      source->slot, source->slot);
    }
    const char *name = sql_name(findings->arena, source->publication);
    if (ownership != PUBLICATION_MISSING && !slot->publication.has_all_operations) {
        findings_add(findings, FINDING_PROBLEM,
                     "the publication %s leaves out some kinds of change", name);
        findings_hint(
            findings,
            "Run: ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate')", name);
    }
    if (ownership == PUBLICATION_MISSING && pg_publication_is_named(source)) {
        findings_add(findings, FINDING_PROBLEM, "the source has no publication %s", name);
        findings_hint(
            findings,
            "Run: CREATE PUBLICATION %s FOR TABLE ... WITH (publish_via_partition_root = true)",
            name);
    } else if (ownership == PUBLICATION_MISSING && !rows_bool(server, 0, SERVER_MAY_CREATE)) {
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
    if (strstr(err->hint, "pooler") != NULL)
        findings_hint(findings, "%s", err->hint);
    else
        findings_hint(findings,
                      "Run: ALTER ROLE %s REPLICATION (on RDS: GRANT rds_replication TO %s)",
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
    if (source->owner->has_no_tail)
        return true;
    if (!pg_query(&source->pg, findings->arena, SERVER_SQL, NO_PARAMS, &server, err) ||
        !pg_read_slot(source, &slot, err))
        return false;
    check_settings(&server, &slot, findings);
    check_ownership(source, &server, &slot, findings);
    warn_of_future_partitions(survey, findings);
    return !has_senders(&server, &slot) || check_replication(source, &server, findings, err);
}
