"""DDL is followed without a copy where the binlog explains it exactly, and with one elsewhere."""

from dataclasses import dataclass

import pymysql
import pytest
from pymysql.constants import ER

from kit.marks import into
from kit.reports import assert_explained, generations
from kit.timing import each_destination_running_or_stopped, following, running_and_stopped
from mysql.kit import on_mariadb, on_mariadb_and_mysql_when_full, on_mysql, pipeline_of
from support.mysql import quote_name, run_script
from support.waiting import wait_until

FAIL, IGNORE = ("--ddl", "fail"), ("--ddl", "ignore")
ITEMS = "(id int PRIMARY KEY, label varchar(10), n int)"
RANGES = f"{ITEMS} PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (3), "
RANGES += "PARTITION b VALUES LESS THAN (1000))"
UNIQUE = "(id int NOT NULL, label varchar(10), n int, UNIQUE KEY mine (id))"
KEYLESS = "(id int, label varchar(10), n int)"
LAX = "SET sql_mode = '';"
TWO_PHASES = "SET binlog_alter_two_phase = ON;"


@dataclass
class Case:
    """`@` stands for the case's table."""

    ddl: str
    table: str = ITEMS
    unfed: tuple = ()
    family: str | None = None
    renamed: bool = False  # to @_2


def add(*columns):
    return "ALTER TABLE @ " + ", ".join(f"ADD c{i} {column}" for i, column in enumerate(columns))


def swap(shadow, old, alteration):
    return (
        f"CREATE TABLE {shadow} LIKE @; ALTER TABLE {shadow} {alteration};"
        f"INSERT INTO {shadow} (id, label, n) SELECT id, label, n + 1 FROM @ WHERE id <> 4;"
        f"RENAME TABLE @ TO {old}, {shadow} TO @"
    )


HARMLESS = {
    "indexes": Case("CREATE INDEX i ON @ (n); ALTER TABLE @ ADD UNIQUE (label); DROP INDEX i ON @"),
    "second_key": Case(
        "ALTER TABLE @ ADD UNIQUE a (n, id)", UNIQUE.replace("n int", "n int NOT NULL DEFAULT 0")
    ),
    "constraints": Case(
        "ALTER TABLE @ ADD CONSTRAINT @_c CHECK (n <> -1), ADD CONSTRAINT @_f FOREIGN KEY (n)"
        " REFERENCES @ (id); ALTER TABLE @ DROP FOREIGN KEY @_f, DROP CONSTRAINT @_c"
    ),
    "options": Case(
        "ALTER TABLE @ COMMENT 'DROP n, it''s', AUTO_INCREMENT = 9 ENGINE = InnoDB, LOCK = SHARED;"
        "ALTER TABLE @ FORCE; /*!40000 ALTER TABLE @ DISABLE KEYS */; OPTIMIZE TABLE @;"
        "ANALYZE TABLE @; FLUSH TABLES @; CREATE TABLE IF NOT EXISTS @ (x int)"
    ),
    "defaults": Case(
        "ALTER TABLE @ ALTER n SET DEFAULT 5, MODIFY id INTEGER(11) COMMENT 'the key',"
        " CHANGE label label VARCHAR(10) NULL DEFAULT 'x' AFTER id"
    ),
    "others": Case(
        "CREATE VIEW @_v AS SELECT * FROM @; CREATE PROCEDURE @_p () DELETE FROM @;"
        "CREATE TRIGGER @_t BEFORE INSERT ON @ FOR EACH ROW SET NEW.n = 8; DROP VIEW @_v;"
        "CREATE TEMPORARY TABLE @ (x int); TRUNCATE @; DROP TEMPORARY TABLE @"
    ),
    "new_partition": Case(
        "ALTER TABLE @ ADD PARTITION (PARTITION c VALUES LESS THAN (2000))", RANGES
    ),
    "rolled_back": Case(
        TWO_PHASES + "UPDATE @ SET n = 1; BEGIN NOT ATOMIC DECLARE CONTINUE HANDLER FOR 1062 DO 0;"
        " ALTER TABLE @ DROP label, ADD UNIQUE (n); END",
        family="mariadb",
    ),
    "truncated": Case("TRUNCATE /* all of */ TABLE `@`"),
}

