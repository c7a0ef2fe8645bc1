"""Checks that includes under src/ point only down the layers, and never between drivers."""

import os
import re
import sys
from pathlib import Path
from typing import Iterator

# Lowest first. A folder may include itself and the layers before its own.
LAYERS = [
    {"base"},
    {"data"},
    {"expr"},
    {"client"},
    {"store"},
    {"plan"},
    {"source", "operator", "sink"},
    {"engine"},
    {"lang"},
    {"control"},
    {"api", "cli"},
]
RANKS = {folder: rank for rank, layer in enumerate(LAYERS) for folder in layer}
DRIVER_FOLDERS = {"source", "operator", "sink"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def objection(includer: Path, included: Path) -> str | None:
    """Why one file may not include another. Both paths are relative to src/."""
    here, there = includer.parts[0], included.parts[0]
    if RANKS.get(there, len(LAYERS)) > RANKS[here]:
        return f"{there}/ is not below {here}/"
    if here in DRIVER_FOLDERS and there in DRIVER_FOLDERS:
        shared_by_kind = here == there and len(included.parts) == 2
        if not shared_by_kind and included.parts[:2] != includer.parts[:2]:
            return "a driver may not include another"
    return None


def problems(src: Path) -> Iterator[str]:
    for path in sorted(src.rglob("*.[ch]")):
        includer = path.relative_to(src)
        if includer.parts[0] not in RANKS:
            yield f"{path}: belongs to no layer"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if match := INCLUDE.match(line):
                candidates = (folder / match[1] for folder in (path.parent, src))
                target = next((file for file in candidates if file.is_file()), None)
                if target and (why := objection(includer, Path(os.path.relpath(target, src)))):
                    yield f"{path}:{number}: includes {match[1]}, but {why}"


def main() -> int:
    found = list(problems(Path(sys.argv[1] if sys.argv[1:] else "src")))
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
