"""Help, usage errors, `status`, and what terminals and pipes are shown."""

import re

import pytest

from kit.faults import source_proxy
from kit.items import change_items, create_items
from kit.marks import into
from kit.reports import listed, table_statuses
from support.terminal import on_terminal

ESCAPE = "\x1b"
ON_A_PIPELINE = ("status", "delete", "pause", "resume", "recopy", "verify", "dead-letters")


def test_version_and_help_touch_nothing(program):
    assert re.fullmatch(r"tailrace \d+\.\d+\.\d+\S*\n", program.run("--version").stdout)
    overview = program.run("--help").stdout
    for word in ("replicate", "check", *ON_A_PIPELINE, "--db", "postgres://"):
        assert word in overview
    for command in ("check", *ON_A_PIPELINE):
        assert f"tailrace {command}" in program.run(command, "--help").stdout
    details = program.run("replicate", "--help").stdout
    flags = "name tables exclude prefix once on-full-load copy-workers dry-run publication"
    for flag in f"{flags} copy-rate slot-limit volume-size ddl error-policy".split():
        assert f"--{flag}" in details
    assert re.search(r"tailrace replicate .*postgres://", details)
    assert not program.state.exists()


def test_bad_usage_exits_2(source, program):
    replicate = ["replicate", source.address, "-"]
    for arguments in [
        ["frobnicate"],
        ["--frobnicate"],
        ["check"],
        *([command] for command in ON_A_PIPELINE if command != "status"),
        replicate[:2],
        [*replicate, source.address],
        [*replicate, "--frobnicate"],
        [*replicate, "--tables"],
        [*replicate, "--copy-workers", "0"],
        [*replicate, "--copy-workers", "many"],
        [*replicate, "--on-full-load", "merge"],
        [*replicate, "--copy-rate", "fast"],
        [*replicate, "--copy-rate", "-5"],
        [*replicate, "--slot-limit", "12 parsecs"],
        [*replicate, "--volume-size", "99999999999999999999GB"],
        [*replicate, "--ddl", "guess"],
        [*replicate, "--error-policy", "retry"],
    ]:
        run = program.run(*arguments, status=2)
        assert "error: " in run.stderr and run.stdout == ""


def test_a_misspelt_command_or_flag_is_guessed(program):
    assert 'Did you mean "check"?' in program.run("chek", status=2).stderr
    assert "Did you mean --copy-rate?" in program.run("replicate", "--copy-rat", status=2).stderr
    assert "See tailrace --help" in program.run("frobnicate", status=2).stderr


def test_an_unknown_pipeline_exits_1(program):
    assert listed(program) == []
    for command in ON_A_PIPELINE:
        assert "--nobody" in program.run(command, "--", "--nobody", status=1).stderr


@pytest.mark.threads
@into("sqlite")
def test_status_follows_the_pipeline(source, program, pipeline):
    create_items(source, 100)
    source.execute("ANALYZE items")
    with pipeline.streaming() as run:
        change_items(source)
        run.wait_for(lambda: table_statuses(pipeline)["public.items"]["changes"] == 3, "the count")
        status = pipeline.status()
        assert status["owner"] and status["last_error"] is None
        assert 0 <= status["lag_seconds"] < 60
        assert "mirror.db" in status["destination"]
        assert 0 <= status["retained_bytes"] < status["slot_limit_bytes"]

    status = pipeline.status()
    assert (status["id"], status["state"], status["owner"]) == ("mirror", "idle", None)
    assert (status["resets"], status["last_reset"], status["dead_letters"]) == (0, None, 0)
    assert status["tables"] == [
        {
            "name": "public.items",
            "state": "streaming",
            "rows_copied": 100,
            "rows_estimated": 100,
            "changes": 3,
            "substitutions": 0,
            "refused": 0,
            "generation": 1,
        }
    ]
    assert [other["id"] for other in listed(program)] == ["mirror"]
    assert re.search(r"mirror.*idle", program.run("status").stdout)
    assert "public.items" in program.run("status", "mirror").stdout


@into("sqlite")
def test_status_watch_shows_changes_until_it_is_stopped(source, program, pipeline):
    create_items(source)
    with pipeline.streaming():
        watch = program.start("status", pipeline.name, "--watch")
        watch.wait_for(lambda: "streaming" in watch.stdout, "the first report")
    watch.wait_for(lambda: "idle" in watch.stdout, "a later report")
    watch.stop()


@pytest.mark.threads
@into("sqlite")
def test_a_terminal_shows_copy_progress_and_then_lag(source, pipeline):
    create_items(source, 150_000)
    source.execute("ANALYZE items")
    progress = re.compile(r"items.*\d.*/s.*(left|ETA)")
    with source_proxy(pipeline) as proxy:
        proxy.bytes_per_second = 1_000_000
        with on_terminal(lambda terminal: pipeline.start(terminal=terminal)) as run:
            run.wait_for(lambda: progress.search(run.stderr), "rows, rate and time left")
            proxy.release()
            run.wait_for(lambda: re.search(r"\blag\b", run.stderr), "the lag")
            run.stop()
    assert ESCAPE in run.stderr


@into("sqlite")
def test_a_pipe_gets_plain_lines_on_standard_error(source, pipeline):
    create_items(source)
    with pipeline.streaming() as run:
        pipeline.assert_mirrored()
    assert run.stdout == ""
    assert "items" in run.stderr and run.stderr.endswith("\n")
    assert ESCAPE not in run.stderr and "\r" not in run.stderr


@into("sqlite")
def test_delete_asks_a_terminal_first(source, program, pipeline):
    def delete(*flags, typed=""):
        with on_terminal(
            lambda terminal: program.start("delete", pipeline.name, *flags, terminal=terminal),
            typed,
        ) as run:
            run.process.wait(timeout=30)
        return source.slots()

    create_items(source)
    pipeline.once()
    assert delete(typed="n\n") == ["zb_pipeline_mirror"]
    assert delete(typed="y\n") == []
    pipeline.once("--on-full-load", "clear")
    assert delete("--yes") == []
