"""Waiting on a condition, with a deadline."""

import time
from typing import Callable, TypeVar

T = TypeVar("T")

# Generous, because only a failing test waits it out and sanitizers slow the program down.
TIMEOUT_SECONDS = 90.0
FULL_TIMEOUT_SECONDS = 540.0  # takes its place under --full, where one wait may be for gigabytes


def wait_until(
    condition: Callable[[], T], what: str, timeout: float | None = None, interval: float = 0.02
) -> T:
    """Polls until the condition gives a true value, and returns that value."""
    timeout = TIMEOUT_SECONDS if timeout is None else timeout
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)
    return result
