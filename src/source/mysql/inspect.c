/* Whether the server logs all that is needed, and the user may read it. */
#include <mysqld_error.h>

#include "base/text.h"
#include "source/mysql/log.h"

enum { SHORT_RETENTION_SECONDS = 24 * 3600, FIRST_TO_SAY_REPLICA = 80022 };
enum { STATUS_DO_DB = 2, STATUS_IGNORE_DB };

#define NO_SUCH_TABLE "_zb_no_such_table"

static const char SETTINGS_SQL[] =
    "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'server_id', 'binlog_format',"
    " 'binlog_row_image', 'binlog_row_metadata', 'binlog_order_commits', 'log_replica_updates',"
    " 'log_slave_updates', 'gtid_slave_pos', 'wsrep_on', 'gtid_mode', 'gtid_strict_mode',"
    " 'sync_binlog', 'binlog_expire_logs_seconds', 'binlog_expire_logs_auto_purge',"
    " 'expire_logs_days', 'innodb_native_foreign_keys')";

typedef struct {
    MySource *source;
    const Survey *survey;
    Findings *findings;
    const char **databases; /* of the carried tables */
    size_t database_count;
    Rows settings;
    const char *account; /* as GRANT takes it */
} Inspection;

/* "" if the server has no such setting. */
static const char *setting(const Inspection *in, const char *name) {
    for (size_t i = 0; i < in->settings.count; i++)
        if (text_equal(rows_text(&in->settings, i, 0), name))
            return rows_text(&in->settings, i, 1);
    return "";
}

static bool setting_is(const Inspection *in, const char *name, const char *value) {
    return text_equal(setting(in, name), value);
}

static const char *family(const Inspection *in) {
    return in->source->my.is_mariadb ? "MariaDB" : "MySQL";
}

static const char *backquoted(Arena *arena, const char *name) {
    Buffer out = {0};
    buffer_add_char(&out, '`');
    for (; *name != '\0'; name++)
        buffer_printf(&out, "%c%s", *name, *name == '`' ? "`" : "");
    buffer_add_char(&out, '`');
    return buffer_finish(&out, arena);
}

static void hint_set(const Inspection *in, const char *name, const char *value, const char *more) {
    if (in->source->my.is_mariadb)
        findings_hint(in->findings, "Run SET GLOBAL %s = %s, and put the same in my.cnf.%s", name,
                      value, more);
    else
        findings_hint(in->findings, "Run SET PERSIST %s = %s.%s", name, value, more);
}

/* For a setting that keeps changes out of the log without a trace. */
static void hint_restart(const Inspection *in, const char *change) {
    findings_hint(
        in->findings, "%s, and restart %s.%s", change, family(in),
        in->source->owner->has_run
            ? " Then run tailrace recopy, since the binlog lacks what was written meanwhile."
            : "");
}

static void check_settings(const Inspection *in) {
    static const char RECONNECT[] = " Open connections keep the old value until they reconnect.";
    static const struct {
        const char *name, *value, *more;
    } needed[] = {
        {"binlog_format", "ROW", RECONNECT},
        {"binlog_row_image", "FULL", RECONNECT},
        {"binlog_row_metadata", "FULL", ""},
        {"binlog_order_commits", "ON", ""},
    };
    if (!setting_is(in, "log_bin", "ON")) {
        findings_add(in->findings, FINDING_PROBLEM, "the source's log_bin is OFF");
        hint_restart(in, in->source->my.is_mariadb
                             ? "Put log_bin in my.cnf"
                             : "Take skip-log-bin and disable-log-bin out of my.cnf");
    }
    if (setting_is(in, "server_id", "0")) {
        findings_add(in->findings, FINDING_PROBLEM,
                     "the source's server_id is 0, so it sends its binlog to nobody");
        hint_set(in, "server_id", "1",
                 " Each server that it replicates with needs another number.");
    }
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        const char *value = setting(in, needed[i].name);
        if (value[0] == '\0' || text_equal(value, needed[i].value))
            continue;
        findings_add(in->findings, FINDING_PROBLEM, "the source's %s is %s, not %s", needed[i].name,
                     value, needed[i].value);
        hint_set(in, needed[i].name, needed[i].value, needed[i].more);
    }
}

static void warn_of_short_retention(const Inspection *in) {
    int64_t seconds = strtoll(setting(in, "binlog_expire_logs_seconds"), NULL, 10);
    bool counts_days = setting_is(in, "binlog_expire_logs_seconds", "");
    if (counts_days || seconds == 0)
        seconds = (int64_t)(strtod(setting(in, "expire_logs_days"), NULL) * 24 * 3600);
    if (seconds == 0 || seconds >= SHORT_RETENTION_SECONDS ||
        setting_is(in, "binlog_expire_logs_auto_purge", "OFF"))
        return;
    findings_add(in->findings, FINDING_WARNING,
                 "the source keeps its binlog for only %s: after a longer copy or outage, every "
                 "table is copied again",
                 text_duration((double)seconds).text);
    hint_set(in, counts_days ? "expire_logs_days" : "binlog_expire_logs_seconds",
             counts_days ? "7" : "604800", "");
}

