"""pyiceberg, in the Python that conda-forge has it for."""

import os
import pickle
import subprocess
from pathlib import Path
from typing import Any, Self

from support.paths import fetched_server


class PyIcebergError(Exception):
    pass


class PyIceberg:
    """A context manager, which calls the functions of pyiceberg_main.py."""

    def __enter__(self) -> Self:
        script = Path(__file__).with_name("pyiceberg_main.py")
        self._process = subprocess.Popen(
            [fetched_server("pyiceberg"), "-I", "-W", "ignore", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Keeps it from looking for cloud credentials.
            env={"PATH": os.environ["PATH"], "AWS_EC2_METADATA_DISABLED": "true"},
        )
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    def __call__(self, function: str, *arguments: object) -> Any:
        assert self._process.stdin and self._process.stdout
        pickle.dump((function, arguments), self._process.stdin)
        self._process.stdin.flush()
        succeeded, answer = pickle.load(self._process.stdout)
        if not succeeded:
            raise PyIcebergError(answer)
        return answer
