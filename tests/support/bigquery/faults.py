"""What can go wrong with a call. Each is for StandIn.inject."""

import threading
from dataclasses import replace

from support.bigquery.dataset import row_errors
from support.bigquery.errors import ApiError, Json
from support.bigquery.server import Call, Fault, Reply, StandIn


def answer(status: int, body: Json | bytes, headers: dict[str, str] = {}) -> Fault:
    """Nothing is done."""
    return lambda stand_in, call: Reply(status, body, headers)


def refuse(status: int, reason: str, headers: dict[str, str] = {}) -> Fault:
    return answer(status, ApiError(status, reason, f"An injected {reason}.").body, headers)


def hang_up(stand_in: StandIn, call: Call) -> None:
    """Nothing is done, and nothing said."""


def swallow_reply(stand_in: StandIn, call: Call) -> None:
    stand_in.perform(call)


def fail_afterwards(stand_in: StandIn, call: Call) -> Reply | None:
    """It is done, and said to have failed."""
    stand_in.perform(call)
    return refuse(503, "backendError")(stand_in, call)


def store_some(stand_in: StandIn, call: Call) -> Reply:
    """Of the rows of an insertAll, the first and every third is not stored, and is listed."""
    rows = call.body["rows"]
    if stored := [row for index, row in enumerate(rows) if index % 3]:
        reply = stand_in.perform(replace(call, body={"rows": stored}))
        if reply.body != row_errors({}):
            return stand_in.perform(call)
    reasons = ("timeout", "backendError", "stopped")
    lost = {index: {"reason": reasons[index // 3 % 3]} for index in range(0, len(rows), 3)}
    return Reply(200, row_errors(lost))


class Delayed:
    """The client is cut off, and its request arrives when the test says so."""

    def __init__(self) -> None:
        self.calls: list[Call] = []

    def __call__(self, stand_in: StandIn, call: Call) -> None:
        self.calls.append(replace(call))

    def deliver(self, stand_in: StandIn) -> list[Reply]:
        return [stand_in.perform(call) for call in self.calls]


class Gate:
    """Calls wait here until it is opened."""

    def __init__(self) -> None:
        self.waiting: list[Call] = []
        self._is_open = threading.Event()

    def __call__(self, stand_in: StandIn, call: Call) -> Reply | None:
        self.waiting.append(call)
        return stand_in.perform(call) if self._is_open.wait(120) else None

    def open(self) -> None:
        self._is_open.set()
