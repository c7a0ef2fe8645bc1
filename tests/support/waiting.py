"""Waiting on a condition, with a deadline."""

import time
from typing import Callable, TypeVar

T = TypeVar("T")

# Generous, because only a failing test waits it out and sanitizers slow the program down.
SHORT_SECONDS = 90.0
FULL_SECONDS = 540.0  # at full sizes, one wait may be for gigabytes

_is_full = False


def allow_for_full_sizes() -> None:
    global _is_full
    _is_full = True


def longest_wait() -> float:
    return FULL_SECONDS if _is_full else SHORT_SECONDS


def wait_until(
    condition: Callable[[], T], what: str, timeout: float | None = None, interval: float = 0.02
) -> T:
    """Polls until the condition gives a true value, and returns that value."""
    timeout = longest_wait() if timeout is None else timeout
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)
    return result
