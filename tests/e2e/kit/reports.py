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


def traces(pipeline):
    """What a pipeline creates at either end."""
    source = pipeline.source
    return source.slots(), source.publications(), pipeline.destination.tables()


def assert_refused(pipeline, *mentions, flags=()):
    """A new pipeline exits 1, says what to do, and leaves nothing behind anywhere."""
    before = traces(pipeline)
    run = pipeline.start(*flags).expect_exit(1, timeout=30)
    assert_explained(run, *mentions)
    assert traces(pipeline) == before
    assert listed(pipeline.program) == []


def listed(program):
    return json.loads(program.run("status", "--json").stdout)


def table_statuses(pipeline):
    return {table["name"]: table for table in pipeline.status()["tables"]}


def generations(pipeline):
    """Each table's generation, by its name less `public.`."""
    statuses = table_statuses(pipeline).items()
    return {name.removeprefix("public."): table["generation"] for name, table in statuses}


def copied_since(pipeline, earlier):
    """The tables that have been copied again since `generations` gave `earlier`."""
    return {name for name, now in generations(pipeline).items() if now > earlier.get(name, now)}
