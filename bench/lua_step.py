"""A Lua step against the same pipeline with `CalcColumns`."""

from contextlib import contextmanager
from functools import partial
from typing import Iterator

from bench.blueprints import STORES, Store, _check_rows, _readings, _sensor_site
from bench.rig import Rig
from bench.speed import Case, Pair, Side
from support.blueprints import calc, chain, node, sink, trigger

_SCRIPT = "function transform(row) row.p00_dev = row.p00 - 20.0 return row end"


@contextmanager
def lua_step(store: Store, rig: Rig, rows: int) -> Iterator[Pair]:
    ours = chain("lua", trigger("sensor"), node("LuaTransform", script=_SCRIPT), sink("by_lua"))
    peer = chain("calc", trigger("sensor"), calc("sensor_calc"), sink("by_calc"))
    with _sensor_site(rig, store) as site:
        db = site.db
        db.execute(_readings(db, rows), "CREATE VIEW wanted AS SELECT *, p00 - 20.0 FROM sensor")
        if db.is_postgres:
            db.execute("VACUUM (FREEZE, ANALYZE) sensor")
        yield (
            Side(lambda: site.once(ours), lambda: _check_rows(db, "by_lua", rows, "wanted")),
            Side(lambda: site.once(peer), lambda: _check_rows(db, "by_calc", rows, "wanted")),
        )


CASES = {
    f"lua-{suffix}": Case(
        f"A `LuaTransform` in {name}", "the same with `CalcColumns`", 0.5, partial(lua_step, store)
    )
    for (name, store), suffix in zip(STORES.items(), ("postgres", "sqlite"))
}
