"""Looks at the source server, and puts it in the states that a pipeline must cope with."""

from contextlib import contextmanager

from support.waiting import wait_until

MIB = 2**20


def published(source):
    return set(source.column("SELECT schemaname || '.' || tablename FROM pg_publication_tables"))


def take_every_slot(source):
    source.execute(
        "SELECT pg_create_logical_replication_slot('taken_' || g, 'pgoutput')"
        " FROM generate_series(1, current_setting('max_replication_slots')::int"
        "                         - (SELECT count(*) FROM pg_replication_slots)) g"
    )


def write_log(source, mib):
    """Lengthens the log without changing any table."""
    source.query("SELECT pg_logical_emit_message(true, 'filler', repeat('x', %s))", mib * MIB)


@contextmanager
def server_setting(source, name, value):
    """Changes a setting of the whole server for the length of a block."""
    admin = source.server.admin

    def change(sql, shown):
        admin.execute(f"ALTER SYSTEM {sql}", "SELECT pg_reload_conf()")
        wait_until(lambda: admin.value(f"SHOW {name}") == shown, f"{name} to be {shown}")

    before = admin.value(f"SHOW {name}")
    change(f"SET {name} = '{value}'", value)
    try:
        yield
    finally:
        change(f"RESET {name}", before)


def wait_for_idle_slots(source):
    """A sender outlives its client for a moment, and may still move its slot."""
    busy = "SELECT FROM pg_replication_slots WHERE active"
    wait_until(lambda: not source.query(busy), "the slots to be released")


def use_odd_defaults(database):
    settings = [
        "DateStyle = 'SQL, DMY'",
        "IntervalStyle = sql_standard",
        "TimeZone = 'Asia/Kathmandu'",
        "extra_float_digits = -3",
        "bytea_output = escape",
        "client_encoding = LATIN1",
        "search_path = information_schema, public",
    ]
    database.execute(*(f"ALTER DATABASE {database.name} SET {setting}" for setting in settings))
