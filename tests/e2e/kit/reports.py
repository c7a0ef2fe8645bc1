"""Checks on what the program tells its user."""

import json


def lines_with(run, label):
    return "\n".join(line for line in run.stderr.splitlines() if label in line)


def assert_explained(run, *mentions):
    """The run printed an error and a hint, which between them mention all these."""
    error, hint = lines_with(run, "error: "), lines_with(run, "hint: ")
    assert error and hint, run.stderr
    for mention in mentions:
        assert mention.lower() in f"{error}\n{hint}".lower()


def assert_refused(pipeline, *mentions, flags=()):
    """A new pipeline exits 1, says what to do, and leaves nothing behind anywhere."""

    def traces():
        source = pipeline.source
        return source.slots(), source.publications(), pipeline.destination.tables()

    before = traces()
    run = pipeline.start(*flags).expect_exit(1, timeout=30)
    assert_explained(run, *mentions)
    assert traces() == before
    assert listed(pipeline.program) == []


def listed(program):
    return json.loads(program.run("status", "--json").stdout)


def table_statuses(pipeline):
    return {table["name"]: table for table in pipeline.status()["tables"]}