FOLLOWED = {
    "added": Case(
        "ALTER TABLE @ ADD first_one text FIRST, ADD COLUMN (a int, b date DEFAULT NULL)"
    ),
    "constants": Case(
        add(
            "int NOT NULL DEFAULT -7",
            "varchar(9) CHARACTER SET latin1 DEFAULT 'é''\\\\'",
            "decimal(6,2) DEFAULT 1.005",
            "float DEFAULT 1.2345678e-3",
            "datetime(3) DEFAULT '2020-02-29 01:02:03.5'",
            "timestamp NULL DEFAULT '2020-01-01 00:00:00'",
            "enum('a','b') DEFAULT 'B'",
            "set('a','b') DEFAULT 'b,a'",
            "bit(9) DEFAULT b'101'",
            "binary(3) DEFAULT 0x01",
            "time DEFAULT '-30:00'",
            "year DEFAULT 5",
            "bool DEFAULT TRUE",
            "char(4) DEFAULT 'a  '",
            "varchar(4) DEFAULT '😀'",
        )
    ),
    "implicit": Case(
        add(
            *(
                f"{type} NOT NULL"
                for type in "int bigint-unsigned double decimal(5,2) text char(2) blob time year "
                "bit(3) enum('x','y') set('x')".split()
            )
        ).replace("-", " ")
    ),
    "default_dropped": Case(
        add("int NOT NULL DEFAULT 4", "varchar(5) DEFAULT 'old'", "int")
        + "; ALTER TABLE @ ALTER c0 DROP DEFAULT, ALTER c1 SET DEFAULT 'z', ALTER c2 SET DEFAULT 1"
    ),
    "dropped": Case("ALTER TABLE @ DROP label", unfed=("label",)),
    "added_and_dropped": Case("ALTER TABLE @ DROP n, ADD m int DEFAULT 3", unfed=("n",)),
    "renamed_twice": Case(
        "ALTER TABLE @ RENAME COLUMN n TO m; UPDATE @ SET m = 77 WHERE id = 3;"
        "ALTER TABLE @ CHANGE m `o ``p` int"
    ),
    "name_reused": Case("ALTER TABLE @ CHANGE n m int, ADD n varchar(3) DEFAULT 'new'"),
    "made_text": Case("ALTER TABLE @ MODIFY label text; UPDATE @ SET label = REPEAT(id, 99)"),
    "widened": Case("ALTER TABLE @ MODIFY label varchar(300); UPDATE @ SET label = REPEAT(id, 99)"),
    "new_label": Case(
        "ALTER TABLE @ MODIFY e enum('a','b'); UPDATE @ SET e = 'b' WHERE id = 3",
        ITEMS.replace("n int", "n int, e enum('a') DEFAULT 'a'"),
    ),
    "made_nullable": Case(
        "ALTER TABLE @ MODIFY n int NULL", ITEMS.replace("n int", "n int NOT NULL")
    ),
    "moved": Case("ALTER TABLE @ MODIFY n int FIRST"),
    "key_renamed": Case("ALTER TABLE @ RENAME INDEX mine TO yours", UNIQUE),
    "table_renamed": Case(
        "RENAME TABLE @ TO @_1; DELETE FROM @_1 WHERE id = 3;"
        "ALTER TABLE @_1 ADD x int, RENAME @_2",
        renamed=True,
    ),
    "comment_for_mariadb": Case(add("int /*M! DEFAULT 5 */")),
    "comment_after_the_end": Case("PREPARE s FROM 'ALTER TABLE @ ADD x int; -- done'; EXECUTE s"),
    "default_in_bytes": Case("SET NAMES binary;" + add("varchar(4) CHARSET utf16 DEFAULT 'ab'")),
    "prepared_in_another_mode": Case(
        "SET sql_mode = NO_BACKSLASH_ESCAPES;"
        "PREPARE s FROM 'ALTER TABLE @ ADD x varchar(9) DEFAULT ''a\\qb'' ';"
        "SET sql_mode = DEFAULT; EXECUTE s"
    ),
    "two_phases": Case(
        TWO_PHASES + "SET time_zone = '+01:00', lc_time_names = de_DE;"
        "ALTER TABLE @ CHANGE n m int, ADD at timestamp NULL DEFAULT '2020-01-01'",
        family="mariadb",
    ),
    "conditional": Case(
        "SET STATEMENT lock_wait_timeout = 9 FOR ALTER TABLE IF EXISTS @ NOWAIT DROP IF EXISTS x,"
        " ADD IF NOT EXISTS n int DEFAULT 1, ADD IF NOT EXISTS y text DEFAULT 'y'"
        " /*M!999999 , DROP n */",
        family="mariadb",
    ),
}

