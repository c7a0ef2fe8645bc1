"""Google's discovery document, which says what requests there are and what they may hold."""

import json
import re
from functools import cache
from typing import Any
from urllib.parse import unquote

from support.bigquery.errors import Json, Violation
from support.paths import fetched_server

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "array": (list,),
    "object": (dict,),
}


@cache
def _document() -> Json:
    document: Json = json.loads(fetched_server("bigquery-api").read_text())
    return document


@cache
def _routes() -> list[tuple[re.Pattern[str], Json]]:
    routes = []
    for resource in _document()["resources"].values():
        for method in resource["methods"].values():
            # Only a project's id may have a colon; elsewhere it starts a verb.
            path = method["flatPath"].replace("{projectsId}", "([^/]+)")
            pattern = _document()["basePath"] + re.sub(r"\{\w+\}", "([^/:]+)", path)
            routes.append((re.compile(pattern), method))
    return routes


def route(verb: str, path: str) -> tuple[Json, list[str]]:
    """The method that a request is for, and the ids in its path."""
    for pattern, method in _routes():
        if method["httpMethod"] == verb and (match := pattern.fullmatch(path)):
            return method, [unquote(part) for part in match.groups()]
    raise Violation(f"The API has no {verb} {path}", 404, "notFound")


def check_query(method: Json, query: dict[str, str]) -> None:
    known = _document()["parameters"] | method["parameters"]
    for name, text in query.items():
        if name not in known or known[name]["location"] != "query":
            raise Violation(f"{method['id']} has no parameter {name}")
        form = {"boolean": "true|false", "integer": r"\d+"}.get(known[name]["type"], ".*")
        if not re.fullmatch(form, text) or text not in known[name].get("enum", [text]):
            raise Violation(f"Invalid value for {name}: {text}")


def check(schema: Json, value: Any, path: str) -> None:
    """Unlike the service, this passes over no unknown member and converts no type."""
    if "$ref" in schema:
        schema = _document()["schemas"][schema["$ref"]]
    if schema["type"] == "any":
        return
    if type(value) not in _TYPES[schema["type"]] or value not in schema.get("enum", [value]):
        raise Violation(f"Invalid value at {path}: {value!r:.80}")
    if schema.get("format") in ("int64", "uint64") and not re.fullmatch(r"-?\d+", str(value)):
        raise Violation(f"Invalid number at {path}: {value!r:.80}")
    if isinstance(value, list):
        for item in value:
            check(schema["items"], item, path)
    elif isinstance(value, dict) and schema.get("id") != "JsonObject":
        for name, member in value.items():
            inner = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
            if inner is None:
                raise Violation(f'Unknown name "{name}" at {path}')
            check(inner, member, f"{path}.{name}")
