"""Lets the servers take turns at a test that is written for several, to keep a run short."""

import zlib
from collections import defaultdict

import pytest

# The parameters that choose a destination, a store or a family of MySQL.
_SERVER_PARAMETERS = {"destination", "db", "store", "each_store", "family"}


def _case(item: pytest.Item) -> str:
    """Names a test and its parameters, less those that choose a server."""
    chosen = getattr(item, "callspec", None)
    if chosen is None:
        return item.nodeid
    others = {k: v for k, v in chosen.params.items() if k not in _SERVER_PARAMETERS}
    return f"{item.nodeid.partition('[')[0]} {[id(others[name]) for name in sorted(others)]}"


def take_turns(items: list[pytest.Item], turn: int) -> list[pytest.Item]:
    """Keeps every case once. The next turn gives each to its next server."""
    cases = defaultdict(list)
    for item in items:
        cases[_case(item)].append(item)
    kept = {
        each[(zlib.crc32(each[0].nodeid.encode()) + turn) % len(each)] for each in cases.values()
    }
    return [item for item in items if item in kept]
