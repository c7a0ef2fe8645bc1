"""The package, `make install`, the service and the Kubernetes manifest."""

import os
import pty
import re
import shlex
import shutil
import subprocess
from urllib.request import urlopen

import pytest
import yaml

from kit.items import change_items, create_items
from support.blueprints import is_healthy
from support.paths import ROOT
from support.server import HOST, free_port

pytestmark = pytest.mark.unsanitized


@pytest.fixture
def destination(clickhouse):
    return clickhouse


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def package(request, tmp_path_factory):
    binary = request.config.getoption("binary").resolve()
    return output(ROOT / "tools" / "package.sh", binary, tmp_path_factory.mktemp("deb")).strip()


@pytest.fixture
def root(package, tmp_path):
    output("dpkg-deb", "--extract", package, tmp_path / "root")
    return tmp_path / "root"


def test_the_package_depends_on_the_owner_of_each_library(package, root):
    depends = output("dpkg-deb", "--field", package, "Depends")
    needed = re.findall(r"NEEDED +(\S+)", output("objdump", "-p", root / "usr/bin/tailrace"))
    assert "libpq.so.5" in needed
    for library in needed:
        owners = re.findall(r"^([^: ]+):", output("dpkg-query", "--search", f"*/{library}"), re.M)
        assert set(owners) & set(re.split(r"[ ,\n]+", depends)), library
    assert (root / "etc/tailrace/env").stat().st_mode & 0o077 == 0


def test_the_packaged_program_mirrors_and_its_examples_validate(root, source, program, pipeline):
    program.binary = root / "usr/bin/tailrace"
    create_items(source)
    pipeline.sync()
    change_items(source)
    pipeline.sync()
    program.run(
        "validate", str(root / "usr/share/doc/tailrace/examples/sensor-mirror/blueprint.json")
    )


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_make_install_from_a_clone(tmp_path, source, program, pipeline):
    output("git", "clone", ROOT.as_uri(), tmp_path / "clone")
    output("make", "install", f"PREFIX={tmp_path / 'pre fix'}", cwd=tmp_path / "clone")
    shutil.rmtree(tmp_path / "clone")
    program.binary = tmp_path / "pre fix/bin/tailrace"
    create_items(source)
    pipeline.sync()


def test_the_man_page_and_the_reference_have_every_flag(root, program):
    page = output("zcat", root / "usr/share/man/man1/tailrace.1.gz")
    command = ["groff", "-k", "-man", "-Tutf8", "-P-cbou", "-ww", "-rLL=200n"]
    rendered = subprocess.run(command, input=page, capture_output=True, text=True, check=True)
    assert rendered.stderr == ""
    reference = (ROOT / "docs/commands.md").read_text()
    assert reference == program.run("manual", "markdown").stdout, "run: make reference"
    settings = (ROOT / "docs/settings.md").read_text()
    assert settings == program.run("manual", "settings").stdout, "run: make reference"
    commands = re.search(r"Commands:\n(.*?)\n\n", program.run("--help").stdout, re.S)[1]
    names = re.findall(r"^  ([a-z-]+)", commands, re.M)
    assert "dead-letters" in names
    for name in names:
        flags = re.findall(r"^  (--[a-z-]+)", program.run(name, "--help").stdout, re.M)
        for word in (f"tailrace {name} ", *flags):
            assert word in rendered.stdout and word in reference
    assert not program.state.exists()


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_completes_commands_verbs_flags_choices_and_files(root, tmp_path, shell):
    share = root / "usr/share"
    arguments, setup = {
        "bash": ("--norc", f". {share}/bash-completion/completions/tailrace"),
        "zsh": ("-f", f"fpath+={share}/zsh/vendor-completions; autoload compinit; compinit -uD"),
    }[shell]
    completed = {
        "repl\t--on-f\tcle\t": "replicate --on-full-load clear",
        "--db x.db tok\trev\t": "--db x.db token revoke",
        "apply pip\t--log-f\tj\t": "apply pipeline.yml --log-format json",
    }
    (tmp_path / "pipeline.yml").touch()
    lines = [setup, 'tailrace() { echo "$*" >>typed; }', *(f"tailrace {k}" for k in completed)]
    keyboard, terminal = pty.openpty()
    env = {"PATH": os.environ["PATH"], "TERM": "xterm", "HOME": str(tmp_path)}
    command = ["setsid", "--ctty", "--wait", shell, arguments, "-i"]
    with subprocess.Popen(
        command, stdin=terminal, stdout=terminal, stderr=terminal, cwd=tmp_path, env=env
    ):
        os.close(terminal)
        with open(keyboard, "r+b", buffering=0) as screen:
            for line in [*lines, "exit"]:
                shown = b""
                while b"\x1b[?2004h" not in shown:  # the line editor is listening
                    shown += screen.read(1)
                screen.write(f"{line}\n".encode())
    typed = (tmp_path / "typed").read_text().replace("=", " ")
    assert typed.splitlines() == list(completed.values())


