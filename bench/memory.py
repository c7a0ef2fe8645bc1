"""Peak memory while one huge transaction is delivered."""

from typing import Callable, ContextManager

from bench import workload
from bench.rig import Rig
from support.destinations.base import DatabaseDestination
from support.memory import peak_mib_of_once

LIMIT_MIB = 64
DESTINATIONS: dict[str, Callable[[Rig], ContextManager[DatabaseDestination]]] = {
    "PostgreSQL": Rig.postgres,
    "ClickHouse": Rig.clickhouse,
    "SQLite": Rig.sqlite,
}


def peak_mib(rig: Rig, destination_name: str, rows: int) -> float:
    with workload.orders(rig.source_server, 0) as source:
        with DESTINATIONS[destination_name](rig) as target, rig.pipeline(
            source, target
        ) as pipeline:
            pipeline.once()
            source.execute(f"CALL fill({rows})")
            peak = peak_mib_of_once(pipeline)
            workload.check_equal(source, target)
    return peak
