"""Every type arrives with its exact value, or its documented substitute, by copy and by stream."""

import pytest

from kit import type_samples as samples
from kit.marks import into, into_all_four
from kit.routes import by_copy_and_by_stream, carry
from kit.sources import use_odd_defaults


@pytest.mark.unsanitized
def test_the_samples_leave_out_no_built_in_type(source):
    sampled = [*samples.with_arrays(samples.COMMON | samples.OTHER_BUILT_IN), "gtsvector[]"]
    forgotten = source.column(
        """
        SELECT t.typname FROM pg_type t LEFT JOIN pg_type element ON element.oid = t.typelem
        WHERE t.typnamespace = 'pg_catalog'::regnamespace AND t.typtype NOT IN ('p', 'c')
          AND coalesce(element.typtype, 'b') NOT IN ('p', 'c') AND t.oid <> ALL (%s::regtype[])
        """,
        sampled + samples.INTERNAL,
    )
    assert forgotten == []


@into_all_four
def test_common_scalar_types(source, pipeline):
    use_odd_defaults(source)
    carry(pipeline, samples.COMMON)


@into_all_four
def test_every_built_in_type_and_its_array(source, pipeline):
    use_odd_defaults(source)
    carry(pipeline, samples.with_arrays(samples.COMMON | samples.OTHER_BUILT_IN))


@into_all_four
def test_user_and_extension_types(source, pipeline):
    source.execute(samples.USER_DEFINITIONS)
    carry(pipeline, samples.with_arrays(samples.USER))


@into("postgres")
def test_odd_defaults_in_the_destination_alter_nothing(destination, pipeline):
    use_odd_defaults(destination.database)
    carry(pipeline, samples.COMMON | samples.OTHER_BUILT_IN)


def test_types_of_newer_servers(source, pipeline):
    version = source.value("SELECT current_setting('server_version_num')::int")
    chosen = {"numeric(1,0)": ["-9"]}
    if version >= 150000:
        chosen |= {"numeric(3,-2)": ["12300", "0"], "numeric(2,5)": ["0.00099", "NaN"]}
    if version >= 170000:
        chosen |= {"interval": ["infinity", "-infinity"]}
    carry(pipeline, chosen)


def test_keys_of_many_types(source, pipeline):
    source.execute("CREATE TYPE side AS ENUM ('left', 'right')")
    by_copy_and_by_stream(
        pipeline,
        """CREATE TABLE t (n int, u uuid, s text, b bytea, d date, at timestamptz, p numeric(9,2),
                           x numeric, f bool, e side, a int[],
                           PRIMARY KEY (a, e, f, x, p, at, d, b, s, u))""",
        """INSERT INTO t SELECT g, md5(g::text)::uuid, repeat('é''', g), int4send(g),
                                date '2024-01-01' + g, to_timestamp(g + 0.5), g / 4.0, g * 1.10,
                                g > 2, 'left', ARRAY[g, NULL] FROM generate_series(0, 5) g""",
        "UPDATE t SET n = 9 WHERE n = 0; UPDATE t SET e = 'right' WHERE n = 1;"
        " DELETE FROM t WHERE n = 2",
    )


def test_a_source_in_another_encoding_arrives_as_utf8(source_server, pipeline):
    with source_server.database(options="ENCODING LATIN1 TEMPLATE template0") as latin1:
        pipeline.source = latin1
        by_copy_and_by_stream(
            pipeline,
            'CREATE TABLE "café" (id int PRIMARY KEY, "prénom" text)',
            "INSERT INTO café VALUES (1, 'Zoë ÿ£')",
        )
