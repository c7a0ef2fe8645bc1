"""What only a source's own tables can settle, and variables in a running pipeline."""

import hashlib
import json

from support.workspaces import feed, step, sync, target


def tables(reports):
    names = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename !~ '^_'"
    return sorted(name for (name,) in reports.query(names))


def fill(shop):
    for name in ("orders", "notes"):
        shop.execute(f"CREATE TABLE {name} (id int PRIMARY KEY, body text)")
        shop.execute(f"INSERT INTO {name} VALUES (1, 'a')")


def test_a_sources_id_means_its_table_of_that_name(work, shop, reports):
    fill(shop)
    work.write(feed("orders", shop.address, mode="snapshot"))
    work.define("orders", serve=sync("orders", "reports"))
    work.once()
    assert tables(reports) == ["orders"]


def test_a_sources_id_otherwise_means_all_its_tables_even_while_it_is_away(work, shop, reports):
    fill(shop)
    work.write(feed("shop", shop.address, mode="snapshot"))
    work.define("shop", serve=sync("shop", "reports"))
    work.once()
    assert tables(reports) == ["notes", "orders"]

    config = {"host": str(work.folder), "database": "shop", "user": "app"}
    work.write(feed("shop", shop.address, mode="snapshot") | {"config": config})
    assert "all its tables, as before" in work.publish().stderr


def test_what_publish_finds_in_the_tables_has_its_place_in_the_file(work, shop):
    fill(shop)
    work.define(
        "shop", step("filter", "f", "orders", expr="after.bodi == 'a'"), serve=sync("f", "reports")
    )
    (found,) = json.loads(work.publish("--json", status=1).stdout)["diagnostics"]
    lines = (work.folder / "flow.tap.yml").read_text().splitlines()
    assert found["path"] == "transforms[0].expr"
    assert lines[found["line"] - 1][found["column"] - 1 :] == "after.bodi == 'a'"


def test_a_salt_is_used_and_never_shown(work, shop, reports):
    """The fixture looks for it in the store, and in all that was printed."""
    fill(shop)
    work.write(feed("shop", shop.address, mode="snapshot"), target("also", "sqlite:also.db"))
    hide = step("map", "m", "orders", fields={"body": "=sha256('${SALT}' + after.body)"})
    work.define("shop", hide, serve=sync("m", "reports", "also"))
    for salt in ("s3cr3t-1", "s3cr3t-2"):
        work.program.env["SALT"] = salt
        work.once()
        hashed = hashlib.sha256(f"{salt}a".encode()).hexdigest()
        assert reports.query("SELECT body FROM orders") == [(hashed,)]
    assert [edition["version"] for edition in work.report("history")] == [1, 2]
    assert "digest" not in work.command("history", "--json").stdout
    assert (work.folder / "also.db").exists()