RETYPED = {
    "volatile": Case(add("datetime(6) DEFAULT CURRENT_TIMESTAMP(6)")),
    "expression": Case(add("int DEFAULT (id + 1)")),
    "generated": Case(add("int AS (id * 2) VIRTUAL", "int AS (id * 3) STORED")),
    "serial": Case(add("int AUTO_INCREMENT UNIQUE")),
    "default_altered": Case(
        add("date DEFAULT '2020-01-01'") + "; ALTER TABLE @ ALTER c0 SET DEFAULT '2021-01-01'"
    ),
    "default_at_once": Case(add("int DEFAULT 1") + ", ALTER c0 SET DEFAULT 2", family="mariadb"),
    "label_renamed": Case(
        LAX + "ALTER TABLE @ MODIFY e enum('b')",
        ITEMS.replace("n int", "n int, e enum('a') DEFAULT 'a'"),
    ),
    "replaced_column": Case("ALTER TABLE @ DROP n, ADD n int FIRST"),
    "two_types": Case(
        LAX + "ALTER TABLE @ MODIFY label varchar(1); ALTER TABLE @ MODIFY label varchar(20)"
    ),
    "name_taken": Case("ALTER TABLE @ DROP label, RENAME COLUMN n TO label", unfed=("n",)),
    "another_kind": Case("ALTER TABLE @ MODIFY n decimal(9,2)"),
    "narrowed": Case(LAX + "ALTER TABLE @ MODIFY label varchar(2)"),
    "required": Case(LAX + "UPDATE @ SET n = NULL; ALTER TABLE @ MODIFY n int NOT NULL"),
    "converted": Case(LAX + "ALTER TABLE @ CONVERT TO CHARACTER SET ascii"),
    "new_key": Case("ALTER TABLE @ DROP PRIMARY KEY, ADD PRIMARY KEY (n, id)"),
    "first_key": Case("ALTER TABLE @ ADD PRIMARY KEY (id)", KEYLESS),
    "gh_ost": Case(swap("_@_gho", "_@_del", "ADD x int DEFAULT 6") + "; DROP TABLE _@_del"),
    "pt_osc": Case(swap("_@_new", "_@_old", "MODIFY n bigint") + "; DROP TABLE _@_old"),
}

# The catalog shows none of these.
HIDDEN = {
    "gh_ost_same": Case(swap("_@_gho", "_@_del", "ADD INDEX (n)") + "; DROP TABLE _@_del"),
    "recreated": Case(f"DROP TABLE @; CREATE TABLE @ {ITEMS}"),
    "replaced": Case(f"CREATE OR REPLACE TABLE @ {ITEMS}", family="mariadb"),
    "there_and_back": Case(
        LAX + "ALTER TABLE @ MODIFY label varchar(1); ALTER TABLE @ MODIFY label varchar(10)"
    ),
    "charset_and_back": Case(
        LAX + "ALTER TABLE @ CHARSET ascii; ALTER TABLE @ MODIFY label varchar(10);"
        "ALTER TABLE @ CHARSET utf8mb4; ALTER TABLE @ MODIFY label varchar(10)"
    ),
    "binary_and_back": Case(
        "ALTER TABLE @ CHARSET binary, MODIFY label char(10);"
        "ALTER TABLE @ CHARSET utf8mb4, MODIFY label char(10)",
        ITEMS.replace("varchar", "char"),
    ),
    "required_and_back": Case(
        "SET explicit_defaults_for_timestamp = OFF; ALTER TABLE @ MODIFY at timestamp;"
        "ALTER TABLE @ MODIFY at timestamp NULL",
        ITEMS.replace("n int", "n int, at timestamp NULL"),
        family="mariadb",
    ),
    "dialect_and_back": Case(
        "SET sql_mode = MAXDB; ALTER TABLE @ MODIFY at timestamp NULL;"
        "SET sql_mode = DEFAULT, time_zone = '+05:00'; ALTER TABLE @ MODIFY at timestamp NULL",
        ITEMS.replace("n int", "n int, at timestamp NULL DEFAULT '2020-01-01'"),
        family="mariadb",
    ),
    "added_again_in_capitals": Case(
        "ALTER TABLE @ DROP IF EXISTS É; ALTER TABLE @ ADD IF NOT EXISTS é int",
        ITEMS.replace("n int", "n int, é int DEFAULT 3"),
        family="mariadb",
    ),
    "swapped_in_two_phases": Case(
        TWO_PHASES + "ALTER TABLE @ CHANGE m n int AFTER label, CHANGE n m int AFTER n",
        ITEMS.replace("n int", "n int, m int DEFAULT 44"),
        family="mariadb",
    ),
    "added_again": Case("ALTER TABLE @ DROP n, ADD n int"),
    "key_made_again": Case(
        "ALTER TABLE @ DROP INDEX mine; INSERT INTO @ VALUES (3, 'twin', 0);"
        "DELETE FROM @ WHERE label = 'twin'; ALTER TABLE @ ADD UNIQUE mine (id)",
        UNIQUE,
    ),
    "ignored": Case("UPDATE @ SET n = 1; ALTER IGNORE TABLE @ ADD UNIQUE (n)", family="mariadb"),
    "partition_truncated": Case("ALTER TABLE @ TRUNCATE PARTITION a", RANGES),
    "partition_dropped": Case(
        "ALTER TABLE @ ALGORITHM = DEFAULT, DROP PARTITION a", RANGES, family="mysql"
    ),
    "partition_exchanged": Case(
        f"CREATE TABLE _@_gho {ITEMS}; ALTER TABLE @ EXCHANGE PARTITION a WITH TABLE _@_gho;"
        "DROP TABLE _@_gho",
        RANGES,
    ),
}


