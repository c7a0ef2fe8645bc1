"""What the tests of BigQuery share."""

from kit import type_samples as samples
from kit.items import change_items, create_items
from support.bigquery.server import StandIn
from support.destinations.bigquery import OWN_FIELDS

INSERT = "tabledata.insertAll"
BAG = "CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL"
REMOVE_ONE = "DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag)"


def current(destination, table, columns="*"):
    return sorted(destination.query(f"SELECT {columns} FROM {destination.current(table)}"))


def logged(destination, table, columns):
    """In the order of their versions."""
    order = "_zb_lsn, _zb_synced_at"
    return destination.query(
        f"SELECT {columns} FROM {destination.relation(table)} ORDER BY {order}"
    )


def data_fields(destination, name):
    return {key: of for key, of in destination.fields(name).items() if not key.startswith("_zb_")}


def create_log(stand_in: StandIn, name, *fields, own=OWN_FIELDS):
    """Makes a table as a user would. A field is its name and type, or all its description."""
    dataset = stand_in.dataset
    described = [
        field if isinstance(field, dict) else {"name": field[0], "type": field[1]}
        for field in (*fields, *own.items())
    ]
    reference = {"projectId": dataset.project, "datasetId": dataset.name, "tableId": name}
    with stand_in.lock:
        dataset.create({"tableReference": reference, "schema": {"fields": described}})


def add_to_log(stand_in: StandIn, name, version, *rows):
    own = {"_zb_op": "insert", "_zb_lsn": str(version), "_zb_deleted": False}
    with stand_in.lock:
        reply = stand_in.dataset.insert_all(name, {"rows": [{"json": own | row} for row in rows]})
    assert "insertErrors" not in reply


def run_dml(stand_in: StandIn, name, sql):
    """As someone who may run jobs. {} stands for the table."""
    with stand_in.lock:
        stand_in.dataset.engine.execute(sql.format(stand_in.dataset.tables[name].relation.sql_name))


def take_the_tour(pipeline):
    """All that rests on an assumption about the service: each type, and each form of the view."""
    source, flags = pipeline.source, ("--prefix", pipeline.destination.prefix)
    chosen = samples.COMMON | {"time": samples.OTHER_BUILT_IN["time"]}
    chosen |= {"numeric(76,38)": ["9" * 38 + "." + "9" * 38, "-1e-38"]}
    create_items(source)
    source.execute(
        f"CREATE TABLE typed (id int PRIMARY KEY, {samples.columns(chosen)})",
        f"INSERT INTO typed {samples.rows(chosen)}",
        "CREATE TABLE measures (x float8 PRIMARY KEY); INSERT INTO measures VALUES (0.1), (1e300)",
        f"{BAG}; INSERT INTO bag VALUES (1), (1), (2), (NULL)",
    )
    pipeline.sync(*flags)
    change_items(source)
    source.execute(
        "UPDATE typed SET id = id + 100; DELETE FROM measures WHERE x < 1",
        f"{REMOVE_ONE}; UPDATE bag SET n = 1 WHERE n = 2",
        "ALTER TABLE items RENAME label TO title",
        "ALTER TABLE items ADD a text DEFAULT 'it''s \\ é', ADD b numeric(9,3) DEFAULT -1.5,"
        " ADD c timestamptz DEFAULT now(), ADD d bytea DEFAULT '\\x00ff', ADD e bool DEFAULT true,"
        " ADD f float8 DEFAULT 'NaN', ADD g date DEFAULT '2024-02-29', ADD h time DEFAULT '10:00',"
        " ADD i timestamp DEFAULT '2024-02-29 10:00:00.5', ADD j int8 DEFAULT -9007199254740993",
    )
    change_items(source)
    pipeline.sync(*flags)
    pipeline.command("verify")
    source.execute(
        "TRUNCATE bag, measures; INSERT INTO bag VALUES (3); INSERT INTO measures VALUES (0.1)",
        "ALTER TABLE items ALTER n TYPE text",
    )
    pipeline.sync(*flags)
    pipeline.command("verify")
