"""What the Iceberg tests share."""

import json
from collections import Counter
from dataclasses import dataclass

from kit.marks import into
from support.pipeline import Pipeline

into_both = into("folder", "rest")
into_rest = into("rest")

PROMPT = ("--commit-interval", "0s")


@dataclass
class Prompt:
    """A pipeline whose every run commits at once."""

    pipeline: Pipeline

    def __getattr__(self, name):
        return getattr(self.pipeline, name)

    def start(self, *flags):
        return self.pipeline.start(*PROMPT, *flags)


def kinds(destination, name="items"):
    """How many files of each kind the current snapshot has."""
    return Counter(destination.call("files", name).values())


def snapshots(destination, name="items"):
    return sorted(destination.metadata(name)["snapshots"], key=lambda s: s["sequence-number"])


def on_disk(destination, name="items"):
    return [path for path in (destination.folder / f"public_{name}").rglob("*") if path.is_file()]


def litter(destination, name="items"):
    """A local table's files that no snapshot needs."""
    needed = {path.rpartition("/")[2] for path in destination.call("files", name, True)}
    found = (path.name for path in on_disk(destination, name) if path.name not in needed)
    return [name for name in found if not name.endswith((".metadata.json", "version-hint.text"))]


def newest_metadata(destination, name="items"):
    """Of a local table: its path and its contents."""
    folder = destination.folder / f"public_{name}" / "metadata"
    path = folder / f"v{(folder / 'version-hint.text').read_text()}.metadata.json"
    return path, json.loads(path.read_text())


def position(destination, name="items"):
    properties = newest_metadata(destination, name)[1]["properties"]
    return max(json.loads(v)["position"] for k, v in properties.items() if k.startswith("tailrace"))


def commit_each(pipeline, run, statements, name="items"):
    """Waits after each statement until a local table has it."""
    with pipeline.source.session() as cursor:
        for statement in statements:
            before = position(pipeline.destination, name)
            cursor.execute(statement)
            run.wait_for(lambda: position(pipeline.destination, name) > before, "a commit", 0.002)


def indexes(pipeline):
    return list((pipeline.program.state / "iceberg").glob("*.db"))
