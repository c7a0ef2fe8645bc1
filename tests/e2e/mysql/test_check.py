"""`check` names every wrong setting and missing grant, with a fix that works."""

import json
import re

from kit.marks import into
from kit.reports import assert_explained, copied_since, generations, listed
from mysql.kit import on_mariadb_and_mysql_when_full, pipeline_of

TABLE = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)"


def findings(program, user, severity, *flags):
    run = program.start("check", user.address, "--json", *flags)
    run.process.wait()
    report = json.loads(run.stdout)
    run.expect_exit(0 if report["ok"] else 1)
    found = [finding for finding in report["findings"] if finding["severity"] == severity]
    assert report["ok"] or severity == "error", report
    return [f"{finding['message']} / {finding['hint']}" for finding in found]


def assert_one_each(found, *mentions):
    assert [sum(mention in text for text in found) for mention in mentions] == [1] * len(
        found
    ), found


def apply_fixes(source, found):
    """Runs what the hints say, but leaves no setting behind for the server's next start."""
    for text in found:
        fix = re.search(r"/ Run:? (GRANT .*|SET \w+ \w+ = \w+)", text)[1]
        source.execute(fix.replace("PERSIST", "GLOBAL"))


def test_all_faults_are_named_at_once_and_their_fixes_work(source, program):
    source.execute(TABLE, "CREATE TABLE bag (n int)")
    user = source.new_user(f"SELECT ON {source.name}.*")
    wrong = {"binlog_format": "MIXED", "binlog_row_image": "MINIMAL"}
    wrong["binlog_row_metadata"] = "MINIMAL"
    rights = ["REPLICATION SLAVE", "BINLOG MONITOR"]
    if not source.is_mariadb:
        wrong |= {"binlog_order_commits": 0, "server_id": 0}
        rights = ["REPLICATION SLAVE", "REPLICATION CLIENT", "LOCK TABLES"]
    with source.server.configured(**wrong, binlog_expire_logs_seconds=3600):
        found = findings(program, user, "error")
        assert_one_each(found, *wrong, *rights)
        apply_fixes(source, found)
        found = [text for text in findings(program, user, "warning") if "sync_binlog" not in text]
        assert_one_each(found, "for only 1h")
        apply_fixes(source, found)
        assert_one_each(findings(program, user, "warning"), "sync_binlog")
    assert listed(program) == []


def test_a_user_who_sees_no_table_is_told_why(source, program):
    source.execute(TABLE)
    user = source.new_user("REPLICATION SLAVE, REPLICATION CLIENT, CREATE TEMPORARY TABLES ON *.*")
    found = findings(program, user, "error")
    assert_one_each(found, "SELECT")
    apply_fixes(source, found)
    assert findings(program, user, "error") == []


@into("sqlite")
def test_rights_may_come_through_a_role(source, pipeline):
    source.execute(TABLE, "CREATE TABLE bag (n int); INSERT INTO bag VALUES (1)")
    user, role = source.new_user(), f"role_{source.name}"
    source.execute(
        f"CREATE ROLE {role}; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {role}",
        f"GRANT SELECT, LOCK TABLES ON {source.name}.* TO {role}; GRANT {role} TO {user.user}",
        f"SET DEFAULT ROLE {role} {'FOR' if source.is_mariadb else 'TO'} {user.user}",
    )
    pipeline.source_address = user.address
    pipeline.sync()


@into("sqlite")
def test_a_pipeline_goes_on_once_a_setting_is_right_again(source, pipeline):
    source.execute(TABLE)
    pipeline.once()
    before = generations(pipeline)
    source.execute("INSERT INTO t VALUES (2)")
    with source.server.configured(binlog_row_metadata="MINIMAL"):
        assert_explained(pipeline.once(status=1), "binlog_row_metadata")
    pipeline.sync()
    assert copied_since(pipeline, before) == set()


@on_mariadb_and_mysql_when_full
def test_settings_that_take_a_restart(own_server, family, program, sqlite):
    is_mariadb = family == "mariadb"
    primary = own_server(server_id="2")
    server = own_server(
        binlog_do_db="other",
        **{"log_slave_updates" if is_mariadb else "log_replica_updates": "OFF"},
        **{"gtid_strict_mode" if is_mariadb else "gtid_mode": "OFF"},
    )
    with server.database("shop") as source, server.database("other") as other:
        source.execute(TABLE)
        other.execute(TABLE)
        user = source.new_user("SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.*")
        locking = [] if is_mariadb else ["LOCK TABLES"]
        assert_one_each(findings(program, user, "error"), "binlog_do_db = shop", *locking)
        warnings = findings(program, other.new_reader(), "warning")
        assert_one_each(warnings, "TRUNCATE", "gtid_", "sync_binlog")

        word = "MASTER" if is_mariadb else "SOURCE"
        source.execute(
            f"CHANGE {'' if is_mariadb else 'REPLICATION'} {word} TO {word}_HOST = '127.0.0.1',"
            f" {word}_PORT = {primary.port}, {word}_USER = 'admin',"
            f" {word}_PASSWORD = '{primary.password}'; START REPLICA"
        )
        assert_one_each(findings(program, other.new_reader(), "error"), "_updates = ON")
        source.execute("STOP REPLICA; RESET REPLICA ALL")

        server.restart(binlog_do_db=None, binlog_ignore_db="shop")
        assert_one_each(findings(program, source.new_reader(), "error"), "Remove binlog_ignore_db")

        server.restart(
            binlog_ignore_db=None, log_bin=None, skip_log_bin=None if is_mariadb else "1"
        )
        assert_explained(pipeline_of(program, source, sqlite).once(status=1), "log_bin is OFF")
        assert listed(program) == []


@into("sqlite")
def test_a_cascade_is_delivered_or_else_named_and_found_by_verify(source, program, pipeline):
    refers = "FOREIGN KEY (p) REFERENCES par (id)"
    source.execute(
        "CREATE TABLE par (id int PRIMARY KEY); INSERT INTO par VALUES (1), (2)",
        *(
            f"CREATE TABLE {name} (id int PRIMARY KEY, p int, CONSTRAINT fk_{name} {refers} {rule})"
            for name, rule in [
                ("kid", "ON DELETE CASCADE"),
                ("ward", "ON DELETE SET NULL ON UPDATE CASCADE"),
                ("guest", "ON DELETE RESTRICT"),
            ]
        ),
        "INSERT INTO kid VALUES (1, 1), (2, 2); INSERT INTO ward VALUES (1, 1)",
    )
    logs_cascades = not source.is_mariadb and source.server.version >= (9, 6)
    found = findings(program, source.new_reader(), "warning", "--exclude", "kid")
    named = [] if logs_cascades else ["fk_ward of db"]
    assert_one_each(found, "sync_binlog", *named)
    assert ("fk_kid" in pipeline.sync().stderr) != logs_cascades

    source.execute("DELETE FROM par WHERE id = 1")
    pipeline.once()
    if not logs_cascades:
        tables = pipeline.report("verify", status=1)["tables"]
        wrong = {t["name"].split(".")[1]: (t["extra"], t["differing"]) for t in tables}
        assert wrong == {"kid": (1, 0), "ward": (0, 1), "guest": (0, 0), "par": (0, 0)}
        pipeline.command("verify", "--repair")
    pipeline.assert_mirrored()