def create(source, name, table=ITEMS):
    rows = ", ".join(f"({id}, 'row é{id}', {id})" for id in range(1, 6))
    source.execute(
        f"CREATE TABLE {quote_name(name)} {table}",
        f"INSERT INTO {quote_name(name)} (id, label, n) VALUES {rows}",
    )


def copied(pipeline):
    """The tables that have been copied more than once."""
    return {name.split(".")[1] for name, count in generations(pipeline).items() if count > 1}


def goes_through(cursor, sql):
    """NOWAIT fails while anything else has the table open, if only for a moment."""
    try:
        run_script(cursor, sql)
    except pymysql.OperationalError as error:
        if "NOWAIT" in sql and error.args[0] == ER.LOCK_WAIT_TIMEOUT:
            return False
        raise
    return True


def play(pipeline, running, cases, are_copied):
    """Each case has a table of its own, with changes before and after its DDL."""
    source = pipeline.source
    family = "mariadb" if source.is_mariadb else "mysql"
    cases = {name: case for name, case in cases.items() if case.family in (None, family)}
    cases = {f"t_{name}": case for name, case in cases.items()}
    for name, case in cases.items():
        create(source, name, case.table)
        pipeline.destination.unfed[f"public.{name}"] = list(case.unfed)
    create(source, "bystander")
    expected = set(cases) if are_copied else set()
    with following(pipeline, running) as follower:
        for name, case in cases.items():
            later = f"{name}_2" if case.renamed else name
            with source.session() as cursor:
                for sql in (
                    f"UPDATE {name} SET label = 'before' WHERE id = 1",
                    f"INSERT INTO {name} (id, label, n) VALUES (6, 'sixth', 6)",
                    case.ddl.replace("@", name),
                    LAX + f"INSERT IGNORE INTO {later} (id) VALUES (7)",
                    f"DELETE FROM {later} WHERE id = 2",
                ):
                    wait_until(lambda: goes_through(cursor, sql), f"the lock on {name}")
        source.execute("DELETE FROM bystander WHERE id = 1")
        follower.catch_up(until=lambda: copied(pipeline) >= expected)
    assert copied(pipeline) == expected, follower.stderr
    return follower.stderr


@into("sqlite")
@on_mariadb_and_mysql_when_full
def test_harmless_ddl_costs_no_copy(pipeline):
    assert "warning" not in play(pipeline, True, HARMLESS, are_copied=False)


@each_destination_running_or_stopped
@on_mariadb_and_mysql_when_full
def test_what_the_log_explains_costs_no_copy(pipeline, running):
    play(pipeline, running, FOLLOWED, are_copied=False)