static void advise(const Inspection *in) {
    if (!in->source->my.is_mariadb && !setting_is(in, "gtid_mode", "ON")) {
        findings_add(
            in->findings, FINDING_ADVICE,
            "the source's gtid_mode is %s, so a failover makes every table be copied again",
            setting(in, "gtid_mode"));
        findings_hint(in->findings, "Put gtid_mode = ON and enforce_gtid_consistency = ON in "
                                    "my.cnf, and restart MySQL.");
    }
    if (setting_is(in, "gtid_strict_mode", "OFF")) {
        findings_add(in->findings, FINDING_ADVICE,
                     "the source's gtid_strict_mode is OFF, so it may log GTIDs out of order, "
                     "which makes every table be copied again");
        hint_set(in, "gtid_strict_mode", "ON", "");
    }
    if (!setting_is(in, "sync_binlog", "1")) {
        findings_add(in->findings, FINDING_ADVICE,
                     "the source's sync_binlog is %s, so after a power cut its binlog may lack "
                     "changes that its tables have",
                     setting(in, "sync_binlog"));
        hint_set(in, "sync_binlog", "1", "");
    }
}

static bool was_denied(const My *my) {
    return my->error_number == ER_SPECIFIC_ACCESS_DENIED_ERROR ||
           my->error_number == ER_ACCESS_DENIED_ERROR;
}

static void lacks_right(const Inspection *in, const char *right, const char *on, const char *to) {
    findings_add(in->findings, FINDING_PROBLEM, "%s lacks the right %s, which it needs to %s",
                 in->account, right, to);
    findings_hint(in->findings, "Run: GRANT %s ON %s.* TO %s", right, on, in->account);
}

static bool is_listed(const Inspection *in, const char *list, const char *database) {
    Arena *arena = in->findings->arena;
    const char *all = arena_printf(arena, ",%s,", list),
               *one = arena_printf(arena, ",%s,", database);
    return (in->source->folds_names ? strcasestr(all, one) : strstr(all, one)) != NULL;
}

/* Rows are filtered by their table's database, and DDL by its session's. */
static void check_filters(const Inspection *in, const Rows *status) {
    const char *only = rows_text(status, 0, STATUS_DO_DB);
    const char *ignored = rows_text(status, 0, STATUS_IGNORE_DB);
    const char *filter = only[0] ? "binlog_do_db" : "binlog_ignore_db";
    bool hides = false;
    if (only[0] == '\0' && ignored[0] == '\0')
        return;
    for (size_t i = 0; i < in->database_count; i++) {
        const char *database = in->databases[i];
        if (only[0] ? is_listed(in, only, database) : !is_listed(in, ignored, database))
            continue;
        hides = true;
        findings_add(in->findings, FINDING_PROBLEM,
                     "the source's %s keeps the database %s out of the binlog", filter, database);
        hint_restart(in, arena_printf(in->findings->arena, "%s %s = %s %s my.cnf",
                                      only[0] ? "Add" : "Remove", filter, database,
                                      only[0] ? "to" : "from"));
    }
    if (hides)
        return;
    findings_add(in->findings, FINDING_WARNING,
                 "the source's %s hides a TRUNCATE or other DDL on a carried table, if the session "
                 "that runs it uses a database that is not logged",
                 filter);
    findings_hint(in->findings, "Run USE with the table's database first, or remove the filter.");
}

/* On MariaDB the replica's status takes a further right, and its counters take none. */
static bool check_replica(const Inspection *in, Error *err) {
    My *my = &in->source->my;
    const char *name =
        setting_is(in, "log_replica_updates", "") ? "log_slave_updates" : "log_replica_updates";
    Rows rows;
    if (!setting_is(in, name, "OFF") || !setting_is(in, "log_bin", "ON"))
        return true;
    if (!my_query(my, in->findings->arena,
                  my->is_mariadb ? "SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND "
                                   "Value <> '0'"
                  : my->version < FIRST_TO_SAY_REPLICA ? "SHOW SLAVE STATUS"
                                                       : "SHOW REPLICA STATUS",
                  NO_PARAMS, &rows, err))
        return was_denied(my);
    bool is_replica = rows.count > 0 || setting_is(in, "wsrep_on", "ON");
    if (!is_replica && setting_is(in, "gtid_slave_pos", ""))
        return true;
    findings_add(
        in->findings, is_replica ? FINDING_PROBLEM : FINDING_WARNING,
        "the source %s a replica and its %s is OFF, so its binlog lacks what it replicates",
        is_replica ? "is" : "has been", name);
    hint_restart(in, arena_printf(in->findings->arena, "Put %s = ON in my.cnf", name));
    return true;
}

/* Rights come through roles, wildcards and hosted services' own means, so only trying tells. */
static bool check_status(const Inspection *in, Rows *status, Error *err) {
    My *my = &in->source->my;
    if (my_query(my, in->findings->arena, my_status_sql(my), NO_PARAMS, status, err)) {
        check_filters(in, status);
        return true;
    }
    if (was_denied(my))
        lacks_right(in, my->is_mariadb ? "BINLOG MONITOR" : "REPLICATION CLIENT", "*",
                    "find the end of the binlog");
    return was_denied(my);
}

