"""`verify` reads the log without a job, and picks the rows that the view does."""

import math

import pytest

from bigquery.kit import BAG, REMOVE_ONE, add_to_log, logged, run_dml
from kit.items import add_items, change_items, create_items
from kit.reports import copied_since, generations, lines_with
from support.bigquery import faults
from support.memory import LIMIT_MIB, peak_mib_of_once
from test_verify import counts, named, verify


def test_differences_are_found_and_repaired(source, destination, stand_in, pipeline):
    create_items(source, 30)
    source.execute(f"{BAG}; INSERT INTO bag VALUES (1), (1), (1), (2)")
    pipeline.once()
    change_items(source)
    source.execute(REMOVE_ONE)
    pipeline.once()
    stand_in.dataset.page_rows = 7
    tables = verify(pipeline, equal=True)
    assert (tables["items"]["destination_rows"], tables["bag"]["destination_rows"]) == (30, 3)

    run_dml(stand_in, "public_items", "DELETE FROM {} WHERE id = 5")
    run_dml(stand_in, "public_items", "UPDATE {} SET label = NULL WHERE id = 6")
    add_to_log(stand_in, "public_items", 1 << 104, {"id": "500"})
    run_dml(stand_in, "public_bag", "DELETE FROM {} WHERE _zb_deleted")
    tables = verify(pipeline, equal=False)
    assert named(tables["items"]) == [("differing", "6"), ("extra", "500"), ("missing", "5")]
    assert counts(tables["bag"]) == [0, 1, 0]

    before, held = generations(pipeline), len(logged(destination, "items", "id"))
    pipeline.command("verify", "--repair")
    pipeline.assert_mirrored()
    assert len(logged(destination, "items", "id")) == held + 3
    assert copied_since(pipeline, before) == {"bag"}


def test_it_warns_while_rows_may_be_unlisted(source, stand_in, pipeline):
    create_items(source)
    pipeline.once()
    stand_in.dataset.lists_buffer = False
    assert "streaming buffer" in lines_with(pipeline.command("verify", status=1), "warning: ")
    stand_in.dataset.drain_buffers()
    assert "streaming buffer" not in pipeline.command("verify").stderr


def test_a_malformed_page_is_no_verdict(source, stand_in, pipeline):
    create_items(source)
    pipeline.once()
    for page in ({"rows": [{"f": [{"v": "1"}]}]}, {"rows": "none"}, {"pageToken": 1}):
        stand_in.rules.clear()
        stand_in.inject("tabledata.list", faults.answer(200, page), math.inf)
        assert "malformed" in pipeline.command("verify", status=1).stderr


@pytest.mark.unsanitized
def test_memory_grows_with_neither_a_transaction_nor_a_table(source, program, pipeline, size):
    create_items(source, 0)
    pipeline.once()
    add_items(source, size(300_000, 3_000_000))
    assert peak_mib_of_once(pipeline) < LIMIT_MIB
    pipeline.command("recopy")
    assert peak_mib_of_once(pipeline) < LIMIT_MIB

    report = program.home / "peak-kib"
    program.launcher = ["/usr/bin/time", "--quiet", "--format=%M", f"--output={report}"]
    assert verify(pipeline, equal=True)["items"]["destination_rows"] == source.value(
        "SELECT count(*) FROM items"
    )
    assert int(report.read_text()) / 1024 < LIMIT_MIB