@into("postgres")
@on_mysql
def test_harmless_ddl_stays_so_when_the_log_is_read_for_other_tables(pipeline):
    play(pipeline, False, HARMLESS | FOLLOWED, are_copied=False)


@into("postgres")
@running_and_stopped
@on_mariadb_and_mysql_when_full
def test_what_may_change_rows_is_copied(pipeline, running):
    play(pipeline, running, RETYPED, are_copied=True)


@into("sqlite")
@pytest.mark.parametrize("running", [pytest.param(True, marks=pytest.mark.full), False])
@on_mariadb_and_mysql_when_full
def test_what_the_catalog_does_not_show_is_copied(pipeline, running):
    said = play(pipeline, running, HIDDEN, are_copied=True)
    assert "a partition was dropped, truncated or repaired" in said


@into("sqlite")
@on_mariadb
def test_hidden_changes_count_when_the_log_is_read_for_another_table(pipeline):
    ends = ("_and_back", "_in_capitals", "_in_two_phases")
    cases = {name: case for name, case in HIDDEN.items() if name.endswith(ends)}
    play(pipeline, False, cases | {"other": RETYPED["another_kind"]}, are_copied=True)


@into("postgres")
@on_mariadb
def test_a_keyless_table_is_followed(pipeline):
    ddl = "ALTER TABLE @ ADD x int DEFAULT 2, CHANGE n m int; UPDATE @ SET x = 3 WHERE id > 4"
    play(pipeline, False, {"keyless": Case(ddl, KEYLESS)}, are_copied=False)


@into("postgres")
@running_and_stopped
@on_mariadb
def test_tables_come_go_and_trade_names(source, destination, pipeline, running):
    for name in ("gone", "left", "right", "rotated"):
        create(source, name)
    with following(pipeline, running) as follower:
        source.execute(
            "DELETE FROM `left` WHERE id < 3",
            "RENAME TABLE `left` TO spare, `right` TO `left`, spare TO `right`",
            "DROP TABLE gone",
            "CREATE TABLE selected (PRIMARY KEY (id)) SELECT * FROM rotated",
            "CREATE TABLE fresh LIKE rotated",
            "RENAME TABLE rotated TO archive, fresh TO rotated",
            "INSERT INTO rotated VALUES (9, 'new', 9)",
        )
        follower.catch_up()
    # While it runs, a later statement may make a new table's first copy start over.
    new = {"selected", "fresh", "archive"} if running else set()
    assert copied(pipeline) - new == {"left", "right", "rotated"}
    assert "gone was dropped" in follower.stderr
    assert destination.query("SELECT count(*) FROM gone") == [(5,)]


@into("sqlite")
@on_mariadb
def test_a_table_is_followed_to_another_database(source, destination, pipeline):
    create(source, "items")
    with source.server.database() as other:
        pipeline.source_address = source.address
        tables = ("--tables", f"{source.name}.*,{other.name}.*")
        create(other, "notes")
        pipeline.once(*tables)
        source.execute(
            "DELETE FROM items WHERE id = 1",
            f"ALTER TABLE items RENAME TO {other.name}.things",
            f"DELETE FROM {other.name}.things WHERE id = 2",
        )
        pipeline.once(*tables)
        pipeline.assert_mirrored(f"{other.name}.things")
    assert not destination.has("items", "public")
    assert copied(pipeline) == set()


@into("sqlite")
@on_mariadb
def test_statements_in_other_character_sets(source, pipeline):
    for name in ("café", "plain"):
        create(source, name)
    pipeline.once()
    source.execute(
        "SET NAMES sjis", "ALTER TABLE plain COMMENT '表', ADD x int DEFAULT 1".encode("sjis")
    )
    source.execute("SET NAMES latin1", "TRUNCATE café".encode("latin1"))
    pipeline.sync()
    assert copied(pipeline) == {"café"}


@into("sqlite")
@on_mariadb_and_mysql_when_full
def test_truncating_a_temporary_table_of_the_same_name_loses_nothing(source, pipeline):
    create(source, "items")
    pipeline.once()
    source.execute(
        "SET binlog_format = STATEMENT", "CREATE TEMPORARY TABLE items (x int)", "TRUNCATE items"
    )
    pipeline.sync()


