"""Repeats work in threads for the length of a block, and passes on any failure."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Callable, Iterator


@contextmanager
def repeating(*steps: Callable[[], object], pause: float = 0.0) -> Iterator[None]:
    """Calls each step again and again in a thread of its own, resting `pause` seconds between."""
    done = threading.Event()

    def repeat(step: Callable[[], object]) -> None:
        step()
        while not done.wait(pause):
            step()

    with ThreadPoolExecutor(len(steps)) as pool:
        futures = [pool.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            done.set()
    for future in futures:
        future.result()
