"""Which tables are carried, by which key, and what is said of the others."""

from kit.marks import into
from kit.reports import assert_explained
from mysql.kit import on_mariadb, on_mysql


def create(database, *names, table="(id int PRIMARY KEY)"):
    for name in names:
        database.execute(f"CREATE TABLE `{name}` {table}", f"INSERT INTO `{name}` (id) VALUES (1)")


@into("sqlite")
@on_mariadb
def test_by_default_the_databases_own_tables_are_carried(source, destination, pipeline):
    carried = {"items", "Items2", "odd 'name\"", "_brand_new"}
    shadows = "_items_gho _items_ghc _items_del _items_20260131120000_del _items_new __items_old"
    create(source, *carried, *shadows.split(), "_zb_staged")
    source.execute("CREATE VIEW seen AS SELECT * FROM items")
    with source.server.database() as other:
        create(other, "elsewhere")
        pipeline.source_address = source.address
        assert "warning" not in pipeline.once().stderr
    assert destination.data_tables() == carried
    pipeline.assert_mirrored(*carried)


@into("sqlite")
@on_mysql
def test_tables_and_exclude(source, destination, pipeline):
    create(source, "items", "_items_old", "notes")
    pipeline.source_address = source.address
    with source.server.database() as other:
        create(other, "log_1", "log_2", "rest")
        tables = f"_items_old,notes,{other.name}.log_*"
        run = pipeline.once("--tables", tables, "--exclude", "log_2,nothing")
        assert "--exclude nothing matches no table" in run.stderr
        assert destination.data_tables() == {"_items_old", "notes", f"{other.name}_log_1"}


@into("sqlite")
@on_mariadb
def test_a_name_that_is_no_table_is_refused(source, pipeline):
    create(source, "Items")
    source.execute("CREATE VIEW seen AS SELECT 1")
    assert_explained(pipeline.once("--tables", "items", status=1), "no table items", '"Items"')
    assert_explained(pipeline.once("--tables", "Items,seen", status=1), "seen", "view")


@into("sqlite")
def test_what_cannot_be_carried_is_skipped_or_if_named_refused(source, destination, pipeline):
    create(source, "items")
    create(source, "keyed", table="(id int PRIMARY KEY) ENGINE = MyISAM")
    create(source, "keyless", table="(id int) ENGINE = MyISAM")
    create(source, "partly", table="(id int PRIMARY KEY, secret int)")
    source.execute("CREATE TABLE merged (id int PRIMARY KEY) ENGINE = MERGE UNION = (keyed)")
    reasons = {"keyless": "no key", "merged": "engine", "partly": "no right"}
    if source.is_mariadb:
        create(source, "versioned", table="(id int PRIMARY KEY) WITH SYSTEM VERSIONING")
        reasons["versioned"] = "system-versioned"
    whole = {"items", "keyed", *reasons} - {"partly"}
    user = source.new_user(
        "REPLICATION SLAVE, REPLICATION CLIENT ON *.*",
        f"LOCK TABLES ON {source.name}.*",
        f"SELECT (id) ON {source.name}.partly",
        *(f"SELECT ON {source.name}.{name}" for name in whole),
    )
    pipeline.source_address = user.address

    refusal = pipeline.once("--tables", "items,partly", status=1)
    grant = f"GRANT SELECT ON `{source.name}`.`partly` TO '{user.user}'@'%'"
    assert_explained(refusal, "cannot carry", grant)
    lines = pipeline.once().stderr.splitlines()
    for name, reason in reasons.items():
        assert any(f"skipping {source.name}.{name}:" in line and reason in line for line in lines)
    assert destination.data_tables() == {"items", "keyed"}

    source.execute(grant)
    pipeline.once()
    pipeline.assert_mirrored("items", "keyed", "partly")


def key_of(destination, table):
    return [
        row[0]
        for row in destination.query(
            f"SELECT name FROM pragma_table_info('{table}') WHERE pk ORDER BY pk"
        )
    ]


@into("sqlite")
def test_the_key_is_the_primary_one_or_a_unique_index_without_nulls(source, destination, pipeline):
    columns = "id int NOT NULL, a int NOT NULL DEFAULT 0, b int, hidden int DEFAULT 4 INVISIBLE"
    cases = {
        "both": ("UNIQUE a (a), PRIMARY KEY (a, id)", ["a", "id"]),
        "first": ("UNIQUE b (b), UNIQUE z (id), UNIQUE a (a)", ["id"]),
        "none": ("UNIQUE (id, b), KEY (a)", []),
    }
    for name, (indexes, _) in cases.items():
        create(source, name, table=f"({columns}, {indexes})")
    pipeline.sync()
    for name, (_, key) in cases.items():
        assert key_of(destination, name) == key


@into("sqlite")
@on_mysql
def test_a_generated_key_is_carried_though_the_server_hides_it(source, destination, pipeline):
    source.execute(
        "SET sql_generate_invisible_primary_key = ON",
        "CREATE TABLE items (n int, UNIQUE ((n + 1)))",
        "INSERT INTO items VALUES (1)",
    )
    with source.server.configured(show_gipk_in_create_table_and_information_schema=0):
        pipeline.once()
        source.execute("INSERT INTO items VALUES (2)")
        pipeline.once()
    pipeline.assert_mirrored()
    assert key_of(destination, "items") == ["my_row_id"]