@into("sqlite")
@on_mariadb
def test_ddl_that_the_log_lacks_leads_to_a_copy(source, pipeline):
    create(source, "items")
    pipeline.once()
    source.execute("SET sql_log_bin = 0", "ALTER TABLE items ADD x int DEFAULT 1")
    assert "the binlog does not explain" in pipeline.sync().stderr


@into("sqlite")
@on_mariadb
def test_ddl_counts_again_after_the_log_was_reset(own_server, program, destination):
    server = own_server()
    with server.database() as source:
        pipeline = pipeline_of(program, source, destination)
        create(source, "items", RANGES)
        pipeline.once()
        source.execute(*["UPDATE items SET n = n + 1"] * 20, "ALTER TABLE items ADD x int")
        pipeline.once()
        source.execute("RESET MASTER")
        pipeline.once()
        source.execute("ALTER TABLE items TRUNCATE PARTITION a")
        pipeline.sync()


@into("sqlite")
@on_mysql
@pytest.mark.full
def test_ddl_is_followed_without_gtids_and_in_any_case(own_server, program, destination):
    with own_server(gtid_mode="OFF", lower_case_table_names="1").database() as source:
        pipeline = pipeline_of(program, source, destination)
        cases = {
            "renamed": Case("RENAME TABLE T_Renamed TO T_RENAMED_2", renamed=True),
            "truncated": Case("TRUNCATE T_Truncated"),
            "altered": Case("ALTER TABLE T_ALTERED CHANGE N m int, ADD x int DEFAULT 1"),
        }
        play(pipeline, True, cases, are_copied=False)


@into("postgres")
@on_mariadb
@pytest.mark.parametrize(
    "change",
    [
        pytest.param("ALTER TABLE items ADD extra int DEFAULT 1", id="add"),
        pytest.param("ALTER TABLE items MODIFY n bigint", id="retype", marks=pytest.mark.full),
        pytest.param("RENAME TABLE items TO things", id="rename", marks=pytest.mark.full),
        pytest.param("DROP TABLE items", id="drop"),
    ],
)
def test_fail_stops_until_it_is_told_to_apply(source, destination, pipeline, change):
    create(source, "items")
    create(source, "notes")
    run = pipeline.start(*FAIL)
    pipeline.wait_for_state(run, "streaming")
    before = destination.query("TABLE items")
    source.execute("CREATE INDEX i ON notes (n)", change, "DELETE FROM notes WHERE id = 1")
    assert_explained(run.expect_exit(1, timeout=60), "items", "--ddl apply")
    assert_explained(pipeline.once(*FAIL, status=1), "items", "--ddl apply")
    assert destination.query("TABLE items") == before
    pipeline.sync("--ddl", "apply")
    assert copied(pipeline) == ({"items"} if "MODIFY" in change else set())


@into("postgres")
@running_and_stopped
@on_mariadb
def test_ignore_feeds_the_old_names(source, destination, pipeline, running):
    def fed():
        return destination.query("SELECT * FROM items WHERE id > 5 ORDER BY id") == rows

    rows = [(6, "earlier", 1), (7, "later", 2), (8, None, 3)]
    create(source, "items")
    create(source, "steady")
    with following(pipeline, running, *IGNORE) as follower:
        source.execute(
            "INSERT INTO items VALUES (6, 'earlier', 1)",
            "ALTER TABLE items ADD extra int DEFAULT 9 FIRST, RENAME COLUMN label TO title",
            "INSERT INTO items VALUES (0, 7, 'later', 2)",
            "RENAME TABLE items TO things",
            "INSERT INTO things VALUES (0, 8, NULL, 3)",
        )
        follower.catch_up("steady", until=fed)
    assert copied(pipeline) == set()
    pipeline.command("recopy")
    pipeline.once(*IGNORE)
    assert fed()
    pipeline.sync("--ddl", "apply")


@into("sqlite")
@on_mariadb_and_mysql_when_full
def test_a_locked_table_does_not_hold_up_the_start(source, pipeline):
    create(source, "items")
    create(source, "notes")
    pipeline.once()
    with source.session() as locker:
        locker.execute("LOCK TABLES notes WRITE")
        source.execute("ALTER TABLE items ADD x int DEFAULT 1")
        pipeline.once()
    pipeline.assert_mirrored()
    assert copied(pipeline) == set()