/* The server looks at the right before it looks for the log. */
static bool check_reading(const Inspection *in, const Rows *status, Error *err) {
    MyLog log;
    MyEvent event;
    bool has_ended;
    uint64_t offset = status->count ? (uint64_t)rows_int(status, 0, 1) : MY_FIRST_OFFSET;
    bool tried = (my_log_open_at(&log, in->source, rows_text(status, 0, 0), offset, err) &&
                  my_log_next(&log, &event, &has_ended, err)) ||
                 my_log_was_refused(&log) || was_denied(&log.my);
    if (was_denied(&log.my))
        lacks_right(in, "REPLICATION SLAVE", "*", "read the binlog");
    my_log_close(&log);
    return tried;
}

/* The catalog hides the tables on which a user has no right. */
static bool check_selecting(const Inspection *in, Error *err) {
    My *my = &in->source->my;
    if (in->survey->table_count + in->survey->skipped_count > 0 || in->source->owner->has_run ||
        my_exec(my, "SELECT 1 FROM " NO_SUCH_TABLE, err))
        return true;
    if (my->error_number == ER_TABLEACCESS_DENIED_ERROR)
        lacks_right(in, "SELECT", backquoted(in->findings->arena, in->source->database),
                    "see and copy the tables");
    return err->code == ERR_CONFIG;
}

static bool has_exact_table(const Inspection *in, const char *database) {
    const Survey *survey = in->survey;
    for (size_t i = 0; i < survey->table_count; i++)
        if (my_copies_exactly(in->source, &survey->tables[i]) &&
            text_equal(my_table(&survey->tables[i])->name.schema, database))
            return true;
    return false;
}

/* The right is a database's, and is looked at first, so a table that does not exist will do. */
static bool check_locking(const Inspection *in, Error *err) {
    My *my = &in->source->my;
    Arena *arena = in->findings->arena;
    bool by_file = in->source->log_kind == LOG_BY_FILE;
    if (my->is_mariadb)
        return true;
    for (size_t i = 0; i < in->database_count; i++) {
        const char *database = in->databases[i];
        const char *sql = arena_printf(arena, "LOCK TABLES %s READ; UNLOCK TABLES",
                                       sql_qualified(arena, database, NO_SUCH_TABLE));
        if ((!by_file && !has_exact_table(in, database)) || my_exec(my, sql, err))
            continue;
        if (my->error_number == ER_DBACCESS_DENIED_ERROR)
            lacks_right(in, "LOCK TABLES", backquoted(arena, database),
                        by_file ? "start a copy while gtid_mode is not ON"
                                : "start the copy of a table that has no key");
        else if (err->code != ERR_CONFIG)
            return false;
    }
    return true;
}

static bool read_account(Inspection *in, Error *err) {
    Arena *arena = in->findings->arena;
    Rows rows;
    if (!my_query(&in->source->my, arena, "SELECT CURRENT_USER()", NO_PARAMS, &rows, err))
        return false;
    const char *user = rows_text(&rows, 0, 0), *at = strrchr(user, '@');
    const char *name = arena_text(arena, (Slice){user, at ? (size_t)(at - user) : strlen(user)});
    in->account = arena_printf(arena, "%s@%s", sql_literal(arena, name),
                               sql_literal(arena, at ? at + 1 : "%"));
    return true;
}

static void list_databases(Inspection *in) {
    for (size_t i = 0; i < in->survey->table_count; i++) {
        const char *database = my_table(&in->survey->tables[i])->name.schema;
        size_t known = 0;
        while (known < in->database_count && !text_equal(in->databases[known], database))
            known++;
        if (known == in->database_count)
            ARENA_PUSH(in->findings->arena, in->databases, in->database_count, database);
    }
}

bool my_inspect(Source *base, const Survey *survey, Findings *findings, Error *err) {
    Inspection in = {my_source(base), survey, findings};
    Rows status;
    if (!my_query(&in.source->my, findings->arena, SETTINGS_SQL, NO_PARAMS, &in.settings, err) ||
        !read_account(&in, err))
        return false;
    if (in.source->owner->has_no_tail)
        return check_selecting(&in, err);
    list_databases(&in);
    check_settings(&in);
    if (!check_replica(&in, err) || !check_status(&in, &status, err) ||
        !check_reading(&in, &status, err) || !check_selecting(&in, err) || !check_locking(&in, err))
        return false;
    warn_of_short_retention(&in);
    advise(&in);
    /* From 9.6, MySQL carries out a foreign key's actions above InnoDB, and logs their rows. */
    bool logs_cascades = setting_is(&in, "innodb_native_foreign_keys", "OFF");
    for (size_t i = 0; !logs_cascades && i < in.database_count; i++)
        if (!my_warn_of_cascades(&in.source->my, survey, in.databases[i], findings, err))
            return false;
    return true;
}
