"""CalcColumns, and the formulas in x_calc_columns."""

import pytest

from blueprints.kit import assert_holds, ids, insert_items, span, wait_until_holds
from kit.reports import assert_explained
from support.blueprints import calc, chain, sink, trigger

pytestmark = pytest.mark.usefixtures("items")

CALCULATED = chain("calculated", trigger("items"), calc("sums"), sink("sums"))


def test_formulas_use_each_other_in_any_order_and_may_replace_a_column(site, db):
    site.declare("sums", a="z + m", z="m * 2", m="n + 1", n="n * 100", tag="label + '!'")
    site.declare("elsewhere", foreign="1")
    db.execute("UPDATE items SET n = NULL WHERE id = 1")
    expected = (
        "SELECT id, n * 100, n * 100 + 1, (n * 100 + 1) * 2, (n * 100 + 1) * 3, label || '!'"
        " FROM items"
    )
    for _ in ("by copy", "by feed"):
        site.once(CALCULATED)
        assert_holds(db, "sums", expected, "id, n, m, z, a, tag")
        db.execute("UPDATE items SET n = n + 1", "UPDATE items SET label = NULL WHERE id = 2")
    assert set(db.columns("sums")) == {"id", "label", "n", "m", "z", "a", "tag"}


def test_an_edit_applies_to_the_next_change_and_after_recopy_to_all(site, db, program):
    site.declare("sums", total="n + 1")
    site.publish(CALCULATED)
    with site.serving() as daemon:
        wait_until_holds(daemon, db, "sums", "SELECT id, n + 1 FROM items", "id, total")
        db.execute("UPDATE x_calc_columns SET formula = 'n + 2'", insert_items(11))
        edited = "SELECT id, n + CASE WHEN id > 10 THEN 2 ELSE 1 END FROM items"
        wait_until_holds(daemon, db, "sums", edited, "id, total")

        program.run("recopy", "calculated")
        wait_until_holds(daemon, db, "sums", "SELECT id, n + 2 FROM items", "id, total")

        site.declare("sums", added="-n")
        db.execute(insert_items(12))
        wait_until_holds(daemon, db, "sums", "SELECT id, n + 2 FROM items", "id, total")
        assert db.value("SELECT added FROM sums WHERE id = 12") == -12
    assert site.status("calculated")["version"] == 1


def test_a_typo_or_a_cycle_names_the_formula_and_loses_nothing(site, db):
    site.declare("sums", total="n + 1")
    site.once(CALCULATED)
    db.execute(insert_items(11))
    cursors = site.cursors()

    site.declare("sums", total="size(lable)")
    assert_explained(site.once(CALCULATED, status=1), "total", "lable", "label")
    site.declare("sums", total="n +* 1")
    assert "total" in site.once(CALCULATED, status=1).stderr
    site.declare("sums", total="total + 1")
    assert "total" in site.once(CALCULATED, status=1).stderr
    site.declare("sums", total="ping", ping="pong + 1", pong="ping + 1")
    stderr = site.once(CALCULATED, status=1).stderr
    assert "ping" in stderr and "pong" in stderr
    assert site.cursors() == cursors and ids(db, "sums") == span(1, 10)

    with site.serving() as daemon:
        assert "ping" in site.wait_for_state(daemon, "calculated", "failed")["last_error"]
        site.declare("sums", pong="n")
        wait_until_holds(daemon, db, "sums", "SELECT id, n + 1 FROM items", "id, total")
        assert site.wait_for_state(daemon, "calculated", "streaming")["last_error"] is None


def test_a_thousand_formulas_may_form_one_chain_but_no_more(site, db):
    site.declare("sums", **{f"f{i}": f"f{i + 1} + 1" for i in range(999)}, f999="n")
    last = chain("last", trigger("items"), calc("sums"), sink("sums", columns=[{"name": "f0"}]))
    site.once(last)
    assert_holds(db, "sums", "SELECT n + 999 FROM items")

    site.declare("sums", more="1")
    db.execute(insert_items(11))
    assert "1000" in site.once(last, status=1).stderr.replace(",", "")
