"""What is particular to PostgreSQL as a destination."""

from kit import workloads
from kit.marks import into
from support.destinations.postgres import PostgresDestination
from support.pipeline import Pipeline
from support.waiting import wait_until


@into("postgres")
def test_types_and_the_primary_key_are_created_and_nothing_else(source, destination, pipeline):
    source.execute(
        """
        CREATE TYPE size AS ENUM ('small', 'large');
        ALTER TYPE size ADD VALUE 'medium' BEFORE 'large';
        CREATE TYPE unused AS ENUM ();
        CREATE TABLE shops (id int PRIMARY KEY, name text UNIQUE);
        CREATE TABLE shirts (shop int REFERENCES shops, size size, n int, PRIMARY KEY (size, shop));
        CREATE INDEX ON shirts (n);
        """
    )
    pipeline.sync()
    database = destination.database
    assert database.value("SELECT enum_range(NULL::size)::text") == "{small,medium,large}"
    assert database.value("SELECT to_regtype('unused')") is None
    assert database.column(
        "SELECT pg_get_constraintdef(oid) FROM pg_constraint"
        " WHERE connamespace = 'public'::regnamespace AND contype <> 'n' ORDER BY 1"
    ) == ["PRIMARY KEY (id)", "PRIMARY KEY (size, shop)"]
    assert database.value("SELECT count(*) FROM pg_indexes WHERE schemaname = 'public'") == 2
    assert destination.tables() == {
        "public.shops",
        "public.shirts",
        "_tailrace._zb_pipelines",
        "_tailrace._zb_tables",
    }


def test_source_destination_and_store_may_share_a_server(source, program, rng):
    """Creating a slot waits for every writer in the cluster, which includes our own."""
    source.execute(workloads.MIXED_TABLES)
    with source.server.database() as target, source.server.database() as store:
        program.store = store.address
        pipeline = Pipeline(program, source, PostgresDestination(target))
        with workloads.random_writers(source, rng, workloads.MIXED_STATEMENTS):
            pipeline.once("--exclude", "docs")
            pipeline.once()
        pipeline.sync()


@into("postgres")
def test_a_table_that_was_tiny_is_still_written_by_key(source, destination, pipeline):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (0, 0)")
    pipeline.once()
    database = destination.database
    database.execute("ALTER TABLE t SET (autovacuum_enabled = off); ANALYZE t")
    with pipeline.streaming() as run:
        for change in (
            "DELETE FROM t; INSERT INTO t VALUES (1, 0)",
            "INSERT INTO t SELECT generate_series(2, 2000)",
            "UPDATE t SET n = 1 WHERE id % 2 = 0; DELETE FROM t WHERE id % 2 = 1",
        ):
            source.execute(change)
            pipeline.wait_until_mirrored(run)
    counted = (
        "SELECT idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 't' AND n_tup_del > 999"
    )
    [fetched] = wait_until(lambda: database.column(counted), "the server's statistics")
    assert fetched <= 2001
