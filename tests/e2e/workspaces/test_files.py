"""Which files make a workspace, and the definitions that they give."""

import json
import re

import jsonschema
import pytest
import yaml

from kit.marks import needs_shared
from support.paths import ROOT, SHARED
from support.workspaces import feed, resource, target

from .test_diagnostics import ERRORS, RESOURCES, VALID

VIEW = "version: tapstate/v1\nkind: view\nid: {}\nprimary_key: id\n"
BLUEPRINT = ROOT / "examples" / "sensor-mirror" / "blueprint.json"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(folder)


def test_a_folder_gives_its_resources_and_blueprints_and_nothing_else(program):
    folder = write(
        program.home,
        {
            "a.tap.yml": VIEW.format("a") + "---\n" + VIEW.format("b"),
            "deep/er/c.yaml": ("\ufeff" + VIEW.format("c").replace("\n", "\r\n")).encode(),
            "D.YML": VIEW.format("d").encode("utf-16"),
            "e.yml": json.dumps(resource("serve", "e"), indent="\t"),
            "compose.yml": "# not version: tapstate/v1\nversion: '3'\n{{",
            ".hidden/f.tap.yml": "{{",
            "key.json": "{}",
            "Mirror.JSON": BLUEPRINT.read_text(),
        },
    )
    assert program.run("validate", folder, f"{folder}/./a.tap.yml").stdout == (
        "The workspace is valid: 5 resources, 0 pipelines.\n1 blueprint is valid.\n"
    )


def test_a_broken_file_that_declares_the_version_is_not_passed_over(program):
    folder = write(program.home, {"a.tap.yml": VIEW.format("a"), "b.yml": VIEW.format("[")})
    assert "[dsl.malformed-yaml]" in program.run("validate", folder, status=1).stderr


def test_with_no_path_the_variable_names_the_folder(program):
    program.run("validate", status=2)
    program.env["TAPSTATE_WORKDIR"] = write(program.home, {"a.tap.yml": VIEW.format("a")})
    assert "1 resource," in program.run("validate").stdout


def test_a_blueprint_and_a_pipeline_cannot_share_a_name(program):
    draft = resource("pipeline", json.loads(BLUEPRINT.read_text())["name"], source=[])
    folder = write(program.home, {"a.tap.yml": json.dumps(draft)})
    run = program.run("validate", folder, str(BLUEPRINT), status=1)
    assert "[dsl.duplicate-id]" in run.stderr


@needs_shared
def test_the_printed_examples_are_valid(program):
    page = next((SHARED / "seeds").glob("001_*")).read_text()
    whole, *parts = re.findall(r"^(?:version|source|transforms):.*?\n\n", page, re.M | re.S)
    assert len(parts) == 3
    address = "postgres://app@localhost/shop"
    others = [
        *(feed(name, address, "orders") for name in ("orders", "east_orders", "west_orders")),
        target("reporting-target", address),
        resource("transform", "public-order-shape", type="map", fields={"secret": False}),
    ]
    files = {"others.tap.yml": yaml.safe_dump_all(others), "whole.tap.yml": whole}
    for number, part in enumerate(parts):
        head = f"version: tapstate/v1\nkind: pipeline\nid: part{number}\n"
        head += "" if part.startswith("source") else "source: orders\n"
        files[f"{number}.tap.yml"] = f"{head}{part}view: {{primary_key: id}}\n"
    report = json.loads(program.run("validate", write(program.home, files), "--json").stdout)
    assert report == {"valid": True, "diagnostics": []}


def test_the_examples_in_the_manual_are_valid(program):
    page = (ROOT / "docs" / "workspaces.md").read_text()
    blocks = re.findall(r"```yaml\n(version: .*?)```", page, re.S)
    folder = write(program.home, {f"{n}.tap.yml": block for n, block in enumerate(blocks)})
    assert json.loads(program.run("validate", folder, "--json").stdout)["diagnostics"] == []


def schema_of(program, *language):
    schema = json.loads(program.run("schema", *language).stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def documents(text):
    """As an editor reads them: `on` is text, and 0o17 a number."""
    text = re.sub(r"\$\{UNSET\}(?!')", "'${UNSET}'", text.replace("»", "").replace("@id", "a"))
    text = re.sub(r"\b(on|off|yes|2026-\S+\d)(?=[:}])", r"'\1'", text).replace("0o17", "15")
    return [document for document in yaml.safe_load_all(text) if document is not None]


@pytest.mark.parametrize("language", [[], ["workspace"]])
def test_the_schema_agrees_with_validation_on_the_form_of_a_workspace(program, language):
    schema = schema_of(program, *language)
    for text in (RESOURCES, *VALID):
        for document in documents(text):
            schema.validate(document)
    for text, code, path in ERRORS:
        is_of_form = code in ("unknown-field", "missing-field", "config-type-mismatch")
        if (is_of_form and not path.endswith("path")) or path.endswith((".ddl", ".as", ".type")):
            assert not schema.is_valid(*documents(text)), text


@pytest.mark.parametrize("language", [[], ["blueprint"]])
def test_the_schema_knows_each_node_of_a_blueprint(program, language):
    schema = schema_of(program, *language)
    schema.validate(json.loads((ROOT / "examples" / "telemetry-alarm" / "alarm.json").read_text()))
    blueprint = json.loads(BLUEPRINT.read_text())
    schema.validate(blueprint)
    blueprint["nodes"][0]["config"]["tabel"] = "a"
    assert not schema.is_valid(blueprint)