def test_systemd_accepts_the_unit_and_finds_it_hardened(request, tmp_path):
    binary = request.config.getoption("binary").resolve()
    output(ROOT / "tools" / "install.sh", binary, tmp_path)
    unit = tmp_path / "lib/systemd/system/tailrace.service"
    assert f"ExecStart={tmp_path}/bin/tailrace serve" in unit.read_text()
    command = ["systemd-analyze", "verify", "--man=no", unit]
    verified = subprocess.run(command, capture_output=True, text=True)
    assert verified.returncode == 0 and "tailrace" not in verified.stderr, verified.stderr
    output("systemd-analyze", "security", "--offline=yes", "--threshold=25", unit)


def test_the_service_takes_over_from_replicate_without_a_copy(root, source, program, pipeline):
    create_items(source)
    with pipeline.streaming() as run:
        pipeline.wait_until_mirrored(run)
    change_items(source)
    (root / "var/lib/tailrace").mkdir(parents=True)
    for path in program.state.glob("tailrace.*"):
        path.rename(root / "var/lib/tailrace" / path.name)
    shutil.rmtree(program.state)

    def relocated(path):
        text = re.sub(r"=(-?)/", rf"=\1{root}/", path.read_text())
        return re.findall(r"^(\w+)=(.*)", text.replace(":7420", f":{free_port()}"), re.M)

    unit = dict(relocated(root / "usr/lib/systemd/system/tailrace.service"))
    program.env.update([unit["Environment"].split("=")])
    program.env.update(relocated(root / unit["EnvironmentFile"].lstrip("-")))
    command = re.sub(r"\$(\w+)", lambda name: program.env[name[1]], unit["ExecStart"])
    program.binary, *arguments = shlex.split(command)
    service = program.start(*arguments)
    pipeline.wait_until_mirrored(service)
    assert [table["generation"] for table in pipeline.status()["tables"]] == [1]
    service.stop()
    assert not program.state.exists()


def test_daemons_set_up_as_in_the_manifest_answer_its_probes_and_work(source, program, pipeline):
    deployment, service = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
    pod = deployment["spec"]["template"]
    [container] = pod["spec"]["containers"]
    [port] = container["ports"]
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    assert container["image"] == program.run("--version").stdout.strip().replace(" ", ":")
    create_items(source)
    with source.server.database() as store:
        secret = {"db": store.address, "key": "0123456789abcdef"}
        for variable in container["env"]:
            program.env[variable["name"]] = secret[variable["valueFrom"]["secretKeyRef"]["key"]]
        pipeline.sync()
        daemons = []
        for _ in range(deployment["spec"]["replicas"]):
            own = free_port()
            places = {f":{port['containerPort']}": f"{HOST}:{own}"}
            daemons.append(program.start(*(places.get(word, word) for word in container["args"])))
            daemons[-1].wait_for(lambda: is_healthy(own), "the daemon to answer")
            for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
                request = container[probe]["httpGet"]
                assert request["port"] == port["name"]
                with urlopen(f"http://{HOST}:{own}{request['path']}") as reply:
                    assert reply.status == 200
        for daemon in daemons[:-1]:
            daemon.stop()
        change_items(source)
        pipeline.wait_until_mirrored(daemons[-1])
        daemons[-1].stop()
        pipeline.command("delete")
